"""The pages, and the forms on them. Files are read and pages rendered in threads."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from runner.app import App
from runner.base.errors import NotFoundError, UsageError
from runner.base.threads import in_thread
from runner.service.web.responses import form, page, redirect
from runner.store.listing import GROUPS, PAGE_SIZE, Filter, TaskIndex
from runner.store.tasks import TaskRecord
from runner.timeline.build import build_timeline, run_page
from runner.timeline.excerpt import SCREEN

_REDRAW_SECONDS = 10
"""Durations grow, approvals expire and runners die without a line in any file."""

Form = Mapping[str, str]


class Pages:
    def __init__(self, app: App) -> None:
        self._app = app
        self._store = app.tasks
        self._index = TaskIndex(app.state)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", _view(self._tasks)),
            web.get("/tasks/{task}", _view(self._task)),
            web.get("/tasks/{task}/runs/{run}", _view(self._run)),
            web.get("/tasks/{task}/diffs/{name}", _view(self._diff)),
            web.get("/approvals", _view(self._approvals)),
            web.post("/tasks/{task}/stop", _change(self._stop)),
            web.post("/tasks/{task}/resume", _change(self._resume)),
            web.post("/tasks/{task}/answer", _change(self._answer)),
            web.post("/approvals/{approval}/approve", _change(partial(self._decide, approved=True))),
            web.post("/approvals/{approval}/deny", _change(partial(self._decide, approved=False))),
        ]

    def _tasks(self, request: web.Request) -> web.Response:
        query = {name: request.query.get(name, "").strip() for name in ("status", "agent", "q")}
        before = request.query.get("before", "")

        def link(**changes: str) -> str:
            given = urlencode({name: value for name, value in {**query, **changes}.items() if value})
            return f"/?{given}" if given else "/"

        wanted = Filter(query["status"], query["agent"], query["q"])
        listing = self._index.page(wanted, before)
        return page("tasks.html", listing=listing, wanted=wanted, before=before, groups=GROUPS, link=link)

    def _task(self, request: web.Request) -> web.Response:
        record = self._open(request)
        version = _version(record)
        if request.headers.get("If-None-Match") == version:
            return web.Response(status=304, headers={"ETag": version})
        response = page("task.html", timeline=build_timeline(record, SCREEN))
        response.headers["ETag"] = version
        return response

    def _run(self, request: web.Request) -> web.Response:
        start = request.query.get("from", "0")
        if not (start.isascii() and start.isdigit() and len(start) < 19):
            raise UsageError("`from` is not a position in the recording. Leave it out to start at the top.")
        record = self._open(request)
        block = run_page(record, request.match_info["run"], int(start), SCREEN)
        return page("run.html", task=record.fold(), block=block, start=int(start))

    def _diff(self, request: web.Request) -> web.Response:
        record, name = self._open(request), request.match_info["name"]
        task = record.fold()
        if name not in task.runs and name not in task.approvals:
            raise NotFoundError(
                f"There is no diff of that name in task {task.id}. Its page links to each one."
            )
        return page("diff.html", task=task, name=name, diff=record.diff(name))

    def _approvals(self, _request: web.Request) -> web.Response:
        waiting = [(row, approval) for row in self._index.awaiting_approval() for approval in row.pending]
        # Oldest first, so that a new one does not move the buttons under the pointer.
        waiting.sort(key=lambda pair: pair[1].requested)
        records = ((self._store.open(row.id), approval) for row, approval in islice(waiting, PAGE_SIZE))
        shown = [(record.fold(), approval, record.diff(approval.id)) for record, approval in records]
        return page("approvals.html", shown=shown, total=len(waiting))

    def _stop(self, request: web.Request, _form: Form) -> str:
        record = self._app.stop(request.match_info["task"], _person(request))
        return f"/tasks/{record.id}"

    def _resume(self, request: web.Request, _form: Form) -> str:
        record = self._app.resume_later(request.match_info["task"], _person(request))
        return f"/tasks/{record.id}"

    def _answer(self, request: web.Request, form: Form) -> str:
        record = self._app.resume_later(request.match_info["task"], _person(request), form.get("answer", ""))
        return f"/tasks/{record.id}"

    def _decide(self, request: web.Request, form: Form, *, approved: bool) -> str:
        name, comment = request.match_info["approval"], form.get("comment", "").strip()
        record, _ = self._app.decide(name, _person(request), approved=approved, comment=comment)
        return form.get("next") or f"/tasks/{record.id}"

    def _open(self, request: web.Request) -> TaskRecord:
        return self._store.open(request.match_info["task"])


def _view(render: Callable[[web.Request], web.Response]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return await in_thread(render, request)

    return handle


def _change(act: Callable[[web.Request, Form], str]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return redirect(await in_thread(act, request, await form(request)))

    return handle


def _person(request: web.Request) -> str:
    """Who to record. Everyone shares the token, so only the address tells them apart."""
    return f"web ({request.remote})" if request.remote else "web"


def _version(record: TaskRecord) -> str:
    sizes = [path.stat().st_size if path.exists() else 0 for path in (record.log.path, record.recording_path)]
    return f'"{sizes[0]}-{sizes[1]}-{int(time.time() / _REDRAW_SECONDS)}"'
