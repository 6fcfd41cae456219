"""Whether a granted call has had its effect. Its approval is kept only while it surely has not."""

from runner.store.events.decisions import ActionEnded
from runner.store.events.event import Event
from runner.store.events.task import ApprovedWrite, CommitPushed, PushRequested, RunStarted, TaskEnded
from runner.store.task_state import Approval, TaskState


def follow_approved_calls(task: TaskState, event: Event) -> None:
    for approval in task.approvals.values():
        if not approval.call:
            continue
        if isinstance(event, ApprovedWrite) and event.id == approval.id:
            approval.writes += 1 if event.may_act else -1
        elif _has_acted(approval, event):
            approval.call = None
        elif approval.call == "under_way" and _is_cut_off(approval, event):
            approval.call = "cut_off"


def _has_acted(approval: Approval, event: Event) -> bool:
    is_commit = approval.action.endswith(":commit")
    match event:
        case CommitPushed():  # It may be logged long after the cut, once the remote can be asked.
            return is_commit and event.push.tree == approval.tree
        case _ if is_commit or approval.call == "cut_off":
            return False
        case RunStarted():
            return approval.action.startswith("dev:") and event.kind != "outer"
        case ActionEnded():
            return (event.action, event.status) == (approval.action, "ok")
        case TaskEnded():
            return not _is_cut_off(approval, event)
    return False


def _is_cut_off(approval: Approval, event: Event) -> bool:
    match event:
        case ActionEnded():
            return (event.action, event.status) == (approval.action, "error")
        case TaskEnded():
            return event.outcome.status in ("failed", "stopped", "lost")
    return isinstance(event, PushRequested) and approval.by_hand
