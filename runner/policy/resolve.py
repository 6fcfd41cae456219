"""Which policy holds for a task and for a sub-run."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, get_args

from runner.base.errors import RefusedError
from runner.policy.cover import reaches_out
from runner.policy.egress import covers, winning_rule
from runner.policy.globs import common
from runner.policy.load import load_policy
from runner.policy.tables import (
    Approvals,
    BudgetPolicy,
    EgressRule,
    Guard,
    Harness,
    Limits,
    Models,
    Policy,
    Price,
    SetupPolicy,
    SubPolicy,
)

if TYPE_CHECKING:
    from runner.config.settings import Agent, Settings

FLAG = "--policy"


def tighter_harness(one: Harness, other: Harness | None) -> Harness:
    return max(one, other or one, key=get_args(Harness).index)


def task_policy(settings: "Settings", agent: "Agent | None", flag: str | None) -> Policy:
    """The flag's policy, else the agent's, else the settings'. Refused if it exceeds the ceiling."""
    return under_ceiling(settings, chosen_policy(settings, agent, flag))


def sub_policy(settings: "Settings", task: Policy, project: str | None) -> Policy:
    """The policy of a task's sub-runs in a project. `project` is None for a repository that is not listed."""
    named = settings.project(project).policy if project else None
    if not named:
        return task
    own = load_policy(named).model_copy(update={"chosen_by": f"projects.{project}.policy"})
    return under_ceiling(settings, combined(task, own))


def call_policy(
    settings: "Settings",
    task: Policy,
    agent: "Agent",
    project: str | None,
    opened: Collection[str | None] = (),
) -> Policy:
    """The policy whose guards judge a call. `opened` are the projects that the task has checked out.

    A call that belongs to no project, such as an MCP tool's, is under the guards of all the agent's projects.
    A guard like `*`, which is also a way to close its project, joins them only once that is checked out.
    """
    if project is not None:
        return sub_policy(settings, task, project)
    for one in settings.projects_of(agent).values():
        own = load_policy(one.policy) if one.policy else None
        if own and (guards := [g for g in own.guard if reaches_out(g, is_open=one.name in opened)]):
            task = _imposing(task, own, guards)
    return task


def widening(settings: "Settings", agent: "Agent", flag: str | None) -> tuple[str, ...]:
    """What the policy that was asked for allows beyond the agent's own."""
    if flag is None:
        return ()
    from runner.policy.diff import diff_alone

    own, asked = (_bounded(settings, chosen_policy(settings, agent, name)) for name in (None, flag))
    return tuple(
        f"{change.key}: {change.example}" for change in diff_alone(own, asked) if change.direction == "wider"
    )


def chosen_policy(settings: "Settings", agent: "Agent | None", flag: str | None) -> Policy:
    if flag is not None:
        name, source = flag, FLAG
    elif agent and agent.policy:
        name, source = agent.policy, f"agents.{agent.name}.policy"
    else:
        name, source = settings.policy, "the settings"
    return load_policy(name).model_copy(update={"chosen_by": source})


def under_ceiling(settings: "Settings", policy: Policy) -> Policy:
    """The policy with the ceiling's guards added. Refused if it is still wider."""
    if not settings.ceiling:
        return policy
    from runner.policy.diff import excess

    ceiling = load_policy(settings.ceiling)
    bounded = _imposing(policy, ceiling, ceiling.guard)
    if wider := excess(ceiling, bounded):
        found = "; ".join(f"{change.key}: {change.example}" for change in wider[:5])
        more = f"; and {len(wider) - 5} more" if wider[5:] else ""
        raise RefusedError(
            f"The policy {policy.name} exceeds the ceiling {ceiling.name}: {found}{more}. "
            "Narrow the policy, or have the ceiling raised."
        )
    return bounded


def _bounded(settings: "Settings", policy: Policy) -> Policy:
    ceiling = load_policy(settings.ceiling) if settings.ceiling else None
    return _imposing(policy, ceiling, ceiling.guard) if ceiling else policy


def _imposing(policy: Policy, other: Policy, guards: Iterable[Guard]) -> Policy:
    """With these guards of another policy, and its rules on approvals."""
    return policy.model_copy(
        update={
            "guard": _with_imposed(policy.guard, guards),
            "approvals": Approvals(
                **{key: on or getattr(other.approvals, key) for key, on in policy.approvals}
            ),
            "texts": policy.texts | other.texts,
        }
    )


def combined(task: Policy, project: Policy) -> Policy:
    """The project's `sub` and `setup`, the task's `outer` and `team`, and else the tighter of the two."""
    result = _imposing(task, project, project.guard).model_copy(
        update={
            "name": project.name,
            "chosen_by": project.chosen_by,
            "runtime": "runsc" if "runsc" in (task.runtime, project.runtime) else "runc",
            "budget": _common_budget(task.budget, project.budget),
            "models": _common_models(task.models, project.models),
            "sub": _tightened(project.sub, task) if task.chosen_by == FLAG else project.sub,
            "setup": _setup(project, task),
        }
    )
    return result.model_copy(update={"origins": _origins(result, task, project)})


def _with_imposed(own: tuple[Guard, ...], others: Iterable[Guard]) -> tuple[Guard, ...]:
    there = {(guard.origin, guard.action, guard.effect, str(guard.when)) for guard in own}
    new = (
        guard for guard in others if (guard.origin, guard.action, guard.effect, str(guard.when)) not in there
    )
    return (*own, *(guard.model_copy(update={"imposed": True}) for guard in new if guard.effect != "allow"))


def _common_budget(task: BudgetPolicy, project: BudgetPolicy) -> BudgetPolicy:
    usd, most = (
        min((amount for amount in amounts if amount is not None), default=None)
        for amounts in ((task.usd, project.usd), (task.most, project.most))
    )
    return BudgetPolicy(usd=usd, max_usd=None if most == usd else most)


def _common_models(task: Models, project: Models) -> Models:
    prices = {**task.prices, **project.prices}
    for model in task.prices.keys() & project.prices.keys():
        prices[model] = _dearer(task.prices[model], project.prices[model])
    return Models(
        allow=tuple(dict.fromkeys(glob for a in task.allow for b in project.allow for glob in common(a, b))),
        provider_tools=tuple(tool for tool in project.provider_tools if tool in task.provider_tools),
        prices=prices,
        outage_wait=task.outage_wait,
    )


def _dearer(one: Price, other: Price) -> Price:
    return Price(**{kind: max(rate, other.rates()[kind]) for kind, rate in one.rates().items()})


def _tightened(sub: SubPolicy, flag: Policy) -> SubPolicy:
    """What a policy given by flag states about sub-runs can tighten the project's, and never loosen it."""
    limits = {
        key: min(filter(None, (value, getattr(flag.sub.limits, key))))
        if f"sub.limits.{key}" in flag.origins
        else value
        for key, value in sub.limits
    }
    tighter: dict[str, Any] = {
        "harness": tighter_harness(sub.harness, flag.sub.harness),
        "home": sub.home if flag.sub.home == "shared" else "private",
        "max_turns": min(filter(None, (sub.max_turns, flag.sub.max_turns)), default=None),
        "egress": _common_egress(sub.egress, flag.sub.egress),
    }
    stated = {key: value for key, value in tighter.items() if f"sub.{key}" in flag.origins}
    return sub.model_copy(update={**stated, "limits": Limits(**limits)})


def _setup(project: Policy, task: Policy) -> SetupPolicy:
    """A policy given by flag that states any egress for sub-runs or setup bounds the project's."""
    if task.chosen_by != FLAG or not task.origins.keys() & {"sub.egress", "setup.egress"}:
        return project.setup
    lowered = _common_egress(project.sub.egress, task.setup.egress) if "sub.egress" in task.origins else ()
    return SetupPolicy(egress=(*lowered, *_common_egress(project.setup.egress, task.egress("setup"))))


def _common_egress(own: tuple[EgressRule, ...], other: tuple[EgressRule, ...]) -> tuple[EgressRule, ...]:
    """The project's rules, for the hosts, ports, credentials and methods that the other list has too."""
    kept = []
    for host in dict.fromkeys(rule.host for rule in (*own, *other)):
        by_rule: dict[EgressRule, list[int]] = {}
        for port in dict.fromkeys(port for rule in own if covers(rule.host, host) for port in rule.ports):
            rule = winning_rule(own, host, port)
            bound = winning_rule(other, host, port)
            if rule and bound and (rule.credential, rule.redirect) == (bound.credential, bound.redirect):
                methods = tuple(method for method in rule.methods if method in bound.methods)
                read_only = rule.read_only or bound.read_only
                rule = rule.model_copy(update={"methods": methods, "read_only": read_only})
                by_rule.setdefault(rule, []).append(port)
        kept += [
            rule.model_copy(update={"host": host, "ports": tuple(ports)}) for rule, ports in by_rule.items()
        ]
    return tuple(kept)


def _origins(result: Policy, task: Policy, project: Policy) -> dict[str, str]:
    """Each value's source is the policy that states that very value."""
    origins = {}
    for policy, foreign in (
        (task, ("sub.", "setup.") if task.chosen_by != FLAG else ()),
        (project, ("outer.", "team.")),
    ):
        for key, origin in policy.origins.items():
            if not key.startswith(foreign) and policy.value(key) == result.value(key):
                origins[key] = origin
    if "models.allow" in task.origins and "models.allow" in project.origins:
        origins.setdefault(
            "models.allow", f"{task.origins['models.allow']} and {project.origins['models.allow']}"
        )
    return origins
