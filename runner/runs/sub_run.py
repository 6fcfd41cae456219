"""A run inside a checkout: the project's setup first, and the change lists afterwards."""

import asyncio
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import asdict, replace

from runner.checkout.changes import compute_changes, preview_diff
from runner.checkout.lock import lock_checkout
from runner.checkout.model import Checkout
from runner.errors import CoveyError
from runner.record.model import ChangeLists
from runner.runs.context import TaskContext
from runner.runs.failure import reason
from runner.runs.lists import lists_of
from runner.runs.run import run
from runner.runs.spec import Command, RunResult, RunSpec, new_run_id
from runner.runs.stopping import entered, in_thread
from runner.text import one_line

MAX_DIFF_BYTES = 1 << 20

# Short, so that the project's own rules dominate.
FRAME = """\
You are working in a checkout of this project, on your own. You have no target systems and cannot push; \
local commits are fine.
Build and test before you call anything finished.
Your last message is your report: the cause, the changed places as file and line, the checks you ran \
with their results, and what is still open.
"""


def locked(task: TaskContext, checkout: Checkout) -> AbstractAsyncContextManager[object]:
    """The checkout's lock. Raises CheckoutBusy while another sub-run or a commit holds it."""
    return entered(lock_checkout(checkout, task.engine.reap))


async def run_in_checkout(task: TaskContext, spec: RunSpec, stop: asyncio.Event) -> RunResult:
    """The caller holds the checkout's lock. However the run ends, its lists are recorded."""
    assert spec.checkout
    try:
        result = await _set_up(task, spec, spec.checkout, stop) or await run(task, spec, stop)
    finally:
        changes = await in_thread(_record_changes, task, spec.checkout)
    return replace(result, changes=changes)


async def _set_up(
    task: TaskContext, spec: RunSpec, checkout: Checkout, stop: asyncio.Event
) -> RunResult | None:
    """Run the project's `setup` unless it has succeeded here before. Returns only a failure."""
    project = task.settings.projects.get(checkout.project or "")
    if not project or not project.setup or checkout.setup_marker.exists():
        return None
    command = Command(("bash", "-c", project.setup))
    result = await run(
        task, replace(spec, id=new_run_id(), program=command, assignment=project.setup, step="setup"), stop
    )
    if result.status == "done":
        checkout.setup_marker.touch()
        return None
    cause = result.error or f"it exited with {result.exit_code}: {one_line(result.result[-600:], 600)}"
    error = f"The setup command of project {project.name} did not succeed ({cause}). It runs again next time."
    return RunResult(result.status, error=error, cost_usd=result.cost_usd)


def _record_changes(task: TaskContext, checkout: Checkout) -> ChangeLists:
    runs = [state.id for state in task.record.fold().runs.values() if state.checkout == str(checkout.path)]
    try:
        found = compute_changes(checkout)
        changes = lists_of(found)
        if runs and (found.changed_files or found.deleted):
            with suppress(CoveyError, OSError):  # The lists hold without a preview.
                task.record.save_diff(runs[-1], preview_diff(checkout, found.tree, MAX_DIFF_BYTES))
    except (CoveyError, OSError) as error:
        changes = ChangeLists(problems=(f".: the changes could not be listed: {reason(error)}",))
    if runs:
        task.record.write_ending(
            lambda: task.record.log.append("changes_listed", run=runs[-1], **asdict(changes))
        )
    return changes
