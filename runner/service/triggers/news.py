"""Reads from the forge what is new on an issue or a request. It blocks."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from runner.forges.commands import is_label
from runner.forges.conflicts import with_conflict
from runner.forges.cues import Cue, closing_cue, comment_cues, label_cues, opening_cues
from runner.forges.interface import ApiError, Request, Topic, is_after
from runner.forges.settling import Settled, judge_pipeline
from runner.service.triggers.context import LookContext
from runner.service.triggers.conversations import asked_at, can_go_on, most_usd, review_of, stage_of, work_of
from runner.service.triggers.decide import Facts, addressees
from runner.service.triggers.reasons import Reason
from runner.service.triggers.reviews import asks_for_review, review_cues
from runner.service.triggers.voice.outbox import Item
from runner.store.conversation import Conversation
from runner.views.index import TaskIndex

SWAP_SECONDS = 2.0
"""How long the label may be missing while it is swapped for another."""


@dataclass
class News:
    topic: Topic
    cues: list[Cue]
    """Those that count, oldest first."""
    refused: list[tuple[Cue, Reason]] = field(default_factory=list)
    """Those that do not."""
    pipeline: Settled | None = None
    """That of an open request of the agent's own."""


class Reader:
    def __init__(self, here: LookContext, index: TaskIndex) -> None:
        self._here, self._index = here, index
        self._may_write = cache(here.forge.may_write)
        self._read_once = cache(self._read)
        self._refused: list[tuple[Cue, Reason]] = []
        self._labelled: list[Cue] = []

    def news(self, *, with_machines: bool = True) -> News | None:
        """None where the forge does not have the item."""
        here, pipeline, conversations = self._here, None, self._conversations()
        topic = self._read(here.item)
        if topic and topic.state == "open" and conversations[-1].label and not self._labels(topic):
            time.sleep(SWAP_SECONDS)
            topic = self._read(here.item)
        if topic is None:
            return None
        if here.project.forge == "gitea" and topic.state == "open":  # The others tell of each edit.
            topic = topic.model_copy(update={"same_since": here.memory.sight(here.item, topic)})
        own = topic if isinstance(topic, Request) and self._is_own_and_open(topic, conversations[0]) else None
        found = list(self._cues(topic, conversations, takes_reviews=bool(own)))
        if found or any(one.task for one in conversations):
            found += self._unseen_closings(topic, found)
        if own and with_machines:
            topic = own = with_conflict(here.app.settings, here.project, own)
            pipeline = judge_pipeline(here.forge, own, here.triggers.ignore_checks, here.memory.keys)
            found += _machines_cues(own, pipeline)
        cues = list(self._sifted(found, topic, has_begun=any(one.task for one in conversations)))
        return News(topic, cues[::-1], self._refused[::-1], pipeline)

    def facts(self, topic: Topic, cues: list[Cue]) -> list[Facts]:
        """As things stand now: for the work, and on a request also for its review."""
        shares = self._shared_out(cues, topic, self._conversations())
        return [self._facts(topic, *share) for share in shares.items()]

    def other_items(self) -> list[Item]:
        """Where else people steer the same work."""
        work = work_of(self._here, self._index)
        requests = filter(None, (*work.former_requests[-1:], work.request))
        items: list[Item] = [work.item, *(("request", number) for number in requests)]
        return [item for item in dict.fromkeys(items) if item != self._here.item]

    def _conversations(self) -> list[Conversation]:
        work = work_of(self._here, self._index)
        return [work, review_of(self._here)] if self._here.item[0] == "request" else [work]

    def _shared_out(
        self, cues: list[Cue], topic: Topic, conversations: list[Conversation]
    ) -> dict[Conversation, list[Cue]]:
        here, work, review = self._here, conversations[0], conversations[-1]
        stages = {one: stage_of(here.task(one)) for one in conversations}
        shares: dict[Conversation, list[Cue]] = {one: [] for one in conversations}
        for cue in cues:
            if cue.kind == "answer" or not cue.asks_for_work:
                for one in conversations if cue.kind == "closing" else addressees(cue, stages):
                    shares[one].append(cue)
            else:
                is_review = isinstance(topic, Request) and asks_for_review(cue, here.mention or "", topic)
                shares[review if is_review else work].append(cue)
        return shares

    def _facts(self, topic: Topic, conversation: Conversation, cues: list[Cue]) -> Facts:
        here, task = self._here, self._here.task(conversation)
        home: Topic | None = topic
        request: Topic | None = topic
        if conversation.item != here.item:
            # A request is looked at often, and its issue matters only once there is something to do.
            is_quiet = not cues and topic.state == conversation.request_state
            home = None if is_quiet else self._read_once(conversation.item)
        if ("request", conversation.request) != here.item:
            request = self._read_once(("request", conversation.request)) if conversation.request else None
        has_label = conversation.kind == "issue" or conversation.is_review
        if cues and has_label and not conversation.task:
            conversation = replace(conversation, usd=self._figure_on_the_label())
        goes_on = bool(task and can_go_on(here.app.settings, task))
        return Facts(
            topic,
            conversation,
            tuple(cues),
            home=home,
            label=" ".join(sorted(self._labels(home))) if home and has_label else "",
            request=request if isinstance(request, Request) else None,
            stage=stage_of(task),
            can_go_on=goes_on,
            spent_usd=task.total_usd if task else 0.0,
            most_usd=most_usd(here, task if goes_on else None) if any(cue.command for cue in cues) else None,
            max_follow_ups=here.triggers.max_follow_ups,
        )

    def _figure_on_the_label(self) -> float | None:
        """It holds for a task that a mention starts, where the label itself has started none."""
        most = most_usd(self._here, None) if any(cue.command for cue in self._labelled) else None
        for cue in sorted(self._labelled, key=lambda cue: -cue.time):
            usd = cue.command.usd if cue.command else None
            is_own = self._here.screen.is_own(cue.author)
            if usd and usd <= (most or usd) and not (is_own or self._is_strangers(cue)):
                return usd
        return None

    def _is_strangers(self, cue: Cue) -> bool:
        return not (cue.author and (self._here.triggers.lists_bot(cue.author) or self._may_write(cue.author)))

    def _read(self, item: Item) -> Topic | None:
        forge = self._here.forge
        try:
            return forge.issue(item[1]) if item[0] == "issue" else forge.request(item[1])
        except ApiError as error:
            if error.status not in (404, 410):
                raise
            return None

    def _labels(self, topic: Topic) -> list[str]:
        return [label for label in topic.labels if is_label(label, self._here.triggers.label)]

    def _is_own_and_open(self, request: Request, conversation: Conversation) -> bool:
        here = self._here
        if request.state != "open" or not conversation.task:
            return False
        if conversation.kind == "issue" or here.screen.is_own(request.author):
            return True
        task = here.task(conversation)
        return bool(task and (here.project.name, request.number) in task.requests)

    def _cues(self, topic: Topic, conversations: list[Conversation], *, takes_reviews: bool) -> Iterator[Cue]:
        here, screen, (kind, number) = self._here, self._here.screen, self._here.item
        if labels := self._labels(topic):
            self._labelled = list(label_cues(here.item, labels, here.forge.labellings(number, kind)))
            yield from self._labelled
        if isinstance(topic, Request) and topic.state == "open":
            yield from review_cues(here.forge, screen, topic)
        yield from opening_cues(kind, topic, here.mention)
        # Those that the `issues` setting withholds are among them, so that their authors can be told.
        comments = [
            one
            for one in here.forge.comments(kind, number)
            if not (screen.is_hosts(one) or one.hidden or (one.internal and not screen.rules.confidential))
        ]
        since = min(filter(None, (asked_at(here.task(one)) for one in conversations)), default=None)
        yield from comment_cues(comments, here.mention, takes_reviews=takes_reviews, asked_at=since)

    def _unseen_closings(self, topic: Topic, found: list[Cue]) -> list[Cue]:
        """Those that were taken back before any look found the item closed."""
        here, known = self._here, self._here.memory.keys
        cues = (closing_cue(here.item, one) for one in here.forge.closings(*here.item))
        new = [cue for cue in cues if cue.key not in known]
        if topic.state == "open":
            # What was acted on has overtaken them. An edit of an old comment has not.
            handled = [cue.at for cue in found if cue.at and cue.author and cue.key in known]
            return [cue for cue in new if not any(is_after(at, cue.at or at) for at in handled)]
        if new:
            here.memory.keep(cue.key for cue in new)
        return []

    def _sifted(self, found: list[Cue], topic: Topic, *, has_begun: bool) -> Iterator[Cue]:
        """The newest first, since a writer who vouches for the text does so for earlier cues too."""
        here = self._here
        for cue in sorted(found, key=lambda cue: cue.position)[::-1]:
            if cue.key in here.memory.keys or cue.time < here.memory.began:
                continue
            if here.screen.is_own(cue.author):
                self._refused += [(cue, "own account")] * (cue.kind == "label")
                continue
            cue = replace(cue, by_bot=here.triggers.lists_bot(cue.author))
            if cue.kind == "mention" and not (here.triggers.mention or has_begun):
                here.memory.keep([cue.key])  # The account's name serves only inside a conversation.
            elif reason := self._objection(cue, topic):
                self._refused.append((cue, reason))
            elif not (cue.by_bot and cue.kind == "answer"):
                yield cue

    def _objection(self, cue: Cue, topic: Topic) -> Reason | None:
        here, screen = self._here, self._here.screen
        if cue.kind not in ("pipeline", "conflict", "closing") and self._is_strangers(cue):
            return "stranger"
        if cue.is_stop:
            return None
        if not screen.admits(topic) or (cue.comment and not screen.shows(cue.comment)):
            return "withheld"
        if cue.is_explicit and cue.asks_for_work:
            return None if here.vouching.vouch(here.item[0], topic, cue.at or topic.updated_at) else "changed"
        return None


def _machines_cues(request: Request, pipeline: Settled) -> Iterator[Cue]:
    yield from (Cue(key, "pipeline", pipeline=pipeline.failures) for key in pipeline.keys)
    if request.has_conflict:
        target = request.target_commit or request.target_branch
        yield Cue(f"conflict {request.number} {request.commit} {target}", "conflict")
