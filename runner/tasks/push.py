"""The work of `covey push`. It has a lock and events of its own, and the task keeps its ending."""

from contextlib import ExitStack
from dataclasses import dataclass

from runner.base.background import alongside, to_the_end
from runner.base.errors import RefusedError, UsageError
from runner.base.locks import flocked
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checkout.publish.branches import branch_name
from runner.permission.call import Caller
from runner.shipping.commit import Json
from runner.shipping.whole import Shipment, subject_of
from runner.store.events.task import PushRequested
from runner.store.people import Person
from runner.store.tasks import TaskRecord
from runner.tasks.lifecycle import Driver, watch_for_stop
from runner.tasks.repos import checkout_of_task, under_todays_project


@dataclass(frozen=True)
class Push:
    branch: str
    message: str | None
    request: bool
    who: Person

    async def send(self, driver: Driver, record: TaskRecord) -> Json:
        """Raises Pending where a guard asks for approval."""
        settings, request, stop = driver.settings, record.fold().request, Stop(driver.stop)
        if request.kind != "code":
            raise UsageError(f"Task {record.id} is no `code` task. Ask it to commit, with `covey reply`.")
        branch = await in_thread(branch_name, self.branch)
        message = subject_of(request) if self.message is None else self.message
        with ExitStack() as stack:
            await in_thread(claim_ended, record, stack)
            checkout = await in_thread(
                lambda: under_todays_project(settings, checkout_of_task(settings.state, record.id))
            )
            caller = await caller_in_ended(driver, record, stack)
            record.log.append(PushRequested(branch=branch, who=self.who))
            shipment = Shipment(branch, message, self.request)
            async with alongside(watch_for_stop(record, stop)):
                return await to_the_end(shipment.ship(caller, checkout, stop), stop)


async def caller_in_ended(driver: Driver, record: TaskRecord, stack: ExitStack) -> Caller:
    caller = Caller(await in_thread(driver.context_of, record), None, by_hand=True)
    stack.callback(caller.task.held.close)
    stack.callback(record.seal, "push")
    stack.callback(record.give_up_reserve)
    return caller


def claim_ended(record: TaskRecord, stack: ExitStack) -> None:
    """Until the stack is closed, a task that is started again waits."""
    record.state()
    with record.log.claim():
        state = record.fold()
        if state.phase not in ("done", "interrupted") or state.wake:
            raise RefusedError(f"Task {state.id} is {state.status}, and has more to do. Let it end.")
        try:
            stack.enter_context(flocked(record.push_lock, wait=False))
        except BlockingIOError:
            raise RefusedError(f"Task {state.id} is being pushed already. Wait for that to end.") from None
