"""A task's dollars: reserved before a request, settled after it, and chained up a tree of accounts."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from runner.base.errors import RefusedError, UsageError
from runner.base.syncing import sync
from runner.store.accounts import ROOT, Account, Accounts, Accrual
from runner.store.events.event import Event
from runner.store.events.log import EventCursor, EventLog
from runner.store.events.spending import (
    AccountClosed,
    AccountOpened,
    DayReserved,
    SpendReserved,
    SpendSettled,
)
from runner.store.family import Family
from runner.store.ledger import DailyLimit, Day, dollars, hold, is_held, to_nano, to_usd

__all__ = ["ROOT", "Budget", "DailyLimit", "Reservation", "Shortfall"]

MAX_USD = 1_000_000


@dataclass(frozen=True)
class Reservation:
    id: str
    account: str
    usd: float
    model: str | None
    day: str | None
    holds: ExitStack = field(repr=False)
    """Tells other processes that this one lives and will settle."""
    cut_by_the_day: bool = False
    """The daily limit made it smaller than was asked."""


@dataclass(frozen=True)
class Shortfall:
    """Why a reservation was not made."""

    available: float
    limit: str
    """The limit that stands in the way, in words."""
    limit_usd: float
    worth_waiting: bool
    """Live requests hold reservations against that limit, so some of it may come back."""
    is_daily: bool = False


class Budget:
    """Safe across threads and processes. Any number of instances may share one log."""

    def __init__(
        self, log: EventLog, task: str, daily: DailyLimit | None = None, family: Family | None = None
    ) -> None:
        self.daily = daily
        self._log = log
        self._task = task
        self._cursor = EventCursor(log, *Accounts.EVENTS)
        self._accounts = Accounts()
        self._lock = threading.Lock()
        self._family = family
        self._kin_load = self._kin_kept = 0

    def open(
        self, account: str, parent: str | None, usd: float | None, set_aside: bool = False, keep: float = 0.0
    ) -> None:
        """Open an account, or give one a new limit. What it has spent stays, and so does its parent.

        With `set_aside` the whole of `usd` leaves the parent at once, and the share `keep` of the
        parent's own limit must remain. Otherwise `usd` is only a cap on spending from the parent.
        """
        if usd is not None and not 0 <= usd <= MAX_USD:
            raise UsageError(f"A budget of {usd} is not possible. Give dollars from 0 to {MAX_USD}.")
        with self._claim():
            known = self._accounts.by_name.get(account)
            above = known.parent if known else self._account(parent or ROOT)
            if set_aside and above:
                self._check_grant(above, usd, known, keep)
            self._append(
                AccountOpened(
                    account=account,
                    parent=above.name if above else None,
                    usd=usd,
                    set_aside=set_aside and usd is not None,
                )
            )

    def close(self, account: str) -> None:
        """Return what is unspent, and book what the account itself still has reserved."""
        with self._claim():
            known = self._accounts.by_name.get(account)
            for id, held in list(self._accounts.open.items()):
                if held.account is known:
                    self._book_unseen(id)
            if known and not known.closed:
                self._append(AccountClosed(account=account))

    def book_open_reservations(self) -> None:
        """Book each at the most that it can have cost. After a crash nobody learns what it did cost."""
        with self._claim():
            for id in list(self._accounts.open):
                self._book_unseen(id)
        self.sync()

    def sync(self) -> None:
        sync(self._log.path, *([self.daily.todays_path] if self.daily else []))

    def spent(self, account: str = ROOT) -> float:
        """What is settled in the account and below it."""
        with self._current():
            known = self._accounts.by_name.get(account)
            return to_usd(known.spent) if known else 0.0

    def limit(self, account: str = ROOT) -> float | None:
        with self._current():
            known = self._accounts.by_name.get(account)
            return None if known is None or known.limit is None else to_usd(known.limit)

    def available(self, account: str = ROOT) -> float | None:
        """What could be reserved now, under every limit up to the daily one. None where there is none."""
        with self._current(), self._day() as day:
            tightest = self._tightest(self._account(account), day)
            return tightest.available if tightest else None

    def reserve(
        self,
        account: str,
        most: float,
        least: float | None = None,
        model: str | None = None,
        accrual: Accrual | None = None,
        spare: bool = False,
    ) -> Reservation | Shortfall:
        """Reserve as much of `most` as there is room for, provided that is at least `least`.

        With `spare`, it leaves what the outer runs need in order to finish.
        """
        with self._claim():
            self._book_abandoned()
            with self._day() as day, ExitStack() as holds:
                if day:
                    day.book_abandoned()
                usd = most
                if tightest := self._tightest(self._account(account), day, spare):
                    if tightest.available < (most if least is None else least):
                        return tightest
                    usd = min(most, tightest.available)
                id, date = os.urandom(7).hex(), day.date if day else None
                holds.enter_context(hold(self._log, id))
                if day:
                    holds.enter_context(hold(day.log, id))
                    day.log.append(DayReserved(id=id, task=self._task, usd=usd))
                self._log.append(
                    SpendReserved(
                        id=id, account=account, usd=usd, model=model, day=date, accrual=accrual or ()
                    )
                )
                by_day = bool(tightest and tightest.is_daily and usd < most)
                return Reservation(id, account, usd, model, date, holds.pop_all(), by_day)

    def settle(
        self,
        reservation: Reservation,
        usd: float,
        tokens: Mapping[str, int] | None = None,
        estimated: bool = False,
        to_finish: float = 0.0,
    ) -> None:
        """Book the real cost, once, even where it is more than was reserved."""
        with reservation.holds, self._claim():
            if reservation.id in self._accounts.open:
                self._book(reservation.id, usd, tokens or {}, estimated, to_finish, reservation.model)
            elif usd > (
                booked := to_usd(self._accounts.estimates.get(reservation.id, to_nano(reservation.usd)))
            ):
                # Someone booked it meanwhile, and that was too little.
                self._amend(reservation, f"{reservation.id}+", usd - booked, estimated)

    def correct(self, reservation: Reservation, difference: float) -> None:
        """Change an estimate that is booked, now that more is known."""
        with self._claim():
            self._amend(reservation, f"{reservation.id}~", difference, estimated=True)

    def _amend(self, reservation: Reservation, id: str, usd: float, estimated: bool) -> None:
        facts = SpendSettled(id=id, account=reservation.account, usd=to_usd(to_nano(usd)))
        self._append(replace(facts, model=reservation.model, estimated=estimated))
        if reservation.day and self.daily:
            with self.daily.claim(reservation.day) as day:
                day.book(id, self._task, to_nano(usd))

    def _check_grant(self, parent: Account, usd: float | None, known: Account | None, keep: float) -> None:
        self._book_abandoned()
        if (room := parent.room()) is None:
            return
        kept = parent.reserve(keep)
        most = max(0, room[0] - kept) + (known.charge if known else 0)
        if usd is not None and to_nano(usd) <= most:
            return
        reserved = self._accounts.reserved_against(room[1])
        raise RefusedError(
            f"At most {dollars(to_usd(most))} can be granted: {dollars(to_usd(room[0]))} is left, and "
            f"{dollars(to_usd(kept))} stays in reserve. Ask for less"
            + (", or again once the model calls under way have ended." if reserved else ".")
        )

    def _tightest(self, account: Account, day: Day | None, spare: bool = False) -> Shortfall | None:
        if account.closed:
            return Shortfall(0.0, f"the closed budget of {account.name}", 0.0, worth_waiting=False)
        limits = []
        if room := account.room(spare=spare):
            amount, owner = room
            name = "the task" if owner.name == ROOT else owner.name
            waiting = any(self._accounts.reserved_against(above) for above in _up_to(account, owner))
            if owner.name == ROOT and self._family and (kin := list(self._family.others())):
                name = f"the {len(kin) + 1} tasks that share it"
                waiting = waiting or any(one.has_live_requests() for one in kin)
            if spare and owner.spared:
                name += f", apart from {dollars(to_usd(owner.spared))} for the outer run to commit and report"
            usd = to_usd(owner.limit or 0)
            limits.append(Shortfall(to_usd(amount), f"the {dollars(usd)} budget of {name}", usd, waiting))
        if day and self.daily:
            usd = self.daily.usd
            left = to_usd(max(0, to_nano(usd) - day.used))
            limits.append(
                Shortfall(left, f"the agent's {dollars(usd)} a day", usd, bool(day.open), is_daily=True)
            )
        return min(limits, key=lambda limit: limit.available, default=None)

    def _book_abandoned(self) -> None:
        for id in list(self._accounts.open):
            if not is_held(self._log, id):
                self._book_unseen(id)

    def _book_unseen(self, id: str) -> None:
        self._book(id, to_usd(self._accounts.open[id].most_by(time.time())), {}, estimated=True)

    def _book(
        self,
        id: str,
        usd: float,
        tokens: Mapping[str, int],
        estimated: bool,
        to_finish: float = 0.0,
        model: str | None = None,
    ) -> None:
        held = self._accounts.open[id]
        facts = SpendSettled(id=id, account=held.account.name, usd=usd, tokens=dict(tokens))
        self._append(replace(facts, model=model or held.model, estimated=estimated, to_finish=to_finish))
        if held.day and self.daily:
            with self.daily.claim(held.day) as day:
                if id not in day.settled:
                    day.book(id, self._task, to_nano(usd))

    def _account(self, name: str) -> Account:
        if name not in self._accounts.by_name:
            raise UsageError(f"Task {self._task} has no budget account {name!r}. Open it first.")
        return self._accounts.by_name[name]

    def _append(self, event: Event) -> None:
        self._log.append(event)
        self._catch_up()

    def _catch_up(self) -> None:
        for event in self._cursor.new():
            self._accounts.apply(event)

    def _count_kin(self, family: Family) -> None:
        """What the other tasks use counts against the top account, under the limit that was set last."""
        top, others = self._accounts.by_name[ROOT], [kin.top for kin in family.others()]
        load, kept = sum(one.load for one in others), sum(one.kept for one in others)
        top.load, top.kept = top.load + load - self._kin_load, top.kept + kept - self._kin_kept
        self._kin_load, self._kin_kept = load, kept
        latest = max((top, *others), key=lambda account: account.opened)
        top.limit, top.opened = latest.limit, latest.opened

    def _day(self) -> AbstractContextManager[Day | None]:
        return self.daily.claim() if self.daily else nullcontext()

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self._lock:
            self._catch_up()
            with self._family.claim() if self._family else nullcontext():
                if self._family:
                    self._count_kin(self._family)
                yield

    @contextmanager
    def _claim(self) -> Iterator[None]:
        """Locks are taken in one order: the task's log, this object, the family, the daily ledger."""
        with self._log.claim(), self._current():
            yield


def _up_to(account: Account, last: Account) -> Iterator[Account]:
    for above in account.chain():
        yield above
        if above is last:
            return
