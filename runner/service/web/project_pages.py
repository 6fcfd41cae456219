"""The list of projects, and each project's page."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from runner.app import App
from runner.base.background import alongside
from runner.base.errors import NotFoundError
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.base.units import format_duration
from runner.config.settings import Project
from runner.service.checkup import Checkups
from runner.service.web.acting import key_in
from runner.service.web.once import KEYS, Act
from runner.service.web.project_view import project_view, trigger_budget
from runner.service.web.responses import page, redirect, view
from runner.service.web.roles import VISITOR
from runner.service.web.uploads import form_with_files
from runner.service.web.vitals import Vitals
from runner.views.index import TaskIndex
from runner.views.listing import Filter

_RECENT_TASKS = 8
_DAY = 86400


class ProjectPages:
    def __init__(self, app: Callable[[], App], index: TaskIndex, vitals: Callable[[], Vitals]) -> None:
        self._app, self._index, self._vitals = app, index, vitals
        self._checkups = Checkups(app, index)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/projects", view(self._all)),
            web.get("/projects/{project}", view(self._one)),
            web.post("/projects/{project}/check", self._check),
        ]

    async def working(self, _site: web.Application) -> AsyncIterator[None]:
        """For the site's `cleanup_ctx`: a check outlives the call that has asked for it."""
        async with alongside(self._checkups.run()):
            yield

    def _all(self, request: web.Request) -> web.Response:
        settings, vitals = self._app().settings, self._vitals()
        self._index.refresh()
        views = [project_view(settings, one, self._index, vitals) for one in settings.projects.values()]
        return page(request, "projects.html", views=views, spent=self._spent(30))

    def _one(self, request: web.Request) -> web.Response:
        project, settings, vitals = self._named(request), self._app().settings, self._vitals()
        is_checking = project.name in self._checkups.under_way  # First, so that what it has found is shown.
        recent = self._index.page(Filter(project=project.name, only_work=True), size=_RECENT_TASKS)
        return page(
            request,
            "project.html",
            view=project_view(settings, project, self._index, vitals),
            recent=recent,
            projects=settings.projects,
            spent={days: self._spent(days)[project.name] for days in (1, 7, 30)},
            polled=vitals.polled.get(project.name),
            poll=format_duration(project.triggers.poll_seconds) if project.triggers else "",
            budget=trigger_budget(settings, project),
            is_checking=is_checking,
        )

    async def _check(self, request: web.Request) -> web.Response:
        name, who, loop = self._named(request).name, request[VISITOR].who, asyncio.get_running_loop()

        def ask(_mark: str) -> str:
            loop.call_soon_threadsafe(self._checkups.ask, name, who)
            return name

        def go_back(project: str) -> web.Response:
            return redirect(f"/projects/{project}")

        form, _ = await form_with_files(request)
        if (key := key_in(request, form.get("key", ""))) is None:
            self._checkups.ask(name, who)
            return go_back(name)
        # A check ends with the service, so one that a kill has cut off is asked for anew.
        once = Act(request.path, ask, lambda _mark, _since: None, go_back)
        return await in_thread(request.app[KEYS].once, who.user, key, once)

    def _named(self, request: web.Request) -> Project:
        name = request.match_info["project"]
        if not (project := self._app().settings.projects.get(name)):
            raise NotFoundError(f"There is no project {one_line(name, 80)!r}. The page Projects lists them.")
        return project

    def _spent(self, days: int) -> defaultdict[str, float]:
        sums = defaultdict[str, float](float)
        for spend in self._index.spending(time.time() - days * _DAY):
            sums[spend.project] += spend.usd
        return sums
