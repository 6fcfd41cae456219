"""The guard decision: may this call go ahead?

Where a rule holds a call back, it is read broadly: any value, any spelling, any letter case.
Where it lets one through, it is read narrowly: every value, as it is written.
"""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from runner.base.text import one_line
from runner.base.verdicts import VERDICTS
from runner.config.forges import FORGES
from runner.policy.catalog import HELD_WITH, has_project, names_of
from runner.policy.globs import matches
from runner.policy.implied import implied_paths
from runner.policy.tables import Effect, Guard, Policy

_MOST_NAMED = 5


class Link(NamedTuple):
    """Why a guard on one path holds another too."""

    root: str
    """The CI or harness file that leads there."""
    why: str


class Concern(NamedTuple):
    """Why the host asks for approval though no guard does."""

    key: Literal["branches", "secrets"]
    """The key under [approvals] that can switch it off."""
    why: str


@dataclass(frozen=True)
class ActionCall:
    action: str
    params: Mapping[str, Any]
    project: str | None = None
    """The project as the host resolved it, whatever the params say."""
    forge: str | None = None
    paths: tuple[str, ...] = ()
    """All that a commit changes or deletes."""
    bridged: bool = False
    links: Mapping[str, tuple[Link, ...]] = field(default_factory=dict)
    """By path. A guard that holds a link's root holds the commit."""
    concerns: tuple[Concern, ...] = ()
    reads: Mapping[str, str] = field(default_factory=dict)
    """By path, the project of each other checkout that its sub-run gets to see."""


@dataclass(frozen=True)
class GuardDecision:
    effect: Effect
    rule: Guard | None
    reason: str


_VERDICTS: dict[Effect, str] = {"deny": "is denied", "approve": "needs approval", "allow": "is allowed"}


def strictness(effect: Effect) -> int:
    return get_args(Effect).index(effect)


def decide_call(policy: Policy, call: ActionCall) -> GuardDecision:
    """The guards' decision with the paths that they hold, made stricter by the host's own concerns."""
    decision = decide_guard(policy.guard, call)
    if decision.effect != "allow":
        guards = [guard for guard in policy.guard if guard.effect == decision.effect]
        held = list(held_paths(guards, call))
        told = [one_line(path) + (f" ({why})" if why else "") for path, why in held[:_MOST_NAMED]]
        if told:
            listed = "; ".join(told + [f"and {len(held) - _MOST_NAMED:,} more"] * (len(held) > _MOST_NAMED))
            decision = replace(decision, reason=f"{decision.reason.rstrip('.')}. Held: {listed}")
    for concern in call.concerns:
        if getattr(policy.approvals, concern.key):
            decision = needing_approval(decision, call.action, concern.why)
    return decision


def needing_approval(decision: GuardDecision, action: str, why: str) -> GuardDecision:
    """A denial stays one."""
    if decision.effect == "allow":
        return GuardDecision("approve", None, f"{action} needs approval: {why}")
    more = f"{decision.reason.rstrip('.')}. Also, {why}"
    return replace(decision, reason=more) if decision.effect == "approve" else decision


def held_paths(guards: Iterable[Guard], call: ActionCall) -> Iterator[tuple[str, str]]:
    """Each path that makes one of these guards match the call, with why unless the guard names it."""
    globs = tuple(
        glob
        for guard in guards
        if guard.effect != "allow" and "paths" in guard.when and applies(guard, call, broad=True)
        for glob in condition_globs(guard, "paths", broad=True)
    )
    changed = set(call.paths)
    for path in dict.fromkeys((*call.paths, *call.links)) if globs else ():
        if path in changed and _is_named(globs, path):
            yield path, ""
        elif link := next((link for link in call.links.get(path, ()) if _is_named(globs, link.root)), None):
            yield path, link.why


def decide_guard(guards: Iterable[Guard], call: ActionCall) -> GuardDecision:
    """Deny beats approve beats allow. No match allows, except for a bridged tool."""
    hits = [guard for guard in guards if applies(guard, call, broad=guard.effect != "allow")]
    granted = not call.bridged or any(guard.grants and applies(guard, call, broad=False) for guard in hits)
    for effect, verdict in _VERDICTS.items():
        for rule in hits:
            if rule.effect == effect and (granted or effect == "deny"):
                place = f"the guard at {rule.origin}" if rule.origin else f"the guard on {rule.action}"
                why = f": {rule.why}" if rule.why else ""
                return GuardDecision(effect, rule, f"{call.action} {verdict} by {place}{why}")
    if granted:
        return GuardDecision("allow", None, f"{call.action} is allowed: no guard matches")
    return GuardDecision("deny", None, f"{call.action} is denied: no guard allows this tool of an MCP server")


def is_offered(
    guards: Sequence[Guard],
    action: str,
    bridged: bool = False,
    projects: Mapping[str, str | None] | None = None,
) -> bool:
    """False when every call would be denied. `projects` maps those it may be called on to their forges."""
    cases: Iterable[tuple[str | None, str | None]]
    cases = (
        projects.items()
        if projects and has_project(action) and not bridged
        else [(None, forge) for forge in FORGES]
    )
    for project, forge in cases:
        call = ActionCall(action, {}, project, forge, bridged=bridged)
        granted = not bridged or any(
            guard.grants and names_action(guard, call, broad=False) for guard in guards
        )
        denied = any(guard.effect == "deny" and applies(guard, call, broad=True) for guard in guards)
        if granted and not denied:
            return True
    return False


def applies(guard: Guard, call: ActionCall, *, broad: bool) -> bool:
    return names_action(guard, call, broad=broad) and all(
        holds(guard, key, call, broad=broad) for key in guard.when
    )


def names_action(guard: Guard, call: ActionCall, *, broad: bool) -> bool:
    names = (call.action,) if call.bridged else names_of(call.action, call.forge)
    if broad:
        names += tuple(other for name in names if not call.bridged for other in HELD_WITH.get(name, ()))
    return any(matches((guard.action,), name, any_case=broad) for name in names)


def holds(guard: Guard, key: str, call: ActionCall, *, broad: bool) -> bool:
    """Whether one condition of `when` holds. A param that the call leaves out matches nothing."""
    globs, values = condition_globs(guard, key, broad=broad), list(_values(call, key))
    if broad:
        roots = {link.root for links in call.links.values() for link in links} if key == "paths" else ()
        projects = call.reads.values() if key == "also_read" else ()
        return any(_is_named(globs, value) for value in (*roots, *projects, *values))
    values += [posixpath.normpath(value) for value in values if ".." in value.split("/")]
    return bool(values) and all(matches(globs, value) for value in values)


def condition_globs(guard: Guard, key: str, *, broad: bool) -> tuple[str, ...]:
    """A condition as plain globs.

    In `paths`, `**/` may be no folder, and a folder stands for all in it. In `check`, `failed` stands for
    every verdict but `passed`.
    """
    globs = guard.when[key]
    if key == "check" and matches(globs, "failed", any_case=broad):
        return (*globs, *(verdict for verdict in VERDICTS if verdict != "passed"))
    if key != "paths":
        return globs
    plain = [text for glob in (*globs, *(implied_paths(globs) if broad else ())) for text in _any_depth(glob)]
    return (*plain, *(f"{glob}/*" for glob in plain if broad))


def _is_named(globs: tuple[str, ...], value: str) -> bool:
    return any(matches(globs, text, any_case=True) for text in _spellings(value))


def _any_depth(glob: str) -> list[str]:
    head, found, tail = glob.partition("**/")
    return [head + folder + rest for rest in _any_depth(tail) for folder in ("", "*/")] if found else [glob]


def _spellings(value: str) -> set[str]:
    return {value, value.strip(), posixpath.normpath(value), value.removeprefix("refs/heads/")}


def _values(call: ActionCall, key: str) -> Iterator[str]:
    if key == "project" and call.project is not None:
        return iter([call.project])
    found = [call.params.get(key)]
    if key == "paths":
        found.append(call.paths)
    if key in ("files", "changed_files") and not call.bridged:
        found = [call.params.get("files"), call.params.get("changed_files")]
    return _leaves(found)


def _leaves(pending: list[Any]) -> Iterator[str]:
    """Every scalar as text, however deeply it is wrapped."""
    while pending:
        value = pending.pop()
        if isinstance(value, Mapping):
            pending += [*value.keys(), *value.values()]
        elif isinstance(value, list | tuple | set | frozenset):
            pending += value
        elif isinstance(value, bool):
            yield str(value).lower()
        elif isinstance(value, float) and value.is_integer():
            yield str(int(value))
        elif value is not None:
            yield str(value)
