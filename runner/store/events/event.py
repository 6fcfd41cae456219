"""What an event is, and how it turns into the `data` of a stored line and back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform, get_args, get_origin

from runner.store.check import HostPath

Relocate = Callable[[str], str]


@dataclass(kw_only=True, eq=False, repr=False)
class Event:
    """A field that is a dataclass is stored flat, with its own fields beside the event's."""

    TYPE: ClassVar[str]
    SPARSE: ClassVar[tuple[str, ...]]
    SYNCED: ClassVar[bool]
    at: float = 0.0
    """When it was written. The log sets this."""


@dataclass(kw_only=True, eq=False, repr=False)
class Unreadable(Event):
    """Stands for a damaged line, for a reader that asks for it. It is never stored."""

    TYPE: ClassVar[str] = ""


E = TypeVar("E", bound=Event)
T = TypeVar("T")


@dataclass_transform(kw_only_default=True)
def event(name: str, *, sparse: tuple[str, ...] = (), synced: bool = True) -> Callable[[type[E]], type[E]]:
    """Declares an event by its stored name. A `sparse` field is left out while it has its default.

    One that is not `synced` is frequent and tells nobody anything. It reaches the disk with the next that is.
    """

    def declare(kind: type[E]) -> type[E]:
        kind.TYPE, kind.SPARSE, kind.SYNCED = name, sparse, synced
        # Each generated method costs time at every start, and no code compares or prints an event.
        return dataclass(kw_only=True, eq=False, repr=False)(kind)

    return declare


def declared_in(module: ModuleType) -> list[type[Event]]:
    """All the events of one module."""
    return [kind for kind in vars(module).values() if isinstance(kind, type) and "TYPE" in vars(kind)]


def data_of(happened: Event) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for field in fields(happened)[1:]:
        value = getattr(happened, field.name)
        if is_dataclass(value):
            data |= vars(value)
        elif field.name not in happened.SPARSE or value != field.default:
            data[field.name] = value
    return data


def from_data(kind: type[T], data: Mapping[str, Any], relocate: Relocate) -> T:
    """Unknown fields are passed over. Raises TypeError where a needed one is missing."""
    shape = _shape(kind)  # type: ignore[arg-type]
    if shape.is_flat and shape.plain.issuperset(data):
        return kind(**data)  # Most lines of a long log.
    values = {name: data[name] for name in shape.plain.intersection(data)}
    for name, inner in shape.nested:
        values[name] = from_data(inner, data, relocate)
    for name in shape.tuples:
        if name in values:
            values[name] = tuple(values[name])
    for name in shape.paths:
        if values.get(name):
            values[name] = relocate(values[name])
    return kind(**values)


class _Shape(NamedTuple):
    plain: frozenset[str]
    nested: list[tuple[str, type[Any]]]
    tuples: list[str]
    paths: list[str]
    is_flat: bool


@cache
def _shape(kind: type[Any]) -> _Shape:
    types: dict[str, Any] = {field.name: field.type for field in fields(kind)}
    nested = {name: its for name, its in types.items() if isinstance(its, type) and is_dataclass(its)}
    tuples = [name for name, its in types.items() if get_origin(its) is tuple]
    paths = [name for name, its in types.items() if HostPath in (its, *get_args(its))]
    plain = frozenset(types.keys() - nested.keys())
    return _Shape(plain, list(nested.items()), tuples, paths, is_flat=not (nested or tuples or paths))
