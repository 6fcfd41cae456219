"""An edit on the host leaves no event, so whoever finds one in the files records it."""

import time
from contextlib import suppress

from runner.base.errors import CoveyError
from runner.checkout.publish.standing import Standing, standing_now
from runner.checkout.workspace import find_checkout
from runner.store.check import Edit
from runner.store.checkout_work import has_pushed, last_pushed_from, tree_left_in
from runner.store.events.task import CheckoutEdited
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE
from runner.timeline.diffs.looks import has_room


def look_for_edits(record: TaskRecord) -> None:
    """Before a verdict is told. It reads the files of each checkout that has one, unless the task runs."""
    task = record.fold()
    for path in [] if task.status in LIVE else [*task.current_checks, *task.outdated_checks]:
        with suppress(CoveyError, OSError):
            if (checkout := find_checkout(record.state_dir, path)) and has_room(checkout):
                since = time.time()
                note_edit_by_hand(record, path, standing_now(checkout, last_pushed_from(task, path)), since)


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
