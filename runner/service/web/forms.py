"""What the pages' forms do."""

from collections.abc import Callable
from functools import partial

from aiohttp import web

from runner.app import App
from runner.base.threads import in_thread
from runner.service.web import asks
from runner.service.web.acting import act
from runner.service.web.ask import Ask
from runner.service.web.responses import redirect, view
from runner.service.web.uploads import download, form_with_files
from runner.store.task_record import TaskRecord

_FORMS: dict[str, type[Ask]] = {
    "/tasks": asks.Start,
    "/tasks/{task}/stop": asks.Stop,
    "/tasks/{task}/dismiss": asks.Dismiss,
    "/tasks/{task}/resume": asks.Resume,
    "/tasks/{task}/answer": asks.Answer,
    "/tasks/{task}/reply": asks.TypedReply,
    "/tasks/{task}/push": asks.Push,
    "/tasks/{task}/pick": asks.Pick,
    "/tasks/{task}/budget": asks.Money,
    "/approvals/{approval}/approve": asks.Decision,
    "/approvals/{approval}/deny": asks.Decision,
}
_OF_THE_PAGE = ("key", "next", "by")
"""A form does not claim a name: whoever is signed in has sent it."""


class Forms:
    def __init__(self, app: Callable[[], App]) -> None:
        self._app = app

    def routes(self) -> list[web.RouteDef]:
        posts = (web.post(path, partial(self._post, kind)) for path, kind in _FORMS.items())
        return [*posts, web.get("/tasks/{task}/files/{name}", view(self._file))]

    async def _post(self, kind: type[Ask], request: web.Request) -> web.Response:
        form, files = await form_with_files(request)
        ask = kind.read({name: value for name, value in form.items() if name not in _OF_THE_PAGE})

        def go_back(record: TaskRecord) -> web.Response:
            return redirect(form.get("next") or f"/tasks/{record.id}")

        return await in_thread(act, self._app(), request, ask, files, go_back, form.get("key", ""))

    def _file(self, request: web.Request) -> web.Response:
        return download(self._app().tasks.open(request.match_info["task"]), request.match_info["name"])
