"""What the rest of a task means for one of its approvals."""

import time
from itertools import takewhile

from runner.store.task_state import Approval, Outcome, TaskState


def resumes_on_approval(task: TaskState) -> bool:
    """Nobody has chosen to end a lost task, and no limit has."""
    return task.status == "lost" and task.resumable and not (task.wake or task.damage)


def denials_before(task: TaskState, approval: Approval) -> list[Approval]:
    """Of the same action in the same project, the latest first."""
    earlier = takewhile(lambda one: one.id != approval.id, task.approvals.values())
    alike = (one for one in earlier if (one.action, one.project) == (approval.action, approval.project))
    return [one for one in alike if one.approved is False][::-1]


def denial_in(task: TaskState, outcome: Outcome) -> Approval | None:
    """The one that has ended a `code` task so. A resume would only meet it again."""
    if (task.request.kind, outcome.status) != ("code", "failed"):
        return None
    commits = (one for one in reversed(task.approvals.values()) if one.action.endswith(":commit"))
    denied = (one for one in commits if one.approved is False)
    return next((one for one in denied if f"{one.decided_by} denied this" in (outcome.error or "")), None)


def needs_for(task: TaskState, approval: Approval) -> str:
    """What a person must do besides approving, for the call to be made. Empty where nothing is left."""
    is_owed = approval.call == "cut_off" and not approval.writes and time.time() < approval.expires
    if approval.status not in ("pending", "approved") and not is_owed:
        return ""
    if approval.by_hand and approval.action == "dev:agent":
        return "It takes effect when `covey attach` is run again."
    if approval.by_hand:
        is_ours = task.push_order and task.push_order.approval == approval.id and task.has_open_push
        return "" if is_ours or task.is_pushing else "Its push no longer waits for this. Push the task again."
    if task.phase in ("live", "queued", "asking") or task.wake:
        return ""
    if resumes_on_approval(task) and approval.status == "pending":
        return ""
    if task.is_out_of_money:
        return "The task is out of money. It makes the call once money is added."
    if task.resumable:
        return f"The task has ended ({task.status.replace('_', ' ')}). It makes the call once it is resumed."
    return "The task has ended without making the call. Reply to it, if the call is still wanted."


def summary_for(task: TaskState, approval: Approval) -> str:
    """What an approver should know of the host's check. Empty where there is nothing to say."""
    if check := task.check_of(approval.tree):
        return f"The host ran `{check.command}` on exactly this tree. {check.summary}"
    return "The host has not checked this tree." if approval.action.endswith(":commit") else ""
