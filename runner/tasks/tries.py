"""Several tries at one task, each in a checkout of its own, and which of them is the best."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from runner.actions.dev import plan_sub_run, sub_run_spec
from runner.base.errors import RefusedError, UsageError
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.base.verdicts import VERDICTS
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import line_counts, tree_of
from runner.checkout.publish.plan import whole_change
from runner.checks.check import checker_for
from runner.permission.approval import require_permission
from runner.permission.call import Caller
from runner.runs.context import TaskContext
from runner.store.events.task import TriesJudged
from runner.store.task_state import Outcome, TaskState
from runner.tasks.code_runs import params_for, run_once
from runner.tasks.repos import Repo, checkout_for

_LINES_OF_A_BINARY = 1000


async def run_tries(caller: Caller, repo: Repo, before: TaskState | None, stop: Stop) -> Outcome:
    checkouts = await open_tries(caller, repo, stop)
    runs = [run for run in caller.task.record.fold().runs.values() if run.kind == "sub"]
    if not runs:
        # They all start from one tree, so one approval covers them.
        params = params_for(caller, checkouts[0], caller.task.record.fold().first_prompt)
        async with plan_sub_run(caller, sub_run_spec(caller, checkouts[0], params), params, stop) as plan:
            values = {**plan.params, "tries": len(checkouts)}
            await require_permission(caller, "dev:agent", replace(plan, params=values))

    async def attempt(checkout: Checkout) -> Outcome:
        return await run_once(caller, checkout, before, stop, None, is_permitted=not runs)

    return await best_of(caller.task, checkouts, attempt, stop)


async def open_tries(caller: Caller, repo: Repo, stop: Stop) -> list[Checkout]:
    task, known = caller.task, list(caller.task.record.fold().checkouts)
    checkouts: list[Checkout] = []
    for number in range(task.record.fold().request.tries):
        wanted = Repo(known[number]) if known[number:] else repo
        if not wanted.name:
            break  # It was cut off while it checked a path out, and goes on with the tries that it has.
        checkouts.append(await checkout_for(caller, wanted, stop, attempt=number + 1))
        if number == 0:
            await in_thread(_require_check, caller, checkouts[0])
    if len(await in_thread(lambda: {tree_of(one.git, one.baseline) for one in checkouts})) > 1:
        raise RefusedError(f"{repo.label} changed while the tries were checked out. Start them again.")
    return checkouts


def _require_check(caller: Caller, checkout: Checkout) -> None:
    try:
        checker_for(caller, checkout, asked=True).require_check()
    except UsageError as error:
        raise UsageError(f"Only the host's check can pick the best of several tries. {error}") from None


async def best_of(
    task: TaskContext,
    checkouts: list[Checkout],
    attempt: Callable[[Checkout], Awaitable[Outcome]],
    stop: Stop,
) -> Outcome:
    """Where a stop or an outage has cut one off, none is picked, and a resume goes on with all."""
    outcomes = []
    for ending in await asyncio.gather(*map(attempt, checkouts), return_exceptions=True):
        if isinstance(ending, BaseException):
            raise ending
        outcomes.append(ending)
    if stop.is_set():
        return Outcome("stopped", error="Stopped before the best try was picked.")
    if cut_off := next((outcome for outcome in outcomes if outcome.cause), None):
        return cut_off
    checks = task.record.fold().current_checks

    def rank(position: int) -> tuple[int, ...]:
        """One that changed nothing can pass a check, and has done nothing."""
        check, lines = checks.get(str(checkouts[position].path)), _size(checkouts[position])
        is_idle = not lines or outcomes[position].status != "done"
        if check is None:
            return VERDICTS.index("not_run"), is_idle, 0, 0, True, lines
        wrong = check.count("broken") + check.count("gone")
        return check.rank, is_idle, wrong, check.count("still_failing"), not check.count("fixed"), lines

    best = await in_thread(lambda: min(range(len(checkouts)), key=rank))
    task.record.log.append(TriesJudged(best=str(checkouts[best].path)))
    return outcomes[best]


def _size(checkout: Checkout) -> int:
    """Lines added and removed, without what the setup did."""
    counts = line_counts(checkout.git, checkout.baseline, whole_change(checkout)[0].tree)
    return sum(_LINES_OF_A_BINARY if lines is None else max(1, lines) for lines in counts.values())
