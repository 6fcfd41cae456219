"""The part of a task's fold that follows a push which a person has asked for."""

from runner.store.events import task as events
from runner.store.events.event import Event
from runner.store.push_order import MAX_CUTS, PushOrder
from runner.store.task_state import TaskState


def follow_push_order(task: TaskState, event: Event) -> None:
    """The rest of the fold has seen the event already."""
    order = task.push_order
    match event:
        case events.PushQueued():
            asked = (event.branch, event.message, event.request, event.position, event.who)
            task.push_order = PushOrder(*asked, "queued", served=True)
            task.instructors.add(event.who.user)
        case events.PushRequested(is_taken_up=True) if order:
            order.status = "under_way"
        case events.PushRequested(message=str(message)):
            task.push_order = PushOrder(
                event.branch, message, event.request, event.position, event.who, "under_way"
            )
        case events.PushEnded() if order:
            _end(task, order, event)
        case events.ApprovalDecided() if order and order.status == "held":
            _follow_approval(task, order)
        case events.TaskStarted() if order and order.status == "queued":
            order.status, order.error = "failed", "The task went on before it was pushed. Push it again."
        case events.StopRequested() if order and order.status in ("queued", "held"):
            order.status, order.error = "failed", f"{event.who} stopped the push."
            if approval := task.approvals.get(order.approval):
                approval.expires = min(approval.expires, event.at)
        case events.TryPicked():
            task.push_order = None


def _end(task: TaskState, order: PushOrder, event: events.PushEnded) -> None:
    order.cuts += event.is_cut_off
    if event.approval:
        order.status, order.approval = "held", event.approval
        _follow_approval(task, order)
    elif event.is_cut_off and (order.served or order.approval) and order.cuts <= MAX_CUTS:
        order.status = "queued"
    elif event.error:
        order.status, order.error = "failed", event.error
    else:
        order.status = "done"
        if order.served and order.request and task.request.kind == "code":
            task.ships_to = task.pull_branch = order.branch


def _follow_approval(task: TaskState, order: PushOrder) -> None:
    approval = task.approvals.get(order.approval)
    if approval and approval.approved:
        order.status = "queued"
    elif approval and approval.approved is False:
        order.status, order.error = "failed", f"{approval.decider} denied it. {approval.comment}".strip()
