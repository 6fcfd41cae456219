"""What each round of the service takes from the index. It costs nothing for tasks that are at rest."""

import asyncio
from contextlib import suppress

from runner.base.errors import CoveyError
from runner.base.logs import logger
from runner.base.state import StateDir
from runner.base.threads import in_thread
from runner.store.task_record import TaskRecord
from runner.upkeep.damage import Damage, of_newest, of_task
from runner.views.index import TaskIndex
from runner.views.listing import TaskRow

_UNREAD_SECONDS = 1


class Feed:
    def __init__(self, state: StateDir, index: TaskIndex) -> None:
        self.rows: list[TaskRow] = []
        """The tasks that are live, ready or have open steps, and those that were at the look before."""
        self.is_whole = False
        """Whether the endings of all older tasks have been taken in."""
        self._state, self._index = state, index
        self._active: set[str] = set()
        self._tick = 0
        self._endings: list[tuple[float, str]] = []
        self._said: set[Damage] = set()

    def look(self, endings_after: float) -> None:
        """It blocks."""
        index = self._index
        was_whole, tick = not index.unread, index.refresh()
        is_whole = was_whole and not index.unread
        if tick != self._tick or len(self.rows) != len(self._active):
            endings, active = index.endings(self._tick, endings_after), index.active()
            ids = {row.id for row in active}
            self.rows = [*active, *index.known(sorted(self._active - ids))]
            self._say_once([of_task(TaskRecord(self._state, task), fault) for task, fault in index.damaged()])
            self._active, self._tick = ids, tick
            self._endings += endings
        self.is_whole = is_whole

    def take_endings(self) -> list[tuple[float, str]]:
        endings, self._endings = self._endings, []
        return endings

    async def read_older_logs(self) -> None:
        """Beside the rounds, so that no task waits for an index to be made. Until it is cancelled."""
        with suppress(CoveyError, OSError):  # A round says what is wrong with the state.
            self._say_once(await in_thread(of_newest, self._state))
            await in_thread(self._index.read_voices)
        while True:
            await asyncio.sleep(_UNREAD_SECONDS)
            if self._index.unread:
                with suppress(CoveyError, OSError):
                    await in_thread(self._index.read_all)

    def _say_once(self, found: list[Damage]) -> None:
        for damage in found:
            if damage not in self._said:
                self._said.add(damage)
                logger.warning("{}", damage)
