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
from runner.service.web.bodies import BODIES
from runner.service.web.site import HOOKS

MAX_BYTES = 5 << 20
_REMEMBERED = 5000
_UNSIGNED = "The webhook has no valid signature. Give the forge the secret in the project's `secret_env`."


def routes(loop: Loop) -> list[web.RouteDef]:
    # By the signed body, since a delivery's id is not signed. Acting once does not rest on this.
    delivered: deque[tuple[str, bytes]] = deque(maxlen=_REMEMBERED)

    async def receive(request: web.Request) -> web.Response:
        # The body comes first, so that no answer tells a stranger which projects there are.
        try:
            async with request.app[BODIES].read(request, MAX_BYTES) as body:
                return await act_on(request, body)
        except web.HTTPError as error:
            _log(request, error.text or error.reason)
            raise

    async def act_on(request: web.Request, body: bytes) -> web.Response:
        name = request.match_info["project"]

        def answer(status: int, why: str) -> web.Response:
            _log(request, why)
            return web.json_response(
                {"ignored": why} if status == 202 else {"error": _UNSIGNED}, status=status
            )

        project = loop.settings.projects.get(name)
        if not (project and project.triggers and project.triggers.secret_env):
            return answer(401, "no such project has triggers with a `secret_env`")
        try:
            forge = await in_thread(_signed_by, project, request, body)
        except UsageError as error:
            return answer(401, str(error))
        if (key := (name, hashlib.sha256(body).digest())) in delivered:
            return answer(202, "it is a repeat of a delivery")
        delivered.append(key)
        if not (delivery := forge.delivery(request.headers, _payload(request.content_type, body))):
            return answer(202, "it is not about an issue, a pull request, a push or a check that has ended")
        if not loop.draining.is_set():
            loop.triggers.ring(name, delivery)
        return web.json_response({}, status=202)

    return [web.post(HOOKS, receive)]


def _log(request: web.Request, why: str) -> None:
    logger.info("A webhook for {} starts nothing: {}", one_line(request.match_info["project"], 80), why)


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
