"""What a task's runs have left in one of its checkouts, and how much of that is pushed."""

from runner.store.change import Change
from runner.store.check import Check
from runner.store.run_state import ChangeLists
from runner.store.task_state import TaskState


def tree_left_in(task: TaskState, checkout: str) -> str:
    """By its last sub-run there. Empty where that is not known."""
    runs = task.sub_runs_in(checkout)
    return runs[-1].tree if runs else ""


def has_pushed(task: TaskState, check: Check) -> bool:
    """The first release named only the tree in a check."""
    return any((check.commit or check.tree) in (push.commit, push.tree) for push in task.pushes)


def has_changes(task: TaskState, checkout: str) -> bool:
    """Also where its last run was cut off before they were listed."""
    runs = task.sub_runs_in(checkout)
    lists = runs[-1].changes if runs else ChangeLists()
    return lists is None or bool({*lists.changed_files, *lists.deleted} - {*lists.from_setup})


def is_changed_by_hand(task: TaskState, checkout: str) -> bool:
    """Whether its latest changes were made at its terminal."""
    runs = task.sub_runs_in(checkout)
    if not (runs and runs[-1].attached_by):
        return False
    own = [run for run in runs if not run.attached_by]
    return runs[-1].tree != own[-1].tree if own else has_changes(task, checkout)


def request_for(task: TaskState, checkout: str) -> tuple[str, str, int] | None:
    """The project, branch and number of the latest pull request that this checkout's work belongs to."""
    project, ref = task.checked_out.get(checkout, ("", ""))
    branches = {ref, *(push.branch for push in task.pushes if push.checkout == checkout)}
    found = (
        (name, branch, number)
        for (name, branch), number in task.request_branches.items()
        if name == project and (branch in branches or task.request.kind == "code")
    )
    return max(found, key=lambda one: one[2], default=None)


def has_unpushed(task: TaskState, checkout: str, branch: str | None = None) -> bool:
    """Whether a run has left it otherwise than it was at its last push, to this branch or to any."""
    heads = [
        change.head_at
        for change in task.changes.values()
        if change.head and change.checkout == checkout and branch in (None, change.branch)
    ]
    runs = task.sub_runs_in(checkout)
    pushed = [run for run in runs if run.started <= max(heads, default=0)]
    if not pushed:
        return has_changes(task, checkout)
    return runs[-1] is not pushed[-1] and (not runs[-1].tree or runs[-1].tree != pushed[-1].tree)


def last_pushed_from(task: TaskState, checkout: str) -> Change | None:
    pushed = (change for change in task.changes.values() if change.head and change.checkout == checkout)
    return max(pushed, key=lambda change: change.head_at, default=None)
