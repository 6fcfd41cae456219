"""The sub-run of `covey code`."""

from collections.abc import Callable
from dataclasses import replace

from runner.actions.dev import DevParams, plan_sub_run, start_folder, sub_run_spec
from runner.base.errors import UsageError
from runner.base.stop import Stop
from runner.base.text import one_line, paragraphs
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.permission.approval import require_permission
from runner.permission.call import Caller
from runner.runs.halt import why_cut_off
from runner.runs.inbox import Inbox
from runner.shipping.wording import how_to_word
from runner.store.task_state import Outcome, TaskState

_GO_ON = "Go on with your task from where you were cut off."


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
    runs = state.sub_runs_in(str(checkout.path))
    own = [run for run in runs if not run.attached_by]
    follow_ups = inbox.opening if inbox else ""
    opening = ("" if follow_ups else _GO_ON) if own or state.request.attached else state.first_prompt
    answer = f"A person adds: {before.answer}" if before and before.answer else ""
    # Where the sub-run came to its end and nobody has said more, only its check or its push was cut off.
    report = own[-1].result if own and own[-1].status == "done" and not (follow_ups or answer) else None
    why = why_cut_off(before.outcome.cause) if before and own and own[-1].status != "done" else ""
    params = params_for(caller, checkout, paragraphs(why, opening, answer, follow_ups))
    spec = replace(sub_run_spec(caller, checkout, params, runs[-1].session if runs else None), inbox=inbox)
    spec = spec.also_told(*await in_thread(how_to_word, caller.task, checkout))
    async with plan_sub_run(caller, spec, params, stop, report) as plan:
        if not is_permitted and report is None:
            await require_permission(caller, "dev:agent", plan)
        reply = await plan.perform()
    return Outcome(reply["status"], reply["result"], reply["error"], cause=reply["cause"])


def params_for(caller: Caller, checkout: Checkout, prompt: str, start: str | None = None) -> DevParams:
    """Not validated again: with its follow-ups, the prompt may be longer than a task."""
    request = caller.task.record.fold().request
    folder = request.folder if start is None else start.removeprefix(checkout.sandbox_path).strip("/")
    cwd = _start(checkout, folder, caller.task.notify)
    return DevParams.model_construct(cwd=cwd, task=prompt, max_turns=request.max_turns, model=request.model)


def _start(checkout: Checkout, folder: str, notify: Callable[[str], None]) -> str:
    """A working copy can have a folder that its commit lacks, such as an ignored one."""
    try:
        return start_folder(checkout, f"{checkout.sandbox_path}/{folder}")
    except UsageError:
        notify(f"The checkout has no folder {one_line(folder)}, so the run starts at its top.")
        return checkout.sandbox_path
