"""The one way from a POST, of a form or of the API, to its operation and its answer."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace

from aiohttp import web

from runner.app import App
from runner.base.errors import UsageError
from runner.service.web.ask import Ask, Sent
from runner.service.web.once import HEADER, KEYS, Act, key_of, new_mark
from runner.service.web.roles import VISITOR
from runner.store.attachments import File
from runner.store.task_record import TaskRecord


def act(
    app: App,
    request: web.Request,
    ask: Ask,
    files: tuple[File, ...],
    answer: Callable[[TaskRecord], web.Response],
    form_key: str = "",
) -> web.Response:
    """It blocks."""
    if files and not ask.takes_files:
        raise UsageError("Files go with a new task, a reply or an answer. Leave them out.")
    name = request.match_info.get("task") or request.match_info.get("approval", "")
    sent = Sent(app, request[VISITOR], name, request.path.rpartition("/")[2], files, new_mark())
    if (key := key_in(request, form_key)) is None:
        return answer(ask.send(sent))
    content = [request.path, ask.model_dump(), [str(file.place) for file in files]]
    once = Act(
        hashlib.sha256(json.dumps(content).encode()).hexdigest(),
        lambda mark: ask.send(replace(sent, mark=mark)).id,
        lambda mark, since: ask.find(replace(sent, mark=mark), since),
        lambda task: answer(app.tasks.open(task)),
    )
    return request.app[KEYS].once(sent.visitor.who.user, key, once)


def key_in(request: web.Request, form_key: str) -> str | None:
    """One form can have buttons for several routes, so its key holds for each by itself."""
    if HEADER in request.headers:
        return key_of(request.headers[HEADER])
    return f"{request.path}\n{key_of(form_key)}" if form_key else None
