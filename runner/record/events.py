"""The event log: every change of state is one line, and order is line position."""

import fcntl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.errors import UsageError
from runner.record import jsonl

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Event:
    type: str
    at: float
    data: Mapping[str, Any]


@dataclass(frozen=True)
class EventLog:
    path: Path

    def append(self, type: str, /, **data: Any) -> None:
        line = {"v": FORMAT_VERSION, "type": type, "at": round(time.time(), 3), "data": data}
        jsonl.append(self.path, jsonl.encode(line))

    def read(self) -> list[Event]:
        return list(EventCursor(self).new())

    @contextmanager
    def claim(self) -> Iterator[None]:
        """For code that checks before it appends. Exclusive, and not re-entrant: never await inside."""
        with self.path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


class EventCursor:
    """Reads each event once, so that a live fold costs only what is new."""

    def __init__(self, log: EventLog) -> None:
        self._path = log.path
        self._offset = 0

    def new(self) -> Iterator[Event]:
        for line, offset in jsonl.read(self._path, self._offset):
            event = self._event(line) if line else None
            self._offset = offset
            if event:
                yield event

    def _event(self, line: dict[str, Any]) -> Event | None:
        match line:
            case {"v": int(version)} if version > FORMAT_VERSION:
                raise UsageError(
                    f"{self._path} has format {version}, from a newer covey-runner. Upgrade to read it."
                )
            case {"type": str(kind), "at": int(at) | float(at), "data": dict(data)}:
                return Event(kind, at, data)
        return None
