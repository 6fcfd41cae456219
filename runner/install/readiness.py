"""The one test of whether the service would start a task. `covey doctor` makes it too."""

from runner.base.errors import RefusedError
from runner.base.tomlfile import read_text
from runner.config.settings import Agent, Settings
from runner.policy.resolve import sub_policy
from runner.policy.tables import Policy
from runner.providers.prices import load_prices
from runner.runs.lending import lent_credentials
from runner.store.task_request import TaskRequest
from runner.tasks.lifecycle import Driver
from runner.wall.backend import Backend
from runner.wall.environment import ca_bundle


def require_ready(settings: Settings, backend: Backend, request: TaskRequest) -> tuple[Agent, Policy]:
    """Read all that the task may come to need, so that a fault shows before money is spent."""
    agent, policy = Driver(settings, backend).preflight(request)
    if agent.brief:
        read_text(agent.brief)
    if settings.ca_file:
        ca_bundle(settings.ca_file)
    load_prices(settings.prices, policy.models.prices, settings.provider)
    lent_credentials(settings, (*policy.egress("outer"), *policy.egress("setup")))
    for project in settings.projects_of(agent).values():
        project.token()
        if project.image:
            backend.image(project.image)
        try:
            lent_credentials(settings, sub_policy(settings, policy, project.name).egress("setup"))
        except RefusedError:
            continue  # The ceiling closes this project, and leaves the others open.
    return agent, policy
