"""What the budget and the daily limit share: exact amounts, and reservations that show a sign of life."""

import fcntl
import math
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from runner.store.events.log import EventCursor, EventLog
from runner.store.events.spending import DayReserved, DaySettled

# Sums are whole billionths of a dollar, so no rounding can carry one past a cap.
NANO = 10**9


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
        self._cursor = EventCursor(self.log, DayReserved, DaySettled)

    @property
    def used(self) -> int:
        return self.spent + sum(self.open.values())

    def catch_up(self) -> None:
        for event in self._cursor.new():
            if isinstance(event, DayReserved):
                self.open[event.id] = to_nano(event.usd)
            elif isinstance(event, DaySettled):
                self.open.pop(event.id, None)
                self.spent += to_nano(event.usd)

    def book(self, reservation: str, task: str | None, nano: int) -> None:
        self.log.append(DaySettled(id=reservation, task=task, usd=to_usd(nano)))
        self.catch_up()

    def book_abandoned(self) -> None:
        for reservation, nano in list(self.open.items()):
            if not is_held(self.log, reservation):
                self.book(reservation, None, nano)


class DailyLimit:
    """An agent's limit for each UTC day, shared by all its tasks and processes."""

    def __init__(self, directory: Path, usd: float, clock: Callable[[], float] = time.time) -> None:
        self.usd = usd
        self._directory = directory / "ledger"
        self._clock = clock
        self._lock = threading.Lock()
        self._day: Day | None = None

    def remaining(self) -> float:
        """Today's limit less what is spent. Live reservations may yet come back, so they are left in."""
        with self.claim() as day:
            day.book_abandoned()
            return to_usd(max(0, to_nano(self.usd) - day.spent))

    @contextmanager
    def claim(self, date: str | None = None) -> Iterator[Day]:
        """A day's ledger (today's by default), up to date and closed to other claims."""
        date = date or time.strftime("%Y-%m-%d", time.gmtime(self._clock()))
        with self._lock:
            if self._day is None or self._day.date != date:
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._day = Day(self._directory, date)
            with self._day.log.claim():
                self._day.catch_up()
                yield self._day
