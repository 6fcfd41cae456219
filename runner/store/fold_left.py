"""The part of a task's fold that follows what a person has dealt with."""

from runner.store.events import task as events
from runner.store.events.event import Event
from runner.store.task_state import TaskState


def follow_what_is_left(task: TaskState, event: Event) -> None:
    match event:
        case events.ChangesApplied() if runs := task.sub_runs_in(event.checkout):
            # A working copy holds one try at a time.
            others = task.applied if task.request.tries < 2 else {}
            task.applied = {**others, event.checkout: runs[-1].tree or runs[-1].id}
        case events.TaskDismissed():
            task.dismissed = True
        case events.TaskStarted(attached_by=""):
            task.dismissed = False
        case events.PushRequested() | events.ReplySent() | events.ApprovalDecided():
            task.dismissed = False
        case events.TaskEnded() if task.dismissed and task.attached_by:
            task.dismissed = _has_only_looked(task)


def _has_only_looked(task: TaskState) -> bool:
    """Of the visit to its terminal that is ending."""
    for run in task.runs.values():
        if run.attached_by and run.started >= (task.started or 0):
            trees = [one.tree for one in task.sub_runs_in(run.checkout)]
            return not run.turns and bool(run.tree) and trees[-2:-1] == [run.tree]
    return True
