"""Starts ready tasks, a few at a time. The event logs are the queue, so a restart loses nothing."""

import asyncio
import time
from collections.abc import Sequence

from runner.app import App
from runner.base.errors import CoveyError, RefusedError
from runner.base.logs import logger
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.service.holds import Hold, hold_for
from runner.store.task_record import TaskRecord
from runner.tasks.lifecycle import Observer
from runner.views.listing import TaskRow
from runner.wall.backend import Backend

_RETRY_SECONDS = 30
_SUSPECT_AFTER = 2
_IN_TURN = Hold(
    "The service has died more than once while this task ran. Such tasks go on one at a time.",
    is_fault=False,
    is_news=False,
)


class Queue:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._stop = Stop()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._unstartable: dict[str, tuple[float, Hold]] = {}
        self._suspects: list[str] = []
        self.driven: set[str] = set()

    @property
    def running(self) -> int:
        return len(self._running)

    def waiting(self, rows: Sequence[TaskRow]) -> list[TaskRow]:
        """The tasks that are ready: first those that have begun, and otherwise the oldest."""
        ready = [row for row in reversed(rows) if row.ready and row.id not in self._running]
        self._suspects = [task for task in self._suspects if task in self._running] + [
            row.id for row in ready if row.status == "lost" and row.comebacks >= _SUSPECT_AFTER
        ]
        return sorted(ready, key=lambda row: row.wake != "comeback")

    def pushes(self, rows: Sequence[TaskRow]) -> list[str]:
        """The tasks whose push is to be carried out. It needs no model, so few holds apply to it."""
        return [row.id for row in reversed(rows) if row.is_push_due and row.id not in self._running]

    def setback(self, task: str) -> Hold | None:
        """Why the task's last start failed, until it is worth another try."""
        # Or the one that kills the service would use up the comebacks of those beside it.
        if task in self._suspects[1:]:
            return _IN_TURN
        until, hold = self._unstartable.get(task, (0, None))
        return hold if time.monotonic() < until else None

    def start(self, settings: Settings, task: str) -> None:
        self.driven.add(task)
        self._running[task] = asyncio.create_task(self._drive(settings, TaskRecord(settings.state, task)))
        self._running[task].add_done_callback(lambda _: self._running.pop(task))

    async def drain(self, seconds: float) -> None:
        """Let the running tasks end by themselves for so long, and then stop them."""
        if self._running:
            await asyncio.wait(self._running.values(), timeout=seconds)
        self.stop_all()
        if self._running:
            await asyncio.wait(self._running.values())

    def stop_all(self) -> None:
        self._stop.set()

    async def _drive(self, settings: Settings, record: TaskRecord) -> None:
        began = asyncio.Event()

        def on_start(_: TaskRecord) -> None:
            began.set()
            logger.info("Task {} started", record.id)

        try:
            app = App(settings, self._backend, served=True)
            if (await in_thread(record.fold)).is_push_due:
                on_start(record)
                await app.carry_out_push(record, self._stop)
                logger.info("Task {} was pushed", record.id)
                return
            state = await app.drive(record.id, None, self._stop, Observer(on_start))
            logger.info("Task {} ended: {}", record.id, state.status)
        except Exception as error:
            if not isinstance(error, CoveyError):
                logger.exception("Task {} broke off", record.id)
            logger.warning("Task {}: {}", record.id, error)
            if not (began.is_set() or isinstance(error, RefusedError)):
                self._unstartable[record.id] = (time.monotonic() + _RETRY_SECONDS, hold_for(error, settings))
