"""TLS over a Wire, for the hosts at which the proxy adds a credential."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from runner.wall.egress.wire import READ_SIZE, Wire

T = TypeVar("T")


class TlsWire(Wire):
    def __init__(self, plain: Wire, context: ssl.SSLContext, early: bytes, server: str | None = None) -> None:
        """`early` has been read already. With `server` this side is the client, and verifies that name."""
        super().__init__(plain.socket, plain.watchdog)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._incoming.write(early)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server is None, server)
        self._sending = asyncio.Lock()

    async def handshake(self) -> None:
        await self._drive(self._tls.do_handshake)

    async def read(self) -> bytes:
        await asyncio.sleep(0)
        try:
            return await self._drive(lambda: self._tls.read(READ_SIZE))
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            return b""  # HTTP's own framing tells whether anything is missing.

    async def write(self, data: bytes | bytearray) -> None:
        self._tls.write(data)
        await self._flush()

    async def close(self) -> None:
        with suppress(ssl.SSLError):  # The peer's own goodbye is not waited for.
            self._tls.unwrap()
        await self._flush()

    async def _drive(self, step: Callable[[], T]) -> T:
        while True:
            try:
                result = step()
            except ssl.SSLWantReadError:
                await self._flush()
                if data := await super().read():
                    self._incoming.write(data)
                else:
                    self._incoming.write_eof()
            else:
                await self._flush()
                return result

    async def _flush(self) -> None:
        if self._outgoing.pending:
            async with self._sending:
                await super().write(self._outgoing.read())
