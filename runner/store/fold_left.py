"""The part of a task's fold that follows what a person has dealt with."""

from runner.store.events import task as events
from runner.store.events.event import Event
from runner.store.task_state import TaskState


def follow_what_is_left(task: TaskState, event: Event) -> None:
    match event:
        case events.ChangesApplied() if runs := task.sub_runs_in(event.checkout):
            task.applied = {**task.applied, event.checkout: runs[-1].tree or runs[-1].id}
        case events.TaskDismissed():
            task.dismissed = True
        case events.TaskStarted() | events.PushRequested() | events.ReplySent() | events.ApprovalDecided():
            task.dismissed = False
