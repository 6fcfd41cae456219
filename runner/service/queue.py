"""Starts ready tasks, a few at a time. The event logs are the queue, so a restart loses nothing."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from runner.app import App
from runner.base.errors import CoveyError, RefusedError
from runner.base.logs import logger
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.store.budget import DailyLimit
from runner.store.listing import Row
from runner.store.task_state import Outcome, TaskState
from runner.store.tasks import TaskRecord
from runner.tasks.lifecycle import Observer
from runner.wall.backend import Backend

# With less than this left of the day's limit, a task would start only to run out.
_USEFUL_USD = 0.25


class Queue:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._stop = Stop()
        self._running: dict[str, asyncio.Task[None]] = {}

    @property
    def running(self) -> int:
        return len(self._running)

    def startable(self, settings: Settings, rows: Sequence[Row]) -> list[str]:
        """The tasks that can start now, oldest first. It reads the daily ledgers, so it blocks."""
        waiting = [row for row in reversed(rows) if row.ready and row.id not in self._running]
        spent = {agent for agent in {row.request.agent for row in waiting} if _day_is_spent(settings, agent)}
        room = max(0, settings.service.max_running - self.running)
        return [row.id for row in waiting if row.request.agent not in spent][:room]

    def start(self, settings: Settings, task: str) -> None:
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
        starts = (await in_thread(record.fold)).starts
        observer = Observer(lambda _: logger.info("Task {} started", record.id))
        try:
            state = await App(settings, self._backend).resume(record.id, self._stop, observer, if_ready=True)
            logger.info("Task {} ended: {}", record.id, state.status)
        except Exception as error:
            if not isinstance(error, CoveyError):
                logger.exception("Task {} broke off", record.id)
            logger.warning("Task {}: {}", record.id, error)
            await in_thread(_fail_if_unstarted, record, starts, error)


def _fail_if_unstarted(record: TaskRecord, starts: int, error: Exception) -> None:
    """A task that cannot start, as when its policy is gone, must not be tried for ever."""

    def accept(state: TaskState) -> None:
        if state.starts != starts or not state.ready:
            raise RefusedError("Someone else has dealt with it.")

    with suppress(RefusedError), record.started(accept):
        record.end(Outcome("refused" if isinstance(error, RefusedError) else "failed", error=str(error)))


def _day_is_spent(settings: Settings, name: str) -> bool:
    agent = settings.agents.get(name)
    if agent is None or agent.daily_usd is None:
        return False
    left = DailyLimit(settings.state.agent(name), agent.daily_usd).remaining()
    return left <= min(_USEFUL_USD, agent.daily_usd / 10)
