"""The check that the host runs: a project's own command, on a fresh copy with exactly the listed changes."""

from dataclasses import replace

from runner.base.errors import UsageError
from runner.base.threads import entered, in_thread
from runner.base.units import format_duration
from runner.checkout.changes.lists import Changes, compute_changes
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import differences, some
from runner.environments import copies
from runner.environments.environment import FILE, Environment
from runner.environments.paths import is_test, needs_setup
from runner.runs.prepare import NotPrepared, Preparation
from runner.runs.run import run
from runner.runs.setup import Setup
from runner.store.events.task import CheckEnded
from runner.store.task_state import Check

_MOST_TESTS = 200


def require_check(environment: Environment, checkout: Checkout) -> None:
    if not environment.check:
        raise UsageError(
            " ".join(
                [
                    f"{checkout.name} has no check. Set `check` in the project's settings, or in {FILE} "
                    "of the commit that is checked out.",
                    *environment.notes,
                ]
            )
        )


def changes_in(checkout: Checkout, tree: str | None) -> Changes:
    """What that tree changes, or without one the checkout's files."""
    if tree is None:
        return compute_changes(checkout)
    return Changes(tuple(differences(checkout.git, checkout.baseline, tree)), (), (), (), (), tree)


async def check_checkout(preparation: Preparation, setup: Setup, tree: str | None = None) -> Check:
    """The caller holds the checkout's lock, and has installed the tools. The result is recorded."""
    task, checkout = preparation.task, preparation.spec.checkout
    assert checkout
    changes = await in_thread(changes_in, checkout, tree)
    own = sorted({*changes.changed_files, *changes.deleted} - set(changes.from_setup))
    if changes.problems:
        check = not_run(
            preparation, changes, f"These changes cannot be committed: {some(changes.problems, '; ')}."
        )
    else:
        check = await _run(preparation, setup, changes, as_changed=True)
    if not check.passed and check.run and not preparation.stop.is_set():
        baseline_passed = await _baseline_passes(preparation, setup, changes, check) if own else False
        check = replace(check, baseline_passed=baseline_passed)
    check = replace(check, changed_tests=tuple(filter(is_test, own))[:_MOST_TESTS])
    task.record.log.append(CheckEnded(check=check))
    return check


def not_run(preparation: Preparation, changes: Changes, error: str) -> Check:
    """The result of a check that could not run, which counts as not passed."""
    checkout = preparation.spec.checkout
    assert checkout
    command = preparation.environment.check or ""
    return Check(str(checkout.path), checkout.baseline, command, changes.tree, output=error, error=error)


async def _baseline_passes(
    preparation: Preparation, setup: Setup, changes: Changes, check: Check
) -> bool | None:
    for earlier in preparation.task.record.fold().checks:
        if (earlier.baseline, earlier.command) == (
            check.baseline,
            check.command,
        ) and earlier.baseline_passed is not None:
            return earlier.baseline_passed
    baseline = await _run(preparation, setup, changes, as_changed=False)
    return baseline.passed if baseline.run and not preparation.stop.is_set() else None


async def _run(preparation: Preparation, setup: Setup, changes: Changes, *, as_changed: bool) -> Check:
    environment, checkout = preparation.environment, preparation.spec.checkout
    assert checkout and environment.check
    async with entered(copies.empty_copy(checkout)) as copy:
        try:
            await setup.furnish_copy(copy)
            edited = await in_thread(copies.reset_to, copy, checkout, changes.tree) if as_changed else []
            if environment.setup and any(needs_setup(path, environment.setup) for path in edited):
                await setup.repeat_in(copy)
                await in_thread(copies.reset_to, copy, checkout, changes.tree)
        except NotPrepared as failure:
            return not_run(preparation, changes, str(failure))
        assignment = environment.check if as_changed else f"On the baseline: {environment.check}"
        # Without pipefail, `pytest | tail` could never fail.
        argv = ("bash", "-o", "pipefail", "-c", environment.check)
        step = replace(
            preparation.step(argv, assignment, first=False, detected=False),
            step="check",
            copy=copy,
            surroundings=preparation.with_services,
            time_limit=environment.check_timeout,
        )
        result = await run(preparation.task, step, preparation.stop)
    error = result.error
    if result.status == "timeout":
        error = (
            f"The check did not end within {format_duration(step.rules.limits.timeout)}. "
            "If it needs longer, raise `check_timeout`, which the policy's `limits.timeout` bounds."
        )
    return replace(
        not_run(preparation, changes, ""),
        run=step.id,
        passed=result.status == "done",
        exit_code=result.exit_code,
        output=result.result or error or "",
        seconds=round(preparation.task.record.fold().runs[step.id].seconds, 3),
        error=error,
    )
