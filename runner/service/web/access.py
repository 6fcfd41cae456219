"""Who may ask: the token, the Host header and the Origin header."""

import hashlib
import hmac
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from aiohttp import web

from runner.base.errors import UsageError
from runner.config.settings import Service

SESSION_SECONDS = 30 * 86400
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_FORWARDED = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")
MAY_KNOW = web.RequestKey("may_know", bool)
"""Whether the caller has signed in, or is on this host."""
_READING = frozenset({"GET", "HEAD"})


@dataclass(frozen=True)
class Access:
    token: bytes
    hosts: frozenset[str]
    public_origins: frozenset[str]
    """Where browsers see the service when a reverse proxy rewrites Host."""

    @classmethod
    def of(cls, service: Service, token: str) -> "Access":
        if not token.strip():
            raise UsageError("The service's token is empty. Set COVEY_DAEMON_TOKEN to a secret, or unset it.")
        names = {_host_name(name) for name in (service.host, *service.allowed_hosts)} - {""}
        origins = frozenset(f"https://{name.lower()}" for name in service.allowed_hosts)
        return cls(_bytes(token.strip()), _LOOPBACK | names, origins)

    def check_addressing(self, request: web.Request) -> None:
        """Keeps out pages of other sites, whether they rebind a name to this address or post a form to it."""
        host = request.headers.get("Host", "")
        if _host_name(host) not in self.hosts:
            raise web.HTTPForbidden(
                text="This host name is not one of the service's. Add it to allowed_hosts under [service]."
            )
        origin = request.headers.get("Origin")
        if origin is not None:
            # With the port: to a browser, every server on localhost is the same site.
            own = {f"http://{host.lower()}", f"https://{host.lower()}", *self.public_origins}
            if origin.lower() not in own:
                raise web.HTTPForbidden(text="Requests from pages of another origin are refused.")

    def admits(self, request: web.Request) -> bool:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.is_token(offered)
        if not self._is_session(request.cookies.get(_cookie_name(request), "")):
            return False
        if request.method not in _READING and "Origin" not in request.headers:
            raise web.HTTPForbidden(text="A change needs an Origin header, or the token as a Bearer token.")
        return True

    def is_token(self, offered: str) -> bool:
        return hmac.compare_digest(_bytes(offered.strip()), self.token)

    def sign_in(self, request: web.Request, response: web.StreamResponse) -> None:
        """The cookie is signed with the token and does not hold it. A new token ends every session."""
        response.set_cookie(
            _cookie_name(request),
            self._session(str(int(time.time()) + SESSION_SECONDS)),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="Strict",
            secure=request.secure or request.headers.get("X-Forwarded-Proto") == "https",
        )

    def sign_out(self, request: web.Request, response: web.StreamResponse) -> None:
        response.del_cookie(_cookie_name(request))

    def _session(self, expires: str) -> str:
        return f"{expires}.{hmac.new(self.token, _bytes(f'session {expires}'), hashlib.sha256).hexdigest()}"

    def _is_session(self, cookie: str) -> bool:
        expires = cookie.partition(".")[0]
        return (
            hmac.compare_digest(_bytes(cookie), _bytes(self._session(expires))) and int(expires) > time.time()
        )


def is_local(request: web.Request) -> bool:
    """On this host, and not passed on by a reverse proxy there."""
    direct = not any(name in request.headers for name in _FORWARDED)
    return direct and request.remote in _LOOPBACK and _host_name(request.headers.get("Host", "")) in _LOOPBACK


def _cookie_name(request: web.Request) -> str:
    """Browsers share cookies between ports, so two services on one host need two names."""
    port = request.headers.get("Host", "").rpartition(":")[2]
    return f"covey-{port}" if port.isascii() and port.isdigit() else "covey"


def _host_name(authority: str) -> str:
    """Empty where it is not just a host with an optional port."""
    if authority.count(":") > 1 and not authority.startswith("["):
        authority = f"[{authority}]"
    try:
        parts = urlsplit(f"//{authority}")
        parts.port  # noqa: B018 - raises unless it is a number
    except ValueError:
        return ""
    plain = parts.netloc == authority and "@" not in authority
    return (parts.hostname or "").removesuffix(".") if plain else ""


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
