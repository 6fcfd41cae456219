"""A task's own pages."""

import time

from aiohttp import web

from runner.service.web.responses import number, page, view
from runner.store.tasks import TaskRecord, TaskStore
from runner.timeline.build import build_timeline, run_page
from runner.timeline.excerpt import SCREEN

_REDRAW_SECONDS = 10
"""Durations grow, approvals expire and runners die without a line in any file."""


class TaskPages:
    def __init__(self, store: TaskStore) -> None:
        self._store = store

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/tasks/{task}", view(self._task)),
            web.get("/tasks/{task}/runs/{run}", view(self._run)),
            web.get("/tasks/{task}/tries", view(self._tries)),
        ]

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

    def _tries(self, request: web.Request) -> web.Response:
        return page(request, "tries.html", timeline=build_timeline(self._open(request), None))

    def _open(self, request: web.Request) -> TaskRecord:
        return self._store.open(request.match_info["task"])


def _version(record: TaskRecord) -> str:
    sizes = [path.stat().st_size if path.exists() else 0 for path in (record.log.path, record.recording_path)]
    return f'"{sizes[0]}-{sizes[1]}-{int(time.time() / _REDRAW_SECONDS)}"'
