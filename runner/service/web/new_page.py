"""The form that starts a task."""

from collections.abc import Callable

from aiohttp import web

from runner.app import App
from runner.policy.load import shipped_names
from runner.service.web.responses import TYPED, page, view


class NewPage:
    def __init__(self, app: Callable[[], App]) -> None:
        self._app = app

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/new", view(self.draw))]

    def draw(self, request: web.Request, status: int = 200, problem: str = "") -> web.Response:
        """After a refusal, it holds what was typed."""
        settings = self._app().settings
        choices = {"agents": settings.agents, "projects": settings.projects, "policies": shipped_names()}
        return page(request, "new.html", status, given=request.get(TYPED, {}), problem=problem, **choices)
