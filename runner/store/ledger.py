"""What the budget and the daily limit share: exact amounts, and reservations that show a sign of life."""

import fcntl
import math
import os
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.store import jsonl
from runner.store.events.event import Event, Unreadable
from runner.store.events.log import EventCursor, EventLog, has_grown_since
from runner.store.events.spending import DayReserved, DaySettled, SpendReserved, SpendSettled
from runner.store.events.task import TaskCreated

# Sums are whole billionths of a dollar, so no rounding can carry one past a cap.
NANO = 10**9

_SETTLED_SO_FAR: dict[Path, int] = {}


def to_nano(usd: float) -> int:
    return round(usd * NANO)


def to_usd(nano: int) -> float:
    return nano / NANO


def dollars(usd: float) -> str:
    """For messages. Rounded down, so an amount that is offered can be asked for."""
    whole, part = divmod(math.floor(to_nano(usd) / 10**5), 10**4)
    return f"${whole}." + f"{part:04}".rstrip("0").ljust(2, "0")


def _byte_lock(reservation: str) -> bytes:
    return struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, int(reservation, 16), 1, 0)


def hold(log: EventLog, reservation: str) -> BinaryIO:
    """Lock the byte that a reservation's id names. The kernel lets go when the process dies."""
    file = log.holds_path.open("ab", buffering=0)
    fcntl.fcntl(file, fcntl.F_OFD_SETLK, _byte_lock(reservation))
    return file


def is_held(log: EventLog, reservation: str) -> bool:
    with log.holds_path.open("ab", buffering=0) as file:
        found = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _byte_lock(reservation))
    return bool(struct.unpack_from("h", found)[0] != fcntl.F_UNLCK)


class Day:
    """One UTC day of an agent's ledger. A request counts on the day that it was reserved."""

    def __init__(self, directory: Path, date: str) -> None:
        self.date = date
        self.log = EventLog(directory / f"{date}.jsonl")
        self.spent = 0
        self.open: dict[str, int] = {}
        self.settled: set[str] = set()
        self.is_damaged = False
        self._cursor: EventCursor[Event] = EventCursor(self.log, DayReserved, DaySettled, Unreadable)

    @property
    def used(self) -> int:
        return self.spent + sum(self.open.values())

    def catch_up(self) -> None:
        for event in self._cursor.new():
            match event:
                case DayReserved(id=str(id), usd=int(usd) | float(usd)):
                    self.open[id] = to_nano(usd)
                case DaySettled(id=str(id), usd=int(usd) | float(usd)):
                    self.open.pop(id, None)
                    self.settled.add(id)
                    self.spent += to_nano(usd)
                case _:
                    self.is_damaged = True
        self.is_damaged |= self._cursor.is_cut

    def book(self, reservation: str, task: str | None, nano: int) -> None:
        self.log.append(DaySettled(id=reservation, task=task, usd=to_usd(nano)))
        self.catch_up()

    def book_abandoned(self) -> None:
        for reservation, nano in list(self.open.items()):
            if not is_held(self.log, reservation):
                self.book(reservation, None, nano)


class DailyLimit:
    """An agent's limit for each UTC day, shared by all its tasks and processes."""

    def __init__(
        self, directory: Path, usd: float, clock: Callable[[], float] = time.time, tasks: Path | None = None
    ) -> None:
        """From the logs in `tasks`, a ledger is made whole that has lost lines."""
        self.usd = usd
        self._tasks = tasks
        self._directory = directory / "ledger"
        self._clock = clock
        self._lock = threading.Lock()
        self._day: Day | None = None

    @classmethod
    def of(cls, state: StateDir, agent: str, usd: float) -> "DailyLimit":
        return cls(state.agent(agent), usd, tasks=state.tasks)

    @property
    def todays_path(self) -> Path:
        return Day(self._directory, self._today()).log.path

    def remaining(self) -> float:
        """Today's limit less what is spent. Live reservations may yet come back, so they are left in."""
        with self.claim() as day:
            day.book_abandoned()
            return to_usd(max(0, to_nano(self.usd) - day.spent))

    @contextmanager
    def claim(self, date: str | None = None) -> Iterator[Day]:
        """A day's ledger (today's by default), up to date and closed to other claims."""
        date = date or self._today()
        with self._lock:
            day = self._day if self._day and self._day.date == date else Day(self._directory, date)
            with day.log.claim():
                day.catch_up()
                if day.is_damaged:
                    jsonl.drop_torn_tail(day.log.path)
                # One that was cut between two lines looks whole, so each process recounts it once.
                if self._tasks and len(day.settled) < _SETTLED_SO_FAR.get(day.log.path, math.inf):
                    self._recount(day, self._tasks)
                _SETTLED_SO_FAR[day.log.path] = len(day.settled)
                self._day = day
                yield day

    def _today(self) -> str:
        return time.strftime("%Y-%m-%d", time.gmtime(self._clock()))

    def _recount(self, day: Day, tasks: Path) -> None:
        midnight = datetime.fromisoformat(day.date).replace(tzinfo=UTC).timestamp()
        folder = os.fspath(tasks)
        for task in os.listdir(folder) if tasks.is_dir() else ():
            with suppress(FileNotFoundError, NotADirectoryError, DamagedError):
                if has_grown_since(path := f"{folder}/{task}/events.jsonl", midnight):
                    for spend in _spent_on(EventLog(Path(path)), self._directory.parent.name, day.date):
                        is_live = spend.id in day.open and is_held(day.log, spend.id)
                        if spend.id not in day.settled and not is_live:
                            day.book(spend.id, task, to_nano(spend.usd))


def _spent_on(log: EventLog, agent: str, date: str) -> Iterator[SpendSettled]:
    created = next(EventCursor(log, TaskCreated).new(), None)
    if not created or created.request.agent != agent:
        return
    reserved = set()
    for event in log.read(SpendReserved, SpendSettled):
        match event:
            case SpendReserved() if event.day == date:
                reserved.add(event.id)
            case SpendSettled(usd=int() | float()) if event.id in reserved:
                yield event
