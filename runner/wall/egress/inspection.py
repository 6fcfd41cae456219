"""The hosts whose requests the proxy reads: read-only ones, those with a credential, and stored ones."""

import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import h11

from runner.base.errors import UsageError
from runner.base.threads import in_thread
from runner.policy.hosts import join_authority
from runner.store.events.decisions import FROM_THE_STORE
from runner.wall.egress.company_proxy import CompanyProxy
from runner.wall.egress.conversation import ESTABLISHED, Handler, ProxyLimits, converse
from runner.wall.egress.dial import Dialler
from runner.wall.egress.downloads import Downloads, Recorder, replay
from runner.wall.egress.egress_log import EgressLog
from runner.wall.egress.forward import Target, exchange, forward, onward, pass_reply, target_in
from runner.wall.egress.kept_origin import KeptOrigin
from runner.wall.egress.lending import Lender, Loan, refusal
from runner.wall.egress.read_only import Reading, has_body, with_known_headers
from runner.wall.egress.route import RefusalKind, Route
from runner.wall.egress.tls_hello import starts_tls
from runner.wall.egress.tls_wire import TlsWire
from runner.wall.egress.tunnel import opening_of, starts_http
from runner.wall.egress.wire import HttpWire, ProxyError, Wire


@dataclass
class Inspection:
    """Serves one connection of a client. All but `kept` is shared by the run's connections."""

    log: EgressLog
    dialler: Dialler
    limits: ProxyLimits
    lender: Lender | None
    downloads: Downloads | None
    reading: Reading
    kept: KeptOrigin

    def store_for(self, route: Route) -> Downloads | None:
        return self.downloads if self.downloads and self.downloads.rule_for(route.host, route.port) else None

    async def serve(
        self, route: Route, client: HttpWire, request: h11.Request, target: Target
    ) -> bytes | None:
        """Returns the opening of a tunnel that holds no HTTP and may go on unread."""
        assert route.rule
        is_tunnel, ends_tls = request.method == b"CONNECT", route.rule.ends_tls
        if name := route.rule.credential:
            if not (self.lender and route.host in self.lender.credentials[name].hosts):
                raise self._refused(route, f"{route.host} is not among the `hosts` of credential {name}.")
            if not is_tunnel:
                raise self._refused(route, f"Credential {name} goes out over TLS only. Use https://.")
        if not is_tunnel:
            await self._request(route, client, request, target)
            return None
        await client.send(ESTABLISHED)
        opening = client.state.trailing_data[0] or await opening_of(client.wire, route.port)
        target = replace(target, is_tls=bool(name) or starts_tls(opening))

        async def handle(inside: HttpWire, request: h11.Request) -> None:
            if ends_tls and not request.target.startswith(b"/"):
                why = f"The request names another host than its tunnel, which leads to {route.host}."
                raise self._refused(route, why, "credential" if name else "read_only")
            await self._request(route, inside, request, target_in(target, request))

        if target.is_tls:
            await self._converse_in_tls(client, route, opening, handle)
        elif starts_http(opening):  # As Node's fetch sends it, through a tunnel.
            (inside := HttpWire(client.wire, h11.SERVER)).state.receive_data(opening)
            await converse(inside, handle, self.limits)
        elif route.rule.read_only:
            if opening or route.port not in (80, 443):  # Web clients open spare tunnels, and close them.
                why = f"{route.host} is read-only, so only HTTP and HTTPS pass. Use https://."
                raise self._refused(route, why, "read_only")
        elif self.downloads and self.downloads.towards_origin:
            return opening
        else:
            why = f"Only [setup] opens {route.host}, and only HTTP and HTTPS are stored for changed code."
            raise self._refused(route, f"{why} Use https://, or list the host under [sub].", "not_stored")
        return None

    async def _converse_in_tls(self, client: HttpWire, route: Route, early: bytes, handle: Handler) -> None:
        assert route.rule
        stand_in = self.store_for(route) if not route.rule.credential else None
        signer = stand_in or self.lender
        assert signer
        secured = TlsWire(client.wire, signer.towards_sandbox(route.host), early)
        try:
            await secured.handshake()
        except ssl.SSLError as error:
            if isinstance(error, ssl.SSLEOFError) and route.rule.read_only:
                return  # An installer that is done drops the connections that it was still opening.
            advice = "It must speak TLS, and trust the file that SSL_CERT_FILE names."
            why = f"The client did not take the proxy's certificate. {advice}"
            cause: RefusalKind = "not_stored" if stand_in else "read_only"
            raise self._refused(route, why, "credential" if route.rule.credential else cause) from None
        await converse(HttpWire(secured, h11.SERVER), handle, self.limits)
        await secured.close()

    async def _request(self, route: Route, client: HttpWire, request: h11.Request, target: Target) -> None:
        assert route.rule
        if route.rule.read_only:
            if why := self.reading.refusal(request, target):
                raise self._refused(route, why, "read_only")
            request = with_known_headers(request)
        store = self.store_for(route)
        if route.rule.redirect:
            await self._redirect(route, client, route.rule.redirect + target.path[1:])
        elif store and not store.towards_origin:
            stored = replace(route, reason=f"{join_authority(route.host, route.port)} {FROM_THE_STORE}")
            found, refuse = (
                partial(self.log.record, stored),
                partial(self._refused, route, cause="not_stored"),
            )
            await replay(client, request, target, store.store, found, refuse)
        else:
            loan = await self._loan(route, request, target)
            with self._recording(route, client, request, target) as (client, request):
                await self._pass_on(route, client, request, target, loan)

    async def _redirect(self, route: Route, client: HttpWire, url: str) -> None:
        self.log.record(route)
        await client.receive()  # The end of the request, which has no body.
        head = h11.Response(status_code=302, headers=[("Location", url), ("Content-Length", "0")])
        await client.send(head, h11.EndOfMessage())

    async def _loan(self, route: Route, request: h11.Request, target: Target) -> Loan | None:
        if not (self.lender and route.rule and (name := route.rule.credential)):
            return None
        credential = self.lender.credentials[name]
        if why := refusal(request, target, route.rule, credential):
            raise self._refused(route, why)
        try:
            return Loan(credential, await in_thread(credential.token))
        except UsageError:
            why = f"The token of credential {name} is gone. Run `covey doctor`."
            raise self._refused(route, why) from None

    async def _pass_on(
        self, route: Route, client: HttpWire, request: h11.Request, target: Target, loan: Loan | None
    ) -> None:
        assert route.rule
        tls, watchdog = await self._towards_origin(route) if target.is_tls else None, client.wire.watchdog
        if route.rule.read_only and request.method != b"POST" and not has_body(request):
            await self._read(route, client, request, target, loan, tls)
        elif tls:
            async with self.dialler.dial_tls(route, watchdog, tls) as origin:
                if loan:
                    await exchange(client, loan.onward(request, target), route.host, origin, loan.pass_reply)
                else:
                    await forward(client, request, target, origin, None)
        else:
            async with self.dialler.dial(route) as (sock, company):
                await forward(client, request, target, Wire(sock, watchdog), company)

    async def _towards_origin(self, route: Route) -> ssl.SSLContext:
        if (store := self.store_for(route)) and store.towards_origin:
            return store.towards_origin
        assert self.lender
        return await self.lender.towards_origin()

    async def _read(
        self,
        route: Route,
        client: HttpWire,
        request: h11.Request,
        target: Target,
        loan: Loan | None,
        tls: ssl.SSLContext | None,
    ) -> None:
        def asked(company: CompanyProxy | None) -> h11.Request:
            return loan.onward(request, target) if loan else onward(request, target, company)

        await client.receive()  # The end of the request, which has no body.
        origin, response = await self.kept.ask(route, tls, asked)
        self.reading.saw(target, response)
        if loan:
            await loan.pass_reply(origin, response, client)
        else:
            await pass_reply(request, self.kept.company, origin, response, client)
        self.kept.keep(route, origin)

    @contextmanager
    def _recording(
        self, route: Route, client: HttpWire, request: h11.Request, target: Target
    ) -> Iterator[tuple[HttpWire, h11.Request]]:
        """The client and the request to go on with, so that the answer is stored where that is due."""

        def report(trouble: str) -> None:
            self.log.record(replace(route, reason=f"{route.reason} {trouble}"))

        if downloads := self.store_for(route):
            with closing(Recorder(client, request, target, downloads.store, report)) as recorder:
                yield recorder, recorder.request
        else:
            yield client, request

    def _refused(self, route: Route, reason: str, cause: RefusalKind = "credential") -> ProxyError:
        self.log.record(replace(route, refused=cause, reason=reason))
        return ProxyError(403, reason)
