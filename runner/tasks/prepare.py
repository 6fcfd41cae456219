"""The work of `covey prepare`: a project's tools and setup, ahead of the task that will need them."""

from dataclasses import dataclass

from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checks.ahead import checkout_spec, choose_ahead
from runner.environments.resolve import resolve_environment
from runner.permission.approval import Denied, judge
from runner.permission.call import Caller, Plan, never
from runner.runs.context import TaskContext
from runner.runs.prepare import install
from runner.runs.setup import make_snapshot, with_setup
from runner.runs.steps import NotPrepared, Prepared
from runner.runs.sub_run import locked
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo, checkout_for


@dataclass(frozen=True)
class PrepareRepo:
    repo: Repo

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        try:
            checkout = await checkout_for(caller := Caller(task, None), self.repo, stop)
            plan = Plan(never, {"cwd": checkout.sandbox_path}, checkout.project, checkout)
            decision = await in_thread(judge, caller, "dev:check", plan)
            if decision.effect != "allow":  # The service prepares too, and has nobody to ask.
                raise Denied(decision.reason)
            async with locked(task, checkout):
                return await _prepared(caller, checkout, stop)
        except NotPrepared as error:
            return Outcome(error.status, error=str(error))
        finally:
            await in_thread(task.workspace().remove, task.backend.reap)


async def _prepared(caller: Caller, checkout: Checkout, stop: Stop) -> Outcome:
    task, spec = caller.task, await in_thread(checkout_spec, caller, checkout)
    await choose_ahead(task, spec, stop)
    trust = spec.policy.sub.harness == "full"
    environment = await in_thread(lambda: resolve_environment(task.settings, checkout, trust=trust))
    ready = await install(Prepared(task, spec, checkout, environment, stop))
    if ready.left_out:
        return Outcome("failed", error=ready.left_out)
    if environment.setup:
        await make_snapshot(with_setup(ready), checkout.baseline)
    if not (environment.setup or ready.identity):
        return Outcome("done", f"{checkout.name} has no tools and no setup, so there is nothing to prepare.")
    return Outcome("done", f"{checkout.name} is prepared at {checkout.baseline[:12]}.")
