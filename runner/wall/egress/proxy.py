"""The egress proxy: judges each request, records the decision, and dials only what it checked."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

import h11

from runner.net.outbound import Outbound
from runner.policy.tables import EgressRule
from runner.store.events.log import EventLog
from runner.wall.egress.conversation import ESTABLISHED, ProxyLimits, answer, converse, has_ended
from runner.wall.egress.dial import Dialler
from runner.wall.egress.downloads import Downloads
from runner.wall.egress.egress_log import EgressLog
from runner.wall.egress.forward import Target, forward, target_of
from runner.wall.egress.inspection import Inspection
from runner.wall.egress.kept_origin import KeptOrigin
from runner.wall.egress.lending import Lender
from runner.wall.egress.own_ports import OwnPorts
from runner.wall.egress.read_only import Reading
from runner.wall.egress.route import Resolver, Route, Router, SystemResolver
from runner.wall.egress.tunnel import tunnel
from runner.wall.egress.wire import HttpWire, ProxyError, Watchdog, Wire
from runner.wall.spec import Connections

# Seconds for which a closing connection is still read, so that a client that is sending sees our answer.
_LINGER = 2
# Connections past the limit that get a 503. Any more are closed unanswered.
_TURNED_AWAY = 32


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
        downloads: Downloads | None = None,
    ) -> None:
        self._downloads = downloads
        self._lender = lender
        self._reading = Reading()
        self._router = Router(rules, outbound, own_ports, resolver or SystemResolver())
        self._log = EgressLog(log, run)
        self._limits = limits or ProxyLimits()
        self._dialler = Dialler(self._router, self._log, outbound.proxy, self._limits.dial_timeout)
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
                    await self._converse(client)
                else:
                    message = f"This run has {self._limits.connections} connections open. Close some first."
                    await answer(client, ProxyError(503, message))
                client.wire.shutdown(socket.SHUT_WR)
                client.wire.watchdog.allow(_LINGER, renew=False)
                while await client.wire.read():
                    pass

    async def _converse(self, client: HttpWire) -> None:
        async with aclosing(KeptOrigin(self._dialler, client.wire.watchdog)) as kept:
            inspection = Inspection(
                self._log, self._dialler, self._limits, self._lender, self._downloads, self._reading, kept
            )
            await converse(client, partial(self._handle, inspection), self._limits)

    async def _handle(self, inspection: Inspection, client: HttpWire, request: h11.Request) -> None:
        target = target_of(request)
        is_tunnel = request.method == b"CONNECT"
        if is_tunnel and not has_ended(client):
            raise ProxyError(400, "A CONNECT request cannot have a body.")
        route = await self._route(target)
        if route.refused or not route.rule:
            self._log.record(route, str(route.addresses[0]) if route.addresses else None)
            raise ProxyError(403, route.reason)
        if route.rule.ends_tls or inspection.store_for(route):
            if (opening := await inspection.serve(route, client, request, target)) is not None:
                await self._tunnel(client, route, opening)
        elif is_tunnel:
            await self._tunnel(client, route)
        else:
            async with self._dialler.dial(route) as (sock, company):
                await forward(client, request, target, Wire(sock, client.wire.watchdog), company)

    async def _route(self, target: Target) -> Route:
        downloads = self._downloads
        if (
            downloads
            and not downloads.towards_origin
            and (rule := downloads.rule_for(target.host, target.port))
        ):
            # The store alone answers: no name is looked up, no credential is used, and nothing can be sent.
            replayed = rule.model_copy(update={"credential": None, "read_only": bool(rule.redirect)})
            return Route(target.host, target.port, replayed, "")
        return await self._router.route(target.host, target.port)

    async def _tunnel(self, client: HttpWire, route: Route, opening: bytes | None = None) -> None:
        """With `opening`, the client has its answer already, and has sent that much."""

        def refuse(reason: str) -> None:
            self._log.record(replace(route, refused="server_name", reason=reason))

        async with self._dialler.dial(route) as (sock, company):
            origin = Wire(sock, client.wire.watchdog)
            greeting = await company.open_tunnel(origin, route.host, route.port) if company else b""
            if opening is None:
                await client.send(ESTABLISHED)
                opening = client.state.trailing_data[0]
            await client.wire.write(greeting)
            await tunnel(client.wire, origin, route.host, opening, refuse)
