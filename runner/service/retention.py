"""Applies `[retention]` while the service runs, a little at a time."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from runner.app import App
from runner.base.errors import CoveyError, DamagedError, reason
from runner.base.logs import logger
from runner.base.stop import GivenUp
from runner.base.stored import read_record, write_record
from runner.base.threads import in_thread
from runner.upkeep.garbage import Collector, Garbage, task_of
from runner.upkeep.open_requests import OpenRequests
from runner.views.index import TaskIndex

_LEAST_SECONDS, _MOST_SECONDS = 5, 3600
_REST = 4
"""How many times as long as a step took it waits before the next."""
_ROUNDS_KEPT = 24
"""What had to stay is looked at again after this many rounds."""
_DAY = 86400
_SLACK_SECONDS = 60
_DOUBT_SECONDS = 7 * _DAY


class SteadyClock:
    """The time, without jumps ahead. One is believed only once the service has run with it for a week.

    More than a day between two starts counts as a jump too, since nothing tells them apart.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_look: float | None = None

    def now(self) -> float:
        wall, uptime, stored = time.time(), time.clock_gettime(time.CLOCK_BOOTTIME), None
        with suppress(DamagedError):
            stored = read_record(self._path, wall=float | int, doubted=float | int, seconds=float | int)
        clock = stored or {"wall": wall, "doubted": 0, "seconds": 0}
        passed = 0 if self._last_look is None else uptime - self._last_look
        jump, doubted, seconds = wall - clock["wall"] - passed, clock["doubted"], clock["seconds"] + passed
        if jump > (_DAY if self._last_look is None else _SLACK_SECONDS):
            doubted, seconds = doubted + jump, 0
        elif seconds >= _DOUBT_SECONDS:
            doubted = 0
        elif jump < -_SLACK_SECONDS:
            doubted = max(0, doubted + jump)
        with suppress(OSError):  # A full disk is when room is needed most.
            write_record(self._path, {"wall": wall, "doubted": doubted, "seconds": seconds})
            self._last_look = uptime
        return wall - float(doubted)


class Retainer:
    """The index names the candidates, and their logs decide."""

    def __init__(self, app: Callable[[], App], index: TaskIndex) -> None:
        self._app, self._index = app, index
        self._clock = SteadyClock(app().state.service / "clock.json")
        self._rounds = 0
        self._looked_at: set[Path] = set()

    async def run(self) -> None:
        await asyncio.sleep(_LEAST_SECONDS)
        while True:
            if self._index.unread:  # The loop reads those at its own pace.
                await asyncio.sleep(_LEAST_SECONDS)
                continue
            try:
                steps, began = self.round(), time.monotonic()
                while await in_thread(next, steps, None):
                    await asyncio.sleep(_REST * min(time.monotonic() - began, _LEAST_SECONDS))
                    began = time.monotonic()
            except (CoveyError, OSError, GivenUp) as error:
                logger.warning("Nothing more is removed for now: {}", reason(error))
            retention = self._app().settings.retention
            shortest = min(retention.checkouts, retention.records)
            await asyncio.sleep(min(max(_LEAST_SECONDS, shortest / 10), _MOST_SECONDS))

    def round(self) -> Iterator[Path]:
        """Gives each place once it has been dealt with. Each step blocks."""
        app, index, now = self._app(), self._index, self._clock.now()
        state, retention, requests = app.state, app.settings.retention, OpenRequests(app.settings)
        collector = Collector(state, retention, app.backend.reap, may_be_open=requests.may_be_open, now=now)
        if self._rounds % _ROUNDS_KEPT == 0:
            self._looked_at.clear()
        self._rounds += 1
        old = set(index.ended_before(now - retention.checkouts))
        for root in sorted(set(state.work.glob("*")) - self._looked_at):
            if task_of(root) in old or not (state.tasks / task_of(root)).exists():
                guests = (
                    row.id for path in root.glob("repos/*") for row in index.find("checkout", str(path))
                )
                yield from self._remove(root, collector.workspace(root, guests))
        with_work = set(map(task_of, state.work.glob("*")))
        for task in index.ended_before(now - retention.records):
            if task not in with_work and state.tasks / task not in self._looked_at:
                yield from self._remove(state.tasks / task, collector.records(task, with_work))
        index.refresh()
        yield from self._remove(state.root, collector.shared((), is_idle=not index.active()))

    def _remove(self, place: Path, found: Iterable[Garbage]) -> Iterator[Path]:
        self._looked_at.add(place)
        for garbage in found:
            try:
                saved = garbage.remove()
            except (CoveyError, OSError) as error:
                logger.warning("Kept {}, which is past its retention: {}", garbage.path, reason(error))
            else:
                where = f", and saved its work in {saved}" if isinstance(saved, Path) else ""
                logger.info("Removed {}, which was past its retention{}", garbage.path, where)
        yield place
