"""JSON Lines files that many processes append to."""

import fcntl
import json
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

_PAGE_BYTES = 4096


def encode(value: Mapping[str, Any]) -> bytes:
    # ASCII only: file names that are not UTF-8 arrive as lone surrogates.
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def append(path: Path, text: bytes, finish: Callable[[int, bytes], bytes] | None = None) -> None:
    """Append one whole line in one write. When this returns, readers will find it.

    `finish` gets the locked file before each write, and gives the line as it is to be stored.
    """
    fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        while True:
            line = finish(fd, text) if finish else text
            start = _write_all_or_nothing(fd, line)
            # After a torn line ours is glued to it and unreadable, but has ended it: write again.
            if start == 0 or os.pread(fd, 1, start - 1) == b"\n":
                return
    finally:
        os.close(fd)


def _write_all_or_nothing(fd: int, line: bytes) -> int:
    """Gives where the line starts."""
    start, written = os.fstat(fd).st_size, 0
    try:
        while written < len(line):  # On a full disk, the write after a short one raises.
            written += os.write(fd, line[written:])
    except OSError:
        os.ftruncate(fd, start)
        raise
    return start


def drop_torn_tail(path: Path, *, of_any_shape: bool = False) -> None:
    """Remove an unfinished last line as a power cut leaves one: with zeros in it, or up to a page's end."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if (last := deque(file, 1)) and (
            is_torn(last[0], file.tell()) or (of_any_shape and not last[0].endswith(b"\n"))
        ):
            file.truncate(file.tell() - len(last[0]))


def is_torn(line: bytes, end: int) -> bool:
    """Whether a power cut can have left this as the last line, which ends at that offset."""
    return not line.endswith(b"\n") and (b"\0" in line or end % _PAGE_BYTES == 0)


def read(path: Path, offset: int = 0) -> Iterator[tuple[dict[str, Any] | None, int]]:
    """As `lines`, parsed. A torn line is None."""
    return ((parse(line), after) for line, after in lines(path, offset))


def lines(path: Path, offset: int = 0, *, unfinished: bool = False) -> Iterator[tuple[bytes, int]]:
    """Each finished line from `offset` on, with the offset after it. Also the last one, if `unfinished`."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                if unfinished:
                    yield line, offset
                return
            offset += len(line)
            yield line, offset


def parse(line: bytes) -> dict[str, Any] | None:
    """The JSON object on this line, or None."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
