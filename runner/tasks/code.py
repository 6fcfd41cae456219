"""The work of `covey code`: one sub-run with no outer run, under the same guards as `dev:agent`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from runner.actions.base import Caller
from runner.actions.dev import DevParams, plan_sub_run, start_folder, sub_run_spec
from runner.actions.permission import Pending, require_permission
from runner.base.errors import UsageError
from runner.base.stop import Stop
from runner.base.text import one_line, paragraphs
from runner.checkout.core.layout import Checkout
from runner.runs.context import TaskContext
from runner.runs.inbox import Inbox
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo, checkout_for
from runner.tasks.tries import best_of, open_tries

_GO_ON = "Go on with your task from where you were cut off."


@dataclass(frozen=True)
class Code:
    repo: Repo | None = None
    """None for a resumed or queued task, whose record says where it works."""

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        caller, state = Caller(task, None), task.record.fold()
        request = state.request
        repo = self.repo or Repo(request.repo, request.ref)
        try:
            if request.tries > 1 and not state.best:
                return await _tries(caller, await open_tries(caller, repo, stop), before, stop)
            checkout = await checkout_for(caller, Repo(state.checkout) if state.checkout else repo, stop)
            return await _sub_run(caller, checkout, before, stop, Inbox(task.record))
        except Pending as pending:
            return Outcome("blocked", str(pending), correlation_key=pending.correlation_key)


async def _tries(caller: Caller, checkouts: list[Checkout], before: TaskState | None, stop: Stop) -> Outcome:
    runs = [run for run in caller.task.record.fold().runs.values() if run.kind == "sub"]
    if not runs:
        # They all start from one tree, so one approval covers them.
        params = _params(caller, checkouts[0], caller.task.record.fold().request.text)
        async with plan_sub_run(caller, sub_run_spec(caller, checkouts[0], params), params, stop) as plan:
            values = {**plan.params, "tries": len(checkouts)}
            await require_permission(caller, "dev:agent", replace(plan, params=values))

    async def attempt(checkout: Checkout) -> Outcome:
        last = next((run for run in reversed(runs) if run.checkout == str(checkout.path)), None)
        if last and last.status == "done" and last.checkout in caller.task.record.fold().current_checks:
            return Outcome("done", last.result)
        return await _sub_run(caller, checkout, before, stop, None, is_permitted=not runs)

    return await best_of(caller.task, checkouts, attempt, stop)


async def _sub_run(
    caller: Caller,
    checkout: Checkout,
    before: TaskState | None,
    stop: Stop,
    inbox: Inbox | None,
    *,
    is_permitted: bool = False,
) -> Outcome:
    state = caller.task.record.fold()
    own = (run for run in state.runs.values() if run.kind == "sub" and run.checkout == str(checkout.path))
    earlier, follow_ups = next(own, None), inbox.opening if inbox else ""
    opening = ("" if follow_ups else _GO_ON) if earlier else state.request.text
    answer = f"A person adds: {before.answer}" if before and before.answer else ""
    params = _params(caller, checkout, paragraphs(opening, answer, follow_ups))
    spec = replace(sub_run_spec(caller, checkout, params, earlier.session if earlier else None), inbox=inbox)
    async with plan_sub_run(caller, spec, params, stop) as plan:
        if not is_permitted:
            await require_permission(caller, "dev:agent", plan)
        reply = await plan.perform()
    return Outcome(reply["status"], reply["result"], reply["error"], cause=reply["cause"])


def _params(caller: Caller, checkout: Checkout, prompt: str) -> DevParams:
    """Not validated again: with its follow-ups, the prompt may be longer than a task."""
    request = caller.task.record.fold().request
    cwd = _start(checkout, request.folder, caller.task.notify)
    return DevParams.model_construct(cwd=cwd, task=prompt, max_turns=request.max_turns, model=request.model)


def _start(checkout: Checkout, folder: str, notify: Callable[[str], None]) -> str:
    """A working copy can have a folder that its commit lacks, such as an ignored one."""
    try:
        return start_folder(checkout, f"{checkout.sandbox_path}/{folder}")
    except UsageError:
        notify(f"The checkout has no folder {one_line(folder)}, so the run starts at its top.")
        return checkout.sandbox_path
