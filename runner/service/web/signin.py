"""How a browser trades a token, or a sign-in at a provider, for a cookie."""

import secrets

from aiohttp import web

from runner.base.errors import ForbiddenError, NotFoundError
from runner.base.logs import logger
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.config.service import Oidc
from runner.net.outbound import Outbound
from runner.service.web import oidc, responses
from runner.service.web.access import SESSION_SECONDS, Access
from runner.service.web.sessions import is_secure

_CALLBACK = "/signin/oidc/callback"
_ATTEMPT_SECONDS = 900
_PROVIDER_SESSION_SECONDS = 12 * 3600
"""Groups are only learned at the sign-in, so it is repeated each working day."""

PATHS = ("/signin", "/signin/oidc", _CALLBACK)


class SignIn:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._cookies = access.cookies

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/signin", self._show),
            web.post("/signin", self._submit),
            web.get("/signin/oidc", self._leave),
            web.get(_CALLBACK, self._return),
            web.post("/signout", self._sign_out),
        ]

    async def follow_link(self, request: web.Request) -> web.Response:
        """`?token=` on any page signs in, and leads to that page without the token in its address."""
        target = str(request.rel_url.without_query_params("token"))
        return await self._exchange(request, request.query["token"], target)

    def ask(self, request: web.Request) -> web.Response:
        if responses.for_programs(request):
            response = responses.error(request, 401, "Send your token as `Authorization: Bearer TOKEN`.")
        else:
            reading = request.method == "GET"
            # A link from another site, such as a chat, arrives without the strict cookie. A reload has it.
            retry = reading and request.headers.get("Sec-Fetch-Site") == "cross-site"
            response = self._form(request, 401, str(request.rel_url) if reading else "/", retry=retry)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _form(
        self, request: web.Request, status: int, target: str, problem: str = "", *, retry: bool = False
    ) -> web.Response:
        provider = self._access.app().settings.service.oidc
        values = {"target": target, "problem": problem, "retry": retry, "has_provider": bool(provider)}
        return responses.page(request, "signin.html", status, **values)

    async def _show(self, request: web.Request) -> web.Response:
        return self._form(request, 200, "/")

    async def _submit(self, request: web.Request) -> web.Response:
        form = await responses.form(request)
        return await self._exchange(request, form.get("token", ""), form.get("next", "/"))

    async def _exchange(self, request: web.Request, token: str, target: str) -> web.Response:
        if (session := await in_thread(self._access.session_for, token)) is None:
            return self._form(request, 401, target, "That is not this service's token, nor a user's.")
        response = responses.redirect(target)
        self._cookies.put(request, response, "session", SESSION_SECONDS, **session)
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = responses.redirect("/signin")
        self._cookies.drop(request, response, "session")
        return response

    def _provider(self) -> tuple[Oidc, Outbound]:
        settings = self._access.app().settings
        if not settings.service.oidc:
            raise NotFoundError("The settings have no [service.oidc]. Sign in with a token.")
        return settings.service.oidc, Outbound.of(settings)

    async def _leave(self, request: web.Request) -> web.Response:
        provider, outbound = self._provider()
        own = f"{'https' if is_secure(request) else 'http'}://{request.host}{_CALLBACK}"
        attempt = {name: secrets.token_urlsafe(48) for name in ("state", "nonce", "verifier")}
        attempt |= {"callback": provider.redirect_url or own, "next": request.query.get("next", "/")[:1000]}
        page = await in_thread(oidc.provider_page, provider, outbound, attempt)
        response = web.Response(status=303, headers={"Location": page})
        self._cookies.put(request, response, "signin", _ATTEMPT_SECONDS, **attempt)
        return response

    async def _return(self, request: web.Request) -> web.Response:
        provider, outbound = self._provider()
        attempt, query = self._cookies.get(request, "signin"), request.query
        if not attempt or attempt["state"] != query.get("state"):
            raise ForbiddenError("This sign-in was not begun in this browser, or took too long. Try again.")
        if "code" not in query:
            raise ForbiddenError(
                f"The provider did not sign you in ({one_line(query.get('error', ''), 80)})."
            )
        name, groups = await in_thread(oidc.identity, provider, outbound, attempt, query["code"])
        if not (roles := provider.roles_of(name, groups)):
            raise ForbiddenError(f"{name} has no role here. Ask an admin to add one under [service.oidc].")
        logger.info("{} signed in as {}", name, " and ".join(sorted(roles)))
        response = responses.redirect(attempt["next"])
        session = {"oidc": name, "issuer": provider.issuer, "groups": groups}
        self._cookies.drop(request, response, "signin")
        self._cookies.put(request, response, "session", _PROVIDER_SESSION_SECONDS, **session)
        return response
