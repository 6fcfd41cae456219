"""The proxy through which this host reaches out, if it has one. Its credentials stay on the host."""

from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

import h11

from runner.policy.hosts import join_authority, normalise_host
from runner.wall.egress.wire import HttpWire, ProxyError, Wire


@dataclass(frozen=True)
class CompanyProxy:
    host: str
    port: int
    credentials: tuple[tuple[bytes, bytes], ...] = field(repr=False)
    """The header that carries them, or nothing."""

    @classmethod
    def parse(cls, url: str) -> "CompanyProxy":
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            host, port = normalise_host(parts.hostname or ""), parts.port or 80
            if parts.scheme != "http" or "@" in parts.path + parts.query + parts.fragment:
                raise ValueError
        except ValueError:
            # The cause could quote the password.
            raise ProxyError(
                502, "The host's proxy setting must have the form http://[user:password@]host:port."
            ) from None
        if parts.username is None:
            return cls(host, port, ())
        token = b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}"))
        return cls(host, port, ((b"Proxy-Authorization", b"Basic " + token),))

    async def open_tunnel(self, wire: Wire, host: str, port: int) -> bytes:
        """Ask for a tunnel. Returns what the far end has said already."""
        http = HttpWire(wire, h11.CLIENT)
        target = join_authority(host, port).encode()
        request = h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *self.credentials])
        try:
            await http.send(request, h11.EndOfMessage())
            while not isinstance(response := await http.receive(), h11.Response):
                pass
        except (OSError, h11.ProtocolError):
            raise ProxyError(502, "The company proxy gave no valid answer.") from None
        if response.status_code >= 300:
            raise _its_refusal(502, response)
        return http.state.trailing_data[0]

    def screen(self, response: h11.Response) -> None:
        """Hold back an error page, as proxies quote the request in theirs, credentials and all."""
        if response.status_code == 407:
            raise _its_refusal(502, response)
        is_page = b"html" in dict(response.headers).get(b"content-type", b"html").lower()
        if self.credentials and response.status_code >= 400 and is_page:
            raise _its_refusal(response.status_code, response)


def _its_refusal(status: int, response: h11.Response) -> ProxyError:
    advice = " Check the user and password in the host's proxy setting." * (response.status_code == 407)
    return ProxyError(
        status, f"The policy allows this, but the company proxy answered {response.status_code}.{advice}"
    )
