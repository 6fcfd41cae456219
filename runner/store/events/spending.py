"""The events of a task's budget, and those of an agent's daily ledger."""

from collections.abc import Mapping
from dataclasses import field

from runner.store.events.event import Event, event


@event("account_opened", synced=False)
class AccountOpened(Event):
    account: str
    parent: str | None
    usd: float | None
    set_aside: bool


@event("account_closed", synced=False)
class AccountClosed(Event):
    account: str


@event("spend_reserved", sparse=("accrual",), synced=False)
class SpendReserved(Event):
    id: str
    account: str
    usd: float
    model: str | None = None
    day: str | None = None
    accrual: tuple[float, ...] = ()
    """As `Accrual`, where the request ends with its connection."""


@event("spend_settled", sparse=("to_finish",), synced=False)
class SpendSettled(Event):
    id: str
    account: str
    usd: float
    model: str | None = None
    tokens: Mapping[str, int] = field(default_factory=dict)
    estimated: bool = False
    to_finish: float = 0.0
    """For an outer run: what it would cost from here to commit and report."""


@event("spend_reserved", synced=False)
class DayReserved(Event):
    id: str
    task: str | None = None
    usd: float


@event("spend_settled", synced=False)
class DaySettled(Event):
    id: str
    task: str | None = None
    usd: float
