"""What an approval's card says beyond the call itself."""

from dataclasses import dataclass
from itertools import takewhile

from runner.base.text import one_line
from runner.store.approval_context import denials_before, needs_for
from runner.store.task_state import Approval, TaskState


@dataclass(frozen=True)
class Denial:
    approval: Approval
    difference: str
    """How the call that is asked for now differs from the denied one."""


def earlier_denial(task: TaskState, approval: Approval) -> Denial | None:
    if not (denials := denials_before(task, approval)):
        return None
    return Denial(denials[0], _difference(denials[0], approval))


def why_again(task: TaskState, approval: Approval) -> str:
    """Empty unless the commit before this one was approved, and then could not be made as it was."""
    earlier = takewhile(lambda one: one.id != approval.id, task.approvals.values())
    alike = [one for one in earlier if (one.action, one.project) == (approval.action, approval.project)]
    if not (approval.action.endswith(":commit") and alike and (last := alike[-1]).approved and not last.used):
        return ""
    old, new = (str(one.params.get("branch")) for one in (last, approval))
    number = task.request_branches.get((approval.project or "", old))
    has_ended = number and old != new and task.request.kind == "code" and not approval.by_hand
    cause = f"{approval.project}#{number} was merged or closed, so this goes to a new branch. "
    return (
        f"{last.decided_by} approved an earlier call, which was not made. "
        f"{cause if has_ended else ''}{_difference(last, approval)}"
    )


def _difference(old: Approval, new: Approval) -> str:
    names = dict.fromkeys((*new.params, *old.params))
    changed = [f"`{one_line(name, 60)}`" for name in names if new.params.get(name) != old.params.get(name)]
    if old.tree != new.tree:
        changed.append("the files' content")
    same = "The files' content is the same. " if new.tree and old.tree == new.tree else ""
    return f"{same}Changed since: {', '.join(changed)}." if changed else "This is the same call."


def progress_of(task: TaskState, approval: Approval) -> str:
    """How far a decided or expired call has come."""
    if approval.status == "expired":
        return "It has expired unused. If the task goes on, it can ask again."
    if not approval.approved:
        return "The call is not made."
    if needs := needs_for(task, approval):
        return needs
    if approval.call == "cut_off":
        return "The call was cut off before it had ended."
    if approval.used:
        return "The call is under way." if approval.call else "The call was made."
    if task.status == "running" and not approval.by_hand:
        return "The task is running, and can make the call now."
    return task.waits_for or "The service goes on with it as soon as it has room."
