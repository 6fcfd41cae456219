"""The work of `covey push`. It has a lock and events of its own, and the task keeps its ending."""

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

from runner.base.background import alongside, to_the_end
from runner.base.credentials import scrubbed
from runner.base.errors import NotFoundError, RefusedError, UsageError, reason
from runner.base.locks import flocked
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import branch_name
from runner.config.settings import Settings
from runner.permission.approval import Pending
from runner.permission.call import Caller
from runner.shipping.commit import Json
from runner.shipping.whole import Shipment, subject_of
from runner.store.checkout_work import has_changes, has_unpushed, last_pushed_from, request_for
from runner.store.events.task import PushEnded, PushQueued, PushRequested
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState
from runner.tasks.lifecycle import Driver, watch_for_stop
from runner.tasks.refusals import why_not_at_rest, why_not_push
from runner.tasks.repos import checkout_of_task, under_todays_project
from runner.views.outside import Outside

_BUSY = "Task {} is being pushed already. Wait for that to end."
_WORDS_IN_A_BRANCH = 5


@dataclass(frozen=True)
class Push:
    branch: str
    """Empty for `branch_for`'s."""
    message: str | None
    request: bool
    who: Person
    position: int | None = None
    """Which of the task's checkouts, from 1. By default its picked try, or the only one with changes."""

    async def send(self, driver: Driver, record: TaskRecord) -> Json:
        """In this process. Raises Pending where a guard asks for approval."""
        with ExitStack() as stack:
            push, checkout = await in_thread(self._resolved, driver.settings, record)
            await in_thread(claim_ended, record, stack)
            caller = await caller_in_ended(driver, record, stack)
            record.log.append(PushRequested(**vars(push)))
            return await push._ship(driver, caller, checkout)

    def leave(self, settings: Settings, record: TaskRecord) -> None:
        """For `covey serve`. What can be known to fail is refused now. It blocks."""
        push, _ = self._resolved(settings, record)
        with record.log.claim():
            state = record.fold()
            if why := why_not_push(state) or (_BUSY.format(state.id) if state.has_open_push else ""):
                raise RefusedError(why)
            record.log.append(PushQueued(**vars(push)))

    def _resolved(self, settings: Settings, record: TaskRecord) -> tuple[Self, Checkout]:
        state = record.state()
        if why := why_not_push(state):
            raise RefusedError(why)
        position = self.position or position_to_push(state)
        checkout = _checkout_at(settings, state, position)
        branch = branch_name(self.branch or branch_for(state, str(checkout.path), Outside(settings.state)))
        message = subject_of(state.request) if self.message is None else self.message
        Shipment(branch, message, self.request).params(settings, checkout)
        return replace(self, branch=branch, message=message, position=position), checkout

    async def _ship(self, driver: Driver, caller: Caller, checkout: Checkout) -> Json:
        record, stop = caller.task.record, Stop(driver.stop)
        ended = PushEnded(error="The push was stopped.")
        try:
            async with alongside(watch_for_stop(record, stop)):
                shipment = Shipment(self.branch, self.message or "", self.request)
                pushed = await to_the_end(shipment.ship(caller, checkout, stop), stop)
            ended = PushEnded()
            return pushed
        except Pending as pending:
            ended = PushEnded(approval=pending.approval_id)
            raise
        except Exception as error:
            if not stop.is_set():
                ended = _failed(driver.settings, error)
            raise
        finally:
            if ended.error and driver.served and driver.stop.is_set() and not record.fold().stop_requested:
                ended = PushEnded(error="The service was shut down during the push.", is_cut_off=True)
            record.write_ending(lambda: record.log.append(ended))


async def carry_out(driver: Driver, record: TaskRecord) -> None:
    """The push that waits for the service. How it ends is in the task's record."""
    with ExitStack() as stack:
        push = await in_thread(_take_up, record, stack)
        try:
            checkout = await in_thread(_checkout_at, driver.settings, record.fold(), push.position)
            caller = await caller_in_ended(driver, record, stack)
        except Exception as error:
            record.log.append(_failed(driver.settings, error))
            raise
        await push._ship(driver, caller, checkout)


def _take_up(record: TaskRecord, stack: ExitStack) -> Push:
    with record.log.claim():
        state = record.fold()
        if not (state.is_push_due and (order := state.push_order)):
            raise RefusedError(f"Task {state.id} is no longer waiting to be pushed.")
        _lock(record, stack)
        record.log.append(PushRequested(branch=order.branch, who=order.who, is_taken_up=True))
    return Push(order.branch, order.message, order.request, order.who, order.position)


def _failed(settings: Settings, error: Exception) -> PushEnded:
    return PushEnded(error=scrubbed(reason(error), settings.secrets()))


def position_to_push(state: TaskState) -> int | None:
    """None where the task has no checkout, or the choice is a person's."""
    changed = [path for path in state.checkouts if has_changes(state, path)]
    found = [state.best] if state.best else changed or state.checkouts
    return state.checkouts.index(found[0]) + 1 if len(found) == 1 else None


def _checkout_at(settings: Settings, state: TaskState, position: int | None) -> Checkout:
    count = len(state.checkouts)
    if position is None and count > 1:
        names = (one_line(path.rpartition("/")[2]) for path in state.checkouts)
        listed = ", ".join(f"{number} ({name})" for number, name in enumerate(names, 1))
        raise UsageError(
            f"Task {state.id} has several checkouts. Say which to push, with --checkout N: {listed}."
        )
    if position is not None and not 1 <= position <= count:
        raise NotFoundError(f"Task {state.id} has no checkout {position}. It has {count}.")
    path = state.checkouts[position - 1] if position else None
    if state.best not in (None, path):
        raise RefusedError(f"Try {position} is not the picked one. Pick it first.")
    return under_todays_project(settings, checkout_of_task(settings.state, state.id, path))


def branch_for(state: TaskState, checkout: str, outside: Outside) -> str:
    """That of its pull request, else the one it was last pushed to, else a new one named after the task."""
    if request := request_for(state, checkout):
        project, branch, number = request
        seen = outside.request(project, number)
        return _after_a_merge(state, checkout, project, branch) if seen and seen.state == "merged" else branch
    pushed = (push.branch for push in reversed(state.pushes) if push.checkout == checkout)
    # Only plain words, since a branch's name is public and the task may quote a secret.
    words = re.findall(r"(?<!\S)[a-z]{1,14}(?=[.,:!?]?(?!\S))", subject_of(state.request).lower())
    return next(pushed, "covey/" + "-".join([*words[:_WORDS_IN_A_BRANCH], state.id[-6:]]))


def _after_a_merge(state: TaskState, checkout: str, project: str, merged: str) -> str:
    """A merged branch takes no more commits, so later work gets one of its own."""
    last = last_pushed_from(state, checkout)
    if last and (project, last.branch) not in state.request_branches:
        return last.branch
    if not has_unpushed(state, checkout):
        return merged
    names = (f"{merged}-{number}" for number in count(2))
    return next(name for name in names if (project, name) not in state.request_branches)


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
        if why := why_not_at_rest(record.fold()):
            raise RefusedError(why)
        _lock(record, stack)


def _lock(record: TaskRecord, stack: ExitStack) -> None:
    try:
        stack.enter_context(flocked(record.push_lock, wait=False))
    except BlockingIOError:
        raise RefusedError(_BUSY.format(record.id)) from None
