"""The web application. Its middleware stands in front of every route, also of those that are added later."""

from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from runner.app import App
from runner.base.errors import CoveyError, ForbiddenError, NotFoundError, RefusedError, UsageError
from runner.base.threads import in_thread
from runner.config.people import owners
from runner.config.service import ServiceSettings
from runner.service.web import responses, signin
from runner.service.web.access import MAY_KNOW, Access, is_local
from runner.service.web.approval_pages import ApprovalPages
from runner.service.web.bodies import BODIES, Bodies
from runner.service.web.diff_pages import DiffPages
from runner.service.web.forms import Forms
from runner.service.web.list_pages import ListPages
from runner.service.web.new_page import NewPage
from runner.service.web.once import KEYS, Keys
from runner.service.web.project_pages import ProjectPages
from runner.service.web.roles import VISITOR, role_for
from runner.service.web.task_pages import TaskPages
from runner.service.web.vitals import Vitals
from runner.store.task_request import MAX_TASK_CHARACTERS
from runner.views.index import TaskIndex

HOOKS = "/hooks/{project}"

# JSON and forms can spend twelve bytes on a character.
_MAX_BODY = 12 * MAX_TASK_CHARACTERS + (1 << 16)
_IDLE_SECONDS = 75
"""For a request's head to arrive. Proxies usually keep a connection for a minute, so this is longer."""
_NEW_PAGE = web.AppKey("new_page", NewPage)
_OPEN = frozenset({"/healthz", *signin.PATHS})
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, browsers would send `Origin: null` with our own forms.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "covey-runner",
}


def create_site(
    app: Callable[[], App],
    service: ServiceSettings,
    token: str,
    index: TaskIndex | None = None,
    vitals: Callable[[], Vitals] = Vitals,
) -> web.Application:
    """Serve it without an access log: a sign-in link has a token in its query."""
    access = Access.of(app, service, token)
    sign_in = signin.SignIn(access)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise UsageError("The service takes no compressed body. Send it without a Content-Encoding.")
        resource = request.match_info.route.resource
        if resource and resource.canonical == HOOKS:
            return await handler(request)  # A signature guards it, under whatever name the forge knows us.
        access.check_addressing(request)
        if request.method == "GET" and "token" in request.query and not responses.for_programs(request):
            return await sign_in.follow_link(request)
        if request.path == "/healthz":
            request[MAY_KNOW] = is_local(request) or bool(await access.visitor(request))
        if not (request.path in _OPEN or request.path.startswith("/static/")):
            if not (visitor := await access.visitor(request)):
                return await sign_in.ask(request)
            request[VISITOR] = visitor
            if resource:
                visitor.require(role_for(request.method, resource.canonical))
        return await handler(request)

    connections = {"auto_decompress": False, "keepalive_timeout": _IDLE_SECONDS}
    site = web.Application(
        middlewares=[_clean_errors, guard], client_max_size=_MAX_BODY, handler_args=connections
    )
    site[BODIES], site[KEYS] = Bodies(), Keys(app().state.service / "keys")
    site[responses.OWNERS] = lambda: owners(app().settings.people)
    site.on_response_prepare.append(_add_headers)
    site[_NEW_PAGE] = NewPage(app)
    store, index = app().tasks, index or TaskIndex(app().state)
    projects = ProjectPages(app, index, vitals)
    site.cleanup_ctx.append(projects.working)
    site.add_routes(responses.static_routes())
    for part in (
        sign_in,
        site[_NEW_PAGE],
        ApprovalPages(app, index),
        ListPages(app, index, vitals),
        projects,
        TaskPages(app, index),
        DiffPages(store),
        Forms(app),
    ):
        site.add_routes(part.routes())
    return site


@web.middleware
async def _clean_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return responses.for_sender(request, await handler(request))
    except CoveyError as error:
        if request.path == "/tasks" and responses.TYPED in request and not responses.for_script(request):
            return await in_thread(request.app[_NEW_PAGE].draw, request, _status(error), str(error))
        return responses.error(request, _status(error), str(error))
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        return responses.error(request, 400, "The body is cut short or malformed. Send it again.")
    except web.HTTPError as error:
        if error.content_type != "text/plain":
            raise
        response = responses.error(request, error.status, error.text or error.reason)
        if allow := error.headers.get("Allow"):
            response.headers["Allow"] = allow
        return response


def _status(error: CoveyError) -> int:
    if isinstance(error, UsageError):
        return 404 if isinstance(error, NotFoundError) else 400
    if isinstance(error, ForbiddenError):
        return 403
    return 409 if isinstance(error, RefusedError) else 424


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
