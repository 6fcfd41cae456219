"""What an approval's card says beyond the call itself."""

from dataclasses import dataclass

from runner.base.text import one_line
from runner.store.task_state import Approval, TaskState


@dataclass(frozen=True)
class Denial:
    approval: Approval
    difference: str
    """How the call that is asked for now differs from the denied one."""


def earlier_denial(task: TaskState, approval: Approval) -> Denial | None:
    if not (denials := task.denials_before(approval)):
        return None
    denied = denials[0]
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


def progress_of(task: TaskState, approval: Approval) -> str:
    """How far a decided or expired call has come."""
    if approval.status == "expired":
        return "It has expired unused. If the task goes on, it can ask again."
    if not approval.approved:
        return "The call is not made."
    if needs := task.needs_for(approval):
        return needs
    if approval.call == "cut_off":
        return "The call was cut off before it had ended."
    if approval.used:
        return "The call is under way." if approval.call else "The call was made."
    if task.status == "running" and not approval.by_hand:
        return "The task is running, and can make the call now."
    return task.waits_for or "The service goes on with it as soon as it has room."
