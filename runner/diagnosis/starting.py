"""Whether a task would start and get its first reply, as far as that shows without asking the model."""

from runner.base.errors import UsageError
from runner.config.settings import Agent, Settings
from runner.policy.globs import matches
from runner.policy.resolve import task_policy
from runner.providers.choice import provider_of
from runner.providers.credential import is_subscription
from runner.providers.key_command import KeyCommand
from runner.providers.prices import Usage, load_prices, model_id, spellings, tariff_of, tier_of
from runner.providers.refusal import Refusal
from runner.service.holds import Hold, Holds
from runner.service.outage import Outage
from runner.store.ledger import dollars
from runner.store.task_request import TaskRequest
from runner.views.index import TaskIndex
from runner.wall.backend import Backend

_LEAST_REQUEST = Usage(input=4000, output=1024)
"""No first request of Claude Code reserves less."""


def check_credential(settings: Settings) -> str:
    provider, kind = provider_of(settings), settings.provider.kind
    if isinstance(provider, KeyCommand):
        try:
            provider.key()
        except Refusal as refusal:
            raise UsageError(refusal.reason) from None
    return f"set: {provider.login}" if kind == "anthropic" else f"{kind}: {provider.login}"


def check_agents(settings: Settings, backend: Backend, *, has_credential: bool) -> str:
    """Their heartbeats and triggers start tasks under the same policy and model."""
    for name, agent in settings.agents.items():
        # A missing credential has a line of its own, and must not hide the other faults.
        request = TaskRequest("run" if has_credential else "exec", "", name)
        if hold := Holds(settings, backend).judge(request):
            raise UsageError(hold.reason)
        _check_model(settings, name, agent)
    return f"{', '.join(settings.agents)}: their briefs, policies, prices, tokens and images can be used"


def provider_holds(settings: Settings) -> list[Hold]:
    """Those for which the service, if one runs, keeps tasks waiting now."""
    if not settings.state.is_served:
        return []
    index, outage = TaskIndex(settings.state), Outage(settings)
    index.refresh()
    held = [row for row in index.active() if row.held]
    outage.observe(settings, held, {row.id for row in held})
    return outage.holds


def _check_model(settings: Settings, name: str, agent: Agent) -> None:
    policy = task_policy(settings, agent, None)
    models, model = (
        policy.models,
        model_id(agent.model, settings.provider, subscribed=is_subscription(settings)),
    )
    # Without a name, a newer Claude Code takes a model of the same tier that is not on our list.
    known = load_prices(None, {})
    may_be_newer = not (agent.model or settings.provider.model) and any(
        tier_of(glob) == tier_of(model) and not any(matches((glob,), one) for one in known)
        for glob in models.allow
    )
    if not (may_be_newer or any(matches(models.allow, spelt) for spelt in spellings(model))):
        raise UsageError(
            f"Agent {name}'s policy does not allow its model {model}. "
            "Add it to `models.allow`, or name another in `provider.model`."
        )
    if not (tariff := tariff_of(load_prices(settings.prices, models.prices, settings.provider), model)):
        raise UsageError(f"Agent {name}'s model {model} has no price. Add one to `prices`, or to the policy.")
    for key, usd in {"budget.usd": policy.budget.usd, "daily_usd": settings.served_daily_usd(agent)}.items():
        if usd is not None and usd < tariff.cost(_LEAST_REQUEST):
            raise UsageError(
                f"Agent {name}'s `{key}` of {dollars(usd)} pays for no model call to {model}. Raise it."
            )
