"""TLS over memory buffers. asyncio's own cannot start with bytes already read, or close one direction."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
_RECORD = 16 * 1024


class MemoryTls:
    def __init__(
        self,
        context: ssl.SSLContext,
        receive: Callable[[], Awaitable[bytes]],
        send: Callable[[bytes], Awaitable[None]],
        early: bytes = b"",
        server: str | None = None,
    ) -> None:
        """`early` has been read already. With `server` this side is the client, and verifies that name."""
        self._receive, self._send = receive, send
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._incoming.write(early)
        self.session = context.wrap_bio(self._incoming, self._outgoing, server is None, server)
        self._sending = asyncio.Lock()

    async def drive(self, step: Callable[[], T]) -> T:
        """Repeat a call of the session until the peer has sent enough for it."""
        while True:
            try:
                result = step()
            except ssl.SSLWantReadError:
                await self.flush()
                await self.fill()
            else:
                await self.flush()
                return result

    def read_all(self) -> bytes:
        """A step that decrypts every whole record which has come. The session gives one for each call."""
        records = [self.session.read(_RECORD)]
        with suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while records[-1] and self._incoming.pending:
                records.append(self.session.read(_RECORD))
        return b"".join(records)

    async def write(self, data: bytes | bytearray) -> None:
        self.session.write(data)
        await self.flush()

    async def fill(self) -> None:
        if data := await self._receive():
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    async def flush(self) -> None:
        if self._outgoing.pending:
            async with self._sending:
                await self._send(self._outgoing.read())
