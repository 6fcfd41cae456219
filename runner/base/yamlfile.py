"""Reads YAML that somebody else wrote: bounded, and with every scalar as it was written.

YAML 1.1 would turn the version `3.10` into 3.1 and the key `on` into True. Here a scalar is text, or None
where it is empty, `~` or `null`. A mapping is a dict with keys of text, and a sequence is a list.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from runner.base.errors import UsageError
from runner.base.tomlfile import require_small

MAX_DEPTH = 64
MAX_VALUES = 100_000
MAX_CHARACTERS = 8 << 20
"""The three limits count an alias as all that it stands for."""

_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Tagged:
    """A value with a tag of the file's own, such as GitLab's `!reference`."""

    tag: str
    value: Any


def parse_yaml(text: str, label: str) -> Any:
    """The last document, since GitLab puts a header before the one that counts. None for an empty file."""
    return next(reversed(parse_yaml_documents(text, label)), None)


def parse_yaml_documents(text: str, label: str) -> list[Any]:
    """Raises UsageError, which names the file as `label`. What an alias names is shared, not copied."""
    require_small(len(text), label)
    try:
        return _Builder(yaml.parse(text, yaml.CSafeLoader), label).documents()
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{label}{line}: Not valid YAML: {error.problem}. Correct it.") from None
    except (yaml.YAMLError, UnicodeError):
        raise UsageError(f"{label}: This is not text that YAML allows. Save the file as UTF-8.") from None


def mapping(value: Any) -> dict[str, Any]:
    """The value if it is a mapping, or else an empty one."""
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    """For a key that takes one value or a list of them."""
    return value if isinstance(value, list) else [] if value is None else [value]


def scalar(value: Any) -> str:
    """The value if it is text, or else empty text."""
    return value if isinstance(value, str) else ""


@dataclass(frozen=True)
class _Anchored:
    value: Any
    values: int
    characters: int
    depth: int


class _Builder:
    """Works on the parser's events, so that a limit is met before anything large or deep is built."""

    def __init__(self, events: Iterator[yaml.Event], label: str) -> None:
        self._events, self._label = events, label
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = self._deepest = 0

    def documents(self) -> list[Any]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        return [self._value(next(self._events), 1) for _ in starts]

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if not (known := self._anchors.get(event.anchor or "")):
                raise self._error(event, "An alias names no anchor that ends before it. Correct it.")
            self._count(event, known.values, known.characters, depth + known.depth)
            return known.value
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._items()]
        else:
            value = self._mapping(depth + 1)
        if event.tag and event.tag != "!" and not event.tag.startswith("tag:yaml.org,"):
            value = Tagged(event.tag, value)
        if event.anchor:
            sizes = self._values - values, self._characters - characters, self._deepest - depth
            self._anchors[event.anchor] = _Anchored(value, *sizes)
        self._deepest = max(deepest, self._deepest)
        return value

    def _items(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for event in self._items():
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if key == "<<" and not getattr(event, "style", None):
                for source in reversed(sequence(value)):
                    inherited |= mapping(source)
            else:
                own[event.value if isinstance(event, yaml.ScalarEvent) else str(key)] = value
        return inherited | own

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"This is nested deeper than the limit of {MAX_DEPTH}. Simplify it.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB"
            raise self._error(event, f"With its aliases written out, this is more than {limits}. Shorten it.")

    def _error(self, event: Any, cause: str) -> UsageError:
        return UsageError(f"{self._label}:{event.start_mark.line + 1}: {cause}")
