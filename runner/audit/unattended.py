"""What starts tasks with nobody at the terminal, and what those tasks can reach and spend."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from runner.base.errors import CoveyError
from runner.config.settings import Agent, Settings
from runner.policy.resolve import task_policy

Json = dict[str, Any]


def triggers(settings: Settings) -> Iterator[Json]:
    for project in settings.projects.values():
        if own := project.triggers:
            projects = list(dict.fromkeys((project.name, *own.projects)))
            advice = "Take them out of `triggers`, or set the project's `issues.authors`."
            yield {
                "project": project.name,
                **own.model_dump(
                    mode="json", include={"label", "mention", "start", "bots", "max_follow_ups"}
                ),
                "max_usd": _most_usd(settings, settings.agent(own.agent)),
                **_reach(settings, settings.agent(own.agent), own.budget_usd, projects, own.mcp),
                "findings": list(_findings(settings, projects, own.mcp, [project.name], advice)),
            }


def heartbeats(settings: Settings) -> Iterator[Json]:
    advice = "Give the heartbeat an agent with that project alone, or set the project's `issues.authors`."
    for agent in settings.agents.values():
        projects, servers = list(settings.projects_of(agent)), settings.servers_of(agent)
        for beat in agent.heartbeats:
            yield {
                "name": f"{agent.name}/{beat.name}",
                "cron": beat.cron,
                **_reach(settings, agent, beat.budget_usd, projects, servers),
                "findings": list(_findings(settings, projects, servers, projects, advice)),
            }


def _reach(
    settings: Settings, agent: Agent, usd: float | None, projects: Sequence[str], servers: Sequence[str]
) -> Json:
    with suppress(CoveyError):  # The report names a policy that cannot be used among its problems.
        usd = task_policy(settings, agent, None).budget.limit(usd)
    return {
        "agent": agent.name,
        "projects": list(projects),
        "mcp": list(servers),
        "budget_usd": usd,
        "daily_usd": settings.served_daily_usd(agent),
    }


def _most_usd(settings: Settings, agent: Agent) -> float | None:
    """What a writer can name on the forge, whatever the trigger's own figure."""
    with suppress(CoveyError):
        return task_policy(settings, agent, None).budget.most
    return None


def _findings(
    settings: Settings, projects: Sequence[str], servers: Sequence[str], read: Sequence[str], advice: str
) -> Iterator[Json]:
    """`read` are the projects whose strangers' issues can reach the task."""
    for project in map(settings.project, read):
        beyond = [f"project {name}" for name in projects if name != project.name]
        beyond += [f"MCP server {name}" for name in servers]
        if project.forge and beyond and not project.issues.authors:
            message = f"A stranger's issue in {project.name} can steer a task that has {', '.join(beyond)}."
            yield {"id": "stranger-reaches-further", "severity": "medium", "message": message, "fix": advice}
