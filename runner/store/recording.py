"""The recording: the stream lines of a task's runs, in the order they arrived."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from runner.base.errors import UsageError
from runner.store import jsonl

FORMAT_VERSION = 1
Line = dict[str, Any]


class Recording:
    """Written by the task's driver alone."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._size = path.stat().st_size if path.exists() else 0
        self.full = False

    def append(self, line: Mapping[str, Any], label: Mapping[str, Any]) -> None:
        """`label` says whose line it is. Keys of that kind in the line itself are forgeries, and go."""
        if self.full:
            return
        if not self._size:
            self._write(jsonl.encode({"covey_recording": FORMAT_VERSION}))
        own = {key: value for key, value in line.items() if not key.startswith("covey_")}
        data = jsonl.encode({**own, **label})
        if self._size + len(data) > self._max_bytes:
            self.full = True
            text = f"The recording stops here, at its cap of {self._max_bytes:,} bytes (max_recording)."
            data = jsonl.encode({"type": "covey", "subtype": "full", "text": text, **label})
        self._write(data)

    def _write(self, data: bytes) -> None:
        jsonl.append(self._path, data)
        self._size += len(data)


class RecordingCursor:
    """Reads each line once. `offset` is where the next one starts."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path = path
        self.offset = offset

    def new(self) -> Iterator[Line]:
        for line, offset in jsonl.read(self._path, self.offset):
            if line and isinstance(version := line.get("covey_recording"), int) and version > FORMAT_VERSION:
                raise UsageError(f"{self._path} is from a newer covey-runner. Upgrade to read it.")
            self.offset = offset
            if line and ("covey_run" in line or "covey_sub_agent" in line):
                yield line


def run_of(line: Line) -> str:
    """The id of the run that printed a recorded line."""
    sub_agent = line.get("covey_sub_agent")
    return str(sub_agent["run"] if sub_agent else line["covey_run"])
