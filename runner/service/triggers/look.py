"""One look at an issue or a request: it reads what is new, decides, and acts. It blocks."""

import time
from contextlib import suppress
from dataclasses import replace

from runner.app import App
from runner.base.credentials import scrubbed
from runner.base.errors import RefusedError, UsageError
from runner.base.logs import logger
from runner.base.text import one_line
from runner.config.forges import Triggers
from runner.config.settings import Project
from runner.forges.cues import Cue
from runner.forges.forge import Forge
from runner.forges.interface import Request
from runner.service.triggers.context import LookContext
from runner.service.triggers.conversations import is_cut_short
from runner.service.triggers.decide import Facts, Plan, decide, halt_in
from runner.service.triggers.handover import DeclinedError, Handover, person_of
from runner.service.triggers.memory import Memory
from runner.service.triggers.news import News, Reader
from runner.service.triggers.reasons import SENTENCES, WHY_STOPPED, Reason
from runner.service.triggers.stream import in_turns
from runner.service.triggers.voice.outbox import Item
from runner.store.conversation import Halt
from runner.store.events.task import Notice
from runner.store.ledger import dollars
from runner.tasks.recheck import Recheck
from runner.views.index import TaskIndex


class Look:
    def __init__(
        self, app: App, project: Project, triggers: Triggers, forge: Forge, memory: Memory, item: Item
    ) -> None:
        self._here = LookContext(app, project, triggers, forge, memory, item)
        self._handover = Handover(self._here)
        self.again = False
        """Whether something is about to be known that no webhook will announce."""
        self.recheck: Recheck | None = None
        """It takes too long to be part of a look."""

    def run(self, sender: str, index: TaskIndex) -> bool | None:
        """Whether the item is open, where it was read. `sender` is whom a webhook names."""
        here = self._here
        self._handover.settle(index)
        if (
            here.screen.is_own(sender)
            and here.item[0] == "issue"
            and not here.memory.conversation_on(here.item)
        ):
            self._log(f"starts nothing: {sender} is the agent's own account")
            return None
        reader = Reader(here, index)
        if (news := reader.news()) is None:
            self._log("starts nothing: the forge does not have it")
            return False
        work = reader.facts(news.topic, news.cues)[0]
        self._report(news, work)
        self._follow(reader, news, halt_in(work), index)
        # Only now, since a task that is about to mend the failure waits for nobody.
        if news.pipeline and isinstance(news.topic, Request):
            here.outbox.saw_pipeline(news.topic, news.pipeline.failing)
        self._notice_another_target(work)
        return news.topic.state == "open"

    def _follow(self, reader: Reader, news: News, halt: Halt | None, index: TaskIndex) -> None:
        """With what is new on the conversation's other items, since that may have come before or after."""
        here, sources = self._here, [(self, reader, news)]
        for item in reader.other_items() if news.cues or halt else ():
            look = Look(here.app, here.project, here.triggers, here.forge, here.memory, item)
            other = Reader(look._here, index)
            if found := other.news(with_machines=False):
                sources.append((look, other, found))
        for turn in in_turns([found.cues for _, _, found in sources]):
            look, other, found = sources[turn.source]
            work, *review = other.facts(found.topic, turn.cues)
            for facts in (replace(work, later_stop=turn.later_stop, just_halted=halt), *review):
                look._carry_out(facts, decide(facts))

    def _notice_another_target(self, facts: Facts) -> None:
        here, request, task = self._here, facts.request, self._here.task(facts.conversation)
        if not (task and request and request.state == "open"):
            return
        for change in list(task.changes.values()):
            is_its = (change.project, change.branch) == (here.project.name, request.source_branch)
            if (
                is_its
                and change.head
                and change.commit == request.commit
                and change.check
                and change.check.target
            ):
                recheck = Recheck(task.id, change.head, request.target_branch)
                recheck.withdraw_verdict(record := here.app.tasks.open(task.id))
                if recheck.is_due(here.app.finish(record)):
                    self.recheck, self.again = recheck, True

    def _report(self, news: News, facts: Facts) -> None:
        pipeline = news.pipeline
        for cue, reason in news.refused:
            self._decline(facts, cue, reason)
        if facts.request and facts.conversation.task:
            self._here.outbox.saw(facts.request)
        if pipeline and isinstance(request := facts.topic, Request):
            self.again |= pipeline.is_waiting or request.has_conflict is None
            if pipeline.for_a_person:
                self._say_once(f"pipeline-person {request.number} {request.commit}", pipeline.for_a_person)

    def _carry_out(self, facts: Facts, plan: Plan) -> None:
        """Each step before the handover is safe to repeat, so it is remembered after it is taken."""
        here, task = self._here, self._here.task(plan.conversation)
        self.again |= plan.again
        if task and plan.figure and plan.route != "start":
            self._set_budget(facts, plan, plan.figure)
        if plan.stop:
            plan.conversation = replace(plan.conversation, halted_at=time.time())
            if task:
                self._stop(facts, plan)
        if plan.conversation.task:
            here.memory.note(plan.conversation)
        for cue, reason in plan.remarks:
            status_of = task.id if task and reason == "status" else None
            text = self._sentence(facts, cue, "no task" if reason == "status" and not task else reason)
            here.outbox.remark(here.item, f"{cue.key} {reason}", text, status_of=status_of)
        for cue in plan.heeded:
            if cue.author:
                here.outbox.react(here.item, cue.comment)
            here.memory.keep([cue.key], plan.conversation.task or None)
        for cue, reason in plan.declined:
            self._decline(facts, cue, reason)
        if plan.demands:
            self._hand_over(facts, plan)

    def _set_budget(self, facts: Facts, plan: Plan, cue: Cue) -> None:
        app, task, usd = self._here.app, plan.conversation.task, plan.conversation.usd
        assert usd
        try:
            app.set_budget(app.tasks.open(task), usd, person_of(self._here.project, cue.author))
        except (RefusedError, UsageError) as error:
            plan.conversation = replace(plan.conversation, usd=facts.conversation.usd)
            plan.heeded = [one for one in plan.heeded if one is not cue]
            plan.demands = [one for one in plan.demands if one is not cue]
            self._decline(facts, cue, "refused", str(error))
        else:
            self._log(f"has set the budget of task {task} to {dollars(usd)}")

    def _stop(self, facts: Facts, plan: Plan) -> None:
        assert plan.stop
        here, task = self._here, plan.conversation.task
        why = WHY_STOPPED[plan.stop].format(noun=here.request_noun)
        who = person_of(here.project, plan.stopper.author if plan.stopper else "")
        with suppress(RefusedError):  # It has ended, and so has all that it queued.
            here.app.stop(task, who, withdraws=False)  # Comments stay on the forge, and are sent once.
            here.outbox.stopped(task, why)
            self._log(f"has stopped task {task}: {why}")
        if plan.stop == "merged" and not facts.conversation.halt and is_cut_short(here.app.tasks.open(task)):
            self._say_once(f"merged {task}", self._sentence(facts, Cue("", "mention"), "cut short"))

    def _hand_over(self, facts: Facts, plan: Plan) -> None:
        try:
            task = self._handover.send(facts, plan)
        except (RefusedError, UsageError) as error:
            for cue in plan.demands:
                reason = error.reason if isinstance(error, DeclinedError) else "refused"
                self._decline(facts, cue, reason, str(error), key=plan.demands[0].key)
            return
        cue = plan.demands[0]
        if task == plan.conversation.task:
            self._log(f"has news: a {cue.kind} is a follow-up of task {task}")
        else:
            self._log(f"has news: a {cue.kind} by {cue.author or 'the forge'} has queued task {task}")

    def _decline(self, facts: Facts, cue: Cue, reason: Reason, detail: str = "", key: str = "") -> None:
        """The forge hears each reason once. A stranger's review or chatter was never meant for the agent."""
        here, text = self._here, self._sentence(facts, cue, reason)
        task = here.task(facts.conversation)
        if reason == "stranger":
            key, detail = reason, f"{cue.author or 'its author'} has no write access"
        elif not (key or cue.is_explicit) or reason == "follow-ups":
            key = f"{reason} {task.id} {len(task.conversation)}" if task else reason
        if reason != "stranger" or cue.is_explicit:
            here.outbox.remark(here.item, key or cue.key, text)
        if task and reason in ("follow-ups", "guarded", "refused"):
            notice = f"A {cue.kind} on {here.name_of(here.item)} was not followed up. {detail or text}"
            here.app.tasks.open(task.id).log.append(Notice(text=notice))
        here.memory.keep([cue.key])
        self._log(f"starts nothing: {detail or text}")

    def _say_once(self, key: str, text: str) -> None:
        if key not in self._here.memory.keys:
            self._here.outbox.remark(self._here.item, key, text)
            self._here.memory.keep([key])

    def _sentence(self, facts: Facts, cue: Cue, reason: Reason) -> str:
        here, is_label = self._here, cue.kind == "label"
        mention = here.mention or "me"
        return SENTENCES[reason].format(
            cue=cue.kind,
            noun="issue" if here.item[0] == "issue" else self._here.request_noun,
            request=self._here.request_noun,
            mention=mention,
            ask_again="take the label off and put it on again" if is_label else "mention me again",
            example=f"{here.triggers.label}:$5" if is_label else f"{mention} budget 20",
            most=dollars(facts.most_usd or 0),
            spent=f"${facts.spent_usd:.2f}",
            max_follow_ups=facts.max_follow_ups,
        )

    def _log(self, text: str) -> None:
        here = self._here
        line = one_line(scrubbed(text, here.app.settings.secrets()), 400)
        logger.info("{} {}", here.name_of(here.item), line)
