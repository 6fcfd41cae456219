"""The service's round: read the settings and the logs, fire heartbeats, start tasks, tell the webhook."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from runner.app import App
from runner.base.background import alongside
from runner.base.errors import CoveyError, reason
from runner.base.logs import logger
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.service.ahead import keep_to_disk_budget, prepare_ahead
from runner.service.heartbeats import Beat, Skipped, beats
from runner.service.holds import Hold, Holds
from runner.service.outage import Outage
from runner.service.queue import Queue
from runner.service.schedule import next_due
from runner.service.settings_watch import SettingsWatch
from runner.service.triggers.schedule import Schedule
from runner.service.webhook import Webhook
from runner.store.receipts.chain import Chain
from runner.store.task_state import LIVE
from runner.store.tasks import TaskRecord
from runner.upkeep.damage import find_damage
from runner.views.listing import TaskIndex, TaskRow
from runner.wall.backend import Backend

CATCH_UP_SECONDS = 3600
"""A firing that was missed while the service was down is made up for, once, within this time."""
_RETRY_STEPS_SECONDS = 60
_ROUND_SECONDS = 0.5


class Loop:
    def __init__(self, settings: Settings, backend: Backend, clock: Callable[[], float] = time.time) -> None:
        self.queue = Queue(backend)
        self.webhook = Webhook(settings.state.service / "webhook.json")
        self.rows: list[TaskRow] = []
        self.holds: list[Hold] = []
        """Why tasks are not being started."""
        self.draining = asyncio.Event()
        self._watch = SettingsWatch(settings)
        self._backend = backend
        self._clock = clock
        self._index = TaskIndex(settings.state)
        self._outage = Outage()
        self._handled: dict[tuple[str, tuple[str, str | None]], float] = {}
        self._said: set[str] = set()
        self._news = asyncio.Event()
        self.triggers = Schedule(lambda: self.app, self._news.set)

    @property
    def settings(self) -> Settings:
        return self._watch.settings

    @property
    def problem(self) -> str | None:
        return next((hold.reason for hold in self.holds if hold.is_fault), None)

    @property
    def app(self) -> App:
        """The operations, under the settings as they were last read."""
        return App(self.settings, self._backend)

    async def run(self) -> None:
        """Do rounds until `draining` is set."""
        for damage in await in_thread(find_damage, self.settings.state):
            self._say_once(str(damage))
        chores = (self._see_if_trouble_is_over(), self._finish_open_steps())
        ahead = (prepare_ahead(lambda: self.app), keep_to_disk_budget(lambda: self.app))
        async with alongside(*chores, *ahead, self.triggers.run(), self._wake_to_drain()):
            while not self.draining.is_set():
                began = time.monotonic()
                self._news.clear()
                await self.round()
                # With very many tasks on record, look less often rather than keep a core busy.
                pause = min(max(_ROUND_SECONDS, 4 * (time.monotonic() - began)), 10)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._news.wait()

    async def round(self) -> None:
        try:
            startable, holds = await in_thread(self._look)
        except (CoveyError, OSError) as error:
            startable, holds = [], [Hold(reason(error))]
        for task in startable[: max(0, self.settings.service.max_running - self.queue.running)]:
            if not self.draining.is_set():
                self.queue.start(self.settings, task)
        for hold in holds:
            if hold not in self.holds:
                logger.error("Tasks are held back until this has passed: {}", hold.reason)
                self.webhook.paused(self.settings, hold.reason)
        self.holds = holds
        self.webhook.notice(self.settings, self.rows)

    def next_firing(self, beat: Beat) -> float:
        """An edited schedule counts from now. One that comes back still owes what fell due meanwhile."""
        if (key := (beat.name, beat.schedule)) not in self._handled:
            now, is_edited = self._clock(), any(name == beat.name for name, _ in self._handled)
            last = None if is_edited else beat.last_scheduled()
            self._handled[key] = (
                now if last is None else max(min(last, now + CATCH_UP_SECONDS), now - CATCH_UP_SECONDS)
            )
        return next_due(beat.heartbeat, self._handled[key])

    async def _wake_to_drain(self) -> None:
        await self.draining.wait()
        self._news.set()

    async def _see_if_trouble_is_over(self) -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            if self._outage.is_due:
                with suppress(CoveyError, OSError):  # A round says what is wrong with the install.
                    await self._outage.ask(self.settings, self._backend)

    async def _finish_open_steps(self) -> None:
        """Those of a push that a kill or an outage of the forge has cut off. A live task does its own."""
        due: dict[str, float] = {}
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            for row in self.rows:
                if row.has_open_steps and row.status not in LIVE and time.monotonic() >= due.get(row.id, 0):
                    with suppress(CoveyError, OSError):
                        await in_thread(self.app.finish, TaskRecord(self.settings.state, row.id))
                    due[row.id] = time.monotonic() + _RETRY_STEPS_SECONDS

    def _look(self) -> tuple[list[str], list[Hold]]:
        """The tasks that can start, and what holds the others back."""
        is_settled, general = False, None
        try:
            is_settled = self._watch.refresh()
            Chain(self.settings.state).key()
            self._backend.reap_orphans()
        except (CoveyError, OSError) as error:
            general = Hold(reason(error))
        if not self.draining.is_set():
            self._fire_heartbeats()
        unreadable: list[str] = []
        self.rows = self._index.rows(unreadable)
        for text in unreadable:
            self._say_once(text)
        self._outage.observe(self.rows, self.queue.driven)
        if not general and (trouble := self._outage.report):
            general = Hold(trouble)
        if not (general or is_settled):
            return [], self.holds
        judge, waiting = Holds(self.settings, self._backend), self.queue.waiting(self.rows)
        holds = {row.id: general or self.queue.setback(row.id) or judge.of(row) for row in waiting}
        for row in waiting:
            if (why := hold.reason if (hold := holds[row.id]) else None) != row.held:
                with suppress(OSError):  # The disk may be what is full.
                    TaskRecord(self.settings.state, row.id).hold(why)
        startable = [] if self._outage.holds else [task for task, hold in holds.items() if not hold]
        return startable, list(dict.fromkeys(filter(None, (general, *holds.values()))))

    def _fire_heartbeats(self) -> None:
        """Also while the settings are broken, by the last good ones: the task then waits in the queue."""
        for beat in beats(self.settings):
            if self.next_firing(beat) <= (now := self._clock()):
                fired = beat.fire()
                for key in self._handled:
                    if key[0] == beat.name:
                        self._handled[key] = now
                news = (
                    f"is skipped: {fired.reason}" if isinstance(fired, Skipped) else f"fired: task {fired.id}"
                )
                logger.info("Heartbeat {} {}", beat.name, news)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            logger.warning("{}", text)
