"""The service's round: read the settings and the logs, fire heartbeats, start tasks, tell the webhook."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from runner.app import App
from runner.base.disk import require_free_disk
from runner.base.errors import CoveyError
from runner.base.logs import logger
from runner.base.threads import in_thread
from runner.config.settings import Settings, load_settings
from runner.service.heartbeats import Beat, Skipped, beats
from runner.service.queue import Queue
from runner.service.schedule import next_due
from runner.service.webhook import Webhook
from runner.store.listing import Row, TaskIndex
from runner.wall.backend import Backend

CATCH_UP_SECONDS = 3600
"""A firing that was missed while the service was down or paused is made up for, once, within this time."""
_ROUND_SECONDS = 0.5


class Loop:
    def __init__(self, settings: Settings, backend: Backend, clock: Callable[[], float] = time.time) -> None:
        self.settings = settings
        self.queue = Queue(backend)
        self.webhook = Webhook(settings.state.service / "webhook.json")
        self.rows: list[Row] = []
        self.problem: str | None = None
        """Why no task is being started."""
        self.draining = asyncio.Event()
        self._backend = backend
        self._clock = clock
        self._index = TaskIndex(settings.state)
        self._settings_stamp = self._stamp()
        self._handled: dict[str, float] = {}

    @property
    def app(self) -> App:
        """The operations, under the settings as they were last read."""
        return App(self.settings, self._backend)

    async def run(self) -> None:
        """Do rounds until `draining` is set."""
        while not self.draining.is_set():
            began = time.monotonic()
            await self.round()
            # With very many tasks on record, look less often rather than keep a core busy.
            pause = min(max(_ROUND_SECONDS, 10 * (time.monotonic() - began)), 10)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.draining.wait(), pause)

    async def round(self) -> None:
        problem = None
        try:
            for task in await in_thread(self._look):
                if not self.draining.is_set():
                    self.queue.start(self.settings, task)
        except (CoveyError, OSError) as error:
            problem = str(error)
        if problem and problem != self.problem:
            logger.error("No task is started until this is put right: {}", problem)
        self.problem = problem
        self.webhook.notice(self.settings, self.rows)

    def next_firing(self, beat: Beat) -> float:
        if beat.name not in self._handled:
            last, now = beat.last_scheduled(), self._clock()
            self._handled[beat.name] = now if last is None else max(last, now - CATCH_UP_SECONDS)
        return next_due(beat.heartbeat, self._handled[beat.name])

    def _look(self) -> list[str]:
        """The tasks to start. Bad settings, no engine or a low disk raise, and leave them queued."""
        self.rows = self._index.rows()
        if (stamp := self._stamp()) != self._settings_stamp:
            self._take(load_settings().model_copy(update={"state_dir": self.settings.state_dir}))
            self._settings_stamp = stamp
            logger.info("The settings were read again")
        self._backend.reap_orphans()
        if self.draining.is_set():
            return []
        for beat in beats(self.settings):
            if self.next_firing(beat) <= (now := self._clock()):
                self._handled[beat.name] = now
                fired = beat.fire()
                news = (
                    f"is skipped: {fired.reason}" if isinstance(fired, Skipped) else f"fired: task {fired.id}"
                )
                logger.info("Heartbeat {} {}", beat.name, news)
        if ready := self.queue.startable(self.settings, self.rows):
            require_free_disk(self.settings.state.root, self.settings.min_free_disk)
            self._backend.image(self.settings.image)
        return ready

    def _take(self, settings: Settings) -> None:
        """An edited schedule counts from now. Any other still owes what fell due meanwhile."""
        before, now = {beat.name: beat.schedule for beat in beats(self.settings)}, self._clock()
        for beat in beats(settings):
            if beat.name in self._handled:
                same = before.get(beat.name) == beat.schedule
                self._handled[beat.name] = (
                    max(self._handled[beat.name], now - CATCH_UP_SECONDS) if same else now
                )
        self.settings = settings

    def _stamp(self) -> int | None:
        return self.settings.config.stat().st_mtime_ns if self.settings.config else None
