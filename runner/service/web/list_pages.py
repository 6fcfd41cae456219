"""The pages that list tasks, and what waits."""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlencode

from aiohttp import web

from runner.app import App
from runner.base.units import read_since
from runner.service.web.responses import page, view
from runner.service.web.vitals import Vitals
from runner.timeline.morning import DEFAULT_SINCE, morning_of
from runner.views.index import TaskIndex
from runner.views.listing import GROUPS, PAGE_SIZE, QUERY, filter_in


class ListPages:
    def __init__(self, app: Callable[[], App], index: TaskIndex, vitals: Callable[[], Vitals]) -> None:
        self._app, self._index, self._vitals = app, index, vitals

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", view(self._report)),
            web.get("/tasks", view(self._tasks)),
        ]

    def _report(self, request: web.Request) -> web.Response:
        since = request.query.get("since") or DEFAULT_SINCE
        morning = morning_of(self._index, read_since(since), PAGE_SIZE, self._vitals().faults)
        return page(
            request, "report.html", morning=morning, since=since, projects=self._app().settings.projects
        )

    def _tasks(self, request: web.Request) -> web.Response:
        query = {name: request.query.get(name, "").strip() for name in QUERY}
        before, wanted = request.query.get("before", ""), filter_in(query)

        def link(**changes: str) -> str:
            given = urlencode({name: value for name, value in {**query, **changes}.items() if value})
            return f"/tasks?{given}" if given else "/tasks"

        # Shells and checks have a tab of their own, but they do take a place, and a search finds them.
        only_work = wanted.status not in ("commands", "active") and not wanted.words
        settings = self._app().settings
        return page(
            request,
            "tasks.html",
            listing=self._index.page(replace(wanted, only_work=only_work), before),
            query=query,
            before=before,
            groups=GROUPS,
            link=link,
            projects=settings.projects,
            choices={"project": settings.projects, "agent": settings.agents},
        )
