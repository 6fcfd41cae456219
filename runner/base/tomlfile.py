"""Reads a TOML file as people save it, and knows the line of each key."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from runner.base.errors import UsageError
from runner.base.text import decode

Key = tuple[str | int, ...]
"""The way to a value: table keys and list positions."""

MAX_BYTES = 1 << 20

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'''  # basic strings
    r"""|'''.*?'{3,5}|'[^']*'"""  # literal strings
    r"|\d{4}-\d\d-\d\d\ \d\d:[\w:.+-]+"  # a date and a time, the one bare value with a space
    r"""|\#[^\n]*|[\[\]{},=\n]|[^\s\[\]{},="'\#]+""",
    re.DOTALL,
)


@dataclass(frozen=True)
class TomlFile:
    label: str
    """How messages name the file."""
    text: str
    data: dict[str, Any]

    @cached_property
    def lines(self) -> dict[Key, int]:
        return _Locator(self.text).locate()

    def place(self, key: Key) -> str:
        """FILE:LINE of the key, or of the nearest thing around it that the file has."""
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.label}:{self.lines.get(key, 1)}"

    def error(self, key: Key, cause: str) -> UsageError:
        return UsageError(f"{self.place(key)}: {dotted(key)}: {cause}")


def dotted(key: Key) -> str:
    return ".".join(part for part in key if isinstance(part, str))


def quoted(text: str) -> str:
    """A JSON string is a TOML string, as long as nothing beyond ASCII is escaped."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def read_text(path: Path) -> str:
    """A small text file in UTF-8, or in UTF-16 as Windows PowerShell writes it."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    require_small(len(raw), str(path))
    return to_text(raw, str(path))


def require_small(size: int, label: str) -> None:
    if size > MAX_BYTES:
        raise UsageError(f"{label} is larger than the limit of 1 MiB. Check that it is the right file.")


def to_text(raw: bytes, label: str) -> str:
    try:
        return re.sub(r"\r\n?", "\n", decode(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{label}:{line}: This is not UTF-8 text. Save the file as UTF-8.") from None


def read_toml(path: Path, label: str | None = None) -> TomlFile:
    return parse_toml(read_text(path), label or str(path))


def parse_toml(text: str, label: str) -> TomlFile:
    try:
        return TomlFile(label, text, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(label, text, str(error)) from None
    except (RecursionError, ValueError):
        raise UsageError(f"{label}: A value is too long or too deeply nested. Simplify it.") from None


def _syntax_error(label: str, text: str, message: str) -> UsageError:
    """Never quotes the line, which may hold a secret."""
    lines = text.rstrip("\n").split("\n")
    found = re.search(r"\(at line (\d+)", message)
    number = min(int(found[1]), len(lines)) if found else len(lines)
    line = lines[number - 1]
    if "\0" in line:
        advice = "Save the file as UTF-8."
    elif line.startswith("```"):
        advice = "Remove the Markdown fence."
    elif re.search("[\u2018\u2019\u201c\u201d]", line):
        advice = 'Replace the curly quotes with straight ones (").'
    elif odd := re.search("[\u00a0\u200b\u202f\u3000\ufeff]", line):
        advice = f"Remove the invisible character U+{ord(odd[0]):04X}."
    elif re.search(r"""=\s*[^\s"'\[{]""", line) and "Cannot" not in message:
        advice = 'Put text in quotes, as in memory = "4g", and write true and false in lower case.'
    else:
        advice = "Correct it."
    return UsageError(f"{label}:{number}: Not valid TOML: {message}. {advice}")


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key; any other value of `over` replaces that of `base`."""
    result = dict(base)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both else value
    return result


class _Locator:
    """Walks text that is known to be valid TOML. No parser at hand reports positions."""

    def __init__(self, text: str) -> None:
        self._tokens = self._scan(text)
        self._line = 1
        self._found: dict[Key, int] = {}
        self._last_entry: dict[Key, int] = {}

    def locate(self) -> dict[Key, int]:
        table: Key = ()
        for token in self._tokens:
            if token == "[":
                table = self._header()
            elif token != "]":
                self._pair(table, token)
        return self._found

    def _scan(self, text: str) -> Iterator[str]:
        for match in _TOKEN.finditer(text):
            if match[0][0] not in "#\n":
                yield match[0]
            self._line += match[0].count("\n")

    def _header(self) -> Key:
        first = next(self._tokens)
        is_list = first == "["
        *parents, last = self._names("" if is_list else first, "]")
        key: Key = ()
        for name in parents:
            key = (*key, name)
            if key in self._last_entry:
                key = (*key, self._last_entry[key])
        key = (*key, last)
        if is_list:
            self._last_entry[key] = self._last_entry.get(key, -1) + 1
            key = (*key, self._last_entry[key])
        self._mark(key)
        return key

    def _pair(self, table: Key, first: str) -> None:
        key = (*table, *self._names(first, "="))
        self._mark(key)
        self._value(key, next(self._tokens))

    def _value(self, key: Key, first: str) -> None:
        if first == "{":
            for token in self._items("}"):
                self._pair(key, token)
        elif first == "[":
            for index, token in enumerate(self._items("]")):
                self._mark((*key, index))
                self._value((*key, index), token)

    def _items(self, end: str) -> Iterator[str]:
        return (token for token in iter(self._tokens.__next__, end) if token != ",")

    def _names(self, first: str, end: str) -> list[str]:
        node: Any = tomllib.loads(first + "".join(iter(self._tokens.__next__, end)) + "=0")
        names = []
        while node:
            ((name, node),) = node.items()
            names.append(name)
        return names

    def _mark(self, key: Key) -> None:
        for length in range(1, len(key) + 1):
            self._found.setdefault(key[:length], self._line)
