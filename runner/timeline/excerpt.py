"""Reads a bounded part of a recording, so that a page costs the same however long the recording is."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.store import jsonl
from runner.store.recording import Line, RecordingCursor, run_of

_BLOCK = 1 << 16


@dataclass(frozen=True)
class Window:
    """How much is read from each end of a recording."""

    lines: int
    bytes: int


SCREEN = Window(lines=600, bytes=4 << 20)
DOCUMENT = Window(lines=10_000, bytes=32 << 20)


@dataclass(frozen=True)
class Placed:
    offset: int
    """A position that no other line has, and that never changes."""
    run: str
    line: Line


@dataclass(frozen=True)
class Excerpt:
    head: list[Placed]
    tail: list[Placed]
    gap: int | None
    """Where the part that was left out begins."""


def both_ends(path: Path, window: Window) -> Excerpt:
    cursor = RecordingCursor(path)
    head = _take(_placed(cursor), window, start=0)
    if not head:
        return Excerpt([], [], None)
    rest = cursor.offset
    start = _start_of_tail(path, rest, window)
    # Twice the window, for what a live run appends meanwhile.
    tail = _take(_placed(RecordingCursor(path, start)), Window(2 * window.lines, 2 * window.bytes), start)
    return Excerpt(head, tail, rest if start > rest else None)


def of_run(path: Path, run: str, start: int, window: Window) -> Excerpt:
    """One run's lines from `start` on. The lines of other runs are passed over without being parsed."""
    found: list[Placed] = []
    size, needle = 0, run.encode()
    for offset, raw in _raw_lines(path, start):
        if needle not in raw or not (line := jsonl.parse(raw)) or _run(line) != run:
            continue
        if len(found) >= window.lines or size >= window.bytes:
            return Excerpt(found, [], offset)
        found.append(Placed(offset + len(raw), run, line))
        size += len(raw)
    return Excerpt(found, [], None)


def _placed(cursor: RecordingCursor) -> Iterator[Placed]:
    for line in cursor.new():
        yield Placed(cursor.offset, _run(line), line)


def _run(line: Line) -> str:
    try:
        return run_of(line)
    except (KeyError, TypeError):
        return ""


def _take(lines: Iterator[Placed], window: Window, start: int) -> list[Placed]:
    taken = []
    for placed in lines:
        taken.append(placed)
        if len(taken) >= window.lines or placed.offset - start >= window.bytes:
            break
    return taken


def _start_of_tail(path: Path, floor: int, window: Window) -> int:
    """The start of the last lines that fit the window, and not before `floor`."""
    with path.open("rb") as file:
        end = start = position = file.seek(0, os.SEEK_END)
        lines = 0
        while position > floor:
            size = min(_BLOCK, position - floor)
            position -= size
            block = os.pread(file.fileno(), size, position)
            while (size := block.rfind(b"\n", 0, size)) >= 0:
                if lines > window.lines or end - (position + size) > window.bytes:
                    return start
                start, lines = position + size + 1, lines + 1
            if end - position > window.bytes:
                return start
    return floor


def _raw_lines(path: Path, offset: int) -> Iterator[tuple[int, bytes]]:
    if not path.exists() or offset >= path.stat().st_size:
        return
    with path.open("rb") as file:
        file.seek(offset)
        for raw in file:
            if raw.endswith(b"\n"):
                yield offset, raw
            offset += len(raw)
