"""A run inside a checkout: its environment first, and the change lists and the check afterwards."""

from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace

from runner.base.errors import CoveyError, reason
from runner.base.stop import Stop
from runner.base.threads import entered, in_thread
from runner.checkout.changes.lists import compute_changes, lists_of
from runner.checkout.changes.preview import preview_diff
from runner.checkout.core.layout import Checkout
from runner.checkout.core.lock import lock_checkout
from runner.claude.launch import Conversation
from runner.environments.resolve import resolve_environment
from runner.environments.services import describe
from runner.runs.check import changes_in, check_checkout, not_run, require_check
from runner.runs.context import TaskContext
from runner.runs.prepare import NotPrepared, Preparation
from runner.runs.run import run
from runner.runs.setup import Setup
from runner.runs.spec import RunResult, RunSpec
from runner.store.events.task import ChangesListed, CheckEnded
from runner.store.task_state import ChangeLists, Check
from runner.store.tasks import TaskRecord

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
    return entered(lock_checkout(checkout, task.backend.reap))


async def run_in_checkout(
    task: TaskContext, spec: RunSpec, stop: Stop, check: bool | None = False
) -> RunResult:
    """The caller holds the checkout's lock. However the run ends, its lists are recorded.

    With `check` True a person has asked for the check. With None it runs where the project declares one.
    """
    assert spec.checkout
    preparation = await _preparation(task, spec, stop, asked=False)
    checking = await _preparation(task, spec, stop, asked=True) if check else preparation
    if check:
        require_check(checking.environment, spec.checkout)
    elif check is None:
        check = bool(checking.environment.check) and not checking.environment.is_detected("check")
    setup = None
    try:
        setup = await _prepare(preparation)
        result = await run(task, _in_environment(preparation, check), stop)
    except NotPrepared as error:
        result = RunResult(error.status, error=str(error))
    finally:
        changes = await in_thread(_record_changes, task.record, spec.checkout)
    if check and setup and result.started and not stop.is_set():
        same = checking.environment == preparation.environment
        checked = await (check_checkout(preparation, setup) if same else _check(checking, furnish=False))
        result = replace(result, check=checked)
    return replace(result, changes=changes, notices=(*dict.fromkeys(preparation.notices), *result.notices))


async def check_in_checkout(
    task: TaskContext, spec: RunSpec, stop: Stop, *, asked: bool, tree: str | None = None
) -> Check:
    """The check alone, of `tree` or else of the listed changes. The caller holds the checkout's lock.

    `asked` says that a person wants it.
    """
    assert spec.checkout
    preparation = await _preparation(task, spec, stop, asked=asked)
    require_check(preparation.environment, spec.checkout)
    return await _check(preparation, furnish=spec.policy.sub.harness == "full" or not asked, tree=tree)


async def _check(preparation: Preparation, *, furnish: bool, tree: str | None = None) -> Check:
    """Without `furnish`, what the repository's setup leaves stays out of the checkout that runs work in."""
    try:
        return await check_checkout(preparation, await _prepare(preparation, furnish=furnish), tree)
    except NotPrepared as error:
        assert preparation.spec.checkout
        check = not_run(preparation, await in_thread(changes_in, preparation.spec.checkout, tree), str(error))
        preparation.task.record.log.append(CheckEnded(check=check))
        return check


async def _preparation(task: TaskContext, spec: RunSpec, stop: Stop, *, asked: bool) -> Preparation:
    checkout, trust = spec.checkout, asked or spec.policy.sub.harness == "full"
    assert checkout
    environment = await in_thread(lambda: resolve_environment(task.settings, checkout, trust=trust))
    return Preparation(task, spec, environment, stop)


async def _prepare(preparation: Preparation, *, furnish: bool = True) -> Setup:
    await preparation.install()
    setup = Setup(preparation)
    if furnish:
        await setup.furnish_checkout()
    return setup


def _in_environment(preparation: Preparation, will_check: bool) -> RunSpec:
    spec = replace(preparation.spec, surroundings=preparation.with_services)
    if not isinstance(spec.program, Conversation):
        return spec
    lines = [describe(spec.listeners)]
    if will_check and (command := preparation.environment.check):
        lines.append(f"Afterwards the host runs this on a fresh copy with your changes: {command}")
    frame = spec.program.frame + "".join(f"{line}\n" for line in lines if line)
    return replace(spec, program=replace(spec.program, frame=frame))


def _record_changes(record: TaskRecord, checkout: Checkout) -> ChangeLists:
    runs = [
        state.id
        for state in record.fold().runs.values()
        if state.checkout == str(checkout.path) and state.kind != "check"
    ]
    tree = ""
    try:
        found = compute_changes(checkout)
        changes, tree = lists_of(found), found.tree
        if runs and (found.changed_files or found.deleted):
            with suppress(CoveyError, OSError):  # The lists hold without a preview.
                record.save_diff(runs[-1], preview_diff(checkout, found.tree, MAX_DIFF_BYTES))
    except (CoveyError, OSError) as error:
        changes = ChangeLists(problems=(f".: the changes could not be listed: {reason(error)}",))
    if runs:
        record.write_ending(
            lambda: record.log.append(ChangesListed(run=runs[-1], changes=changes, tree=tree))
        )
    return changes
