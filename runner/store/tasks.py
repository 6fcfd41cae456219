"""The tasks in a state directory: listing, finding and making them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from runner.base.errors import DamagedError, NotFoundError, UsageError
from runner.base.state import StateDir
from runner.base.text import one_line
from runner.store.attachments import Attachments, File, names_of, require_room
from runner.store.events.task import (
    TaskCreated,
    TaskStarted,
)
from runner.store.forge_words import Said
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import TaskState

if TYPE_CHECKING:
    pass

_TASK_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")


class TaskStore:
    def __init__(self, state: StateDir) -> None:
        self._state = state

    def ids(self) -> list[str]:
        """Newest first: an id begins with the time of its creation."""
        return sorted(self.unsorted_ids(), reverse=True)

    def unsorted_ids(self) -> Iterator[str]:
        return filter(_TASK_ID.fullmatch, self._names())

    def _names(self) -> list[str]:
        try:
            return os.listdir(self._state.tasks)
        except FileNotFoundError:
            return []

    def states(self, on_damage: Callable[[TaskRecord, str], None] = lambda *_: None) -> Iterator[TaskState]:
        """Newest first, each read only when it is asked for. One that cannot be read at all is left out."""
        for task in self.ids():
            record = TaskRecord(self._state, task)
            try:
                state = record.state()
            except (DamagedError, NotFoundError):
                state = None
            if fault := state.damage if state else record.damage():
                on_damage(record, fault)
            if state:
                yield state

    def open(self, name: str) -> TaskRecord:
        """The task with this id, or the only one whose id begins or ends so."""
        if _TASK_ID.fullmatch(name):
            matches = [name]
        else:
            alike = (one for one in self._names() if name and (one.startswith(name) or one.endswith(name)))
            matches = list(filter(_TASK_ID.fullmatch, alike))
        if len(matches) > 1:
            raise UsageError(
                f"{len(matches)} tasks match {name}. Give more of the id; `covey ls` lists them."
            )
        if not matches:
            raise NotFoundError(f"There is no task {one_line(name, 60)!r}. `covey ls` lists the tasks.")
        (record := TaskRecord(self._state, matches[0])).fold()
        return record

    def enqueue(self, request: TaskRequest, files: Sequence[File] = (), said: Said = ()) -> TaskRecord:
        """A new task for `covey serve` to start."""
        record = self._new_record(files)
        record.log.append(TaskCreated(request=request, queued=True, files=names_of(files), said=said))
        return record

    @contextmanager
    def begin(self, request: TaskRequest, files: Sequence[File] = ()) -> Iterator[TaskRecord]:
        """A new task that this process drives."""
        record = self._new_record(files)
        with record.owned():
            record.log.append(TaskCreated(request=request, queued=False, files=names_of(files)))
            record.log.append(TaskStarted(attached_by=request.user * request.attached))
            yield record

    def _new_record(self, files: Sequence[File]) -> TaskRecord:
        now = datetime.now(UTC)
        # The fraction of the second comes first, so that ids sort by age.
        suffix = f"{now.microsecond * 4096 // 10**6:03x}{os.urandom(2).hex()[:3]}"
        record = TaskRecord(self._state, f"{now:%Y%m%d-%H%M%S}-{suffix}")
        require_room(files)
        try:
            record.dir.mkdir(parents=True)
        except FileExistsError:
            return self._new_record(files)
        Attachments(self._state, record.id).keep(files)
        return record
