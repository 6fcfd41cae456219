"""What an approval's card says beyond the call itself."""

from dataclasses import dataclass

from runner.base.text import one_line
from runner.store.task_state import ASKING, LIVE, Approval, TaskState


@dataclass(frozen=True)
class Denial:
    approval: Approval
    difference: str
    """How the call that is asked for now differs from the denied one."""


def earlier_denial(task: TaskState, approval: Approval) -> Denial | None:
    """The latest denial of the same action in the same project, unless such a call was approved since."""
    alike = [
        one
        for one in task.approvals.values()
        if (one.action, one.project) == (approval.action, approval.project)
        and one.id != approval.id
        and one.approved is not None
        and one.requested <= approval.requested
    ]
    if not alike or (denied := alike[-1]).approved:
        return None
    names = dict.fromkeys((*approval.params, *denied.params))
    changed = [
        f"`{one_line(name, 60)}`" for name in names if approval.params.get(name) != denied.params.get(name)
    ]
    if denied.tree != approval.tree:
        changed.append("the files' content")
    same = "The files' content is the same. " if approval.tree and denied.tree == approval.tree else ""
    return Denial(
        denied, f"{same}Changed since: {', '.join(changed)}." if changed else "This is the same call."
    )


def still_needs(task: TaskState, approval: Approval) -> str:
    """What a person must do, beyond approving, for the call to be made. Empty where that is nothing."""
    is_owed = approval.status in ("pending", "approved") or (
        approval.call == "cut_off" and not approval.writes
    )
    if not is_owed:
        return ""
    if approval.by_hand:
        command = "attach" if approval.action == "dev:agent" else "push"
        return f"Whoever ran `covey {command}` must run it again."
    if task.status in LIVE or task.ready or (task.status in ASKING and approval.status == "pending"):
        return ""
    if task.status == "budget_exhausted":
        return "The task is out of money, and makes the call only after someone adds more."
    if task.resumable:
        return "The task is not running, and makes the call only after someone resumes it."
    return "The task has ended, and makes the call only if a reply asks for it."


def progress_of(task: TaskState, approval: Approval) -> str:
    """How far a decided or expired call has come."""
    if approval.status == "expired":
        return "It has expired unused. If the task goes on, it can ask again."
    if not approval.approved:
        return "The call is not made."
    if needs := still_needs(task, approval):
        return needs
    if approval.call == "cut_off":
        return "The call was cut off before it had ended."
    if approval.used:
        return "The call is under way." if approval.call else "The call was made."
    if task.status == "running":
        return "The task is running, and can make the call now."
    return task.waits_for or "The task goes on as soon as the service has room."
