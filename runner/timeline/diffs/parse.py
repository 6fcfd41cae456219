"""Git's diff, split into files. A file's lines are read only when they are shown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from runner.base.stored import digest
from runner.checkout.core.trees import EXECUTABLE, FILE, LINK, SUBMODULE
from runner.forges.diffs import unquoted
from runner.store.approvals import SECTION

Kind = Literal["add", "del", "same", "hunk", "meta"]
Status = Literal["added", "deleted", "renamed", "changed"]

_HEADER = "diff --git "
# Only a newline ends a line, and each line of a file has a sign. So none can pass for one of these.
_PART = re.compile(rf"\n(?={_HEADER}|{SECTION}|\[)")
_HUNK = re.compile(r"@@ -(\d{1,12})\S* \+(\d{1,12})")
_FIELD = re.compile(
    r"^((?:old|new|new file|deleted file) mode|rename from|rename to|index) (.*)", re.MULTILINE
)
_BINARY = re.compile(r"^Binary files .* differ(?:: (.*))?$", re.MULTILINE)
_QUOTED = re.compile(r'"(?:[^"\\]|\\[0-7]{3}|\\[abfnrtv"\\])*"')
_KINDS: dict[str, Kind] = {"+": "add", "-": "del", " ": "same", "": "same"}
_MODES = {FILE: "", EXECUTABLE: "executable", LINK: "symbolic link", SUBMODULE: "submodule"}


class Line(NamedTuple):
    kind: Kind
    old: int | None
    new: int | None
    text: str
    """With its sign."""


@dataclass
class File:
    section: str
    """The heading of its part, in a diff that has several."""
    header: str
    body: str
    """Its hunks. Each line begins with a newline."""
    is_cut: bool = False

    @cached_property
    def added(self) -> int:
        return self.body.count("\n+")

    @cached_property
    def removed(self) -> int:
        return self.body.count("\n-")

    @cached_property
    def length(self) -> int:
        return self.body.count("\n")

    @cached_property
    def key(self) -> str:
        """Names it in an address, and stays while the file is edited."""
        return digest(self.section, ascii(self.path), "deleted" * (self.status == "deleted"))

    @cached_property
    def path(self) -> str:
        if renamed := self._fields.get("rename to"):
            return _name(renamed)
        pair = self.header.partition("\n")[0].removeprefix(_HEADER)  # a/NAME b/NAME
        return _name(pair[len(pair) // 2 + 1 :])[2:]

    @property
    def status(self) -> Status:
        if "new file mode" in self._fields:
            return "added"
        if "deleted file mode" in self._fields:
            return "deleted"
        return "renamed" if "rename to" in self._fields else "changed"

    @property
    def old_path(self) -> str:
        return _name(self._fields.get("rename from", ""))

    @property
    def mode(self) -> str:
        named = (self._fields.get(f"{word} mode") for word in ("new", "new file", "deleted file"))
        return next(filter(None, named), self._fields.get("index", "").partition(" ")[2])

    @property
    def facts(self) -> list[str]:
        """What its lines do not show."""
        kind = _MODES.get(self.mode, self.mode and f"mode {self.mode}")
        if "old mode" in self._fields:
            kind = f"now {kind}" if kind else "no longer executable"
        return list(filter(None, [kind, "CRLF" * ("\r\n" in self.body or self.body.endswith("\r"))]))

    @property
    def without_lines(self) -> str:
        """Why it has none."""
        if binary := _BINARY.search(self.header):
            return (
                f"The file is binary or very large, and is not shown{f': {binary[1]}' if binary[1] else ''}."
            )
        if self.is_cut:
            return ""
        return "The file is empty." if self.status in ("added", "deleted") else "Its content has not changed."

    def lines(self, stop: int | None = None) -> Iterator[Line]:
        old = new = 1
        for text in self.body.split("\n", -1 if stop is None else stop + 1)[1:][:stop]:
            if kind := _KINDS.get(text[:1]):
                is_old, is_new = kind != "add", kind != "del"
                yield Line(kind, old if is_old else None, new if is_new else None, text)
                old, new = old + is_old, new + is_new
            elif hunk := _HUNK.match(text):
                old, new = int(hunk[1]), int(hunk[2])
                yield Line("hunk", None, None, text)
            else:
                yield Line("meta", None, None, text)

    @cached_property
    def _fields(self) -> dict[str, str]:
        return dict(_FIELD.findall(self.header))


@dataclass
class Diff:
    files: list[File] = field(default_factory=list)
    sections: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """The host's words on what it has left out."""

    @property
    def empty_sections(self) -> list[str]:
        filled = {file.section for file in self.files}
        return [section for section in self.sections if section not in filled]


def parse_diff(text: str) -> Diff:
    diff, section = Diff(), ""
    for part in filter(None, (part.rstrip("\n") for part in _PART.split(text))):
        first, _, rest = part.partition("\n")
        if part.startswith(_HEADER):
            header, mark, hunks = part.partition("\n@@")
            diff.files.append(File(section, header, mark + hunks))
            continue
        if part.startswith(SECTION):
            diff.sections.append(section := first.removeprefix(SECTION))
        elif part.startswith("["):
            diff.gaps.append(first.removeprefix("[").removesuffix("]"))
            if part.startswith("[cut: ") and diff.files:
                diff.files[-1].is_cut = True
        else:
            rest = part
        if rest:
            diff.files.append(File(section, "", f"\n{rest}"))
    return diff


def _name(written: str) -> str:
    return unquoted(written) if _QUOTED.fullmatch(written) else written
