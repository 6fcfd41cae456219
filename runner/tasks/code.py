"""The work of `covey code`: one sub-run with no outer run, under the same guards as `dev:agent`."""

from dataclasses import dataclass, replace

from runner.base.background import alongside
from runner.base.errors import CoveyError
from runner.base.stop import GivenUp, Stop
from runner.base.threads import in_thread, load
from runner.permission.approval import Pending
from runner.permission.call import Caller
from runner.runs.context import TaskContext
from runner.runs.inbox import Inbox
from runner.store.task_state import Outcome, TaskState
from runner.tasks.repos import Repo, checkout_for, checkout_of_task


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
                from runner.tasks.code_runs import run_tries

                outcome = await run_tries(caller, repo, before, stop)
            else:
                outcome = await _once(caller, Repo(state.checkout) if state.checkout else repo, before, stop)
            return (
                await _shipped(caller, outcome, stop)
                if request.branch and outcome.status == "done"
                else outcome
            )
        except Pending as pending:
            return Outcome("blocked", str(pending), correlation_key=pending.correlation_key)


async def _once(caller: Caller, repo: Repo, before: TaskState | None, stop: Stop) -> Outcome:
    """The code of environments and checks loads while git makes the checkout."""
    async with alongside(load("runner.tasks.code_runs")):
        checkout = await checkout_for(caller, repo, stop)
    from runner.tasks.code_runs import run_once

    return await run_once(caller, checkout, before, stop, Inbox(caller.task.record))


async def _shipped(caller: Caller, outcome: Outcome, stop: Stop) -> Outcome:
    """The report is kept however that goes, and a resume tries the push again."""
    from runner.checkout.publish.plan import whole_change
    from runner.shipping.whole import Shipment, subject_of

    settings, state = caller.task.settings, caller.task.record.fold()
    checkout = await in_thread(checkout_of_task, settings.state, state.id)
    plan, _ = await in_thread(whole_change, checkout)
    if not (plan.changed_files or plan.deleted or state.pushes):
        caller.task.notify("Nothing was changed, so nothing was pushed.")
        return outcome
    try:
        await Shipment(state.request.branch, subject_of(state.request), request=True).ship(
            caller, checkout, stop
        )
    except Pending as pending:
        return replace(outcome, status="blocked", correlation_key=pending.correlation_key)
    except GivenUp:
        return replace(outcome, status="stopped", error="Stopped before the change was shipped.")
    except CoveyError as error:
        return replace(outcome, status="failed", error=f"The change was not shipped. {error}")
    return outcome
