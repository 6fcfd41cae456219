"""Lines of a diff as HTML: coloured, and with nothing in them that cannot be seen."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from markupsafe import Markup

from runner.base.stored import digest
from runner.base.text import printable
from runner.checkout.core.trees import LINK, SUBMODULE
from runner.timeline.diffs.colours import Runs, colours
from runner.timeline.diffs.parse import File, Line

_LONG_LINE = 1000
"""A longer one is plain, and the rest of it is folded."""
_MOST_LEAD_IN = 1500
"""The lines of a hunk before a page's first that are read for the sake of its colours."""
_WORD = re.compile(r"\w+|\W")
_CR = '<span class="cr" title="Carriage return"></span>'


class Piece(NamedTuple):
    """Some lines of a file."""

    file: File
    start: int
    stop: int


class Row(NamedTuple):
    line: Line
    html: Markup
    rest: Markup
    rest_length: int


@dataclass(frozen=True)
class Shown:
    file: File
    start: int
    stop: int
    rows: list[Row]

    @property
    def version(self) -> str:
        return digest(*(f"{row.line.old} {row.line.new} {row.html}{row.rest}" for row in self.rows))


def visible(text: str) -> Markup:
    """A name, in which a tab or a newline is odd too."""
    return Markup(_marked(text).replace("\n", _odd("\\n")).replace("\t", _odd("\\t")))


def show(pieces: Sequence[Piece]) -> list[Shown]:
    read = [list(piece.file.lines(piece.stop)) for piece in pieces]
    sides = [
        (number, side)
        for number, (piece, lines) in enumerate(zip(pieces, read, strict=True))
        if piece.file.mode not in (LINK, SUBMODULE)
        for side in _sides(lines, piece.start)
    ]
    texts = [
        (pieces[number].file.path, "\n".join(_code(read[number][at]) for at in side))
        for number, side in sides
    ]
    runs = {
        (number, at): line
        for (number, side), found in zip(sides, colours(texts), strict=True)
        for at, line in zip(side, found, strict=False)
    }
    shown = []
    for number, (piece, lines) in enumerate(zip(pieces, read, strict=True)):
        edits = dict(_edits(lines, piece.start))
        places = range(piece.start, len(lines))
        shown.append(Shown(*piece, [_row(lines[at], runs.get((number, at)), edits.get(at)) for at in places]))
    return shown


def _edits(lines: list[Line], start: int) -> Iterator[tuple[int, range]]:
    """Where lines replace as many others, the characters in which each pair differs."""
    blocks = [list(group) for _, group in groupby(range(start, len(lines)), lambda at: lines[at].kind)]
    for removed, added in pairwise(blocks):
        if (lines[removed[0]].kind, lines[added[0]].kind, len(removed)) != ("del", "add", len(added)):
            continue
        for pair in zip(removed, added, strict=True):
            texts = [_code(lines[at]) for at in pair]
            words = [_WORD.findall(text) for text in texts]
            head = _shared(*words)
            tail = _shared(*(one[head:][::-1] for one in words))
            before, after = (len("".join(one)) for one in (words[0][:head], words[0][::-1][:tail]))
            if 3 * (before + after - (len(texts[0]) - len(texts[0].lstrip()))) >= min(map(len, texts)) > 0:
                yield from (
                    (at, range(before, len(text) - after)) for at, text in zip(pair, texts, strict=True)
                )


def _shared(one: list[str], other: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _sides(lines: list[Line], start: int) -> Iterator[list[int]]:
    """Each hunk as the old file has it and as the new one does, so that a string may span its lines."""
    lead_in = range(start, max(start - _MOST_LEAD_IN, 0) - 1, -1) if start < len(lines) else ()
    first = next((at for at in lead_in if lines[at].kind == "hunk"), start)
    for _, group in groupby(range(first, len(lines)), lambda at: lines[at].kind == "hunk"):
        hunk = list(group)
        if any(lines[at].kind == "del" for at in hunk):
            yield [at for at in hunk if lines[at].old is not None]
        if new := [at for at in hunk if lines[at].new is not None]:
            yield new


def _code(line: Line) -> str:
    return line.text[1:].removesuffix("\r") if len(line.text) <= _LONG_LINE else ""


def _row(line: Line, runs: Runs | None, edit: range | None) -> Row:
    if line.kind in ("hunk", "meta"):
        return Row(line, Markup(_marked(line.text.removeprefix("\\ "))), Markup(), 0)
    text, end = line.text[1:].removesuffix("\r"), _CR * line.text.endswith("\r")
    parts, at = [f"<b>{line.text[:1] or ' '}</b>"], 0
    for css, length in runs or [("", _LONG_LINE)]:
        stop = at + length
        if edit and (left := max(at, edit.start)) < (right := min(stop, edit.stop)):
            piece = (
                f"{_marked(text[at:left])}<mark>{_marked(text[left:right])}</mark>{_marked(text[right:stop])}"
            )
        else:
            piece = _marked(text[at:stop])
        parts.append(f'<span class="{css}">{piece}</span>' if css else piece)
        at = stop
    if rest := text[at:]:
        return Row(line, Markup("".join(parts)), Markup(escape(printable(rest)) + end), len(rest))
    return Row(line, Markup("".join(parts) + end), Markup(), 0)


def _marked(text: str) -> str:
    """The mark tells an escape of ours from one that the file spells out."""
    if printable(text) == text:
        return escape(text)
    return "".join(escape(one) if (shown := printable(one)) == one else _odd(shown) for one in text)


def _odd(shown: str) -> str:
    return f'<span class="odd">{shown}</span>'
