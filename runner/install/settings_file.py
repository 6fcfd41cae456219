"""Adds to the settings file, and keeps each line that is there as it was saved."""

import io
import json
import re
import stat
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import reduce
from itertools import takewhile
from operator import getitem
from pathlib import Path
from typing import Any, Self

import tomlkit

from runner.base.errors import UsageError
from runner.base.stored import write_whole
from runner.base.tomlfile import TomlFile, dotted, merged, parse_toml, read_toml
from runner.config.load import settings_from
from runner.config.settings import Settings

Table = tuple[str, ...]


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    file: TomlFile
    added: tuple[str, ...] = ()
    """What has been added since it was read, in words."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(path, read_toml(path))

    def settings(self) -> Settings:
        """As they will be once this is saved."""
        return settings_from(self.file, self.path)

    def table(self, name: Table) -> dict[str, Any] | None:
        found: Any = self.file.data
        for part in name:
            found = found.get(part) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else None

    def adding(self, name: Table, values: Mapping[str, Any]) -> Self:
        """With each of these keys that the table lacks. One that it has keeps its value."""
        held = self.table(name)
        if not (new := {key: value for key, value in values.items() if key not in (held or {})}):
            return self
        nested = reduce(lambda inner, part: {part: inner}, reversed(name), new)
        if held is None and not self._lies_inline(name):
            # At the end, where it parts no comment from the table that the comment is about.
            text = f"{self.file.text.removesuffix(chr(10))}\n\n{_block(name, new)}"
        else:
            text = self._edited(name, new)
        file = parse_toml(text, self.file.label)
        if file.data != merged(self.file.data, nested):
            raise UsageError(
                f"{self.path} could not be edited safely. Add this by hand:\n{_block(name, new)}"
            )
        pairs = ", ".join(tomlkit.dumps(new).splitlines())
        said = f"[{dotted(name)}] {pairs}" if name else pairs
        return replace(self, file=file, added=(*self.added, said))

    def save(self) -> None:
        """With the encoding, the line ends and the mode that it had."""
        if not self.added:
            return
        target = self.path.resolve()
        before = target.read_bytes()
        encoding = json.detect_encoding(before)
        saved = io.StringIO(before.decode(encoding), newline="").readlines()
        mode = stat.S_IMODE(target.stat().st_mode)
        write_whole(target, _with_line_ends(self.file.text, saved).encode(encoding))
        target.chmod(mode)

    def _lies_inline(self, name: Table) -> bool:
        """TOML lets no header add to a table that stands in braces."""
        try:
            tomllib.loads(f"{self.file.text}\n{_block(name, {})}")
        except tomllib.TOMLDecodeError:
            return True
        return False

    def _edited(self, name: Table, new: dict[str, Any]) -> str:
        document = tomlkit.parse(self.file.text)
        while self.table(name) is None:
            (inner := tomlkit.inline_table()).update(new)
            name, new = name[:-1], {name[-1]: inner}
        table: Any = reduce(getitem, name, document)
        table.update(new)
        return _above_comments(self.file.text, document.as_string()) if name else document.as_string()


def _above_comments(before: str, after: str) -> str:
    """tomlkit adds keys at a table's very end, below the comments that are about the next table."""
    old, new = before.split("\n"), after.split("\n")
    at = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))
    added = new[at : at + len(new) - len(old)]
    if new != [*old[:at], *added, *old[at:]]:
        return after
    while at and re.fullmatch(r"\s*(#.*)?", old[at - 1]):
        at -= 1
    return "\n".join([*old[:at], *added, *old[at:]])


def _with_line_ends(text: str, saved: list[str]) -> str:
    """Each saved line keeps its own end, and a new one gets that of the first."""
    old, new = [line.rstrip("\r\n") for line in saved], text.split("\n")
    usual = (saved and saved[0].removeprefix(old[0])) or "\n"
    ends = [usual] * (len(new) - 1) + [""]
    for start, to, size in SequenceMatcher(None, old, new).get_matching_blocks():
        for step in range(size):
            ends[to + step] = saved[start + step].removeprefix(old[start + step]) or ends[to + step]
    return "".join(line + end for line, end in zip(new, ends, strict=True))


def _block(name: Table, values: Mapping[str, Any]) -> str:
    return f"[{tomlkit.key(name).as_string()}]\n" * bool(name) + tomlkit.dumps(values)
