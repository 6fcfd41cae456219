"""Whoever has changed a checkout has instructed each task that works there. All of it blocks."""

from contextlib import suppress
from itertools import groupby

from runner.base.errors import DamagedError, NotFoundError
from runner.checkout.core.layout import Checkout
from runner.runs.reads import other_users
from runner.store.events.task import CheckoutShared
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState


def note_coauthors(record: TaskRecord, checkout: Checkout) -> bool:
    """Returns whether the task has gained any."""
    if not (others := other_users(record, checkout)):
        return False
    tasks = [own := record.fold()]
    for other in others:
        with suppress(NotFoundError, DamagedError):
            tasks.append(other.fold())
    if new := _authors(tasks, str(checkout.path)) - own.instructors - {""}:
        record.log.append(CheckoutShared(users=tuple(sorted(new))))
    return bool(new)


def _authors(tasks: list[TaskState], path: str) -> set[str]:
    """The people of each task that left another tree than it found. Where that is not known, it did."""
    runs = [
        (task, run)
        for task in tasks
        for run in task.runs.values()
        if run.checkout == path and run.kind in ("sub", "exec")
    ]
    runs.sort(key=lambda one: one[1].started)
    authors, found = set[str](), None
    for _, turn in groupby(runs, key=lambda one: one[0].id):
        visit = list(turn)
        task, last = visit[-1]
        if not (last.tree and last.changes):
            has_changed = True
        elif found is None:
            files = {*last.changes.changed_files, *last.changes.deleted} - {*last.changes.from_setup}
            has_changed = bool(files or task.pushes)
        else:
            has_changed = any(run.tree not in ("", found) for _, run in visit)
        if has_changed:
            authors |= task.instructors
        found = last.tree
    return authors
