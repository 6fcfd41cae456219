"""`POST /hooks/PROJECT`: a forge's webhook. It only says where to look."""

import hashlib
import json
from collections import deque
from typing import Any
from urllib.parse import parse_qs

from aiohttp import web

from runner.base.errors import UsageError
from runner.base.logs import logger
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.config.secret_source import read_token
from runner.config.settings import Project
from runner.forges.connect import client_of
from runner.service.loop import Loop
from runner.service.web.site import HOOKS

MAX_BYTES = 5 << 20
_REMEMBERED = 5000
_UNSIGNED = "The webhook has no valid signature. Give the forge the secret in the project's `secret_env`."


def routes(loop: Loop) -> list[web.RouteDef]:
    # By the signed body, since a delivery's id is not signed. Acting once does not rest on this.
    delivered: deque[tuple[str, bytes]] = deque(maxlen=_REMEMBERED)

    async def receive(request: web.Request) -> web.Response:
        name = request.match_info["project"]

        def answer(status: int, why: str) -> web.Response:
            logger.info("A webhook for {} starts nothing: {}", one_line(name, 80), why)
            return web.json_response(
                {"ignored": why} if status == 202 else {"error": _public(status, why)}, status=status
            )

        project = loop.settings.projects.get(name)
        if not (project and project.triggers and project.triggers.secret_env):
            return answer(401, "no such project has triggers with a `secret_env`")
        if (body := await _body(request)) is None:
            return answer(413, f"it is larger than {MAX_BYTES >> 20} MiB")
        try:
            forge = await in_thread(_signed_by, project, request, body)
        except UsageError as error:
            return answer(401, str(error))
        if (key := (name, hashlib.sha256(body).digest())) in delivered:
            return answer(202, "it is a repeat of a delivery")
        delivered.append(key)
        if not (delivery := forge.delivery(request.headers, _payload(request.content_type, body))):
            return answer(202, "it is not about an issue, a request or a failed pipeline")
        if not loop.draining.is_set():
            loop.triggers.ring(name, delivery)
        return web.json_response({}, status=202)

    return [web.post(HOOKS, receive)]


def _public(status: int, why: str) -> str:
    """A stranger does not learn which projects there are."""
    return _UNSIGNED if status == 401 else f"The webhook is refused: {why}."


async def _body(request: web.Request) -> bytes | None:
    if (request.content_length or 0) > MAX_BYTES:
        return None
    try:
        return await request.clone(client_max_size=MAX_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        return None


def _signed_by(project: Project, request: web.Request, body: bytes) -> Any:
    """The forge's class, which loads here."""
    assert project.triggers
    forge, secret = client_of(project), read_token(project.triggers.secret_env, None, "the webhook")
    if not forge.is_signed(request.headers, body, secret):
        raise UsageError("its signature is missing or wrong")
    return forge


def _payload(content_type: str, body: bytes) -> Any:
    """GitHub sends a form unless it is told otherwise."""
    try:
        is_form = content_type == "application/x-www-form-urlencoded" and body.startswith(b"payload=")
        return json.loads(parse_qs(body.decode())["payload"][0] if is_form else body)
    except (ValueError, KeyError, RecursionError):
        return None
