"""The work of `covey code`: one sub-run with no outer run, under the same guards as `dev:agent`."""

from collections.abc import Callable
from dataclasses import dataclass

from runner.actions.base import Caller
from runner.actions.dev import DevParams, plan_sub_run, start_folder, sub_run_spec
from runner.actions.permission import Pending, require_permission
from runner.base.errors import UsageError
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.runs.context import TaskContext
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo, checkout_for


@dataclass(frozen=True)
class Code:
    repo: Repo | None = None
    """None for a resumed task, which has its checkout."""

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        try:
            return await self._work(Caller(task, None), before, stop)
        except Pending as pending:
            return Outcome("blocked", str(pending), correlation_key=pending.correlation_key)

    async def _work(self, caller: Caller, before: TaskState | None, stop: Stop) -> Outcome:
        task = caller.task
        state = task.record.fold()
        request = state.request
        stored = Repo(state.checkouts[0]) if state.checkouts else Repo(request.repo, request.ref)
        checkout = await checkout_for(caller, self.repo or stored, stop)
        earlier = next((run for run in state.runs.values() if run.kind == "sub"), None)
        prompt = "Go on with your task from where you were cut off." if earlier else request.text
        if before and before.answer:
            prompt += f"\n\nA person adds: {before.answer}"
        params = DevParams(
            cwd=_start(checkout, request.folder, task.notify),
            task=prompt,
            max_turns=request.max_turns,
            model=request.model,
        )
        spec = sub_run_spec(caller, checkout, params, earlier.session if earlier else None)
        async with plan_sub_run(caller, spec, params, stop) as plan:
            await require_permission(caller, "dev:agent", plan)
            reply = await plan.perform()
        return Outcome(reply["status"], reply["result"], reply["error"], cause=reply["cause"])


def _start(checkout: Checkout, folder: str, notify: Callable[[str], None]) -> str:
    """A working copy can have a folder that its commit lacks, such as an ignored one."""
    try:
        return start_folder(checkout, f"{checkout.sandbox_path}/{folder}")
    except UsageError:
        notify(f"The checkout has no folder {one_line(folder)}, so the run starts at its top.")
        return checkout.sandbox_path
