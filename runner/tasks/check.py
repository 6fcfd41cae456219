"""The work of `covey check`: the project's check, with no model."""

from dataclasses import dataclass

from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checks.check import checker_for
from runner.permission.approval import Denied, judge
from runner.permission.call import Caller, Plan, never
from runner.runs.context import TaskContext
from runner.runs.sharing import tell_of_check
from runner.runs.sub_run import locked
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo, checkout_for


@dataclass(frozen=True)
class CheckRepo:
    repo: Repo

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        checkout = await checkout_for(caller := Caller(task, None), self.repo, stop)
        plan = Plan(never, {"cwd": checkout.sandbox_path}, checkout.project, checkout)
        # Where a guard asks for a person, one has asked for this very check.
        if (decision := await in_thread(judge, caller, "dev:check", plan)).effect == "deny":
            raise Denied(decision.reason)
        async with locked(task, checkout):
            checker = await in_thread(lambda: checker_for(caller, checkout, asked=True))
            await in_thread(checker.require_check)
            check = (await checker.run(stop, reuse="never")).check
            if not check.cut_off:
                await in_thread(tell_of_check, task.record, checkout, check)
        if stop.is_set() and check.cut_off:
            return Outcome("stopped", error="Stopped before the check ended.")
        return Outcome("done" if check.passed else "failed", check.summary, check.error)
