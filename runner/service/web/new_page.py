"""The form that starts a task."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

from aiohttp import web

from runner.app import App
from runner.base.errors import CoveyError
from runner.config.settings import Agent, Settings
from runner.policy.load import shipped_names
from runner.policy.resolve import task_policy
from runner.providers.credential import is_subscription
from runner.providers.prices import model_id
from runner.service.web.responses import TYPED, page, view
from runner.service.web.roles import VISITOR
from runner.tasks.lifecycle import require_no_wider
from runner.tasks.request import MAX_TRIES
from runner.timeline.words import usd


@dataclass(frozen=True)
class Terms:
    """What a task gets under one policy, in the form's words."""

    budget: str = ""
    most: str = ""
    refusal: str = ""


class NewPage:
    def __init__(self, app: Callable[[], App]) -> None:
        self._app = app

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/new", view(self.draw))]

    def draw(self, request: web.Request, status: int = 200, problem: str = "") -> web.Response:
        """After a refusal, it holds what was typed. A link can choose the project or the agent."""
        settings, is_admin = self._app().settings, request[VISITOR].may("admin")
        agents = {name: _offer(settings, agent, is_admin) for name, agent in settings.agents.items()}
        linked = {name: request.query[name] for name in ("project", "agent") if name in request.query}
        given = request.get(TYPED, linked)
        able = [
            name
            for name, agent in settings.agents.items()
            if given.get("project") in settings.projects_of(agent)
        ]
        candidates = [name for name in (given.get("agent"),) if name in agents] or able or [*agents]
        return page(
            request,
            "new.html",
            status,
            given=given,
            problem=problem,
            agents=agents,
            agent="default" if "default" in candidates else candidates[0],
            projects=settings.projects,
            most_tries=MAX_TRIES,
        )


def _offer(settings: Settings, agent: Agent, is_admin: bool) -> dict[str, object]:
    policies = {
        name or "": asdict(_terms(settings, agent, name, is_admin)) for name in (None, *shipped_names())
    }
    model = model_id(agent.model, settings.provider, subscribed=is_subscription(settings))
    return {"model": model, "projects": [*settings.projects_of(agent)], "policies": policies}


def _terms(settings: Settings, agent: Agent, name: str | None, is_admin: bool) -> Terms:
    try:
        if not is_admin:
            require_no_wider(settings, agent, name)
        policy = task_policy(settings, agent, name)
    except CoveyError as error:
        return Terms(refusal=str(error))
    limit, most = policy.budget.limit(None), policy.budget.most
    return Terms(
        "No limit" if limit is None else f"{limit:.2f}",
        "The policy sets no limit." if most is None else f"The policy allows up to {usd(most)}.",
    )
