"""The part of a task's fold that knows whether a checkout's latest check still stands."""

from runner.store.checkout_work import has_pushed, tree_left_in
from runner.store.events import task as events
from runner.store.events.event import Event
from runner.store.task_state import TaskState


def follow_checks(task: TaskState, event: Event) -> None:
    match event:
        case events.RunStarted(kind="sub", checkout=str(path)):
            task.edits.pop(path, None)
            _hold_against(task, path, "")
        case events.ChangesListed() if (run := task.runs.get(event.run)) and run.checkout:
            if run.checkout in task.outdated_checks:
                _hold_against(task, run.checkout, event.tree)
        case events.CheckoutEdited(edit=edit):
            task.edits[edit.checkout] = edit
            if edit.tree and edit.tree == tree_left_in(task, edit.checkout):
                del task.edits[edit.checkout]
            _hold_against(task, edit.checkout, edit.offered)
        case events.CheckEnded(check=check):
            task.checks.append(check)
            task.current_checks[check.checkout] = check
            task.outdated_checks.pop(check.checkout, None)
            if check.checkout in task.edits and has_pushed(task, check) and not event.by:
                # A pushed head is checked again for a new target, whatever the checkout holds by then.
                _hold_against(task, check.checkout, task.edits[check.checkout].offered)
            else:
                task.edits.pop(check.checkout, None)


def _hold_against(task: TaskState, path: str, tree: str) -> None:
    """`tree` is empty while it is not known."""
    if check := task.current_checks.pop(path, None) or task.outdated_checks.pop(path, None):
        (task.current_checks if tree and check.tree == tree else task.outdated_checks)[path] = check
