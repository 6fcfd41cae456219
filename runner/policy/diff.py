"""How two policies differ in meaning. What cannot be proven to be no wider counts as wider."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, get_args

from runner.base.credentials import masked
from runner.base.units import format_duration, format_size
from runner.policy import globs
from runner.policy.cover import Calls, is_covered, matched_by
from runner.policy.egress import decide_address, destination, winning_rule
from runner.policy.guards import ActionCall, decide_guard, strictness
from runner.policy.hosts import as_address, join_authority
from runner.policy.roles import as_bounds, before_any_checkout, dropped_bounds
from runner.policy.tables import MAX_TURNS, EgressRule, Guard, Policy, RunKind, Section, forwards_of


@dataclass(frozen=True)
class Change:
    direction: Literal["wider", "narrower"]
    key: str
    example: str
    """Something that one policy allows and the other does not."""
    origin: str
    """FILE:LINE of the cause, where it has one."""


Gain = tuple[str, str, str]
"""A change's key, example and origin."""


def diff(old: Policy, new: Policy) -> list[Change]:
    """The wider changes, then the narrower ones, wherever the policy may be used."""
    changes = diff_alone(old, new)
    told = {(change.direction, change.key, change.origin * (change.key == "guard")) for change in changes}
    beside = [Change("wider", *gain) for gain in _beside_a_project(old, new)]
    beside += [Change("narrower", *gain) for gain in _beside_a_project(new, old)]
    changes += (
        one for one in beside if (one.direction, one.key, one.origin * (one.key == "guard")) not in told
    )
    return sorted(changes, key=lambda change: change.direction != "wider")


def diff_alone(old: Policy, new: Policy) -> list[Change]:
    """As each would hold where no project has a policy of its own."""
    wider = [*_gains(old, new), *_default_turns(old, new), *_unordered(old, new)]
    narrower = [*_gains(new, old), *_default_turns(new, old)]
    return [Change("wider", *gain) for gain in wider] + [Change("narrower", *gain) for gain in narrower]


def excess(ceiling: Policy, policy: Policy) -> list[Change]:
    """Where a policy is wider than a ceiling. Variables and forwards open no gate, and are not bounded."""
    gains = [*_gains(ceiling, policy), *_unpriced(ceiling, policy)]
    return [Change("wider", *gain) for gain in gains]


def _gains(base: Policy, other: Policy) -> Iterator[Gain]:
    """What `other` allows and `base` does not."""
    yield from _scalars(base, other)
    yield from _models(base, other)
    yield from _egress("outer", base.outer.egress, other.outer.egress)
    yield from (of_sub := list(_egress("sub", base.sub.egress, other.sub.egress)))
    if base.setup.egress or other.setup.egress:
        # Setup has the sub-run's rules too, and one gain is named once.
        named = {gain[1:] for gain in of_sub}
        of_setup = _egress("setup", base.egress("setup"), other.egress("setup"))
        yield from (gain for gain in of_setup if gain[1:] not in named)
    yield from _guards(base.guard, other.guard)


def _beside_a_project(base: Policy, other: Policy) -> Iterator[Gain]:
    for key, origin in dropped_bounds(base, other):
        yield (
            key,
            "given as --policy, whatever a project's own policy allows here, as it is not stated",
            origin,
        )
    named = set()
    for section in ("sub", "setup"):
        rules = (as_bounds(policy.egress(section)) for policy in (base, other))
        for key, example, origin in _egress(section, *rules):
            if example not in named and (section == "sub" or base.setup.egress or other.setup.egress):
                named.add(example)
                place = example.removesuffix(" at a private address")
                yield key, f"given as --policy, {place} where a project's own policy allows it", origin
    for key, example, origin in _guards(before_any_checkout(base), before_any_checkout(other), grants=False):
        yield key, f"as a project's policy, before it is checked out, {example}", origin


def _order(*values: str) -> Callable[[Any], float]:
    return values.index


def _amount(none: float) -> Callable[[Any], float]:
    return lambda value: none if value is None else value


# For each key: a rank that grows as it gets wider, and the words for a value.
_RUN_SCALARS: dict[str, tuple[Callable[[Any], float], Callable[[Any], str]]] = {
    "max_turns": (_amount(MAX_TURNS), lambda turns: f"a run of {turns or MAX_TURNS} turns"),
    "limits.memory": (float, lambda size: f"{format_size(size)} of memory"),
    "limits.cpus": (float, "{:.15g} cores".format),
    "limits.pids": (float, "{} processes".format),
    "limits.disk": (
        _amount(inf),
        lambda size: f"{format_size(size)} of disk" if size else "any use of the disk",
    ),
    "limits.timeout": (float, lambda seconds: f"a run of {format_duration(seconds)}"),
}
_HARNESS = {
    "none": "none of the repository's set-up",
    "instructions": "the repository's instructions",
    "full": "the repository's hooks and MCP servers",
}
_SCALARS: dict[str, tuple[Callable[[Any], float], Callable[[Any], str]]] = {
    "runtime": (
        _order("runsc", "runc"),
        {"runsc": "gVisor", "runc": "calls to the host's kernel"}.__getitem__,
    ),
    "budget.usd": (_amount(inf), lambda usd: "any spending" if usd is None else f"a task of ${usd:.15g}"),
    "budget.max_usd": (
        _amount(inf),
        lambda usd: "naming any figure" if usd is None else f"naming ${usd:.15g}",
    ),
    "models.outage_wait": (float, lambda seconds: f"a wait of {format_duration(seconds)}"),
    **{f"{kind}.{key}": row for kind in get_args(RunKind) for key, row in _RUN_SCALARS.items()},
    "outer.continuations": (float, "{} continuations".format),
    "sub.harness": (_order(*_HARNESS), _HARNESS.__getitem__),
    "sub.home": (
        _order("private", "shared"),
        {
            "private": "only the run's own checkout",
            "shared": "reading other checkouts and writing the wiki",
        }.__getitem__,
    ),
    "approvals.others": (
        lambda others: not others,
        lambda others: "approval by someone else" if others else "approving one's own task",
    ),
    "approvals.branches": (
        lambda asks: not asks,
        lambda asks: (
            f"a push to a special or another task's branch, {'once approved' if asks else 'unasked'}"
        ),
    ),
    "approvals.secrets": (
        lambda asks: not asks,
        lambda asks: f"publishing a secret, {'once approved' if asks else 'unasked'}",
    ),
    "team.max_members": (float, "{} members".format),
    "team.max_depth": (float, "{} levels".format),
    "team.max_running": (float, "{} members at work".format),
    "team.reserve": (lambda share: -share, lambda share: f"handing on {100 - share * 100:g}% of a grant"),
    "team.quiet_after": (float, lambda seconds: f"{format_duration(seconds)} of silence"),
    "team.stalled_after": (float, lambda seconds: f"{format_duration(seconds)} of silence"),
}


def _scalars(base: Policy, other: Policy) -> Iterator[Gain]:
    for key, (rank, words) in _SCALARS.items():
        less, more = base.value(key), other.value(key)
        if key == "budget.max_usd" and (less, more) != (None, None):
            less, more = base.budget.most, other.budget.most
        if rank(more) > rank(less):
            yield (
                key,
                f"{words(more)} (the other allows {words(less)})",
                other.origins.get(key) or base.origins.get(key, ""),
            )


def _models(base: Policy, other: Policy) -> Iterator[Gain]:
    for glob in other.models.allow:
        if not globs.all_covered(base.models.allow, [glob]):
            ids = (globs.sample(glob, filler) for filler in ("x", "", "example"))
            model = next((id for id in ids if id and not globs.matches(base.models.allow, id)), None)
            example = f"the model {model}" if model else f"perhaps a model that matches {glob}"
            yield "models.allow", example, other.origins.get("models.allow", "")
    for tool in sorted(set(other.models.provider_tools) - set(base.models.provider_tools)):
        yield (
            "models.provider_tools",
            f"a model call with {tool}",
            other.origins.get("models.provider_tools", ""),
        )
    for model in sorted(base.models.prices.keys() & other.models.prices.keys()):
        before, after = base.models.prices[model].rates(), other.models.prices[model].rates()
        if kind := next((kind for kind in ("input", "output", *after) if after[kind] < before[kind]), None):
            example = (
                f"more {kind} tokens for a budget: ${after[kind]:g} a million, against ${before[kind]:g}"
            )
            yield f"models.prices.{model}", example, other.origins.get(f"models.prices.{model}.{kind}", "")


def _unordered(old: Policy, new: Policy) -> Iterator[Gain]:
    """Changes whose effect a policy alone does not show."""
    yield from _unpriced(old, new)
    for section in get_args(Section):
        for forward, rule in forwards_of(getattr(new, section).egress).items():
            if forward not in forwards_of(old.egress(section)):
                target = join_authority(forward.host, forward.port)
                yield (
                    f"{section}.egress",
                    f"port {forward.local_port} of loopback leads to {target}",
                    rule.origin,
                )
    for kind in get_args(RunKind):
        for name, value in new.run(kind).env.items():
            if old.run(kind).env.get(name) != value:
                key = f"{kind}.env.{name}"
                yield key, f"a run that sees {name}={masked(name, value)}", new.origins.get(key, "")
        # A variable can hold a tool back, as npm_config_ignore_scripts does.
        for name in sorted(old.run(kind).env.keys() - new.run(kind).env.keys()):
            key = f"{kind}.env.{name}"
            yield key, f"a run without {name}", old.origins.get(key, "")


def _unpriced(old: Policy, new: Policy) -> Iterator[Gain]:
    for model in sorted(old.models.prices.keys() ^ new.models.prices.keys()):
        key = f"models.prices.{model}"
        origin = (old.origins | new.origins).get(f"{key}.input", "")
        yield key, f"perhaps more of {model} for a budget, as only one of the two prices it", origin


def _default_turns(base: Policy, other: Policy) -> Iterator[Gain]:
    """Setting `max_turns` moves the default too, which can rise while the most falls."""
    for kind in get_args(RunKind):
        less, more, key = base.run(kind), other.run(kind), f"{kind}.max_turns"
        if more.turns(None) > less.turns(None) and more.turns(MAX_TURNS) <= less.turns(MAX_TURNS):
            example = f"{more.turns(None)} turns unasked (the other gives {less.turns(None)})"
            yield key, example, other.origins.get(key) or base.origins.get(key, "")


class RuleIndex:
    """The rules that can cover a host, found without a pass over all of them."""

    def __init__(self, rules: Iterable[EgressRule]) -> None:
        self.by_host: dict[str, list[EgressRule]] = defaultdict(list)
        for rule in rules:
            self.by_host[rule.host].append(rule)

    def around(self, host: str) -> list[EgressRule]:
        labels = host.split(".")
        patterns = dict.fromkeys([host, *("*." + ".".join(labels[at:]) for at in range(1, len(labels)))])
        return [rule for pattern in patterns for rule in self.by_host.get(pattern, ())]


def route(rule: EgressRule | None, host: str, port: int) -> str | None:
    """Where a request can end up: `public`, `private` (which includes public), a fixed place, or nowhere."""
    if rule is None:
        return None
    if rule.redirect:
        return rule.redirect
    place = destination(rule, host, port)
    if address := as_address(place[0]):
        return join_authority(*place) if decide_address(rule, address).allowed else None
    return join_authority(*place) if rule.to else "private" if rule.private else "public"


def access_gained(base: EgressRule | None, other: EgressRule) -> str:
    """How `other` allows more at a host. A rule with a credential also holds the methods back."""
    if other.credential is None:
        if base and base.credential and other.read_only:
            return " at any path"
        return " with any HTTP request" if base and base.ends_tls and not other.read_only else ""
    if base is None or base.credential != other.credential:
        return f" with the credential {other.credential}"
    if base.read_only and not other.read_only:
        return " with HTTP requests that have a body"
    more = sorted(set(other.methods) - set(base.methods))
    return f" with {' and '.join(more)}" if more else ""


def _egress(kind: str, base: Sequence[EgressRule], other: Sequence[EgressRule]) -> Iterator[Gain]:
    """Exact: all names below a wildcard that no other rule covers fare alike, so it stands for them."""
    before, after = RuleIndex(base), RuleIndex(other)
    hosts = {**after.by_host, **before.by_host}
    for host in hosts:
        gained: dict[tuple[str, str], list[int]] = defaultdict(list)
        for port in dict.fromkeys(port for rule in after.around(host) for port in rule.ports):
            rule = winning_rule(after.around(host), host, port)
            earlier = winning_rule(before.around(host), host, port)
            had, has = route(earlier, host, port), route(rule, host, port)
            if rule and has and (more := access_gained(earlier if had else None, rule)):
                gained[more, rule.origin].append(port)
            if rule and has not in (None, had) and (had, has) != ("private", "public"):
                how = f" by way of {rule.to}" if rule.to else " at a private address" * (has == "private")
                how = f" as a redirect to {rule.redirect}" if rule.redirect else how
                gained[how or " at a public address" * bool(had), rule.origin].append(port)
        name = host
        while name.startswith("*") or (name != host and name in hosts):
            name = name.replace("*", "x") if name == host else f"x{name}"
        for (how, origin), ports in gained.items():
            yield f"{kind}.egress", ", ".join(join_authority(name, port) for port in ports) + how, origin


def _guards(base: Sequence[Guard], other: Sequence[Guard], *, grants: bool = True) -> Iterator[Gain]:
    """Nothing is gained if `other` holds back all that `base` does, and grants no further bridged tool."""
    denying = [guard for guard in other if guard.effect == "deny"]
    holding = [guard for guard in other if guard.effect != "allow"]
    granting = [guard for guard in other if guard.grants and grants]
    granted = [guard for guard in base if guard.grants]
    suspects: list[tuple[Guard, list[Calls]]] = []
    for guard in (guard for guard in base if guard.effect != "allow"):
        as_strict = denying if guard.effect == "deny" else holding
        # Also where nothing is granted: as a project's policy or a parent, it holds back another's tools.
        if not any(_same(guard, rule) for rule in as_strict):
            matched = matched_by(guard, broad=True)
            suspects.append(
                (guard, [calls for calls in matched if not is_covered(calls, as_strict, broad=True)])
            )
    for guard in granting:
        for calls in (calls for calls in matched_by(guard, broad=False) if calls.bridged):
            if not (is_covered(calls, granted, broad=False) or is_covered(calls, denying, broad=True)):
                suspects.append((guard, [calls]))
    for guard, uncovered in suspects:
        if uncovered:
            example = (
                _witness(base, other, uncovered) or f"perhaps a call that the guard on {guard.action} matches"
            )
            yield "guard", example, guard.origin


def _same(one: Guard, other: Guard) -> bool:
    return (one.action, one.when) == (other.action, other.when)


def _witness(base: Sequence[Guard], other: Sequence[Guard], uncovered: Sequence[Calls]) -> str | None:
    """A call that the real decision treats more leniently under `other`."""
    opening = Guard(action="*", effect="allow")
    for more, where in (((), ""), ((opening,), " where another policy opens the tool")):
        for call in (call for calls in uncovered for call in calls.examples()):
            before, after = (decide_guard((*guards, *more), call).effect for guards in (base, other))
            if strictness(after) < strictness(before):
                return f"{_describe(call)} gets {after}{where} (the other says {before})"
    return None


def _describe(call: ActionCall) -> str:
    facts = {**call.params, "project": call.project, "forge": call.forge, "paths": list(call.paths) or None}
    shown = ", ".join(
        f"{key} = {json.dumps(value)}"
        for key, value in ({**facts, **call.params}).items()
        if value is not None
    )
    return f"{call.action} with {shown}" if shown else call.action
