"""The service's round: read the settings and the logs, fire heartbeats, start tasks, tell the webhook."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

from runner.app import App
from runner.base.background import alongside
from runner.base.errors import CoveyError
from runner.base.logs import logger
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.service.ahead import keep_to_disk_budget, prepare_ahead
from runner.service.checkup import follow_unwatched
from runner.service.feed import Feed
from runner.service.holds import Hold, Holds, hold_for
from runner.service.outage import Outage
from runner.service.queue import Queue
from runner.service.retention import Retainer
from runner.service.setbacks import Setbacks
from runner.service.settings_watch import SettingsWatch
from runner.service.timetable import Timetable
from runner.service.triggers.schedule import Schedule
from runner.service.triggers.voice.rounds import Voice
from runner.service.web.vitals import Vitals
from runner.service.webhook import Webhook
from runner.store.receipts.chain import Chain
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE
from runner.views.faults import Faults
from runner.views.index import TaskIndex
from runner.views.listing import TaskRow
from runner.wall.backend import Backend

_RETRY_STEPS_SECONDS = 60
_ROUND_SECONDS = 0.5


class Loop:
    def __init__(self, settings: Settings, backend: Backend, clock: Callable[[], float] = time.time) -> None:
        self.queue = Queue(backend)
        self.webhook = Webhook(settings.state.service / "webhook.json")
        self.index = TaskIndex(settings.state, follows=True)
        self.holds: list[Hold] = []
        """Why tasks are not being started."""
        self.draining = asyncio.Event()
        self._watch = SettingsWatch(settings)
        self._backend = backend
        self.timetable = Timetable(clock)
        self._feed = Feed(settings.state, self.index)
        self._outage = Outage(settings)
        self._setbacks = Setbacks()
        self._kept_faults: Faults | None = None
        self._news = asyncio.Event()
        self.triggers = Schedule(lambda: self.app, self.index, self._news.set)
        self.voice = Voice(lambda: self.settings, self.index)

    @property
    def settings(self) -> Settings:
        return self._watch.settings

    @property
    def rows(self) -> list[TaskRow]:
        return self._feed.rows

    @property
    def problem(self) -> str | None:
        return next((hold.reason for hold in self.holds if hold.is_fault), None)

    @property
    def app(self) -> App:
        """The operations, under the settings as they were last read."""
        return App(self.settings, self._backend)

    def vitals(self) -> Vitals:
        return Vitals(self.holds, self.triggers.troubles, self.triggers.polled)

    async def run(self) -> None:
        """Do rounds until `draining` is set."""
        chores = (
            self._see_if_trouble_is_over(),
            self._setbacks.watch(lambda: self.settings),
            self._finish_open_steps(),
            self._feed.read_older_logs(),
            follow_unwatched(lambda: self.app, self.index),
        )
        ahead = (prepare_ahead(lambda: self.app), keep_to_disk_budget(lambda: self.app))
        retainer = Retainer(lambda: self.app, self.index)
        async with alongside(*chores, *ahead, retainer.run(), self.triggers.run(), self._wake_to_drain()):
            while not self.draining.is_set():
                began = time.monotonic()
                self._news.clear()
                await self.round()
                # With very many tasks at work or queued, look less often rather than keep a core busy.
                pause = min(max(_ROUND_SECONDS, 4 * (time.monotonic() - began)), 10)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._news.wait()

    async def round(self) -> None:
        # Counted first, since a task that ends during the look may have met what should hold the next.
        running = self.queue.running
        try:
            startable, holds = await in_thread(self._look)
        except (CoveyError, OSError) as error:
            startable, holds = [], [hold_for(error, self.settings)]
        for task in startable[: max(0, self.settings.service.max_running - running)]:
            if not self.draining.is_set():
                self.queue.start(self.settings, task)
        told = {hold.identity for hold in self.holds if hold.is_news}
        for hold in holds:
            if hold.is_news and hold.identity not in told:
                told.add(hold.identity)
                logger.error("Tasks are held back until this has passed: {}", hold.reason)
                self.webhook.paused(self.settings, hold.reason)
        self.holds = holds
        self.webhook.notice(self.settings, self.rows, self._feed.take_endings(), is_whole=self._feed.is_whole)
        if (faults := self.vitals().faults) != self._kept_faults:
            self._kept_faults = None
            with suppress(OSError):  # The disk may be what is full, and the next round tries again.
                await in_thread(faults.keep, self.settings.state)
                self._kept_faults = faults

    async def _wake_to_drain(self) -> None:
        await self.draining.wait()
        self._news.set()

    async def _see_if_trouble_is_over(self) -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            await self._outage.ask(self._backend)

    async def _finish_open_steps(self) -> None:
        """Those of a push that a kill or an outage of the forge has cut off. A live task does its own."""
        due: dict[str, float] = {}

        async def finish(task: str) -> None:
            with suppress(CoveyError, OSError):
                await in_thread(self.app.finish, TaskRecord(self.settings.state, task))
            due[task] = time.monotonic() + _RETRY_STEPS_SECONDS

        async with alongside() as background:  # So that one silent forge keeps no other's steps waiting.
            while True:
                await asyncio.sleep(_ROUND_SECONDS)
                for row in self.rows:
                    if (
                        row.has_open_steps
                        and row.status not in LIVE
                        and time.monotonic() >= due.get(row.id, 0)
                    ):
                        due[row.id] = math.inf
                        background.start(finish(row.id))

    def _look(self) -> tuple[list[str], list[Hold]]:
        """The tasks that can start, and what holds the others back."""
        is_settled, general = False, None
        try:
            is_settled = self._watch.refresh()
            Chain(self.settings.state).key()
            self._backend.reap_orphans()
        except (CoveyError, OSError) as error:
            general = hold_for(error, self.settings)
        if not self.draining.is_set():
            # Also while the settings are broken, by the last good ones: the task then waits in the queue.
            self.timetable.fire(self.settings)
        self._feed.look(self.webhook.floor)
        self._outage.observe(self.settings, self.rows, self.queue.driven)
        if not (general or is_settled):
            return [], self.holds
        judge, waiting = Holds(self.settings, self._backend), self.queue.waiting(self.rows)
        self._setbacks.observe(self.settings, waiting)
        holds = {
            row.id: general
            or judge.of(row)
            or self._setbacks.hold_of(self.settings, row)
            or self.queue.setback(row.id)
            or self._outage.hold_of(row)
            for row in waiting
        }
        for row in waiting:
            if (why := hold.reason if (hold := holds[row.id]) else None) != row.held:
                with suppress(OSError):  # The disk may be what is full.
                    TaskRecord(self.settings.state, row.id).hold(why)
        startable = [row.id for row in waiting if not (holds[row.id] or self._outage.delays(row))]
        startable = list(dict.fromkeys([*([] if general else self.queue.pushes(self.rows)), *startable]))
        return startable, list(dict.fromkeys(filter(None, (general, *holds.values(), *self._outage.holds))))
