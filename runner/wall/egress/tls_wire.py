"""TLS over a Wire, for the hosts whose requests the proxy reads."""

import asyncio
import ssl
from contextlib import suppress

from runner.net.memory_tls import MemoryTls
from runner.wall.egress.wire import Wire


class TlsWire(Wire):
    def __init__(self, plain: Wire, context: ssl.SSLContext, early: bytes, server: str | None = None) -> None:
        super().__init__(plain.socket, plain.watchdog)
        self._tls = MemoryTls(context, super().read, super().write, early, server)

    async def handshake(self) -> None:
        await self._tls.drive(self._tls.session.do_handshake)

    async def read(self) -> bytes:
        await asyncio.sleep(0)
        try:
            return await self._tls.drive(self._tls.read_all)
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            return b""  # HTTP's own framing tells whether anything is missing.

    async def write(self, data: bytes | bytearray) -> None:
        await self._tls.write(data)

    async def splice_into(self, other: Wire, count: int) -> int:
        """The kernel cannot move what is encrypted, so these bytes pass through here."""
        left = count
        while left and (data := (await self.read())[:left]):
            left -= len(data)
            await other.write(data)
        return count - left

    async def close(self) -> None:
        with suppress(ssl.SSLError):  # The peer's own goodbye is not waited for.
            self._tls.session.unwrap()
        await self._tls.flush()
