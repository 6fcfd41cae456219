"""The tree of accounts, as a pure fold of a task's events. Amounts are billionths of a dollar."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from runner.store.events.event import Event
from runner.store.events.spending import AccountClosed, AccountOpened, SpendReserved, SpendSettled
from runner.store.events.task import TaskEnded
from runner.store.ledger import to_nano

ROOT = "task"


@dataclass
class Account:
    name: str
    parent: "Account | None" = None
    limit: int | None = None
    set_aside: bool = False
    closed: bool = False
    spent: int = 0
    """Settled, here and below."""
    load: int = 0
    """What counts against the limit: spent, reserved, and the unspent part of grants set aside below."""
    opened: float = 0.0
    """When it was last given its limit."""
    kept: int = 0
    """What the outer runs that draw on its limit need in order to commit and report."""

    @property
    def unspent_grant(self) -> int:
        if self.limit is None or self.closed or not self.set_aside:
            return 0
        return max(0, self.limit - self.load)

    @property
    def charge(self) -> int:
        """This account's part of its parent's load."""
        return self.load + self.unspent_grant

    def chain(self) -> Iterator["Account"]:
        """This account, then each one above it."""
        account: Account | None = self
        while account:
            yield account
            account = account.parent

    def add_load(self, amount: int) -> None:
        for account in self.chain():
            before = account.charge
            account.load += amount
            amount = account.charge - before

    def reserve(self, share: float) -> int:
        """What it may not hand on: that share of its limit, or of the nearest one above it."""
        limit = next(above.limit for above in self.chain() if above.limit is not None)
        return math.ceil(round(limit * share, 3))

    @property
    def spared(self) -> int:
        """What sub-runs leave of its limit. They can always use half."""
        return min(self.kept, (self.limit or 0) // 2)

    def room(self, *, spare: bool = False) -> tuple[int, "Account"] | None:
        """What can be reserved here, and the account whose limit decides that. None without any limit."""
        rooms = []
        prepaid = 0  # A grant is already part of the load of every account above it.
        for account in self.chain():
            if account.limit is not None:
                spared = account.spared if spare else 0
                rooms.append((max(0, account.limit - account.load + prepaid - spared), account))
            spare = spare and not account.set_aside  # A member's sub-runs spare only that member's grant.
            prepaid += account.unspent_grant
        return min(rooms, key=lambda room: room[0], default=None)


class Accrual(NamedTuple):
    """How the most that a streamed request can have cost grows, in dollars."""

    at_once: float
    per_second: float


@dataclass(frozen=True)
class OpenReservation:
    account: Account
    amount: int
    model: str | None
    day: str | None
    made: float
    accrual: Accrual | None

    def most_by(self, now: float) -> int:
        if self.accrual is None or now < self.made - 1:
            return self.amount
        return min(
            self.amount, to_nano(self.accrual.at_once + self.accrual.per_second * max(0, now - self.made))
        )


class Accounts:
    EVENTS = (AccountOpened, AccountClosed, SpendReserved, SpendSettled, TaskEnded)

    def __init__(self) -> None:
        self.by_name = {ROOT: Account(ROOT)}
        self.open: dict[str, OpenReservation] = {}
        self.estimates: dict[str, int] = {}
        self._needs: dict[str, int] = {}

    def apply(self, event: Event) -> None:
        match event:
            case AccountOpened():
                limit = None if event.usd is None else to_nano(event.usd)
                self._change(self._account(event.account, event.parent), limit, event.set_aside, closed=False)
                self.by_name[event.account].opened = event.at
            case AccountClosed():
                account = self._account(event.account)
                self._change(account, account.limit, account.set_aside, closed=True)
                self._keep(account, 0)
            case TaskEnded():
                for name in list(self._needs):
                    self._keep(self.by_name[name], 0)
            case SpendReserved():
                account, amount = self._account(event.account), to_nano(event.usd)
                accrual = Accrual(*event.accrual) if event.accrual else None
                self.open[event.id] = OpenReservation(
                    account, amount, event.model, event.day, event.at, accrual
                )
                account.add_load(amount)
            case SpendSettled():
                account, amount = self._account(event.account), to_nano(event.usd)
                if event.estimated:
                    self.estimates[event.id] = amount
                reserved = self.open.pop(event.id, None)
                account.add_load(amount - (reserved.amount if reserved else 0))
                for above in account.chain():
                    above.spent += amount
                if not account.closed:
                    self._keep(account, max(to_nano(event.to_finish), self._needs.get(account.name, 0)))

    def reserved_against(self, account: Account) -> int:
        """The open reservations whose settling can make room in `account`."""
        return sum(held.amount for held in self.open.values() if _returns_to(held.account, account))

    def _keep(self, run: Account, amount: int) -> None:
        payer = next(above for above in run.chain() if above.set_aside or not above.parent)
        payer.kept += amount - self._needs.get(run.name, 0)
        self._needs[run.name] = amount

    def _account(self, name: str, parent: str | None = None) -> Account:
        # An account whose opening line was lost still spends from the task's.
        if name not in self.by_name:
            self.by_name[name] = Account(name, self.by_name.get(parent or ROOT, self.by_name[ROOT]))
        return self.by_name[name]

    @staticmethod
    def _change(account: Account, limit: int | None, set_aside: bool, *, closed: bool) -> None:
        before = account.charge
        account.limit, account.set_aside, account.closed = limit, set_aside, closed
        if account.parent:
            account.parent.add_load(account.charge - before)


def _returns_to(source: Account, target: Account) -> bool:
    for account in source.chain():
        if account is target:
            return True
        if account.set_aside and not account.closed:
            break  # What comes back stays in this grant.
    return False
