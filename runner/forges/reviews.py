"""A review as it is posted. It has no field that could approve."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from runner.base.text import inert, one_line, paragraphs
from runner.forges.defusing import quoted
from runner.forges.diffs import FileDiff, lines_of

Side = Literal["new", "old"]

MAX_ON_LINES = 50
"""Further comments go into the summary."""

_FENCE = re.compile(r"\s*(```|~~~)")
_PLACE = re.compile(
    r"(?:#+ +[`*]*(?P<heading>[^`*]+?)|(?:[-*] +)?[`*]*(?P<plain>[^\s`*:]*[a-zA-Z][^\s`*:]*))"
    r":(?P<line>\d{1,9})(?:-\d+)?[`*]*(?: \((?P<side>old|new)\))?[`*]*(?::|\s+-|\s*$)\s*(?P<rest>.*)"
)


@dataclass(frozen=True)
class Finding:
    path: str
    line: int
    side: Side
    body: str

    def __str__(self) -> str:
        path = one_line(self.path, 1000).replace("`", "'")
        return f"`{path}`, {'old ' * (self.side == 'old')}line {self.line}:\n\n{self.body}"


@dataclass(frozen=True)
class LineComment:
    """A finding on a line that the diff has. A line that has not changed has both numbers."""

    finding: Finding
    path: str
    old_path: str
    old: int | None
    new: int | None


@dataclass(frozen=True)
class NewReview:
    key: str
    """It is in the posted text, unseen, so that a repeated call finds the review."""
    account: str | None
    commit: str
    summary: str
    findings: tuple[Finding, ...]
    on_lines: tuple[LineComment, ...]

    def mark(self, part: int | str = "summary") -> str:
        return f"<!-- covey review {self.key} {part} -->"

    def is_own(self, author: str) -> bool:
        return self.account is None or author.casefold() == self.account.casefold()

    def body(self, placed: Sequence[LineComment]) -> str:
        """With each finding that does not stand on its line."""
        left = [quoted(str(one)) for one in self.findings if all(one != other.finding for other in placed)]
        return inert(paragraphs(self.summary, *left, self.mark()))


def on_lines(findings: Sequence[Finding], files: Iterable[FileDiff]) -> tuple[LineComment, ...]:
    wanted = {(one.path, one.side, one.line) for one in findings}
    paths = {one.path for one in findings}
    places = {
        (path, side, number): (file.path, file.old_path, line.old, line.new)
        for file in files
        for path in paths & {file.path, file.old_path}
        for line in lines_of(file)
        for side, number in (("old", line.old), ("new", line.new))
        if (path, side, number) in wanted
    }
    found = ((one, places.get((one.path, one.side, one.line))) for one in findings)
    return tuple(LineComment(one, *place) for one, place in found if place)[:MAX_ON_LINES]


def read_report(report: str) -> tuple[str, list[Finding]]:
    """The summary, and a finding for each line outside a code block that starts with `PATH:LINE`."""
    summary: list[str] = []
    parts, is_code = list[tuple[re.Match[str], list[str]]](), False
    for line in report.split("\n"):
        is_code ^= bool(_FENCE.match(line))
        if not is_code and (place := _PLACE.match(line[:1000])):
            parts.append((place, [line[place.start("rest") :]]))
        else:
            (parts[-1][1] if parts else summary).append(line)
    findings = []
    for place, lines in parts:
        side: Side = "old" if place["side"] == "old" else "new"
        if body := "\n".join(lines).strip():
            findings.append(Finding(place["heading"] or place["plain"], int(place["line"]), side, body))
        else:
            summary.append(place[0])
    return "\n".join(summary).strip(), findings
