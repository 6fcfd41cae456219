"""How a browser trades a token, or a sign-in at a provider, for a cookie."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from aiohttp import web

from runner.base.errors import CoveyError, ForbiddenError, NotFoundError
from runner.base.logs import logger
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.config.service import Oidc
from runner.net.outbound import Outbound
from runner.service.web import oidc, responses
from runner.service.web.access import SESSION_SECONDS, Access, sign_in_links
from runner.service.web.bodies import BODIES, READ_SECONDS
from runner.service.web.sessions import is_secure
from runner.service.web.uploads import form_with_files

_CALLBACK = "/signin/oidc/callback"
_ATTEMPT_SECONDS = 900
_MAX_FORM_BYTES = 32 << 10
_MOST_PROVIDER_CALLS = 8
_PROVIDER_SESSION_SECONDS = 12 * 3600
"""Groups are only learned at the sign-in, so it is repeated each working day."""

PATHS = ("/signin", "/signin/oidc", _CALLBACK)


class SignIn:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._cookies = access.cookies
        # Anybody can begin a sign-in, and each call to the provider takes a thread.
        self._provider_calls = asyncio.Semaphore(_MOST_PROVIDER_CALLS)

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

    async def ask(self, request: web.Request) -> web.Response:
        if responses.for_programs(request):
            response = responses.error(request, 401, "Send your token as `Authorization: Bearer TOKEN`.")
        elif responses.for_script(request):
            response = responses.error(request, 401, "Your session has ended. Sign in again.")
        else:
            reading = request.method == "GET"
            await _note_typed(request)
            # A link from another site arrives without the strict cookie. The next step has it.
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
        target = request.query.get("next", "/")
        if "next" in request.query and await self._access.visitor(request):
            return responses.redirect(target)
        return self._form(request, 200, target)

    async def _submit(self, request: web.Request) -> web.Response:
        async with request.app[BODIES].read(request, _MAX_FORM_BYTES) as body:
            form = responses.fields_of(request, body)
        return await self._exchange(request, form.get("token", ""), form.get("next", "/"))

    async def _exchange(self, request: web.Request, token: str, target: str) -> web.Response:
        is_link = await in_thread(sign_in_links(self._access.app().state).take, token.strip())
        if (session := {} if is_link else await in_thread(self._access.session_for, token)) is None:
            await self._access.wrong_tokens.note(request)
            problem = "That is not this service's token, nor a user's. A sign-in link works only once."
            return self._form(request, 401, target, problem)
        return await self._begin(request, target, SESSION_SECONDS, session)

    async def _begin(
        self, request: web.Request, target: str, seconds: int, session: dict[str, Any]
    ) -> web.Response:
        """A session that names nobody is that of the service's token."""
        await self._end(request)
        response, name = responses.redirect(target), await in_thread(self._access.sessions.issue, seconds)
        self._cookies.put(request, response, "session", seconds, id=name, **session)
        return response

    async def _end(self, request: web.Request) -> None:
        if session := self._cookies.get(request, "session"):
            await in_thread(self._access.sessions.take, session.get("id", ""))

    async def _sign_out(self, request: web.Request) -> web.Response:
        await self._end(request)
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
        async with self._provider_calls:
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
            said = ": ".join(filter(None, (query.get("error"), query.get("error_description"))))
            raise ForbiddenError(f"The provider did not sign you in ({one_line(said, 400)}).")
        async with self._provider_calls:
            claims = await in_thread(oidc.claims_of, provider, outbound, attempt, query["code"])
        name, groups = oidc.admitted(provider, claims)
        logger.info("{} signed in as {}", name, " and ".join(sorted(provider.roles_of(name, groups))))
        session = {"oidc": name, "issuer": provider.issuer, "groups": groups}
        response = await self._begin(request, attempt["next"], _PROVIDER_SESSION_SECONDS, session)
        self._cookies.drop(request, response, "signin")
        return response


async def _note_typed(request: web.Request) -> None:
    """A form that was sent after its session had ended gets its text back, if it is small."""
    if "Origin" in request.headers and 0 < (request.content_length or 0) <= _MAX_FORM_BYTES:
        with suppress(CoveyError, web.HTTPError, TimeoutError):
            async with asyncio.timeout(READ_SECONDS):
                await form_with_files(request)
