"""What the pages' forms do."""

from collections.abc import Callable
from functools import partial

from aiohttp import web

from runner.app import App
from runner.service.web.asks import Reply, Resume, Start
from runner.service.web.responses import Form, change, redirect
from runner.service.web.roles import VISITOR
from runner.store.tasks import TaskRecord


class Forms:
    def __init__(self, app: Callable[[], App]) -> None:
        self._app = app

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/tasks", change(self._start)),
            web.post("/tasks/{task}/stop", change(self._stop)),
            web.post("/tasks/{task}/resume", change(self._resume)),
            web.post("/tasks/{task}/answer", change(self._answer)),
            web.post("/tasks/{task}/reply", change(self._reply)),
            web.post("/approvals/{approval}/approve", change(partial(self._decide, approved=True))),
            web.post("/approvals/{approval}/deny", change(partial(self._decide, approved=False))),
        ]

    def _start(self, request: web.Request, form: Form) -> web.Response:
        task = Start.read(form).submit(self._app(), request[VISITOR])
        return redirect(f"/tasks/{task.id}")

    def _stop(self, request: web.Request, _form: Form) -> web.Response:
        return _back_to(self._app().stop(request.match_info["task"], request[VISITOR].who))

    def _resume(self, request: web.Request, _form: Form) -> web.Response:
        return _back_to(Resume().send(self._app(), request.match_info["task"], request[VISITOR]))

    def _answer(self, request: web.Request, form: Form) -> web.Response:
        ask = Resume(answer=form.get("answer", ""))
        return _back_to(ask.send(self._app(), request.match_info["task"], request[VISITOR]))

    def _reply(self, request: web.Request, form: Form) -> web.Response:
        return _back_to(Reply.read(form).send(self._app(), request.match_info["task"], request[VISITOR]))

    def _decide(self, request: web.Request, form: Form, *, approved: bool) -> web.Response:
        name, comment = request.match_info["approval"], form.get("comment", "").strip()
        record, _ = self._app().decide(name, request[VISITOR].who, approved=approved, comment=comment)
        return redirect(form["next"]) if form.get("next") else _back_to(record)


def _back_to(record: TaskRecord) -> web.Response:
    return redirect(f"/tasks/{record.id}")
