"""The sub-run of `covey code`, or its several tries."""

from collections.abc import Callable
from dataclasses import replace

from runner.actions.dev import DevParams, plan_sub_run, start_folder, sub_run_spec
from runner.base.errors import UsageError
from runner.base.stop import Stop
from runner.base.text import one_line, paragraphs
from runner.checkout.core.layout import Checkout
from runner.permission.approval import require_permission
from runner.permission.call import Caller
from runner.runs.inbox import Inbox
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo
from runner.tasks.tries import best_of, open_tries

_GO_ON = "Go on with your task from where you were cut off."


async def run_tries(caller: Caller, repo: Repo, before: TaskState | None, stop: Stop) -> Outcome:
    checkouts = await open_tries(caller, repo, stop)
    runs = [run for run in caller.task.record.fold().runs.values() if run.kind == "sub"]
    if not runs:
        # They all start from one tree, so one approval covers them.
        params = _params(caller, checkouts[0], caller.task.record.fold().request.text)
        async with plan_sub_run(caller, sub_run_spec(caller, checkouts[0], params), params, stop) as plan:
            values = {**plan.params, "tries": len(checkouts)}
            await require_permission(caller, "dev:agent", replace(plan, params=values))

    async def attempt(checkout: Checkout) -> Outcome:
        return await run_once(caller, checkout, before, stop, None, is_permitted=not runs)

    return await best_of(caller.task, checkouts, attempt, stop)


async def run_once(
    caller: Caller,
    checkout: Checkout,
    before: TaskState | None,
    stop: Stop,
    inbox: Inbox | None,
    *,
    is_permitted: bool = False,
) -> Outcome:
    state = caller.task.record.fold()
    own = [run for run in state.runs.values() if run.kind == "sub" and run.checkout == str(checkout.path)]
    follow_ups = inbox.opening if inbox else ""
    opening = ("" if follow_ups else _GO_ON) if own else state.request.text
    answer = f"A person adds: {before.answer}" if before and before.answer else ""
    # Where the sub-run came to its end and nobody has said more, only its check or its push was cut off.
    report = own[-1].result if own and own[-1].status == "done" and not (follow_ups or answer) else None
    params = _params(caller, checkout, paragraphs(opening, answer, follow_ups))
    spec = replace(sub_run_spec(caller, checkout, params, own[0].session if own else None), inbox=inbox)
    async with plan_sub_run(caller, spec, params, stop, report) as plan:
        if not is_permitted and report is None:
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
