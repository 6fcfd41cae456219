"""The requests of one connection to the egress proxy, read and answered in turn."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import h11

from runner.wall.egress.forward import head_too_large, require_sound
from runner.wall.egress.wire import HttpWire, ProxyError

ESTABLISHED = h11.Response(status_code=200, reason="Connection established", headers=[])

Handler = Callable[[HttpWire, h11.Request], Awaitable[None]]


@dataclass(frozen=True)
class ProxyLimits:
    connections: int = 256
    head_timeout: float = 60
    dial_timeout: float = 30
    idle_timeout: float = 900


async def converse(client: HttpWire, handle: Handler, limits: ProxyLimits) -> None:
    while True:
        request = None
        try:
            request = await _next_request(client, limits)
            if request is None:
                return
            require_sound(request)
            await handle(client, request)
        except ProxyError as error:
            await answer(client, error, request)
        if client.state.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            return
        client.state.start_next_cycle()
        await asyncio.sleep(0)


async def _next_request(client: HttpWire, limits: ProxyLimits) -> h11.Request | None:
    client.wire.watchdog.allow(limits.head_timeout, renew=False)
    try:
        event = await client.receive()
    except h11.RemoteProtocolError as error:
        if error.error_status_hint == 431:
            raise head_too_large() from None
        raise ProxyError(error.error_status_hint, "The request is not valid HTTP/1.1.") from None
    client.wire.watchdog.allow(limits.idle_timeout, renew=True)
    return event if isinstance(event, h11.Request) else None


def has_ended(client: HttpWire) -> bool:
    """Whether the request is over with no more read, so that it has no body left."""
    if client.state.their_state is h11.SEND_BODY:
        with suppress(h11.RemoteProtocolError):
            client.state.next_event()
    return client.state.their_state not in (h11.IDLE, h11.SEND_BODY, h11.ERROR)


async def answer(client: HttpWire, error: ProxyError, request: h11.Request | None = None) -> None:
    """The message is the reason phrase too, which is all that most clients show of a failed CONNECT."""
    if client.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        return  # Part of another answer is out. Closing shows the client that it is incomplete.
    text = f"covey: {error}".encode("ascii", "replace")
    method = request.method if request else None
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(text) + 1))]
    if method == b"CONNECT" or not has_ended(client):
        headers.append(("Connection", "close"))
    body = [] if method == b"HEAD" else [h11.Data(text + b"\n")]
    head = h11.Response(status_code=error.status, reason=text, headers=headers)
    await client.send(head, *body, h11.EndOfMessage())
