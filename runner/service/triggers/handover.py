"""Turns demands into a new task or a reply, exactly once whenever the service dies. It blocks."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from runner.base.credentials import scrubbed
from runner.base.errors import NotFoundError, RefusedError
from runner.base.text import one_line
from runner.config.settings import Agent, Project
from runner.forges.cues import Cue
from runner.forges.interface import Request
from runner.service.triggers.context import LookContext
from runner.service.triggers.decide import Facts, Plan, going_on
from runner.service.triggers.prompts import Briefing, Prompt
from runner.service.triggers.reasons import Reason
from runner.service.triggers.reviews import ask_of, review_prompt
from runner.service.triggers.voice.outbox import Item
from runner.shipping.mending import obstacle
from runner.store.events.agent import CuesTaken
from runner.store.events.task import ReplySent
from runner.store.people import Person
from runner.store.task_state import TaskState
from runner.tasks.follow_up import FollowUp
from runner.tasks.lifecycle import agent_of
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo
from runner.views.index import TaskIndex

_LABELLED_AGAIN = "The issue has been labelled for you again."
_GO_ON = "Go on from where you were, on the same branch if you have one. This is how the issue reads now."


class DeclinedError(RefusedError):
    """The forge is told the reason, and only the service's log the message."""

    def __init__(self, reason: Reason, message: str = "") -> None:
        super().__init__(message)
        self.reason = reason


def person_of(project: Project, user: str) -> Person:
    name = one_line(user)
    return Person(name, f"{project.forge}:{name}") if name else Person("the forge")


class Handover:
    def __init__(self, here: LookContext) -> None:
        self._here = here

    def settle(self, index: TaskIndex) -> None:
        """Finish what a crash has left half done. What had not reached its task is found again as news."""
        if (taken := self._here.memory.in_doubt) is None:
            return
        task = next((row.id for row in index.find("key", taken.mark)), None)
        with suppress(NotFoundError):
            if known := taken.conversation.task:
                replies = self._here.app.tasks.open(known).log.read(ReplySent)
                task = known if taken.mark in (reply.id for reply in replies) else None
        if task:
            self._finish(taken, task)
        else:
            self._here.memory.keep(())

    def send(self, facts: Facts, plan: Plan) -> str:
        """Returns the task that has the plan's demands now."""
        here, cues = self._here, plan.demands
        taken = CuesTaken(
            keys=tuple(cue.key for cue in cues),
            mark=f"n-{secrets.token_hex(5)}",
            on_request=None if here.item == plan.conversation.item else here.item[1],
            person=next((cue.author for cue in reversed(cues) if cue.by_person), ""),
            wants_answer=any(cue.comment and cue.by_person for cue in cues)
            and not plan.conversation.is_review,
            is_internal=any(cue.comment and cue.comment.internal for cue in cues),
            conversation=going_on(plan),
        )
        old = here.task(plan.conversation)
        if old and plan.route in ("reply", "keep"):
            prompt, deliver = self._reply(facts, plan, old, taken.mark)
        else:
            prompt, deliver = self._new_task(facts, plan, old, taken.mark)
        here.memory.take(taken)
        task = deliver()
        prompt.handed_to(here.app.tasks.open(task))
        for cue in cues:
            if cue.author:
                self._here.outbox.react(here.item, cue.comment)
        self._finish(taken, task)
        return task

    def _finish(self, taken: CuesTaken, task: str) -> None:
        memory, conversation = self._here.memory, replace(taken.conversation, task=task)
        item: Item = ("request", taken.on_request) if taken.on_request else conversation.item
        self._here.outbox.follow(
            item, task, taken.person, answer=taken.wants_answer, internal=taken.is_internal
        )
        memory.note(conversation)
        memory.keep(taken.keys, task)

    def _reply(
        self, facts: Facts, plan: Plan, task: TaskState, mark: str
    ) -> tuple[Prompt, Callable[[], str]]:
        here, asked, cues = self._here, task.request, plan.demands
        record = here.app.tasks.open(task.id)
        briefing = self._briefing(
            facts, agent_of(here.app.settings, asked), asked.policy, asked.kind == "code"
        )
        reviewed = facts.request if asked.review and any(cue.is_explicit for cue in cues) else None
        if reviewed:
            prompt = _guarded(lambda: review_prompt(briefing, self._name_of(reviewed), cues, record))
        elif any(cue.kind == "label" for cue in cues):
            prompt = _guarded(lambda: briefing.compose(_LABELLED_AGAIN, _GO_ON, cues))
        else:
            prompt = _guarded(lambda: briefing.reply(record, cues))
        first, *others = self._people(cues, prompt)
        branch = facts.request.source_branch if facts.request and asked.kind == "code" else ""
        more = FollowUp(
            first,
            prompt.text,
            others=tuple(others),
            said=prompt.said,
            files=prompt.files,
            id=mark,
            waits=plan.route == "keep",
            ships_to="" if asked.scope else branch,
            review=ask_of(reviewed) if reviewed else None,
        )
        return prompt, lambda: here.app.follow_up(task.id, more).id

    def _new_task(
        self, facts: Facts, plan: Plan, old: TaskState | None, mark: str
    ) -> tuple[Prompt, Callable[[], str]]:
        here, cues, triggers = self._here, plan.demands, self._here.triggers
        if not here.vouching.covers(here.item[0], facts.topic):
            raise DeclinedError("changed")
        is_code = triggers.start == "code"
        briefing = self._briefing(facts, here.app.settings.agent(triggers.agent), None, is_code)
        new = NewTask(
            "code" if is_code else "run",
            agent=triggers.agent,
            budget_usd=plan.conversation.usd or triggers.budget_usd,
            topic=here.name_of(plan.conversation.item),
            projects=tuple(dict.fromkeys((here.project.name, *triggers.projects))),
            servers=triggers.mcp,
            topic_url=facts.topic.url,
            asker=next((cue.author for cue in cues if cue.by_person), ""),
            key=mark,
        )
        if is_code:
            is_vouched = facts.home and here.vouching.covers(plan.conversation.kind, facts.home)
            home = facts.home if facts.home and is_vouched else facts.topic
            title = scrubbed(f"{one_line(home.title, 60)} (#{home.number})", here.app.settings.secrets())
            branch = f"covey/{plan.conversation.kind}-{home.number}-{secrets.token_hex(2)}"
            new = replace(new, repo=Repo(here.project.name), branch=branch, title=title)
        request = facts.request
        if request and plan.conversation.is_review:
            new = replace(new, review=ask_of(request), check=False, branch="", title="")
            prompt = _guarded(lambda: review_prompt(briefing, self._name_of(request), cues))
        elif not request or request.state != "open":
            merged = request.number if request and request.state == "merged" else None
            prompt = _guarded(lambda: briefing.new_task(cues, merged=merged))
        elif old and (here.project.name, request.number) in old.requests:
            new = replace(new, replaces=old.id)
            prompt = _guarded(lambda: briefing.compose(*self._taking_over(request, new), cues))
        elif here.item != ("request", request.number) or here.screen.is_own(request.author):
            new = self._on_branch_of(request, new)
            prompt = _guarded(lambda: briefing.compose(*self._taking_over(request, new), cues))
        else:
            new = self._on_branch_of(request, new)
            prompt = _guarded(lambda: briefing.new_task(cues, may_commit=new.mends is not None))
        first, *others = self._people(cues, prompt)
        if old and plan.route == "replace":
            others += [Person(user=user) for user in sorted(old.instructors - {""})]
            if old.request.scope:  # It goes on with the same money.
                new = replace(new, parent=old.id, root=old.request.root or old.id)
        new = replace(
            new, text=prompt.text, said=prompt.said, files=prompt.files, who=first, also=tuple(others)
        )
        return prompt, lambda: here.app.submit(new, unattended=True).id

    def _on_branch_of(self, request: Request, new: NewTask) -> NewTask:
        """For an open request that no task on record has opened."""
        here, why = self._here, obstacle(self._here.forge, request)
        if new.kind == "code":
            if request.from_fork:
                raise DeclinedError("fork")
            new = replace(new, repo=Repo(here.project.name, request.source_branch))
            new = new if why else replace(new, branch=request.source_branch)
        if why:
            here.outbox.remark(here.item, "cannot commit", why)
        return new if why else replace(new, mends=request.number)

    def _taking_over(self, request: Request, new: NewTask) -> tuple[str, str]:
        branch, target = one_line(request.source_branch), one_line(request.target_branch)
        how = "make it here" if new.kind == "code" else f"check out its branch {branch}, and commit to that"
        merge = f" It has a conflict: resolve that with `git merge origin/{target}`, and do not rebase."
        return (
            f"You take over {self._name_of(request)} from another task.",
            f"Its branch holds the work so far. Do what is asked now. If that takes a change, {how}. "
            f"Open nothing new.{merge * bool(request.has_conflict)}",
        )

    def _name_of(self, request: Request) -> str:
        return f"{self._here.request_noun} #{request.number} of {self._here.project.name}"

    def _briefing(self, facts: Facts, agent: Agent, policy: str | None, is_code: bool) -> Briefing:
        here = self._here
        return Briefing(
            here.app.settings, here.project, here.forge, here.item[0], facts.topic, agent, policy, is_code
        )

    def _people(self, cues: Sequence[Cue], prompt: Prompt) -> Iterable[Person]:
        """Whoever asked comes first. All whose words a task is told have instructed it."""
        names = [cue.author for cue in sorted(cues, key=lambda cue: not cue.author)]
        names += [name for name in prompt.authors if not self._here.screen.is_own(name)]
        return dict.fromkeys(person_of(self._here.project, name) for name in names)


def _guarded(compose: Callable[[], Prompt]) -> Prompt:
    try:
        return compose()
    except RefusedError as error:
        raise DeclinedError("guarded", str(error)) from None
