"""The hosts that only [setup] opens: the baseline's setup stores their answers, and a check gets those."""

import asyncio
import hashlib
import re
import ssl
from collections.abc import Callable, Sequence
from http.client import responses

import h11

from runner.base.text import one_line
from runner.policy.egress import winning_rule
from runner.policy.hosts import join_authority
from runner.policy.tables import EgressRule
from runner.wall.egress.authority import stand_in
from runner.wall.egress.download_store import DownloadStore, Draft, NotStored, Stored
from runner.wall.egress.forward import Target, end_to_end
from runner.wall.egress.wire import READ_SIZE, HttpWire, ProxyError

# With these a server would send a part of the answer, or a form that another client cannot read.
_NOT_ASKED = re.compile(rb"range|if-.*|accept-encoding", re.IGNORECASE)
_NOT_STORED = re.compile(
    rb"set-cookie2?|.*(auth|token|secret|api-?key|session).*|accept-ranges|alt-svc|transfer-encoding",
    re.IGNORECASE,
)
# Any other status says how the request or the moment was, and not what is at the address.
_LASTING = frozenset({200, 203, 204, 300, 301, 302, 303, 307, 308, 403, 404, 410})


class Downloads:
    """What one run's proxy needs for those hosts. Making it blocks."""

    def __init__(
        self,
        store: DownloadStore,
        own: Sequence[EgressRule],
        setup: Sequence[EgressRule],
        towards_origin: ssl.SSLContext | None,
    ) -> None:
        """`setup` includes the run's `own` rules. Without `towards_origin`, the store alone answers."""
        self.store = store
        self.towards_origin = towards_origin
        self._own, self._setup = own, setup
        self.authority, self.towards_sandbox = stand_in()
        if towards_origin:
            store.prepare()

    def rule_for(self, host: str, port: int) -> EgressRule | None:
        """The [setup] rule for this host, where it opens more than the run's own rules do."""
        rule, own = winning_rule(self._setup, host, port), winning_rule(self._own, host, port)
        if (
            rule
            and own
            and (rule.to, rule.redirect) == (own.to, own.redirect)
            and rule.private <= own.private
        ):
            return rule if rule.credential not in (None, own.credential) else None
        return rule


def _is_download(request: h11.Request, target: Target) -> bool:
    is_fetch = request.method == b"POST" and target.path.endswith("/git-upload-pack")
    return is_fetch or request.method in (b"GET", b"HEAD")


def _keys(method: bytes, request: h11.Request, target: Target, body: str) -> list[str]:
    """One for this very request, and one for any `Accept`. Hashed, as an address may hold a token."""
    headers = dict(request.headers)
    what = (method, target.host, target.port, target.path, headers.get(b"git-protocol"), body)
    forms = ((*what, headers.get(b"accept")), what)
    return [hashlib.sha256(repr(form).encode()).hexdigest() for form in forms]


class Recorder(HttpWire):
    """Stands in for the client during one request, and stores the answer that passes through."""

    takes_splices = False

    def __init__(
        self,
        client: HttpWire,
        request: h11.Request,
        target: Target,
        store: DownloadStore,
        report: Callable[[str], None],
    ) -> None:
        self.wire, self.state = client.wire, client.state
        self.request = request
        """What to ask the origin."""
        self._target, self._store, self._report = target, store, report
        self._body = hashlib.sha256()
        self._draft: Draft | None = None
        self._varies = False
        if _is_download(request, target):
            headers = [pair for pair in request.headers.raw_items() if not _NOT_ASKED.fullmatch(pair[0])]
            self.request = h11.Request(
                method=request.method,
                target=request.target,
                headers=[*headers, (b"Accept-Encoding", b"identity")],
                http_version=request.http_version,
            )

    async def receive(self) -> object:
        if isinstance(event := await super().receive(), h11.Data):
            self._body.update(event.data)
        return event

    async def send(self, *events: h11.Event) -> None:
        events = tuple(map(_without_ranges, events))
        try:
            for event in events:
                self._note(event)
        except NotStored as why:
            self.close()
            self._store.mark_incomplete(str(why))
            self._report(f"Its answer was not stored for the check: {why}.")
        await super().send(*events)

    def close(self) -> None:
        if self._draft:
            self._draft.close()
            self._draft = None

    def _note(self, event: h11.Event) -> None:
        if isinstance(event, h11.Response):
            if event.status_code in _LASTING and _is_download(self.request, self._target):
                headers = [pair for pair in end_to_end(event) if not _NOT_STORED.fullmatch(pair[0])]
                vary = b",".join(value for name, value in event.headers if name == b"vary")
                self._varies = b"accept" in re.split(rb"[\s,]+", vary.lower())
                self._draft = Draft(self._store, event.status_code, headers)
        elif self._draft and isinstance(event, h11.Data):
            self._draft.write(event.data)
        elif self._draft and isinstance(event, h11.EndOfMessage):
            exact, loose = _keys(self.request.method, self.request, self._target, self._body.hexdigest())
            self._draft.finish(exact, None if self._varies else loose)


def _without_ranges(event: h11.Event) -> h11.Event:
    """A client that is not offered ranges asks for whole files."""
    if not isinstance(event, h11.Response):
        return event
    headers = [pair for pair in event.headers.raw_items() if pair[0].lower() != b"accept-ranges"]
    return h11.Response(status_code=event.status_code, reason=event.reason, headers=headers)


async def replay(
    client: HttpWire,
    request: h11.Request,
    target: Target,
    store: DownloadStore,
    found: Callable[[], None],
    refusal: Callable[[str], ProxyError],
) -> None:
    """Answer from the store alone. `found` and `refusal` record the decision."""
    if not _is_download(request, target):
        raise refusal(_missing(request, target, "Only GET, HEAD and git's fetches are stored."))
    if client.state.they_are_waiting_for_100_continue:
        await client.send(h11.InformationalResponse(status_code=100, reason="Continue", headers=[]))
    body = hashlib.sha256()
    while isinstance(event := await client.receive(), h11.Data):
        body.update(event.data)
    methods = (b"HEAD", b"GET") if request.method == b"HEAD" else (request.method,)
    keys = [key for method in methods for key in _keys(method, request, target, body.hexdigest())]
    with store.find(keys) as stored:
        if not stored:
            why = store.why_incomplete()
            cause = f"Not all were stored: {why}." if why else "That setup got no answer to this request."
            raise refusal(_missing(request, target, cause))
        found()
        await _send(client, stored, has_body=request.method != b"HEAD")


def _missing(request: h11.Request, target: Target, cause: str) -> str:
    asked = f"{request.method.decode()[:20]} {one_line(target.path.partition('?')[0], 120)}"
    return (
        f"{asked} is not among the stored downloads. Only [setup] opens "
        f"{join_authority(target.host, target.port)}, so changed code gets only what the setup of the "
        f"baseline downloaded. {cause} To let it fetch more, list the host under [sub] in the policy."
    )


async def _send(client: HttpWire, stored: Stored, *, has_body: bool) -> None:
    headers, left = stored.headers, stored.length * has_body
    if has_body and stored.status != 204:
        headers = [pair for pair in headers if pair[0].lower() != b"content-length"]
        headers.append((b"Content-Length", b"%d" % left))
    await client.send(
        h11.Response(status_code=stored.status, reason=responses[stored.status], headers=headers)
    )
    while data := stored.body.read(min(left, READ_SIZE)):
        left -= len(data)
        await client.send(h11.Data(data))
        client.wire.watchdog.saw_traffic()
        await asyncio.sleep(0)
    await client.send(h11.EndOfMessage())
