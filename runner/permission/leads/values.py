"""The literal values that CI files and scripts give their variables, since a path may be made of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from runner.base.errors import UsageError
from runner.base.yamlfile import parse_yaml_documents

Values = Mapping[str, Sequence[str]]

MOST_READINGS = 32
_MOST_CHARACTERS = 1 << 20
_DEPTH = 3
_TABLES = ("env", "variables", "environment", "matrix", "inputs", "with", "parameters")
_USE = re.compile(
    r"\$\{\{ *(?:env|matrix|inputs|variables|parameters)(?:\.[\w-]+)*\.([\w-]+) *\}\}"
    r"|\$\{(\w+)(?::?[-=?][^{}\n]{0,200})?\}|\$\((\w+)\)|\$(?:env:)?(\w+)|%(\w+)%"
)
_PATH = r"(?:[\w./-]|\$\{\{[\w. -]{1,80}\}\}|\$\{\w+\}|\$(?=\w)){1,200}"
_ASSIGNED = re.compile(rf"""(?<![\w-])(\w+)(?:=|(?<=\w) = |:[-=])["']?({_PATH})""")


def values_in(name: str, text: str) -> dict[str, list[str]]:
    """Only those that could be a part of a path."""
    pairs = _ASSIGNED.findall(text)
    if name.endswith((".yml", ".yaml")):
        with suppress(UsageError, RecursionError):
            pairs += _stated(parse_yaml_documents(text, name), None)
    found: dict[str, list[str]] = {}
    for variable, value in dict.fromkeys(pairs):
        found.setdefault(variable, []).append(value)
    return found


def _stated(node: Any, variable: str | None) -> Iterator[tuple[str, str]]:
    """`variable` is None outside a table of variables."""
    if isinstance(node, list):
        for item in node:
            yield from _stated(item, variable)
    elif isinstance(node, dict):
        # Azure lists each with its `name`. Other systems give it a table with a `value` or a `default`.
        own = node["name"] if "value" in node and isinstance(node.get("name"), str) else variable
        for key, value in node.items():
            if variable is None:
                yield from _stated(value, "" if key in _TABLES else None)
            else:
                yield from _stated(value, own if key in ("value", "default", "options") else key)
    elif variable and isinstance(node, str) and re.fullmatch(_PATH, node):
        yield variable, node


def readings(text: str, own: Values, shared: Values) -> list[str]:
    """The text with its variables filled in, so that each value of each stands in one of them."""
    most = 1

    def fill(turn: int, use: re.Match[str]) -> str:
        nonlocal most
        name = use[use.lastindex or 0]
        values = [*dict.fromkeys((*own.get(name, ()), *shared.get(name, ())))] or [use[0]]
        most = max(most, len(values))
        return values[turn % len(values)]

    found: list[str] = []
    while len(found) < min(most, MOST_READINGS) and sum(map(len, found)) < _MOST_CHARACTERS:
        filled = text
        for _ in range(_DEPTH):
            if len(filled) <= _MOST_CHARACTERS:
                filled = _USE.sub(partial(fill, len(found)), filled)
        found.append(filled)
    return [one for one in dict.fromkeys(found) if one != text]
