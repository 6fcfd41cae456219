"""Which part of a diff a page shows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from runner.timeline.diffs.parse import Diff, File, parse_diff
from runner.timeline.diffs.rows import Piece, Shown, show

PAGE_LINES = 1500
PAGE_FILES = 100
"""So many are listed at a time, too."""
_LINE_CHARACTERS = 200
"""A longer line counts as several."""


@dataclass(frozen=True)
class Excerpt:
    diff: Diff
    shown: list[Shown]

    @property
    def is_whole(self) -> bool:
        return len(self.shown) == len(self.diff.files) and all(
            one.stop >= one.file.length for one in self.shown
        )


@dataclass(frozen=True)
class Page:
    diff: Diff
    pieces: list[Piece]
    files: list[File]
    """All that match `find`."""
    listed: range
    """Those of them that the page's list names."""
    query: Mapping[str, str]
    """What each of its links keeps."""
    number: int = 1
    count: int = 1
    before: Piece | None = None
    after: Piece | None = None
    has_lost_file: bool = False
    """Whether the address names a file that the diff does not have."""

    @cached_property
    def shown(self) -> list[Shown]:
        """Made only when the page is drawn, since its colours count against that page's time."""
        return show(self.pieces)

    def link(self, file: File, start: int = 0) -> str:
        if any((one.file.key, one.start) == (file.key, start) for one in self.pieces):
            return f"#file-{file.key}"
        place = {"file": file.key, "from": start} if start else {"file": file.key}
        return f"?{urlencode({**self.query, **place})}#file-{file.key}"


def excerpt(text: str, most: int | None = None) -> Excerpt:
    """Past `most` lines in all, files keep their names and counts but no lines."""
    diff, pieces, room = parse_diff(text), [], most
    for file in diff.files[:most]:
        stop = file.length if room is None else min(file.length, room)
        pieces.append(Piece(file, 0, stop))
        room = room and room - stop
    return Excerpt(diff, show(pieces))


def all_of(diff: Diff) -> Page:
    pieces = [Piece(file, 0, file.length) for file in diff.files]
    return Page(diff, pieces, diff.files, range(len(diff.files)), {})


def page_of(diff: Diff, asked: Mapping[str, str], **kept: str) -> Page:
    """The one with line `from` of `file`, among the files whose path holds `find`."""
    find, key, start = asked.get("find", "").strip(), asked.get("file"), whole_number(asked.get("from", ""))
    files = [one for one in diff.files if find.casefold() in one.path.casefold()] if find else diff.files
    pages = list(_pages(files)) or [(0, [])]
    places = ((at, piece) for at, (_, pieces) in enumerate(pages) for piece in pieces) if key else ()
    found = [at for at, piece in places if piece.start <= start and piece.file.key == key]
    at = found[-1] if found else 0
    first = pages[at][0] // PAGE_FILES * PAGE_FILES
    return Page(
        diff,
        pages[at][1],
        files,
        range(first, min(first + PAGE_FILES, len(files))),
        kept | ({"find": find} if find else {}),
        number=at + 1,
        count=len(pages),
        before=pages[at - 1][1][0] if at else None,
        after=pages[at + 1][1][0] if pages[at + 1 :] else None,
        has_lost_file=bool(key and not found),
    )


def whole_number(text: str) -> int:
    """0 for anything else: a link that is mistyped or out of date still leads to the diff."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 12 else 0


def _pages(files: list[File]) -> Iterator[tuple[int, list[Piece]]]:
    """Each with the position of its first file. Only a file that is too long for any page is split."""
    pieces: list[Piece] = []
    room = PAGE_LINES
    for at, file in enumerate(files):
        weight = max(file.length, len(file.body) // _LINE_CHARACTERS)
        if pieces and (weight > room or at % PAGE_FILES == 0):
            yield at - len(pieces), pieces
            pieces, room = [], PAGE_LINES
        if weight > PAGE_LINES:
            step = max(file.length * PAGE_LINES // weight, 20)
            for start in range(0, file.length, step):
                yield at, [Piece(file, start, min(start + step, file.length))]
        else:
            pieces.append(Piece(file, 0, file.length))
            room -= weight
    if pieces:
        yield len(files) - len(pieces), pieces
