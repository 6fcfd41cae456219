"""The work of `covey code`: one sub-run with no outer run, under the same guards as `dev:agent`."""

from dataclasses import dataclass, replace

from runner.base.background import alongside
from runner.base.errors import CoveyError
from runner.base.stop import GivenUp, Stop
from runner.base.threads import in_thread, load
from runner.checkout.core.trees import Conflict
from runner.permission.approval import Pending
from runner.permission.call import Caller
from runner.runs.context import TaskContext
from runner.runs.halt import setback_of
from runner.runs.inbox import Inbox, catch_up
from runner.store.people import Person
from runner.store.task_state import Outcome, TaskState
from runner.tasks.follow_up import FollowUp
from runner.tasks.repos import Repo, checkout_for, checkout_of_task
from runner.tasks.status_line import read_status

_NOT_SHIPPED = "The change was not shipped."
_RESOLVE = (
    "Your change could not be pushed, because it is in conflict with its branch, to which others may have "
    "pushed meanwhile. Resolve that so that both changes keep their meaning, and leave no conflict markers. "
    "Then give your whole last message again, since nobody has seen it."
)
_STILL_IN_CONFLICT = (
    f"{_NOT_SHIPPED} It is in conflict with its branch, and one try to resolve that has not been enough."
)


@dataclass(frozen=True)
class Code:
    repo: Repo | None = None
    """None for a resumed or queued task, whose record says where it works."""

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        caller = Caller(task, None)
        try:
            outcome = _unshipped(before) or await self._work(caller, before, stop)
            try:
                return await _shipped(caller, outcome, stop)
            except Conflict:
                more = FollowUp(Person("the host"), _RESOLVE, ships_to=task.record.fold().ships_to)
                await in_thread(more.leave, task.record)
                outcome = await self._work(caller, None, stop)
            try:
                return await _shipped(caller, outcome, stop)
            except Conflict:
                return replace(outcome, status="failed", error=_STILL_IN_CONFLICT)
        except Pending as pending:
            return Outcome("blocked", str(pending), correlation_key=pending.correlation_key)

    async def _work(self, caller: Caller, before: TaskState | None, stop: Stop) -> Outcome:
        task, state = caller.task, caller.task.record.fold()
        request = state.request
        repo = self.repo or Repo(request.repo, request.ref)
        if request.replaces and not state.checkout:
            from runner.shipping.own_requests import branch_to_go_on, take_over

            await in_thread(take_over, task, stop=stop)
            repo = replace(repo, ref=await in_thread(branch_to_go_on, task, repo.name, stop=stop) or repo.ref)
        if request.tries > 1 and not state.best:
            from runner.tasks.tries import run_tries

            outcome = await run_tries(caller, repo, before, stop)
        else:
            outcome = await _once(caller, Repo(state.checkout) if state.checkout else repo, before, stop)
        return read_status(outcome.result) if request.topic and outcome.status == "done" else outcome


def _unshipped(before: TaskState | None) -> Outcome | None:
    """How its work had ended, where only the push is left. Not even a failed check then goes to the model."""
    if before is None or before.replies or before.answer or not before.outcome.cause:
        return None
    is_at_the_push = (before.outcome.error or "").startswith(_NOT_SHIPPED)
    return Outcome("done", before.outcome.result) if is_at_the_push else None


async def _once(caller: Caller, repo: Repo, before: TaskState | None, stop: Stop) -> Outcome:
    """The code of environments and runs loads while git makes the checkout."""
    async with alongside(load("runner.tasks.code_runs")):
        checkout = await checkout_for(caller, repo, stop)
    from runner.tasks.code_runs import run_once

    await in_thread(catch_up, caller.task.record, checkout.home_dir, str(checkout.path))
    return await run_once(caller, checkout, before, stop, Inbox(caller.task.record))


async def _shipped(caller: Caller, outcome: Outcome, stop: Stop) -> Outcome:
    """The report is kept however that goes, and a resume tries the push again. Raises a Conflict."""
    settings, state = caller.task.settings, caller.task.record.fold()
    if outcome.status != "done" or not (branch := state.request.branch or state.ships_to):
        return outcome
    from runner.shipping.whole import ship_turn

    checkout = await in_thread(checkout_of_task, settings.state, state.id)
    try:
        await ship_turn(caller, checkout, branch, stop)
    except Pending as pending:
        return replace(outcome, status="blocked", correlation_key=pending.correlation_key)
    except (GivenUp, CoveyError) as error:
        if isinstance(error, GivenUp) or caller.task.record.fold().stop_requested:
            return replace(outcome, status="stopped", error="Stopped before the change was shipped.")
        if isinstance(error, Conflict):
            raise
        caller.task.halt.on(error)
        cause = setback.outcome.cause if (setback := setback_of(error)) else None
        return replace(outcome, status="failed", error=f"{_NOT_SHIPPED} {error}", cause=cause)
    return outcome
