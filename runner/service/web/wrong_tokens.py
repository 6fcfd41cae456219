"""Slows and logs wrong tokens. A right one is never held up, so nobody can be locked out."""

import asyncio
import time
from collections import deque

from aiohttp import web

from runner.base.logs import logger

_STEP_SECONDS = 0.1
_MOST_STEPS = 10
_WINDOW_SECONDS = 60
_LOG_SECONDS = 5


class WrongTokens:
    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_MOST_STEPS)
        self._count = 0
        self._next_line = 0.0

    async def note(self, request: web.Request) -> None:
        """The more there were of late, the longer it takes. A flood gets one line every few seconds."""
        self._recent.append(now := time.monotonic())
        self._count += 1
        if now >= self._next_line:
            self._next_line = now + _LOG_SECONDS
            logger.warning("A wrong token came from {} ({} since the start)", request.remote, self._count)
        await asyncio.sleep(_STEP_SECONDS * sum(now - one < _WINDOW_SECONDS for one in self._recent))
