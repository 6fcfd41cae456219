"""Who is asking, by their token or cookie, and whether the Host and Origin headers are ours."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from aiohttp import web

from runner.app import App
from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.base.stored import digest
from runner.base.threads import in_thread
from runner.config.service import ServiceSettings
from runner.service.own_secrets import session_key
from runner.service.web.passes import Passes
from runner.service.web.responses import for_programs
from runner.service.web.roles import READING, Visitor
from runner.service.web.sessions import Cookies
from runner.service.web.wrong_tokens import WrongTokens
from runner.store.people import Person
from runner.store.users import User, Users

SESSION_SECONDS = 7 * 86400
LINK_SECONDS = 3600
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_FORWARDED = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")
MAY_KNOW = web.RequestKey("may_know", bool)
"""Whether the caller has signed in, or is on this host."""
SERVICE_TOKEN = "service token"
"""The user that the service's own token is recorded as. No named user can have a space."""


@dataclass(frozen=True)
class Access:
    app: Callable[[], App]
    """Under the settings as they are now."""
    cookies: Cookies
    sessions: Passes
    wrong_tokens: WrongTokens
    hosts: frozenset[str]
    public_origins: frozenset[str]
    """Where browsers see the service when a reverse proxy rewrites Host."""

    @classmethod
    def of(cls, app: Callable[[], App], service: ServiceSettings, token: str) -> "Access":
        if not token.strip():
            raise UsageError("The service's token is empty. Set COVEY_DAEMON_TOKEN to a secret, or unset it.")
        public = [service.public_url] if service.public_url else []
        named = (service.host, *service.allowed_hosts, *(url.partition("://")[2] for url in public))
        names = {_host_name(name) for name in named} - {""}
        origins = frozenset((*public, *(f"https://{name.lower()}" for name in service.allowed_hosts)))
        state = app().state
        cookies = Cookies(_bytes(token.strip()), session_key(state).encode())
        return cls(
            app, cookies, Passes(state.service / "sessions"), WrongTokens(), _LOOPBACK | names, origins
        )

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

    async def visitor(self, request: web.Request) -> Visitor | None:
        visitor = await in_thread(self._visitor, request)
        if visitor is None and _bearer(request) is not None:
            await self.wrong_tokens.note(request)
        return visitor

    def _visitor(self, request: web.Request) -> Visitor | None:
        """It blocks: the users are read for each request, so that removing one holds at once."""
        if (offered := _bearer(request)) is not None:
            session = self.session_for(offered)
        else:
            session = self.cookies.get(request, "session")
            if session is not None and not self.sessions.holds(session.pop("id", "")):
                return None
            if session is not None and request.method not in READING and "Origin" not in request.headers:
                raise web.HTTPForbidden(
                    text="A change needs an Origin header, or the token as a Bearer token."
                )
        match session:
            case {"user": name, "token": token}:
                user = Users(self.app().state).all().get(name)
                return (
                    Visitor(Person(name, name), frozenset(user.roles))
                    if user and _mark(user) == token
                    else None
                )
            case {"oidc": name, "issuer": issuer, "groups": groups}:
                oidc = self.app().settings.service.oidc
                roles = oidc.roles_of(name, groups) if oidc and oidc.issuer == issuer else None
                return Visitor(Person(name, f"oidc:{name}"), frozenset(roles)) if roles else None
        by = "the API" if for_programs(request) else f"web ({request.remote})" if request.remote else "web"
        return Visitor(Person(by, SERVICE_TOKEN), frozenset({"admin"})) if session == {} else None

    def session_for(self, token: str) -> dict[str, str] | None:
        """What a cookie holds for whoever has this token. It blocks."""
        if hmac.compare_digest(_bytes(token.strip()), self.cookies.token):
            return {}
        user = Users(self.app().state).with_token(token)
        return {"user": user.name, "token": _mark(user)} if user else None


def sign_in_links(state: StateDir) -> Passes:
    """Each signs in once, as the service's own token does."""
    return Passes(state.service / "links")


def _bearer(request: web.Request) -> str | None:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    return offered if scheme.lower() == "bearer" else None


def _mark(user: User) -> str:
    """Tells a user from a later one of the same name."""
    return digest(user.token_hash)


def is_local(request: web.Request) -> bool:
    """On this host, and not passed on by a reverse proxy there."""
    direct = not any(name in request.headers for name in _FORWARDED)
    return direct and request.remote in _LOOPBACK and _host_name(request.headers.get("Host", "")) in _LOOPBACK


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
