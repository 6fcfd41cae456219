"""One real turn of Claude Code, in a sandbox and through the gateway."""

import asyncio

from runner.app import App
from runner.base.errors import UsageError
from runner.config.settings import Agent, Settings
from runner.diagnosis.scratch import scratch_settings
from runner.policy.resolve import task_policy
from runner.providers.upstream import ProviderRoute
from runner.store.events.spending import SpendSettled
from runner.tasks.new import NewTask
from runner.wall.backend import Backend

CAP_USD = 0.5
"""Claude Code's first request costs about a fifth of this, and the gateway reserves the worst case."""
_PROMPT = "This only tests the connection. Use no tool, and answer with the word OK."


def one_turn(own: Settings, backend: Backend, agent: Agent) -> str:
    """With the agent's model, under its policy's rules for models. Raises with the provider's words."""
    route, models = ProviderRoute.of(own), task_policy(own, agent, None).models
    policy = f'budget.usd = {CAP_USD}\nouter.limits.timeout = "2m"'
    with scratch_settings(own, policy, models, agents={"default": Agent(model=agent.model)}) as settings:
        app = App(settings, backend)
        state = asyncio.run(app.start(NewTask("run", _PROMPT, max_turns=1)))
        booked = list(app.tasks.open(state.id).log.read(SpendSettled))
    if state.outcome.error and state.status != "turns_exhausted":
        raise UsageError(state.outcome.error)
    host, last = route.provider.base.host, booked[-1]
    if last.estimated:
        raise UsageError(f"{host} reports no usage, so each model call is booked at its worst.")
    route.note_answer()
    return (
        f"{last.model} answered Claude Code at {host} for ${state.cost_usd:.2f}, "
        f"signed in with {route.provider.login}"
    )
