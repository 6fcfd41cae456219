"""Keeps the index in step with the logs.

A command compares every log's stamp with the stored one. The service does so once. From then on it
follows the marks that writers leave, and sweeps a few tasks at each look for what has changed unmarked.
"""

import json
import math
import os
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

from runner.base.locks import is_locked
from runner.base.state import StateDir
from runner.base.stop import give_up_if_stopped
from runner.store.task_record import TaskRecord
from runner.store.tasks import TaskStore
from runner.views.index.entries import SCHEMA, delete, read_entry, tag, version_for
from runner.views.index.file import IndexFile

_AT_ONCE = 51
"""So many logs are read before a look returns, the newest first. The others are left to `read_more`."""
_BATCH = 100
_SWEPT = 25
_WARM_SECONDS = 12
"""A log that has just changed is watched for so long, since it may be in the middle of being copied."""
_NO_LOG = "none"


class Keeper:
    def __init__(self, state: StateDir, *, follows: bool) -> None:
        """Only one process may follow, since it takes the marks away."""
        self.file = IndexFile(state.index / "tasks.sqlite", SCHEMA, version_for(state))
        self.generation = 0
        """That of the file, when all of it was last compared with the logs."""
        self.unread: frozenset[str] = frozenset()
        """The tasks whose entries are missing or stale."""
        self.ids: frozenset[str] = frozenset()
        self._state, self._follows = state, follows
        self._tasks = os.fspath(state.tasks)
        self._looking, self._reading = threading.Lock(), threading.Lock()
        self._folder: tuple[int, int] | None = None
        self._to_sweep: list[str] = []
        self._warm: dict[str, float] = {}
        self.looked_at = -math.inf

    def look(self) -> int:
        """Take in what has changed. Returns the generation for which that holds."""
        with self._looking:
            marked = self._take_marks() if self._follows else None
            if marked is None or self.generation != self.file.generation:
                self._survey(self.file.generation)
            else:
                self._follow(marked)
            self.looked_at = time.monotonic()
            return self.generation

    def read_more(self, generation: int) -> None:
        """The next of the unread logs."""
        give_up_if_stopped()
        with self._reading:
            batch = sorted(self.unread)[-_BATCH:]
            self._read(generation, batch)
            with self._looking:
                if generation == self.generation:
                    self.unread = self.unread.difference(batch)

    def _take_marks(self) -> list[str] | None:
        """None where some may have been missed. A mark goes before its log is read, so no change is lost."""
        try:
            marked = os.listdir(self._state.changed)
            for task in marked:
                os.unlink(self._state.changed / task)
        except OSError:
            try:
                self._state.index.mkdir(0o700, exist_ok=True)
                self._state.changed.mkdir(0o700)
            except OSError:
                return []  # On a full or read-only disk, the sweep has to do.
            return None
        return marked

    def _survey(self, generation: int) -> None:
        self._list()
        with self.file.transaction(generation) as db:
            stored = dict(db.execute("SELECT id, stamp FROM tasks"))
        stale = {task for task in self.ids if self._stamp(task)[0] != stored.get(task)}
        # The queue must not act on a stale row, and a removed task is forgotten at once.
        gone = stored.keys() - self.ids
        urgent = stale.intersection(self._tagged(generation, "active")) | gone
        for task in gone:
            if not os.path.exists(f"{self._tasks}/{task}"):
                with suppress(OSError):
                    os.unlink(self._state.changed / task)
        urgent.update(self._tagged(generation, "unsettled"), self._overtaken(generation))
        self.unread = self._read_newest(generation, stale, urgent)
        self.generation, self._to_sweep = generation, list(self.ids)

    def _follow(self, marked: list[str]) -> None:
        generation, known = self.generation, self.ids
        if not (self._to_sweep and known.issuperset(marked)) or self._folder != self._folder_stamp():
            self._list()
        self._to_sweep = self._to_sweep or list(self.ids)
        swept = self._to_sweep[-_SWEPT:]
        del self._to_sweep[-_SWEPT:]
        for task, until in self._warm.copy().items():
            if until < time.monotonic():
                self._warm.pop(task, None)
        moved = known ^ self.ids if known is not self.ids else frozenset()
        urgent = {task for task in marked if task in self.ids}
        doubted = urgent | moved | {*swept, *self._warm.copy()} - self.unread
        with self.file.transaction(generation) as db:
            query = "SELECT id, stamp FROM tasks WHERE id IN (SELECT value FROM json_each(?))"
            stored = dict(db.execute(query, (json.dumps(list(doubted)),)))
        stale = {task for task in doubted & self.ids if self._stamp(task)[0] != stored.get(task)}
        urgent = urgent & stale | (stored.keys() - self.ids) | self._overtaken(generation)
        if left := self._read_newest(generation, stale, urgent):
            self.unread |= left

    def _read_newest(self, generation: int, stale: set[str], urgent: set[str]) -> frozenset[str]:
        """Returns those that are left."""
        now = urgent.union(sorted(stale)[-_AT_ONCE:])
        self._read(generation, now)
        return frozenset(stale - now)

    def _read(self, generation: int, tasks: Collection[str]) -> None:
        """The stamp is taken first, so an entry that is stale when it is stored shows that it is."""
        entries = []
        for task in tasks:
            stamp, found = self._stamp(task)
            entry = read_entry(TaskRecord(self._state, task), stamp, found.st_size if found else 0)
            entries += [entry] if entry else []
            if not entry or (found and abs(time.time() - found.st_ctime) < _WARM_SECONDS):
                self._warm[task] = time.monotonic() + _WARM_SECONDS
        if tasks:
            with self.file.transaction(generation, writes=True) as db:
                for task in tasks:
                    delete(db, task)
                for entry in entries:
                    entry.insert(db, self.file.tick)

    def _tagged(self, generation: int, name: str) -> Iterable[str]:
        with self.file.transaction(generation) as db:
            return [task for (task,) in db.execute("SELECT task FROM tags WHERE tag = ?", (tag(name),))]

    def _overtaken(self, generation: int) -> set[str]:
        """Those whose state may have changed without a new line: with time, or by their runner's death."""
        with self.file.transaction(generation) as db:
            query = "SELECT task FROM tags WHERE tag = ? AND until <= ? ORDER BY until LIMIT ?"
            found = {task for (task,) in db.execute(query, (tag("due"), time.time(), _SWEPT))}
        for task in self.ids.intersection(self._tagged(generation, "live")):
            lock = TaskRecord(self._state, task).owner_lock
            with suppress(OSError):
                if not (lock.exists() and is_locked(lock)):
                    found.add(task)
        return found

    def _list(self) -> None:
        self._folder = self._folder_stamp()
        self.ids = frozenset(TaskStore(self._state).unsorted_ids())

    def _folder_stamp(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            found = os.stat(self._tasks)
            return found.st_mtime_ns, found.st_nlink
        return None

    def _stamp(self, task: str) -> tuple[str, os.stat_result | None]:
        try:
            found = os.stat(f"{self._tasks}/{task}/events.jsonl")
        except OSError:
            return _NO_LOG, None
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ino}", found
