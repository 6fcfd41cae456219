"""The work of `covey exec`: any command in a sub-run's place."""

from dataclasses import dataclass, replace

from runner.base.background import alongside
from runner.base.stop import Stop
from runner.base.threads import in_thread, load
from runner.permission.call import Caller
from runner.runs.context import TaskContext
from runner.runs.policy import checkout_policy
from runner.runs.run import run
from runner.runs.spec import Command, RunSpec
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo, checkout_for
from runner.wall.spec import HOME


@dataclass(frozen=True)
class Exec:
    command: Command
    repo: Repo | None = None

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        checkout = await checkout_for(Caller(task, None), self.repo, stop) if self.repo else None
        spec = RunSpec(
            "sub",
            self.command,
            checkout_policy(task, checkout),
            checkout.sandbox_path if checkout else HOME,
            assignment=task.record.fold().request.text,
            checkout=checkout,
        )
        if checkout:
            from runner.checks.ahead import choose_ahead, mend_setup
            from runner.runs.setup import holds_a_runs_work
            from runner.runs.sub_run import locked, run_in_checkout

            async with locked(task, checkout):
                if self.command.is_wary and await in_thread(holds_a_runs_work, checkout):
                    result = await run_in_checkout(task, spec, stop)
                else:
                    spec = replace(spec, program=replace(self.command, is_wary=False))
                    await choose_ahead(task, spec, stop)
                    result = await run_in_checkout(task, spec, stop, mend=mend_setup)
        else:
            # The receipt's code loads while the engine starts the sandbox.
            async with alongside(load("runner.store.receipts.sealing")):
                result = await run(task, spec, stop)
        return Outcome(result.status, error=result.error)
