"""An edit on the host leaves no event, so whoever finds one in the files records it."""

from contextlib import suppress

from runner.checkout.publish.standing import Standing
from runner.store.check import Edit
from runner.store.checkout_work import has_pushed, tree_left_in
from runner.store.events.task import CheckoutEdited
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE


def note_edit_by_hand(record: TaskRecord, path: str, seen: Standing, since: float) -> None:
    """`seen` was read from the files, beginning at the time `since`."""
    with suppress(OSError), record.log.claim():
        task = record.fold()
        known, check = task.edits.get(path), task.current_checks.get(path)
        is_at_work = task.status in LIVE or task.is_pushing or (known and not known.tree)
        if is_at_work or task.damage or not task.request.has_model or record.log.path.stat().st_mtime > since:
            return
        edit = Edit(path, "", seen.listed, "" if seen.problems else seen.tree)
        is_as_left = edit.tree == (known.tree if known else tree_left_in(task, path))
        # A push of only some files is checked as another tree than the checkout's.
        if check and (
            check.tree == edit.offered or (is_as_left and (seen.problems or has_pushed(task, check)))
        ):
            return
        if check or (path in task.outdated_checks and not is_as_left):
            record.log.append(CheckoutEdited(edit=edit))
