"""The service's round: read the settings and the logs, fire heartbeats, start tasks, tell the webhook."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from runner.errors import CoveyError
from runner.logs import logger
from runner.sandbox.spec import Engine
from runner.sandbox.watch import require_free_disk
from runner.service.heartbeats import Beat, Skipped, beats
from runner.service.queue import Queue
from runner.service.schedule import next_due
from runner.service.web.listing import Row, TaskIndex
from runner.service.webhook import Webhook
from runner.settings import Settings, load_settings

CATCH_UP_SECONDS = 3600
"""A firing that was missed while the service was down is made up for, once, within this time."""
_ROUND_SECONDS = 0.5


class Loop:
    def __init__(self, settings: Settings, engine: Engine, clock: Callable[[], float] = time.time) -> None:
        self.settings = settings
        self.queue = Queue(engine)
        self.webhook = Webhook(settings.state.service / "webhook.json")
        self.rows: list[Row] = []
        self.problem: str | None = None
        """Why no task is being started."""
        self.draining = asyncio.Event()
        self._engine = engine
        self._clock = clock
        self._index = TaskIndex(settings.state)
        self._settings_stamp = self._stamp()
        self._handled: dict[str, float] = {}

    async def run(self) -> None:
        """Until `draining` is set."""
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
            for task in await asyncio.to_thread(self._look):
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
            self.settings = load_settings().model_copy(update={"state_dir": self.settings.state_dir})
            self._settings_stamp = stamp
            # An edited schedule counts from now.
            self._handled = dict.fromkeys(self._handled, self._clock())
            logger.info("The settings were read again")
        self._engine.reap_orphans()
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
            self._engine.image(self.settings.image)
        return ready

    def _stamp(self) -> int | None:
        return self.settings.config.stat().st_mtime_ns if self.settings.config else None
