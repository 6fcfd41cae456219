"""JSON Lines files that many processes append to."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any


def encode(value: Mapping[str, Any]) -> bytes:
    # ASCII only: file names that are not UTF-8 arrive as lone surrogates.
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def append(path: Path, text: bytes, finish: Callable[[int, bytes], bytes] | None = None) -> None:
    """Append one whole line in one write. When this returns, readers will find it.

    `finish` gets the open file before each write, and gives the line as it is to be stored.
    """
    fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        while True:
            line = finish(fd, text) if finish else text
            if os.write(fd, line) < len(line):
                continue  # The disk is full, and the next write raises with that cause.
            start = os.lseek(fd, 0, os.SEEK_CUR) - len(line)
            # After a torn line ours is glued to it and unreadable, but has ended it: write again.
            if start == 0 or os.pread(fd, 1, start - 1) == b"\n":
                return
    finally:
        os.close(fd)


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
