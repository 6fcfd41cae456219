"""The pages that list tasks, and what waits."""

from collections.abc import Callable
from urllib.parse import urlencode

from aiohttp import web

from runner.app import App
from runner.base.units import read_since
from runner.service.web.responses import page, view
from runner.timeline.morning import DEFAULT_SINCE, morning_of
from runner.views.index import TaskIndex
from runner.views.listing import GROUPS, PAGE_SIZE, Filter

_FILTERS = ("status", "agent", "q")


class ListPages:
    def __init__(self, app: Callable[[], App], index: TaskIndex) -> None:
        self._store = app().tasks
        self._index = index

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", view(self._report)),
            web.get("/tasks", view(self._tasks)),
        ]

    def _report(self, request: web.Request) -> web.Response:
        since = request.query.get("since") or DEFAULT_SINCE
        morning = morning_of(self._index, read_since(since), PAGE_SIZE)
        return page(request, "report.html", morning=morning, since=since)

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
