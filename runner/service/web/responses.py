"""Pages, errors, redirects and static files as HTTP responses, and forms as text."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler

from runner.base.errors import UsageError
from runner.base.text import printable
from runner.base.threads import in_thread
from runner.service.web.roles import VISITOR
from runner.store.attachments import MAX_FILE
from runner.store.four_eyes import objection
from runner.store.task_state import Approval, TaskState
from runner.timeline.html import STYLESHEET, Templates

MOST = 10**18 - 1
"""Of a number in a query."""
_MOST_FIELDS = 100
_PROSE = ("task", "text", "answer", "comment", "message")
_ERROR_ENDS = 1000
_HERE = Path(__file__).parent
_TEMPLATES = Templates(_HERE / "templates")
_STATIC_TYPES = {".css": "text/css", ".svg": "image/svg+xml", ".js": "text/javascript"}

Form = Mapping[str, str]
TYPED = web.RequestKey("typed", dict[str, str])
"""The text fields of a form that was sent, so that a refusal can give them back."""
OWNERS = web.AppKey[Callable[[], Mapping[str, str]]]("owners")
"""Whose each user name is, under the settings as they are now."""


def for_programs(request: web.Request) -> bool:
    return request.path.startswith(("/api/", "/hooks/")) or request.path in {"/api", "/metrics", "/healthz"}


def for_script(request: web.Request) -> bool:
    """Whether a page's script sends this form, and stays on its page meanwhile."""
    return request.method == "POST" and request.headers.get("Accept") == "application/json"


def for_sender(request: web.Request, response: web.StreamResponse) -> web.StreamResponse:
    """A script cannot read where a redirect leads without loading that page, so it is told."""
    if for_script(request) and response.status == 303 and not response.cookies:
        return web.json_response({"location": response.headers["Location"]})
    return response


def page(request: web.Request, template: str, status: int = 200, /, **values: Any) -> web.Response:
    typed = [text for name, text in request.get(TYPED, {}).items() if name in _PROSE and text.strip()]
    values |= {
        "typed": typed,
        "most_file_bytes": MAX_FILE,
        "why_not_approve": partial(_why_not_approve, request),
    }
    text = _TEMPLATES.render(template, served=True, visitor=request.get(VISITOR), **values)
    return web.Response(text=text, status=status, content_type="text/html")


def error(request: web.Request, status: int, message: str) -> web.Response:
    if (
        len(message) > 2 * _ERROR_ENDS
    ):  # It may quote the request. The cause and the next step are at its ends.
        message = f"{message[:_ERROR_ENDS]}…{message[-_ERROR_ENDS:]}"
    if for_programs(request) or for_script(request):
        return web.json_response({"error": printable(message)}, status=status)
    back, back_label = _way_back(request, status)
    is_refusal = request.method == "POST" and status != 404
    heading = "That was not done" if is_refusal else HTTPStatus(status).phrase
    return page(
        request, "error.html", status, heading=heading, message=message, back=back, back_label=back_label
    )


def _way_back(request: web.Request, status: int) -> tuple[str, str]:
    if VISITOR not in request:
        return "/signin", "Back to the sign-in"
    names = request.match_info
    task = names.get("task") or re.sub(r"-a\d+$", "", names.get("approval", ""))
    if re.fullmatch(r"[\w-]+", task) and not (status == 404 and request.path.count("/") < 3):
        return f"/tasks/{task}", "Back to the task"
    return ("/new", "Back to the form") if request.method == "POST" else ("/", "Back to the report")


def _why_not_approve(request: web.Request, task: TaskState, approval: Approval) -> str | None:
    """What four eyes have against this visitor's approval."""
    if not approval.others:
        return None
    return objection(request[VISITOR].who.user, task.instructors, request.app[OWNERS]())


def patch_file(name: str, patch: bytes) -> web.Response:
    saved = {"Content-Disposition": f'attachment; filename="{name}.patch"'}
    return web.Response(body=patch, content_type="text/x-diff", headers=saved)


def number(request: web.Request, name: str) -> int | None:
    if (text := request.query.get(name)) is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= len(str(MOST))):
        raise UsageError(f"`{name}` is not a whole number. Leave it out.")
    return int(text)


def redirect(target: str) -> web.Response:
    """Redirect to a page of this service, even if `target` names another site."""
    local = target.startswith("/") and not target.startswith("//") and "\\" not in target
    plain = target.isascii() and target.isprintable() and " " not in target
    return web.Response(status=303, headers={"Location": target if local and plain else "/"})


async def form(request: web.Request) -> dict[str, str]:
    request[TYPED] = fields_of(request, await request.read())
    return request[TYPED]


def fields_of(request: web.Request, body: bytes) -> dict[str, str]:
    if body and request.content_type != "application/x-www-form-urlencoded":
        raise web.HTTPUnsupportedMediaType(text="Send the form as application/x-www-form-urlencoded.")
    try:
        fields = parse_qsl(body.rstrip().decode(), keep_blank_values=True, max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise UsageError("The form cannot be read. Send it as UTF-8.") from None
    return {name: value.replace("\r\n", "\n") for name, value in fields}


def static_routes() -> Iterator[web.RouteDef]:
    for path in (*STYLESHEET.parent.iterdir(), *(_HERE / "static").iterdir()):
        content_type = _STATIC_TYPES[path.suffix]
        yield web.get(f"/static/{path.name}", _constant(path.read_text(encoding="utf-8"), content_type))


def _constant(text: str, content_type: str) -> Handler:
    async def serve(_request: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return serve


def view(render: Callable[[web.Request], web.Response]) -> Handler:
    """Files are read and pages rendered in threads."""

    async def handle(request: web.Request) -> web.Response:
        return await in_thread(render, request)

    return handle
