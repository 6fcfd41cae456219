"""Gives each project with triggers its rounds, so that a slow forge keeps only its own project waiting."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from runner.base.errors import CoveyError
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.service.triggers.voice.speaker import Speaker
from runner.views.index import TaskIndex

_ROUND_SECONDS = 0.5


class Voice:
    def __init__(self, settings: Callable[[], Settings], index: TaskIndex) -> None:
        self._settings, self._index = settings, index
        self._speakers: dict[str, Speaker] = {}
        self._rounds: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Until it is cancelled. It follows the settings."""
        try:
            while True:
                self._begin_rounds()
                await asyncio.sleep(_ROUND_SECONDS)
        finally:
            for one in self._rounds.values():
                one.cancel()
            await asyncio.gather(*self._rounds.values(), return_exceptions=True)

    async def flush(self, seconds: float) -> None:
        """Wait for so long at most until the forges know of all that has happened by now."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for _ in range(2):  # The first may have begun before.
                    self._begin_rounds()
                    if self._rounds:
                        await asyncio.wait(self._rounds.values())

    def _begin_rounds(self) -> None:
        settings = self._settings()
        for name, project in settings.projects.items():
            if project.triggers and (name not in self._rounds or self._rounds[name].done()):
                self._rounds[name] = asyncio.create_task(in_thread(self._round, settings, name))

    def _round(self, settings: Settings, name: str) -> None:
        if name not in self._speakers:
            self._speakers[name] = Speaker(settings.state, name)
        with suppress(CoveyError, OSError):  # The service's own round says what is wrong with the state.
            self._speakers[name].round(settings, self._index)
