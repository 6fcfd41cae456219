"""A connection to an origin that serves one client's requests in turn. Installs make thousands."""

import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

import h11

from runner.wall.egress.company_proxy import CompanyProxy
from runner.wall.egress.dial import Dialler
from runner.wall.egress.route import Route
from runner.wall.egress.tls_wire import TlsWire
from runner.wall.egress.wire import HttpWire, ProxyError, Watchdog, Wire


class KeptOrigin:
    """Only for requests without a body, which can be sent again where the origin has hung up."""

    def __init__(self, dialler: Dialler, watchdog: Watchdog) -> None:
        self._dialler, self._watchdog = dialler, watchdog
        self._open = AsyncExitStack()
        self._idle: tuple[Route, Wire] | None = None
        self.company: CompanyProxy | None = None
        """The proxy that gets the plain requests of this connection, if any."""

    async def ask(
        self, route: Route, tls: ssl.SSLContext | None, onward: Callable[[CompanyProxy | None], h11.Request]
    ) -> tuple[HttpWire, h11.Response]:
        idle, self._idle = self._idle, None
        if idle and idle[0] == route and isinstance(idle[1], TlsWire) == bool(tls):
            with suppress(ProxyError):
                return await _ask(idle[1], onward(self.company), route.host)
        await self.aclose()
        if tls:
            wire = await self._open.enter_async_context(self._dialler.dial_tls(route, self._watchdog, tls))
            self.company = None
        else:
            sock, self.company = await self._open.enter_async_context(self._dialler.dial(route))
            wire = Wire(sock, self._watchdog)
        return await _ask(wire, onward(self.company), route.host)

    def keep(self, route: Route, origin: HttpWire) -> None:
        """Called once the whole answer has been read."""
        if origin.state.our_state is h11.DONE and origin.state.trailing_data == (b"", False):
            self._idle = route, origin.wire

    async def aclose(self) -> None:
        await self._open.aclose()


async def _ask(wire: Wire, request: h11.Request, host: str) -> tuple[HttpWire, h11.Response]:
    origin = HttpWire(wire, h11.CLIENT)
    try:
        await origin.send(request, h11.EndOfMessage())
        while not isinstance(response := await origin.receive(), h11.Response):
            pass
    except (OSError, h11.ProtocolError):
        raise ProxyError(502, f"{host} gave no valid HTTP answer.") from None
    return origin, response
