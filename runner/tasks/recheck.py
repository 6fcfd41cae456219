"""Checks a request's head against its new target, with no model. The task keeps its ending."""

from contextlib import ExitStack
from dataclasses import dataclass

from runner.base.background import to_the_end
from runner.base.errors import RefusedError
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import fetch_branch
from runner.checkout.publish.candidate import Candidate, base_of
from runner.checkout.sources.remote import list_refs
from runner.checkout.workspace import find_checkout
from runner.config.settings import Settings
from runner.permission.call import Caller
from runner.runs.sub_run import locked
from runner.shipping.commit import check_candidate
from runner.shipping.remote import destination
from runner.shipping.steps import finish_steps
from runner.store.change import Pushed
from runner.store.check import Check
from runner.store.events.task import CheckEnded
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState
from runner.tasks.lifecycle import Driver
from runner.tasks.push import caller_in_ended, claim_ended

_MOST_TRIES = 3


@dataclass(frozen=True)
class Recheck:
    task: str
    head: Pushed
    target: str

    def withdraw_verdict(self, record: TaskRecord) -> None:
        """Until the check has run, nothing is known of the head against this target."""
        task, head = record.fold(), self.head
        change = task.changes[head.url, head.branch]
        if change.target in (None, self.target) and self._made(task):
            return
        others = (one for one in task.changes.values() if one is not change and one.commit == head.commit)
        is_still_used = change.target in (self.target, *(one.target for one in others))
        check = Check(
            *(head.checkout, "", "", head.tree),
            error="Its target branch was changed after the last check.",
            verdict="not_run",
            commit=head.commit,
            target=self.target,
            moved_branch=head.branch,
            former_target=None if is_still_used else change.target,
            cut_off=True,
        )
        record.write_ending(lambda: record.log.append(CheckEnded(check=check)))

    def is_due(self, task: TaskState) -> bool:
        """A task with more to do is left to its next push, or to its end."""
        made = self._made(task)
        is_open = 0 < len(made) <= _MOST_TRIES and made[-1].cut_off
        return is_open and task.status == "done" and not task.wake

    async def run(self, driver: Driver, record: TaskRecord) -> None:
        stop = Stop(driver.stop)
        with ExitStack() as stack:
            await in_thread(claim_ended, record, stack)
            checkout = await in_thread(find_checkout, driver.settings.state, self.head.checkout)
            if checkout and self.is_due(record.fold()):
                caller = await caller_in_ended(driver, record, stack)
                await to_the_end(self._check(caller, checkout, stop), stop)

    async def _check(self, caller: Caller, checkout: Checkout, stop: Stop) -> None:
        task = caller.task
        async with locked(task, checkout):
            candidate = await in_thread(self._candidate, task.settings, checkout, stop=stop)
            await check_candidate(caller, checkout, candidate, stop)
        await in_thread(finish_steps, task.settings, task.record, stop=stop)

    def _candidate(self, settings: Settings, checkout: Checkout) -> Candidate:
        source, head = destination(settings, checkout), self.head
        if (tip := fetch_branch(checkout, source, list_refs(source), self.target)) is None:
            raise RefusedError(f"{source.url} has no branch {self.target} any more.")
        return Candidate(head.commit, head.tree, base_of(checkout, head.commit, tip), self.target)

    def _made(self, task: TaskState) -> list[Check]:
        """Since the request last got this target."""
        made = [one for one in task.checks if (one.commit, one.target) == (self.head.commit, self.target)]
        return made[max((at for at, one in enumerate(made) if one.moved_branch), default=0) :]
