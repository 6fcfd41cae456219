"""The part of a task's fold that follows what is left for a person to ship."""

from runner.store.events import task as events
from runner.store.events.event import Event
from runner.store.task_state import RunState, TaskState


def follow_what_is_left(task: TaskState, event: Event) -> None:
    """Call it before the event is applied to the runs."""
    match event:
        case events.ChangesListed() if (run := task.runs.get(event.run)) and run.checkout:
            last = _last_listed(task, run.checkout)
            if not (last and (last.tree, last.changes) == (event.tree, event.changes)):
                own = {*event.changes.changed_files, *event.changes.deleted} - {*event.changes.from_setup}
                _mark(task, run.checkout, is_left=bool(own))
        case events.CommitPushed():
            _mark(task, event.push.checkout, is_left=False)
        case events.ChangesApplied():
            _mark(task, event.checkout, is_left=False)
        case events.TaskDismissed():
            task.dismissed = True
        case events.TaskStarted() | events.PushRequested():
            task.dismissed = False


def _last_listed(task: TaskState, checkout: str) -> RunState | None:
    return next(
        (run for run in reversed(task.runs.values()) if run.checkout == checkout and run.changes), None
    )


def _mark(task: TaskState, checkout: str, *, is_left: bool) -> None:
    task.unshipped = [path for path in task.unshipped if path != checkout] + [checkout] * is_left
