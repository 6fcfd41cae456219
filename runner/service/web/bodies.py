"""Reads the body of a request whose sender is not known yet, within bounds of size, time and memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

READ_SECONDS = 10.0
"""GitHub and GitLab wait this long for a webhook's answer."""
MOST_HELD = 32 << 20
"""Of all such bodies together."""
_ALWAYS_READ = 64 << 10
"""A usual webhook or form is smaller, so a flood of large bodies does not keep it out."""


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: web.Request, limit: int) -> AsyncIterator[bytes]:
        """The body counts against the bound until the block ends."""
        too_large = web.HTTPRequestEntityTooLarge(limit, text=f"The body is larger than {limit:,} bytes.")
        if (request.content_length or 0) > limit:
            raise too_large
        body = bytearray()
        try:
            async for chunk in _in_time(request):
                body += chunk
                self._held += len(chunk)
                if len(body) > limit:
                    raise too_large
                if len(body) > _ALWAYS_READ and self._held > MOST_HELD:
                    raise web.HTTPTooManyRequests(text="Too many large bodies are under way. Send it again.")
            yield bytes(body)
        finally:
            self._held -= len(body)
            body.clear()  # The traceback of a refusal would keep it.


async def _in_time(request: web.Request) -> AsyncIterator[bytes]:
    deadline = asyncio.get_running_loop().time() + READ_SECONDS
    while not request.content.at_eof():
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await request.content.readany()
        except TimeoutError:
            raise web.HTTPRequestTimeout(text=f"The body did not arrive within {READ_SECONDS:g} s.") from None
        yield chunk


BODIES = web.AppKey("bodies", Bodies)
