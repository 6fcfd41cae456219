"""Reads a job's log as it streams by, so that one of any size takes little memory."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from runner.base.text import printable

MAX_STEP = 12_000
MAX_PAGE = 20_000
_MAX_LINE = 2000
_MOST_LINES = 500

# How the runners of GitHub, GitLab and Gitea mark a step's start and its failure.
_STEP = re.compile(r"(##\[group\]|::group::|⭐ )Run |section_start:\d+:(step|build)_script".encode())
_FAILURE = re.compile(r"##\[error\]|❌ +Failure - |section_end:\d+:(step|build)_script".encode())
_GITLABS_LAST_WORD = b"ERROR: Job failed"

_TIME = re.compile(r"\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z( [0-9a-f]{2}[OE][ +]| |$)")
_UNSEEN = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|section_(start|end):\d+:[^\r]*\r?")

_Line = tuple[int, bytes]


def failing_step(log: Iterable[bytes]) -> str:
    """The end of the step that failed, or else of the log. Clean-up and services print much after it.

    Of several such steps it gives the first and the last, since a job may go on after a failure.
    """
    recent: deque[_Line] = deque(maxlen=_MOST_LINES)
    failed: dict[int, Sequence[_Line]] = {}
    step = 0
    for number, line in enumerate(_lines(log), 1):
        is_last_word = bool(failed) and _GITLABS_LAST_WORD in line
        if is_last_word or _STEP.search(line):
            step = number
            recent.clear()
        recent.append((number, line))
        if is_last_word or _FAILURE.search(line):
            failed = {**dict(islice(failed.items(), 1)), step: tuple(recent)}
    *first, last = failed.values() or [recent]
    end = _end_of(last, MAX_STEP // (1 + len(first))) if last else ""
    return "\n".join([*(_end_of(lines, MAX_STEP - len(end)) for lines in first), end])


def page(log: Iterable[bytes], offset: int) -> dict[str, Any]:
    """The lines after the first `offset`, as many as fit."""
    shown: list[str] = []
    room = MAX_PAGE
    for line in map(_plain, islice(_lines(log), offset, None)):
        room -= len(line) + 1
        if room < 0:
            return {"log": "\n".join(shown), "next_offset": offset + len(shown)}
        shown.append(line)
    return {"log": "\n".join(shown), "next_offset": None}


def ending(log: Iterable[bytes], size: int) -> bytes:
    """The whole log, or as much of its end as has this size."""
    kept: deque[bytes] = deque()
    for line in _lines(log):
        kept.append(f"{_plain(line)}\n".encode())
        size -= len(kept[-1])
        while size < 0:
            size += len(kept.popleft())
    return b"".join(kept)


def _end_of(lines: Sequence[_Line], room: int) -> str:
    shown: list[str] = []
    for _, raw in reversed(lines):
        room -= len(line := _plain(raw)) + 1
        if room < 0 and shown:
            break
        shown.append(line)
    last = lines[-1][0]
    return "\n".join([f"[lines {last - len(shown) + 1} to {last}]", *reversed(shown)])


def _lines(log: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in log:
        *whole, rest = map(_short, (rest + chunk).split(b"\n"))
        yield from whole
    if rest:
        yield rest


def _short(line: bytes) -> bytes:
    half = _MAX_LINE // 2
    return line if len(line) <= _MAX_LINE else b"%s[...]%s" % (line[:half], line[-half:])


def _plain(raw: bytes) -> str:
    """As a terminal leaves it: a progress bar shows only its last state."""
    line = raw.decode(errors="replace")
    line = _UNSEEN.sub("", line[time.end() :] if (time := _TIME.match(line)) else line)
    return printable(line.rstrip().rpartition("\r")[2])
