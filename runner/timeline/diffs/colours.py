"""Syntax colours, within a time for each page. What does not get them in time is shown plain."""

import json
import posixpath
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from runner.base.stored import digest

Runs = list[tuple[str, int]]
"""A line's CSS classes, each with the number of characters that have it."""

_PROGRAM = Path(__file__).with_name("lexing.py")
_KEPT_LINES = 30_000
_PATIENCE_SECONDS = 2
"""Beyond the page's time, so that a busy host still gets somewhere."""

_deadline = ContextVar("deadline", default=float("inf"))
_known: dict[str, list[Runs]] = {}
_keeping = threading.Lock()


@contextmanager
def colouring_for(seconds: float) -> Iterator[None]:
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def colours(texts: Sequence[tuple[str, str]]) -> list[list[Runs]]:
    """For each path and text, the runs of each line. A plain text has no lines."""
    keys = [digest(ascii(one)) for one in texts]
    with _keeping:
        found = {key: _known[key] for key in keys if key in _known}
    while (missing := {key: one for key, one in zip(keys, texts, strict=True) if key not in found}) and (
        (left := _deadline.get() - time.monotonic()) > 0
    ):
        lexed = dict(zip(missing, _lexed(list(missing.values()), min(left, 60)), strict=False))
        if not lexed:
            break
        found |= lexed
        _keep(lexed)
    return [found.get(key, []) for key in keys]


def _lexed(texts: list[tuple[str, str]], seconds: float) -> list[list[Runs]]:
    """Those at the start that were reached."""
    asked = json.dumps([(posixpath.basename(path), f"{text}\n") for path, text in texts]).encode()
    try:
        done = subprocess.run(
            [sys.executable, "-P", _PROGRAM],
            input=asked,
            capture_output=True,
            timeout=seconds + _PATIENCE_SECONDS,
        )
        output, has_failed = done.stdout, done.returncode != 0
    except subprocess.TimeoutExpired as late:
        output, has_failed = late.stdout or b"", False
    answers: list[Runs] = [*map(json.loads, output.split(b"\n")[:-1]), *[[]] * has_failed]
    return [_by_line(runs, text) for runs, (_, text) in zip(answers, texts, strict=False)]


def _by_line(runs: Runs, text: str) -> list[Runs]:
    if sum(length for _, length in runs) != len(text) + 1:
        return []
    lines: list[Runs] = [[]]
    at = 0
    for css, length in runs:
        for number, piece in enumerate(text[at : at + length].split("\n")):
            if number:
                lines.append([])
            if piece:
                lines[-1].append((sys.intern(css), len(piece)))
        at += length
    return lines


def _keep(lexed: dict[str, list[Runs]]) -> None:
    with _keeping:
        _known.update(lexed)
        lines = sum(len(one) + 1 for one in _known.values())
        while lines > _KEPT_LINES:
            lines -= len(_known.pop(next(iter(_known)))) + 1
