"""The work of `covey check`: the project's check, with no model."""

from dataclasses import dataclass

from runner.actions.base import Caller
from runner.actions.dev import check_spec
from runner.base.stop import Stop
from runner.runs.context import TaskContext
from runner.runs.sub_run import check_in_checkout, locked
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo, checkout_for


@dataclass(frozen=True)
class CheckRepo:
    repo: Repo

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        checkout = await checkout_for(Caller(task, None), self.repo, stop)
        async with locked(task, checkout):
            check = await check_in_checkout(task, check_spec(Caller(task, None), checkout), stop, asked=True)
        if stop.is_set() and not check.passed:
            return Outcome("stopped", error="Stopped before the check ended.")
        return Outcome("done" if check.passed else "failed", check.verdict, check.error)
