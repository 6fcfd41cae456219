"""The pages, and the forms on them. Files are read and pages rendered in threads."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from runner.app import App
from runner.base.errors import ForbiddenError, RefusedError, UsageError
from runner.base.threads import in_thread
from runner.base.units import read_since
from runner.policy.load import shipped_names
from runner.service.web.asks import Reply, Resume, Start
from runner.service.web.responses import form, number, page, redirect
from runner.service.web.roles import VISITOR
from runner.store.tasks import TaskRecord
from runner.timeline.build import build_timeline, run_page, stored_diff
from runner.timeline.excerpt import SCREEN
from runner.timeline.morning import DEFAULT_SINCE, morning_of
from runner.views.index import TaskIndex
from runner.views.listing import GROUPS, PAGE_SIZE, Filter

_REDRAW_SECONDS = 10
"""Durations grow, approvals expire and runners die without a line in any file."""

_FILTERS = ("status", "agent", "q")

Form = Mapping[str, str]


class Pages:
    def __init__(self, app: Callable[[], App], index: TaskIndex) -> None:
        self._app = app
        self._store = app().tasks
        self._index = index

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", _view(self._report)),
            web.get("/new", _view(self._new)),
            web.get("/tasks", _view(self._tasks)),
            web.get("/tasks/{task}", _view(self._task)),
            web.get("/tasks/{task}/runs/{run}", _view(self._run)),
            web.get("/tasks/{task}/diffs/{name}", _view(self._diff)),
            web.get("/tasks/{task}/tries", _view(self._tries)),
            web.get("/approvals", _view(self._approvals)),
            web.post("/tasks", _change(self._start)),
            web.post("/tasks/{task}/stop", _change(self._stop)),
            web.post("/tasks/{task}/resume", _change(self._resume)),
            web.post("/tasks/{task}/answer", _change(self._answer)),
            web.post("/tasks/{task}/reply", _change(self._reply)),
            web.post("/approvals/{approval}/approve", _change(partial(self._decide, approved=True))),
            web.post("/approvals/{approval}/deny", _change(partial(self._decide, approved=False))),
        ]

    def _report(self, request: web.Request) -> web.Response:
        since = request.query.get("since") or DEFAULT_SINCE
        morning = morning_of(self._index, read_since(since), PAGE_SIZE)
        return page(request, "report.html", morning=morning, since=since)

    def _new(self, request: web.Request, given: Form | None = None, problem: str = "") -> web.Response:
        settings = self._app().settings
        choices = {"agents": settings.agents, "projects": settings.projects, "policies": shipped_names()}
        return page(request, "new.html", given=given or {}, problem=problem, **choices)

    def _tasks(self, request: web.Request) -> web.Response:
        query = {name: request.query.get(name, "").strip() for name in _FILTERS}
        before = request.query.get("before", "")

        def link(**changes: str) -> str:
            given = urlencode({name: value for name, value in {**query, **changes}.items() if value})
            return f"/tasks?{given}" if given else "/tasks"

        wanted = Filter(query["status"], query["agent"], query["q"])
        listing = self._index.page(wanted, before)
        return page(
            request, "tasks.html", listing=listing, wanted=wanted, before=before, groups=GROUPS, link=link
        )

    def _task(self, request: web.Request) -> web.Response:
        record = self._open(request)
        version = _version(record)
        if request.headers.get("If-None-Match") == version:
            return web.Response(status=304, headers={"ETag": version})
        response = page(request, "task.html", timeline=build_timeline(record, SCREEN))
        response.headers["ETag"] = version
        return response

    def _run(self, request: web.Request) -> web.Response:
        record, start = self._open(request), number(request, "from") or 0
        block = run_page(record, request.match_info["run"], start, SCREEN)
        return page(request, "run.html", task=record.fold(), block=block, start=start)

    def _diff(self, request: web.Request) -> web.Response:
        record, name = self._open(request), request.match_info["name"]
        return page(request, "diff.html", task=record.fold(), name=name, diff=stored_diff(record, name))

    def _tries(self, request: web.Request) -> web.Response:
        return page(request, "tries.html", timeline=build_timeline(self._open(request), None))

    def _approvals(self, request: web.Request) -> web.Response:
        waiting = [(row, approval) for row in self._index.find("approvals") for approval in row.pending]
        # Oldest first, so that a new one does not move the buttons under the pointer.
        waiting.sort(key=lambda pair: pair[1].requested)
        records = ((self._store.open(row.id), approval) for row, approval in islice(waiting, PAGE_SIZE))
        shown = [(record.fold(), approval, record.diff(approval.id)) for record, approval in records]
        return page(request, "approvals.html", shown=shown, total=len(waiting))

    def _start(self, request: web.Request, form: Form) -> web.Response:
        try:
            task = Start.read(form).submit(self._app(), request[VISITOR])
        except (UsageError, RefusedError) as error:
            response = self._new(request, form, str(error))
            response.set_status(403 if isinstance(error, ForbiddenError) else 400)
            return response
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

    def _open(self, request: web.Request) -> TaskRecord:
        return self._store.open(request.match_info["task"])


def _view(render: Callable[[web.Request], web.Response]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return await in_thread(render, request)

    return handle


def _change(act: Callable[[web.Request, Form], web.Response]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return await in_thread(act, request, await form(request))

    return handle


def _back_to(record: TaskRecord) -> web.Response:
    return redirect(f"/tasks/{record.id}")


def _version(record: TaskRecord) -> str:
    sizes = [path.stat().st_size if path.exists() else 0 for path in (record.log.path, record.recording_path)]
    return f'"{sizes[0]}-{sizes[1]}-{int(time.time() / _REDRAW_SECONDS)}"'
