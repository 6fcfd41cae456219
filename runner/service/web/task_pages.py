"""A task's own pages."""

import time
from collections.abc import Callable

from aiohttp import web

from runner.app import App
from runner.base.errors import NotFoundError
from runner.service.web.offers import Offers
from runner.service.web.responses import number, page, view
from runner.service.web.roles import VISITOR
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE, TaskState
from runner.timeline.build import build_timeline, run_page
from runner.timeline.diffs.tab import changes_tab
from runner.timeline.excerpt import SCREEN
from runner.timeline.lead import TABS, lead_of
from runner.views.index import TaskIndex

_FIRST_TAB = {"check": "tests", "exec": "record", "prepare": "record"}
"""For the kinds of task that have no conversation."""
_REDRAW_SECONDS = 10
"""Durations grow, approvals expire, runners die and pull requests are merged without a line in its files."""


class TaskPages:
    def __init__(self, app: Callable[[], App], index: TaskIndex) -> None:
        self._app = app
        self._store = app().tasks
        self._index = index

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/tasks/{task}", view(self._task)),
            web.get("/tasks/{task}/runs/{run}", view(self._run)),
            web.get("/tasks/{task}/tries", view(self._tries)),
        ]

    def _task(self, request: web.Request) -> web.Response:
        record = self._open(request)
        tab = request.query.get("tab") or _FIRST_TAB.get(record.fold().request.kind, "conversation")
        if tab not in TABS:
            raise NotFoundError(f"A task's page has no such tab. It has {', '.join(TABS)}.")
        self._index.outside.note_shown(record.fold().requests)
        version = _version(record)
        if request.headers.get("If-None-Match") == version:
            return web.Response(status=304, headers={"ETag": version})
        # It comes first, since its look at the files may outdate the verdict.
        changes = changes_tab(record, request.query) if tab == "changes" else None
        shows_steps = tab == "record" or (tab == "conversation" and _has_steps_to_show(record.state()))
        timeline, app = build_timeline(record, SCREEN if shows_steps else None), self._app()
        response = page(
            request,
            "task.html",
            tabs=TABS,
            tab=tab,
            timeline=timeline,
            lead=lead_of(record, self._index, app.settings.projects),
            offers=Offers(app, record, timeline.task, request[VISITOR]),
            changes=changes,
        )
        response.headers["ETag"] = version
        return response

    def _run(self, request: web.Request) -> web.Response:
        record, start = self._open(request), number(request, "from") or 0
        block = run_page(record, request.match_info["run"], start, SCREEN)
        return page(request, "run.html", task=record.fold(), block=block, start=start)

    def _tries(self, request: web.Request) -> web.Response:
        timeline = build_timeline(record := self._open(request), None)
        offers = Offers(self._app(), record, timeline.task, request[VISITOR])
        return page(request, "tries.html", timeline=timeline, offers=offers)

    def _open(self, request: web.Request) -> TaskRecord:
        return self._store.open(request.match_info["task"])


def _has_steps_to_show(task: TaskState) -> bool:
    """The conversation has the recording only for what goes on now, and for what was said at a terminal."""
    return any(run.status in LIVE or run.attached_by for run in task.runs.values())


def _version(record: TaskRecord) -> str:
    sizes = [path.stat().st_size if path.exists() else 0 for path in (record.log.path, record.recording_path)]
    return f'"{sizes[0]}-{sizes[1]}-{int(time.time() / _REDRAW_SECONDS)}"'
