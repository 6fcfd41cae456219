"""The egress proxy: judges each request, records the decision, and dials only what it checked."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import h11
from aiohappyeyeballs import AddrInfoType, start_connection

from runner.base.errors import UsageError
from runner.base.threads import in_thread
from runner.net.outbound import Outbound
from runner.policy.hosts import Address, join_authority
from runner.policy.tables import EgressRule
from runner.store.events.log import EventLog
from runner.wall.egress.company_proxy import CompanyProxy
from runner.wall.egress.egress_log import EgressLog
from runner.wall.egress.forward import exchange, forward, head_too_large, require_sound, target_of
from runner.wall.egress.lending import Lender, Loan, refusal
from runner.wall.egress.own_ports import OwnPorts
from runner.wall.egress.route import Resolver, Route, Router, SystemResolver
from runner.wall.egress.tls_wire import TlsWire
from runner.wall.egress.tunnel import tunnel
from runner.wall.egress.wire import HttpWire, ProxyError, Watchdog, Wire
from runner.wall.spec import Connections

# Seconds for which a closing connection is still read, so that a client that is sending sees our answer.
_LINGER = 2
# Connections past the limit that get a 503. Any more are closed unanswered.
_TURNED_AWAY = 32
_ESTABLISHED = h11.Response(status_code=200, reason="Connection established", headers=[])


@dataclass(frozen=True)
class ProxyLimits:
    connections: int = 256
    head_timeout: float = 60
    dial_timeout: float = 30
    idle_timeout: float = 900


class EgressProxy:
    def __init__(
        self,
        rules: Sequence[EgressRule],
        log: EventLog,
        run: str,
        outbound: Outbound,
        own_ports: OwnPorts,
        resolver: Resolver | None = None,
        limits: ProxyLimits | None = None,
        lender: Lender | None = None,
    ) -> None:
        self._lender = lender
        self._router = Router(rules, outbound, own_ports, resolver or SystemResolver())
        self._log = EgressLog(log, run)
        self._company_url = outbound.proxy
        self._limits = limits or ProxyLimits()
        self._connections: set[asyncio.Task[None]] = set()

    async def serve(self, connections: Connections) -> None:
        """Once no more connections come, those that are open are closed."""
        try:
            async for sock in connections:
                self._take(sock)
        finally:
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)
            self._log.flush()

    def _take(self, sock: socket.socket) -> None:
        excess = len(self._connections) - self._limits.connections
        if excess >= _TURNED_AWAY:
            sock.close()
            return
        task = asyncio.create_task(self._attend(sock, admitted=excess < 0))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: sock.close())

    async def _attend(self, sock: socket.socket, *, admitted: bool) -> None:
        # OSError covers the watchdog's timeout, a peer that left, and a decision that could not be recorded.
        with suppress(OSError, h11.ProtocolError):
            async with asyncio.timeout(self._limits.head_timeout) as timeout:
                client = HttpWire(Wire(sock, Watchdog(timeout)), h11.SERVER)
                if admitted:
                    await self._converse(client, self._handle)
                else:
                    message = f"This run has {self._limits.connections} connections open. Close some first."
                    await _answer(client, ProxyError(503, message))
                client.wire.shutdown(socket.SHUT_WR)
                client.wire.watchdog.allow(_LINGER, renew=False)
                while await client.wire.read():
                    pass

    async def _converse(
        self, client: HttpWire, handle: Callable[[HttpWire, h11.Request], Awaitable[None]]
    ) -> None:
        while True:
            request = None
            try:
                request = await self._next_request(client)
                if request is None:
                    return
                require_sound(request)
                await handle(client, request)
            except ProxyError as error:
                await _answer(client, error, request)
            if client.state.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return
            client.state.start_next_cycle()
            await asyncio.sleep(0)

    async def _next_request(self, client: HttpWire) -> h11.Request | None:
        client.wire.watchdog.allow(self._limits.head_timeout, renew=False)
        try:
            event = await client.receive()
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                raise head_too_large() from None
            raise ProxyError(error.error_status_hint, "The request is not valid HTTP/1.1.") from None
        client.wire.watchdog.allow(self._limits.idle_timeout, renew=True)
        return event if isinstance(event, h11.Request) else None

    async def _handle(self, client: HttpWire, request: h11.Request) -> None:
        target = target_of(request)
        is_tunnel = request.method == b"CONNECT"
        if is_tunnel and not _has_ended(client):
            raise ProxyError(400, "A CONNECT request cannot have a body.")
        route = await self._router.route(target.host, target.port)
        if route.refused:
            self._log.record(route, str(route.addresses[0]) if route.addresses else None)
            raise ProxyError(403, route.reason)
        if route.rule and route.rule.credential:
            await self._end_tls(client, route, is_tunnel)
            return
        async with self._dial(route) as (sock, company):
            origin = Wire(sock, client.wire.watchdog)
            if is_tunnel:
                await self._tunnel(client, origin, route, company)
            else:
                await forward(client, request, target, origin, company)

    async def _tunnel(
        self, client: HttpWire, origin: Wire, route: Route, company: CompanyProxy | None
    ) -> None:
        def refuse(reason: str) -> None:
            self._log.record(replace(route, refused="server_name", reason=reason))

        greeting = await company.open_tunnel(origin, route.host, route.port) if company else b""
        await client.send(_ESTABLISHED)
        await client.wire.write(greeting)
        await tunnel(client.wire, origin, route.host, client.state.trailing_data[0], refuse)

    async def _end_tls(self, client: HttpWire, route: Route, is_tunnel: bool) -> None:
        """Stand in for a host whose rule names a credential, in order to see each request."""
        lender, name = self._lender, (route.rule and route.rule.credential) or ""
        if not (lender and route.host in lender.credentials[name].hosts):
            raise self._refused(route, f"{route.host} is not among the `hosts` of credential {name}.")
        if not is_tunnel:
            raise self._refused(route, f"Credential {name} goes out over TLS only. Use https://.")
        await client.send(_ESTABLISHED)
        secured = TlsWire(client.wire, lender.towards_sandbox, client.state.trailing_data[0])
        try:
            await secured.handshake()
        except ssl.SSLError:
            advice = "It must speak TLS, and trust the file that SSL_CERT_FILE names."
            raise self._refused(route, f"The client did not take the proxy's certificate. {advice}") from None
        await self._converse(HttpWire(secured, h11.SERVER), partial(self._lend, lender, name, route))
        await secured.close()

    async def _lend(
        self, lender: Lender, name: str, route: Route, client: HttpWire, request: h11.Request
    ) -> None:
        assert route.rule
        host, port, credential = route.host, route.port, lender.credentials[name]
        if why := refusal(request, host, port, route.rule, credential):
            raise self._refused(route, why)
        try:
            loan = Loan(credential, await in_thread(credential.token))
        except UsageError:
            raise self._refused(
                route, f"The token of credential {name} is gone. Run `covey doctor`."
            ) from None
        async with self._dial(route) as (sock, company):
            plain = Wire(sock, client.wire.watchdog)
            early = await company.open_tunnel(plain, host, port) if company else b""
            origin = TlsWire(plain, lender.towards_origin, early, host)
            try:
                await origin.handshake()
            except OSError as error:
                cause = getattr(error, "verify_message", "it does not speak TLS")
                raise ProxyError(502, f"{host} cannot be verified ({cause}). Check `ca_file`.") from None
            await exchange(client, loan.onward(request, host, port), host, origin, loan.pass_reply)

    def _refused(self, route: Route, reason: str) -> ProxyError:
        self._log.record(replace(route, refused="credential", reason=reason))
        return ProxyError(403, reason)

    @asynccontextmanager
    async def _dial(self, route: Route) -> AsyncIterator[tuple[socket.socket, CompanyProxy | None]]:
        """Records the decision however the attempt ends, and before a byte is sent."""
        try:
            sock, address, company = await self._first_hop(route)
        except BaseException as error:
            outcome = error if isinstance(error, ProxyError) else "No connection was made."
            self._log.record(replace(route, reason=f"{route.reason} {outcome}"))
            raise
        with sock:
            self._log.record(route, address)
            yield sock, company

    async def _first_hop(self, route: Route) -> tuple[socket.socket, str | None, CompanyProxy | None]:
        timeout = self._limits.dial_timeout
        if route.chained and self._company_url:
            company = CompanyProxy.parse(self._company_url)
            addresses = await self._router.resolve(company.host)
            sock, _ = await _connect("the company proxy", addresses, company.port, timeout)
            return sock, None, company
        name = join_authority(route.host, route.port)
        return *await _connect(name, route.addresses, route.dial_port, timeout), None


async def _connect(
    name: str, addresses: Sequence[Address], port: int, timeout: float
) -> tuple[socket.socket, str]:
    """The first of the addresses to answer, and which it was. No name is looked up here."""
    if not addresses:
        raise ProxyError(502, f"The host's resolver has no address for {name}.")
    families = {4: socket.AF_INET, 6: socket.AF_INET6}
    choices: list[AddrInfoType] = [
        (families[address.version], socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (str(address), port))
        for address in addresses
    ]
    try:
        async with asyncio.timeout(timeout):
            sock = await start_connection(choices, happy_eyeballs_delay=0.25)
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return sock, sock.getpeername()[0]
        except OSError:
            sock.close()
            raise
    except TimeoutError:
        raise ProxyError(504, f"Cannot connect to {name}: no answer in {timeout:g} s.") from None
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else "no address answers"
        raise ProxyError(502, f"Cannot connect to {name}: {cause}.") from None


def _has_ended(client: HttpWire) -> bool:
    """Whether the request is over with no more read, so that it has no body left."""
    if client.state.their_state is h11.SEND_BODY:
        with suppress(h11.RemoteProtocolError):
            client.state.next_event()
    return client.state.their_state not in (h11.IDLE, h11.SEND_BODY, h11.ERROR)


async def _answer(client: HttpWire, error: ProxyError, request: h11.Request | None = None) -> None:
    """The message is the reason phrase too, which is all that most clients show of a failed CONNECT."""
    if client.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        return  # Part of another answer is out. Closing shows the client that it is incomplete.
    text = f"covey: {error}".encode("ascii", "replace")
    method = request.method if request else None
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(text) + 1))]
    if method == b"CONNECT" or not _has_ended(client):
        headers.append(("Connection", "close"))
    body = [] if method == b"HEAD" else [h11.Data(text + b"\n")]
    head = h11.Response(status_code=error.status, reason=text, headers=headers)
    await client.send(head, *body, h11.EndOfMessage())
