"""A run inside a checkout: its environment first, and the change lists afterwards."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace

from runner.base.disk import is_low
from runner.base.errors import CoveyError, NoRoomError, reason
from runner.base.stop import Stop
from runner.base.syncing import sync_paths, sync_tree
from runner.base.text import one_line
from runner.base.threads import entered, in_thread
from runner.checkout.changes.listing import keep_listing
from runner.checkout.changes.lists import compute_changes, lists_of
from runner.checkout.changes.preview import preview_diff
from runner.checkout.core.layout import FORCE_ADDED, MERGED, Checkout
from runner.checkout.core.limits import MAX_DIFF_BYTES
from runner.checkout.core.lock import lock_checkout
from runner.checkout.core.nested import repositories_in_place
from runner.claude.launch import Conversation
from runner.environments.environment import Environment
from runner.environments.resolve import resolve_environment
from runner.environments.services import describe
from runner.runs.context import TaskContext
from runner.runs.prepare import prepare
from runner.runs.run import run
from runner.runs.sharing import tell_of_authors, tell_of_end, tell_of_start
from runner.runs.spec import RunResult, RunSpec, new_run_id
from runner.runs.steps import NotPrepared, Prepared
from runner.runs.terminal import FLAG, for_a_shell, own_commands
from runner.store.events.task import ChangesListed
from runner.store.run_state import ChangeLists
from runner.store.task_record import TaskRecord

Mend = Callable[[Prepared], Awaitable[Environment | None]]
"""After a detected step has failed, gives an environment in which it may work."""

# Short, so that the project's own rules dominate.
FRAME = """\
You are working in a checkout of this project, on your own. You have no target systems and cannot push; \
local commits are fine.
Build and test before you call anything finished.
Your last message is your report: the cause, the changed places as file and line, the checks you ran \
with their results, and what is still open.
"""
_CUT_OFF = (
    "The last run here was cut off, perhaps by a power cut. What it wrote or built in its last minute "
    "may be missing, empty or cut short, so look at that before you rely on it."
)
_UNSYNCED_BY_GIT = ("HEAD", "MERGE_HEAD", "config", "logs", FORCE_ADDED, MERGED)
_MOST_SYNCED = 1000
"""Entries of one folder, such as one that a new ignore rule hides."""


def locked(task: TaskContext, checkout: Checkout) -> AbstractAsyncContextManager[object]:
    """The checkout's lock. Raises CheckoutBusy while another sub-run or a commit holds it."""
    return entered(lock_checkout(checkout, task.backend.reap))


async def run_in_checkout(
    task: TaskContext, spec: RunSpec, stop: Stop, given: Environment | None = None, mend: Mend | None = None
) -> RunResult:
    """The caller holds the checkout's lock. However the run ends, its lists are recorded."""
    checkout, trust = spec.checkout, spec.policy.sub.harness == "full"
    assert checkout
    environment = given or await in_thread(lambda: resolve_environment(task.settings, checkout, trust=trust))
    ready, room = Prepared(task, spec, checkout, environment, stop), 0
    await in_thread(tell_of_start, task.record, checkout)
    checkout.listing_record.unlink(missing_ok=True)
    try:
        async with entered(repositories_in_place(checkout)):
            ready = await prepare(bare := ready)
            if ready.left_out and mend and (better := await mend(ready)):
                ready = await prepare(replace(bare, environment=better))
            if spec.shell:
                ready = _for_a_shell(ready, is_wary=spec.shell.is_wary)
            result = await _run_with_what_starts(ready)
            room = result.left_on_disk and result.left_on_disk + task.settings.min_free_disk
    except NotPrepared as error:
        result = RunResult(error.status, error=str(error), started=False)
    finally:
        changes = await in_thread(record_changes, task.record, checkout, room)
    return replace(result, changes=changes, notices=(*dict.fromkeys(ready.notices), *result.notices))


def _for_a_shell(ready: Prepared, *, is_wary: bool) -> Prepared:
    if is_wary and (left_out := ", ".join(own_commands(ready.environment))):
        ready = ready.telling(f"Not started, as a run has worked here: {left_out}. {FLAG} starts them.")
    return replace(ready, environment=for_a_shell(ready.environment, is_wary=is_wary))


async def _run_with_what_starts(ready: Prepared) -> RunResult:
    """A service that a change has broken must not keep out the run that could mend it."""
    result = await run(ready.task, _in_environment(ready), ready.stop)
    environment, error = ready.environment, result.error or ""
    places = {name: environment.origins[f"services.{name}"].where for name in environment.services}
    failed = next((name for name, where in places.items() if error.startswith(f"{where}: ")), None)
    if result.started or failed is None or not isinstance(ready.spec.program, Conversation):
        return result
    if not environment.is_detected(f"services.{failed}"):
        changes = lists_of(await in_thread(compute_changes, ready.checkout))
        if {*changes.changed_files, *changes.deleted} <= {*changes.from_setup}:
            return result
    others = {name: one for name, one in environment.services.items() if name != failed}
    notice = f"The run goes on without the service {failed}. {one_line(error, 1000)}"
    ready.task.notify(notice)
    spec = replace(ready.spec.also_told(notice), id=new_run_id())
    result = await _run_with_what_starts(
        replace(ready, spec=spec, environment=replace(environment, services=others))
    )
    return replace(result, notices=(notice, *result.notices))


def _in_environment(ready: Prepared) -> RunSpec:
    spec = replace(ready.spec, surroundings=ready.with_services)
    failed = (
        ready.left_out
        and f"The host could not prepare all of the environment: {one_line(ready.left_out, 1000)}"
    )
    runs = reversed(ready.task.record.fold().runs.values())
    last = next((run for run in runs if (run.kind, run.checkout) == ("sub", str(ready.checkout.path))), None)
    return spec.also_told(
        describe(spec.listeners), failed, _CUT_OFF if last and last.status == "lost" else ""
    )


def record_changes(record: TaskRecord, checkout: Checkout, room: int = 0) -> ChangeLists:
    """Listing stores a copy of each changed file. `room` is the free space that has to be there for that."""
    runs = [
        state.id
        for state in record.fold().runs.values()
        if state.checkout == str(checkout.path) and state.kind != "check"
    ]
    tree = ""
    try:
        if room and is_low(checkout.state, room):
            raise NoRoomError(f"the disk has no room for that. `covey changes {record.id}` lists them")
        found = compute_changes(checkout)
        changes, tree = lists_of(found), found.tree
        sync_paths(checkout.path, (*found.changed_files, *found.deleted))
        sync_tree(checkout.path, found.hidden, _MOST_SYNCED)
        sync_tree(checkout.git_dir, _UNSYNCED_BY_GIT, _MOST_SYNCED)
        with suppress(OSError):  # Without it, a page reads the files.
            keep_listing(checkout, found)
        tell_of_end(record, checkout, found)
        if runs and (found.changed_files or found.deleted):
            with suppress(CoveyError, OSError):  # The lists hold without a preview.
                record.save_diff(runs[-1], preview_diff(checkout, found.tree, MAX_DIFF_BYTES))
    except (CoveyError, OSError) as error:
        changes = ChangeLists(problems=(f".: the changes could not be listed: {reason(error)}",))
    if runs:
        record.write_ending(
            lambda: record.log.append(ChangesListed(run=runs[-1], changes=changes, tree=tree))
        )
        tell_of_authors(record, checkout)
    return changes
