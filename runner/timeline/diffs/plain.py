"""A diff as lines for a terminal, which has to escape them."""

from collections.abc import Iterator
from typing import Literal

from runner.store.approvals import SECTION
from runner.timeline.diffs.parse import File, Kind, parse_diff


def plain_lines(text: str) -> Iterator[tuple[Kind | Literal["heading", "gap"], str]]:
    diff, section = parse_diff(text), ""
    yield from (("gap", f"[{gap}]") for gap in diff.gaps)
    yield from (("heading", f"{SECTION}{empty}: no file differs") for empty in diff.empty_sections)
    for file in diff.files:
        if file.section != section:
            yield "heading", SECTION + (section := file.section)
        if file.header:
            yield "heading", _title(file)
        yield from ((line.kind, line.text) for line in file.lines())
        if file.is_cut:
            yield "gap", "[The diff is cut here.]"
        elif not file.length:
            yield "meta", file.without_lines


def _title(file: File) -> str:
    status = f"renamed from {file.old_path}" if file.old_path else file.status
    return f"{file.path} ({', '.join([status, *file.facts])})".replace("\n", "\\n")
