"""How a browser trades the token for a cookie."""

from aiohttp import web

from runner.service.web import responses
from runner.service.web.access import Access

_WRONG = "That is not this service's token."


def routes(access: Access) -> list[web.RouteDef]:
    async def show(_request: web.Request) -> web.Response:
        return responses.page("signin.html", target="/", problem=None, retry=False)

    async def submit(request: web.Request) -> web.Response:
        form = await responses.form(request)
        return _exchange(access, request, form.get("token", ""), form.get("next", "/"))

    async def sign_out(request: web.Request) -> web.Response:
        response = responses.redirect("/signin")
        access.sign_out(request, response)
        return response

    return [web.get("/signin", show), web.post("/signin", submit), web.post("/signout", sign_out)]


def follow_link(access: Access, request: web.Request) -> web.Response:
    """`?token=` on any page signs in, and leads to that page without the token in its address."""
    return _exchange(
        access, request, request.query["token"], str(request.rel_url.without_query_params("token"))
    )


def ask_for_token(request: web.Request) -> web.Response:
    if responses.for_programs(request):
        response = responses.error(request, 401, "Send the service's token as `Authorization: Bearer TOKEN`.")
    else:
        reading = request.method == "GET"
        # A link from another site, such as a chat, arrives without the strict cookie. A reload has it.
        retry = reading and request.headers.get("Sec-Fetch-Site") == "cross-site"
        target = str(request.rel_url) if reading else "/"
        response = responses.page("signin.html", 401, target=target, problem=None, retry=retry)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _exchange(access: Access, request: web.Request, offered: str, target: str) -> web.Response:
    if not access.is_token(offered):
        return responses.page("signin.html", 401, target=target, problem=_WRONG, retry=False)
    response = responses.redirect(target)
    access.sign_in(request, response)
    return response
