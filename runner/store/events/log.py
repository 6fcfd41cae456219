"""The event log: every change of state is one line, and order is line position."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Generic, cast

from runner.base.errors import DamagedError
from runner.base.locks import flocked
from runner.base.syncing import sync
from runner.store import jsonl
from runner.store.events.event import E, Event, Relocate, Unreadable, data_of, from_data

FORMAT_VERSION = 1

_OPENING = re.compile(rb'\{"v":%d,"type":"(\w+)"' % FORMAT_VERSION)
_WRITTEN_AT = re.compile(rb'\n\{"v":\d+,"type":"\w+","at":(\d+)')
_TAIL_BYTES = 2048


@dataclass(frozen=True)
class EventLog:
    path: Path
    relocate: Relocate = str
    write: Callable[[Path, bytes], None] = field(default=jsonl.append)
    """Appends a line, and may sign it."""

    def append(self, event: Event) -> None:
        """When this returns, a power cut cannot take the event back, unless its kind is not synced."""
        line = {"v": FORMAT_VERSION, "type": event.TYPE, "at": round(time.time(), 3), "data": data_of(event)}
        folders = self.path.parents[:3] if event.SYNCED and not self.path.exists() else ()
        self.write(self.path, jsonl.encode(line))
        if event.SYNCED:
            sync(self.path, *folders)

    def lines(self, offset: int) -> Iterator[tuple[bytes, int]]:
        return jsonl.lines(self.path, offset, unfinished=True)

    def read(self, *kinds: type[E]) -> list[E]:
        return list(EventCursor(self, *kinds).new())

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Lock the log in order to check and then append. It is not re-entrant: never await inside."""
        with flocked(self._lock):
            yield

    @cached_property
    def _lock(self) -> Path:
        return self.path.with_suffix(".lock")

    @cached_property
    def holds_path(self) -> Path:
        """The file whose locked bytes stand for the reservations under way."""
        return self.path.with_suffix(".held")


def has_grown_since(path: str, moment: float) -> bool:
    """False only where it surely has not. A copy has a new file time, so the last lines are asked too."""
    if (found := os.stat(path)).st_mtime < moment:
        return False
    with open(path, "rb", buffering=0) as file:
        tail = os.pread(file.fileno(), _TAIL_BYTES, max(0, found.st_size - _TAIL_BYTES))
    return max(map(int, _WRITTEN_AT.findall(tail)), default=moment) >= moment


@cache
def _by_name(*kinds: Any) -> Mapping[str, Any]:
    return {kind.TYPE: kind for kind in kinds}


class EventCursor(Generic[E]):
    """Reads each event of these kinds once, so that a live fold costs only what is new."""

    def __init__(self, log: EventLog, *kinds: type[E]) -> None:
        self._log = log
        self._kinds: Mapping[str, type[E]] = _by_name(*cast(tuple[Any, ...], kinds))
        self._offset = 0
        self.is_cut = False
        """Whether the log ended within a line, at the last look."""

    def new(self) -> Iterator[E]:
        self.is_cut = False
        for line, offset in self._log.lines(self._offset):
            if offset == self._offset:
                self.is_cut = True
                return
            event = self._parse(line)
            self._offset = offset
            if event:
                yield event

    def _parse(self, line: bytes) -> E | None:
        """None for another kind of event."""
        # The next line is glued to a torn one, and so its opening stands within it.
        opening = _OPENING.match(line)
        if opening and opening[1].decode() not in self._kinds and line.find(b'{"v":', 1) < 0:
            return None
        stored = jsonl.parse(line) or {}
        version, name, at, data = map(stored.get, ("v", "type", "at", "data"))
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise DamagedError(
                self._log.path, f"has format {version}, from a newer covey-runner. Upgrade to read it."
            )
        if not (isinstance(name, str) and name and isinstance(at, (int, float)) and isinstance(data, dict)):
            return self._unreadable()
        if not (kind := self._kinds.get(name)):
            return None
        try:
            event = from_data(kind, data, self._log.relocate)
        except (TypeError, AttributeError):
            return self._unreadable()
        event.at = at
        return event

    def _unreadable(self) -> E | None:
        return kind() if (kind := self._kinds.get(Unreadable.TYPE)) else None
