"""A request's diff, with the numbers that a comment on a line needs."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from runner.base.text import cut, one_line

MAX_PAGE = 30_000
_MAX_LINE = 1000
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_LEGEND = "Each line starts with its old number and its new number."


class FileDiff(NamedTuple):
    path: str
    old_path: str
    patch: str
    """Its hunks. Empty where there are none, or the forge shows none."""


class Line(NamedTuple):
    old: int | None
    new: int | None
    text: str
    """With its sign. A hunk's heading has neither number."""


def lines_of(file: FileDiff) -> Iterator[Line]:
    old = new = 0
    for text in file.patch.removesuffix("\n").split("\n") if file.patch else ():
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
        is_old, is_new = text[:1] in " -", text[:1] in " +"
        yield Line(old if is_old else None, new if is_new else None, text)
        old, new = old + is_old, new + is_new


def split_diff(diff: bytes) -> Iterator[FileDiff]:
    """The files of what `git diff` prints."""
    for part in re.split(r"(?m)^diff --git ", diff.decode(errors="replace"))[1:]:
        head, mark, hunks = part.partition("\n@@ ")
        names = head.partition("\n")[0]
        moved = dict(re.findall(r"(?m)^(?:rename|copy) (from|to) (.*)", head))
        # Unless it has moved, the first line holds one path twice.
        path = unquoted(moved["to"]) if moved else unquoted(names[len(names) // 2 + 1 :])[2:]
        old_path = unquoted(moved["from"]) if moved else path
        yield FileDiff(path=path, old_path=old_path, patch=mark.lstrip("\n") + hunks)


def page_of(files: Iterable[FileDiff], offset: int) -> dict[str, Any]:
    """`offset` counts lines."""
    shown, room, path = [_LEGEND], MAX_PAGE, None
    for position, (file, row) in enumerate(islice(_rows(files), offset, None), offset):
        rows = [row] if file.path == path else [_heading(file), row]
        room, path = room - sum(map(len, rows)) - 2, file.path
        if room < 0:
            return {"diff": "\n".join(shown), "next_diff_offset": position}
        shown += rows
    return {"diff": "\n".join(shown) if path else "", "next_diff_offset": None}


def _rows(files: Iterable[FileDiff]) -> Iterator[tuple[FileDiff, str]]:
    for file in files:
        if not file.patch:
            yield (
                file,
                "No lines are shown: it is binary, too large or empty, or has only a new name or mode.",
            )
        for old, new, text in lines_of(file):
            yield file, f"{old or '':>4} {new or '':>4} {cut(text, _MAX_LINE)}"


def _heading(file: FileDiff) -> str:
    before = f" (was {one_line(file.old_path, _MAX_LINE)})" * (file.old_path != file.path)
    return f"=== {one_line(file.path, _MAX_LINE)}{before}"


def unquoted(path: str) -> str:
    """Git writes an unusual path as C would."""
    if not path.startswith('"'):
        return path
    return codecs.decode(path[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
