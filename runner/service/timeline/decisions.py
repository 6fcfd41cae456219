"""What the gates decided during a task, read from its event log."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from runner.record import jsonl
from runner.record.events import Event, EventLog

T = TypeVar("T")
_SPENDING = re.compile(rb'\{"v":\d+,"type":"spend_')


@dataclass(frozen=True)
class Egress:
    at: float
    run: str = ""
    host: str = ""
    port: int = 0
    allowed: bool = False
    rule: str | None = None
    reason: str = ""
    address: str | None = None
    count: int = 1


@dataclass(frozen=True)
class Guard:
    at: float
    run: str = ""
    action: str = ""
    project: str | None = None
    effect: str = ""
    rule: str | None = None
    reason: str = ""


@dataclass(frozen=True)
class ActionEnding:
    at: float
    run: str = ""
    action: str = ""
    status: str = ""
    detail: str = ""


@dataclass(frozen=True)
class ModelRefusal:
    at: float
    run: str = ""
    reason: str = ""


@dataclass
class Decisions:
    egress: list[Egress] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    actions: list[ActionEnding] = field(default_factory=list)
    model_refusals: list[ModelRefusal] = field(default_factory=list)


def read_decisions(log: EventLog) -> Decisions:
    found = Decisions()
    for event in _events(log):
        match event.type:
            case "egress":
                found.egress.append(_build(Egress, event))
            case "guard":
                found.guards.append(_build(Guard, event))
            case "action_ended":
                found.actions.append(_build(ActionEnding, event))
            case "model_refused":
                found.model_refusals.append(_build(ModelRefusal, event))
    return found


def merged(decisions: Iterable[Egress]) -> list[Egress]:
    """One entry, with a count, for decisions that differ only in time and address. Refusals come first."""
    same: dict[Egress, Egress] = {}
    for decision in decisions:
        key = replace(decision, at=0, address=None, count=1)
        first = same.get(key)
        same[key] = replace(first, count=first.count + decision.count) if first else decision
    return sorted(same.values(), key=lambda decision: decision.allowed)


def _events(log: EventLog) -> Iterator[Event]:
    """Most of a long log is spending, which the task's fold has just parsed."""
    with log.path.open("rb") as file:
        for raw in file:
            match None if _SPENDING.match(raw) else jsonl.parse(raw):
                case {"type": str(kind), "at": int(at) | float(at), "data": dict(data)}:
                    yield Event(kind, at, data)


def _build(kind: type[T], event: Event) -> T:
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    known: dict[str, Any] = {key: event.data[key] for key in names if event.data.get(key) is not None}
    return kind(**{**known, "at": event.at})
