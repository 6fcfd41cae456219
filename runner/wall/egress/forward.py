"""Plain HTTP through the egress proxy: one request, on a connection to the origin of its own."""

import re
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

import h11

from runner.base.background import alongside
from runner.base.text import one_line
from runner.policy.hosts import join_authority, split_authority
from runner.wall.egress.company_proxy import CompanyProxy
from runner.wall.egress.wire import MAX_HEAD, HttpWire, ProxyError, Wire

_URL = re.compile(r"(?i:http)://([^/?#]*)([^#]*)(#.*)?")
_HOP_BY_HOP = frozenset(
    {
        b"connection",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authentication-info",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"trailer",
        b"upgrade",
    }
)
# h11 frames a body by these, so a Connection header must not be able to remove them.
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    path: str = ""
    is_tls: bool = False


def require_sound(request: h11.Request) -> None:
    if len(request.target) + sum(len(name) + len(value) + 4 for name, value in request.headers) > MAX_HEAD:
        raise head_too_large()
    if _FRAMING.issubset(dict(request.headers)):
        raise ProxyError(400, "A request may have Content-Length or Transfer-Encoding, but not both.")
    if request.method.upper() == b"TRACE":
        raise ProxyError(405, "TRACE is not passed on, as its answer could quote the host's credentials.")


def target_of(request: h11.Request) -> Target:
    """What a request asks for. Only its request line counts, never its Host header."""
    text = request.target.decode()
    try:
        if request.method == b"CONNECT":
            return Target(*split_authority(text))
        if url := _URL.fullmatch(text):
            return Target(*split_authority(url[1], 80), "/" + url[2].removeprefix("/"))
    except ValueError as error:
        raise ProxyError(400, f'The host in "{one_line(text, 80)}" {error}.') from None
    raise ProxyError(400, "This is a proxy. Ask it for a whole http:// URL, or use CONNECT for https.")


def target_in(tunnel: Target, request: h11.Request) -> Target:
    """What a request asks for inside a tunnel that the proxy reads. The tunnel alone names the host."""
    if not request.target.startswith(b"/"):
        raise ProxyError(400, f"This tunnel leads to {tunnel.host}. Ask for a path.")
    return replace(tunnel, path=request.target.decode())


def head_too_large() -> ProxyError:
    return ProxyError(431, f"The request line and headers exceed {MAX_HEAD // 1024} KiB.")


async def forward(
    client: HttpWire, request: h11.Request, target: Target, wire: Wire, company: CompanyProxy | None
) -> None:
    reply = partial(pass_reply, request, company)
    await exchange(client, onward(request, target, company), target.host, wire, reply)


async def pass_reply(
    request: h11.Request,
    company: CompanyProxy | None,
    origin: HttpWire,
    response: h11.Response,
    client: HttpWire,
) -> None:
    if company:
        company.screen(response)
    headers = end_to_end(response)
    await client.send(h11.Response(status_code=response.status_code, reason=response.reason, headers=headers))
    length = next((int(value) for name, value in headers if name.lower() == b"content-length"), 0)
    has_body = request.method != b"HEAD" and response.status_code not in (204, 304)
    if length and has_body and client.takes_splices:
        await origin.pass_sized_body(client, length)
    else:
        await origin.pass_body(client)


async def exchange(
    client: HttpWire,
    request: h11.Request,
    host: str,
    wire: Wire,
    reply: Callable[[HttpWire, h11.Response, HttpWire], Awaitable[None]],
) -> None:
    """On a connection that serves this request alone."""
    origin = HttpWire(wire, h11.CLIENT)
    headers = [*request.headers.raw_items(), (b"Connection", b"close")]
    request = h11.Request(method=request.method, target=request.target, headers=headers)
    # The two run side by side, as an origin may answer early, or with 100 Continue.
    async with alongside(_upload(client, request, origin)):
        try:
            while not isinstance(response := await origin.receive(), h11.Response):
                if client.state.they_are_waiting_for_100_continue:
                    await client.send(
                        h11.InformationalResponse(status_code=100, reason="Continue", headers=[])
                    )
            await reply(origin, response, client)
        except (OSError, h11.ProtocolError):
            if client.state.their_state is h11.ERROR:
                raise ProxyError(400, "The request's body is malformed or cut short.") from None
            raise ProxyError(502, f"{host} gave no valid HTTP answer.") from None


def onward(request: h11.Request, target: Target, company: CompanyProxy | None) -> h11.Request:
    authority = join_authority(target.host, target.port).removesuffix(":443" if target.is_tls else ":80")
    headers = [(b"Host", authority.encode()), *end_to_end(request)]
    if company is None:
        return h11.Request(method=request.method, target=target.path, headers=headers)
    url = f"http://{authority}{target.path}"
    return h11.Request(method=request.method, target=url, headers=[*headers, *company.credentials])


async def _upload(client: HttpWire, request: h11.Request, origin: HttpWire) -> None:
    try:
        await origin.send(request)
        await client.pass_body(origin)
    except h11.ProtocolError:
        origin.wire.shutdown(socket.SHUT_RDWR)
    except OSError:
        origin.wire.shutdown(socket.SHUT_WR)  # It may have answered before it stopped reading.


def end_to_end(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    listed = b",".join(value for name, value in message.headers if name == b"connection")
    dropped = {b"host", *_HOP_BY_HOP, *(name.strip() for name in listed.lower().split(b","))} - _FRAMING
    if b"transfer-encoding" in dict(message.headers):
        dropped.add(b"content-length")
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]
