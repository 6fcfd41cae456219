"""The HTTP server behind the model gateway and the action port. Its callers are not trusted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web

from runner.wall.spec import Connections

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

MAX_CONNECTIONS = 64
MAX_HEADERS = 64
MAX_HEADER_BYTES = 8190
IDLE_SECONDS = 120.0
"""For a request's head to arrive, and again for its body. A handler's own work has no limit."""

_BUSY = (
    b"HTTP/1.1 503 Too Many Connections\r\nRetry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
)

# aiohttp would print every malformed request, in the container's words, on the operator's terminal.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class _Request(web.BaseRequest):
    async def read(self) -> bytes:
        """The body as it was sent, never decompressed. Raises HTTP 413 or 408 past a limit."""
        if (self.content_length or 0) > self.client_max_size:
            raise web.HTTPRequestEntityTooLarge(self.client_max_size, self.content_length or 0)
        if self.headers.get("Expect", "").lower() == "100-continue" and self.can_read_body and self.transport:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                return await super().read()
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        except web.RequestPayloadError:
            raise web.HTTPBadRequest from None


class _Server(web.Server):
    def __init__(self, handler: Handler, max_body: int) -> None:
        super().__init__(
            self._handle,
            request_factory=partial(_Request, loop=asyncio.get_running_loop(), client_max_size=max_body),
            handler_cancellation=True,
            access_log=None,
            logger=_SILENT,
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            max_headers=MAX_HEADERS,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        self._handler = handler
        self._transports: dict[web.RequestHandler, asyncio.Transport] = {}
        self._working: set[asyncio.Task[Any]] = set()
        self._stopped = False

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        # A handler that is still cleaning up after its caller counts, or hanging up would lift the limit.
        if self._stopped or max(len(self._transports), len(self._working)) >= MAX_CONNECTIONS:
            transport.write(_BUSY)
            transport.close()
        else:
            self._transports[handler] = transport

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        self._transports.pop(handler, None)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task is not None
        if self._stopped:
            raise web.HTTPServiceUnavailable
        self._working.add(task)
        task.add_done_callback(self._working.discard)
        try:
            return await self._handler(request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception:
            from runner.base.logs import logger

            logger.exception("A gate failed to answer a request")
            raise

    async def stop(self) -> None:
        """Hang up on every caller. That cancels each handler once, so its clean-up is not cut short."""
        self._stopped = True
        for transport in list(self._transports.values()):
            transport.abort()
        await asyncio.sleep(0)
        if self._working:
            await asyncio.wait(self._working)


async def serve_http(
    connections: Connections,
    handler: Handler,
    *,
    max_body: int,
    on_closing: Callable[[], None] = lambda: None,
) -> None:
    """Serve until the connections end, then hang up on all. A handler is cancelled when its caller goes."""
    server = _Server(handler, max_body)
    try:
        async for connection in connections:
            await asyncio.get_running_loop().connect_accepted_socket(server, connection)
    finally:
        on_closing()
        await server.stop()
