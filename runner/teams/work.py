"""The work of `covey team start`: wakes members until the executive is done or a person is needed."""

import asyncio
import time

from runner.base.stop import Stop
from runner.base.text import paragraphs
from runner.runs.context import TaskContext
from runner.runs.policy import warn_without_egress
from runner.store.events.team import MemberHired, MemberWoken, TeamStarted
from runner.store.task_state import Outcome, TaskState
from runner.teams import prompts
from runner.teams.actions import Desk
from runner.teams.journal import Journal, by_runner, new_id
from runner.teams.limits import MAX_WAKINGS
from runner.teams.member_run import MemberRun
from runner.teams.roster import RUNNER, Member
from runner.teams.schedule import break_standstill, to_wake
from runner.teams.watch import TeamWatch

_TICK_SECONDS = 0.2


async def work_as_team(task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
    """All that a resumed team needs is in the event log."""
    warn_without_egress(task.notify, task.policy)
    return await _Team(task).run(before, stop)


class _Team:
    """Each tick decides from the fold alone, on one thread, so there is no signal that could be missed."""

    def __init__(self, task: TaskContext) -> None:
        self._task = task
        self._journal = Journal(task.record)
        self._roster = self._journal.roster
        self._watch = TeamWatch(task, self._journal)
        self._runs: dict[asyncio.Task[Outcome | None], tuple[Member, MemberRun]] = {}

    async def run(self, before: TaskState | None, stop: Stop) -> Outcome:
        self._open(before)
        try:
            while not stop.is_set():
                if outcome := self._tick() or await self._wait():
                    return outcome
        finally:
            for _, member_run in self._runs.values():
                member_run.stop.set()
            for ending in await asyncio.gather(*self._runs, return_exceptions=True):
                if isinstance(ending, Exception):
                    self._task.keep_traceback(ending)
            self._end_the_stopped()
        return self._done() or Outcome("stopped", error="The team was stopped. Its members' work is kept.")

    def _open(self, before: TaskState | None) -> None:
        task, roster, bounds = self._task, self._roster, self._task.policy.team
        task.record.log.append(
            TeamStarted(quiet_after=bounds.quiet_after, stalled_after=bounds.stalled_after)
        )
        state = task.record.fold()
        if not roster.members:
            executive = MemberHired(
                member=new_id("m"),
                name="executive",
                supervisor=None,
                task=state.first_prompt,
                budget_usd=state.budget_usd,
                model=state.request.model or task.agent.model,
            )
            self._journal.hire(executive)
        elif (
            roster.executive.asking
            and before
            and before.outcome.question
            and not before.outcome.correlation_key
        ):
            self._journal.send(RUNNER, roster.executive, "no_answer", "You are resumed without an answer.")
        # A crash can come between a grant and its hire.
        for account in roster.accounts - roster.members.keys():
            if account.startswith("m-"):
                task.budget.close(account)

    def _tick(self) -> Outcome | None:
        self._watch.look()
        self._end_the_stopped()
        if outcome := self._done():
            return outcome
        chosen = to_wake(self._roster, self._task.policy.team.max_running, time.time())
        for member in chosen:
            if member.wakings < MAX_WAKINGS:
                self._wake(member)
                continue
            note = f"It was woken {MAX_WAKINGS} times without finishing."
            said = prompts.added(member, member.last_words)
            if member.supervisor is None:
                return Outcome("turns_exhausted", said, note)
            self._journal.end(member, by_runner("turns_exhausted", note, said))
        return None if chosen or self._runs else break_standstill(self._journal)

    def _end_the_stopped(self) -> None:
        for member, member_run in self._runs.values():
            if member.stopped_by:
                member_run.stop.set()
        # From the leaves up, so that whoever hears of a branch's end finds all its money returned.
        for member in reversed(self._roster.open_members()):
            ending_below = any(other.open and other.stopped_by for other in self._roster.subordinates(member))
            if member.stopped_by and member.phase != "running" and not ending_below:
                self._journal.end_stopped(member)
        self._journal.release_ended()

    def _done(self) -> Outcome | None:
        report = self._roster.executive.report
        if not (report and report.final):
            return None
        note = f"The runner notes: {report.note}" if report.note else ""
        return Outcome(report.status, paragraphs(report.text, note))

    def _wake(self, member: Member) -> None:
        self._journal.write(MemberWoken(member=member.id))
        member_run = MemberRun(self._task, self._journal, member, self._watch.look)
        actions = Desk(self._task, self._journal, member, member_run).actions()
        self._runs[asyncio.create_task(member_run.work(actions))] = (member, member_run)

    async def _wait(self) -> Outcome | None:
        if not self._runs:
            await asyncio.sleep(0)
            return None
        ended, _ = await asyncio.wait(self._runs, timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        for future in ended:
            del self._runs[future]
        return next(filter(None, [future.result() for future in ended]), None)
