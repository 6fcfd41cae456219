"""Finds what is risky, or has no effect, in a policy."""

import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import get_args

from publicsuffixlist import PSLFILE, PublicSuffixList

from runner.audit.findings import SEVERITIES, Finding
from runner.audit.show import environment
from runner.base.credentials import looks_secret
from runner.base.errors import RefusedError, UsageError
from runner.base.verdicts import VERDICTS
from runner.config.fields import suggestion
from runner.config.settings import Settings
from runner.policy import globs
from runner.policy.catalog import ACTIONS, has_project
from runner.policy.cover import built_in_targets, is_covered, matched_by, may_be_bridged
from runner.policy.diff import RuleIndex, route
from runner.policy.egress import covers, decide_address, destination, winning_rule
from runner.policy.guards import ActionCall, decide_guard, strictness
from runner.policy.hosts import as_address
from runner.policy.load import load_policy
from runner.policy.resolve import under_ceiling
from runner.policy.tables import EgressRule, Guard, Policy, RunKind, Section
from runner.wall.indexes import LOWERED

_WRITTEN_BY_INIT = re.compile(r"(pip|uv|npm|cargo|go|maven|gradle|conda-forge) (index|downloads)")
_CI_FILES = (".github/workflows/ci.yml", ".gitlab-ci.yml")


def check_file(name: str, settings: Settings) -> list[Finding]:
    """As `check`, where a policy that cannot be loaded, or exceeds the ceiling, is a finding too."""
    try:
        policy = load_policy(name)
        try:
            return check(under_ceiling(settings, policy), settings.mcp)
        except RefusedError as error:
            origin = policy.origins.get("version", policy.name)
            return [Finding("exceeds-ceiling", origin, str(error)), *check(policy, settings.mcp)]
    except UsageError as error:
        located = re.fullmatch(r"(.*?:\d+): (.*)", str(error), re.DOTALL)
        return [Finding("invalid-policy", *(located.groups() if located else (name, str(error))))]


def check(policy: Policy, servers: Collection[str] = ()) -> list[Finding]:
    """The gravest first. `servers` are the names of the MCP servers in the settings."""
    found = [*_settings(policy), *_guards(policy.guard, servers)]
    for kind in get_args(RunKind):
        found += _variables(policy, kind)
    for section in get_args(Section):
        index = RuleIndex(policy.egress(section))
        for rule in getattr(policy, section).egress:
            found += [*_breadth(rule), *_address(rule), *_writing(rule)]
            found += [*_exception(rule, index), *_shadow(rule, index)]
    return sorted(dict.fromkeys(found), key=lambda finding: -SEVERITIES.index(finding.kind.severity))


def _settings(policy: Policy) -> Iterator[Finding]:
    def at(key: str) -> str:
        return policy.origins.get(key) or policy.origins.get("version", policy.name)

    if policy.budget.limit(None) is None:
        yield Finding("no-budget", at("version"), "A task can spend any amount.")
    if policy.sub.home == "shared" and policy.sub.harness == "full":
        message = (
            "A repository's hooks run unasked, read the task's other checkouts, and write the agent's wiki."
        )
        yield Finding("shared-home-full-harness", at("sub.home"), message)
    for tool in policy.models.provider_tools:
        message = f"With {tool}, the provider fetches or runs things for a run, past the egress rules."
        yield Finding("provider-tool", at("models.provider_tools"), message)
    for model, price in policy.models.prices.items():
        if not (price.input and price.output):
            yield Finding(
                "free-model", at(f"models.prices.{model}.input"), f"Tokens of {model} count as free."
            )
    commits = {path: ActionCall("git:commit", {}, paths=(path,)) for path in _CI_FILES}
    if free := [path for path, call in commits.items() if decide_guard(policy.guard, call).effect == "allow"]:
        message = f"An agent can push a change to {' or '.join(free)}, which runs outside the sandbox."
        yield Finding("unguarded-ci", at("version"), message)
    for key, what in (
        ("branches", "to a branch that deploys, or is another task's"),
        ("secrets", "a secret"),
    ):
        if not getattr(policy.approvals, key):
            yield Finding("waived-approval", at(f"approvals.{key}"), f"An agent can push {what} unasked.")


def _variables(policy: Policy, kind: RunKind) -> Iterator[Finding]:
    inside = environment(policy, kind)
    for name, value in policy.run(kind).env.items():
        origin = policy.origins.get(f"{kind}.env.{name}", policy.name)
        if looks_secret(name, value):
            yield Finding("secret-in-env", origin, f"{name} looks like a secret.")
        elif re.fullmatch(r"\$\{?\w+\}?", value):
            yield Finding(
                "idle-rule", origin, f"{name} is the plain text {value}: no host variable is filled in."
            )
        elif kind == "sub" and name in LOWERED:
            continue
        elif name not in inside or value not in inside[name]:
            yield Finding("idle-rule", origin, f"The runner sets {name} itself.")


@cache
def _known_hosts() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("hosts.toml").read_text("utf-8"))


@cache
def _suffixes() -> tuple[PublicSuffixList, PublicSuffixList, list[str]]:
    """The registries' suffixes; those and the hosting services'; and the hosting services' as text."""
    text = Path(PSLFILE).read_text("utf-8")
    hosting = re.findall(r"(?m)^[^/!\s]\S*", text.partition("===BEGIN PRIVATE DOMAINS===")[2])
    registries = PublicSuffixList(only_icann=True, accept_unknown=False)
    return registries, PublicSuffixList(accept_unknown=False), hosting


def _breadth(rule: EgressRule) -> Iterator[Finding]:
    if rule.to:
        return
    known, domain = _known_hosts(), rule.host.removeprefix("*.")
    if domain != rule.host:
        registries, everything, hosting = _suffixes()
        below = f"x.{domain}"
        if registries.is_public(domain) or registries.is_public(below):
            yield Finding(
                "wildcard-public-suffix", rule.origin, f"Anyone can register a name in {rule.host}."
            )
            return
        if (
            everything.is_public(domain)
            or domain in known["shared"]
            or any(name.endswith(f".{domain}") for name in hosting)
        ):
            yield Finding("wildcard-shared-hosting", rule.origin, f"Strangers can get a name in {rule.host}.")
            return
    if rule.read_only:
        return
    if globs.matches(known["uploads"], rule.host) or any(
        covers(rule.host, host) for host in known["uploads"]
    ):
        yield Finding(
            "upload-host", rule.origin, f"A run can send data to a stranger's account at {rule.host}."
        )


def _address(rule: EgressRule) -> Iterator[Finding]:
    address = as_address(destination(rule, rule.host, rule.ports[0])[0])
    verdict = decide_address(rule, address) if address else None
    if verdict and not verdict.allowed:
        yield Finding("idle-rule", rule.origin, f"Nothing passes by this rule: {verdict.reason}")
    elif rule.read_only and not rule.host.startswith("*."):
        return  # This is how a company's mirror is listed.
    elif verdict and verdict.reach == "private":
        yield Finding("private-range", rule.origin, f"{rule.host} leads to {address}, a private address.")
    elif not verdict and (rule.private or rule.to):
        yield Finding("private-range", rule.origin, f"{rule.to or rule.host} may be at any private address.")


def _writing(rule: EgressRule) -> Iterator[Finding]:
    if not rule.ends_tls and _WRITTEN_BY_INIT.fullmatch(rule.why):
        yield Finding("writable-index", rule.origin, f"A run can publish its checkout to {rule.host}.")
    if rule.methods:
        methods = " and ".join(rule.methods)
        message = f"A run can send {methods} to {rule.host} with the credential {rule.credential}."
        yield Finding("writing-credential", rule.origin, message)


def _exception(rule: EgressRule, index: RuleIndex) -> Iterator[Finding]:
    """The narrower entry wins, so it takes writes though a wildcard around it is read-only."""
    around = index.around(rule.host)
    wider = next((other for other in around if other.read_only and other.host != rule.host), None)
    if wider and not rule.ends_tls and any(winning_rule(around, rule.host, at) is rule for at in rule.ports):
        message = f'A run can send data to {rule.host}, though "{wider.host}" at {wider.origin} is read-only.'
        yield Finding("upload-host", rule.origin, message)


def _shadow(rule: EgressRule, index: RuleIndex) -> Iterator[Finding]:
    """A rule is shadowed if each of its ports would fare the same without it."""
    around = index.around(rule.host)
    others = [other for other in around if other is not rule]
    standing_in = None
    for port in rule.ports:
        winner, standing_in = winning_rule(around, rule.host, port), winning_rule(others, rule.host, port)
        is_first_twin = standing_in and winner is rule and standing_in.host == rule.host
        differs = winner and standing_in and _access(winner) != _access(standing_in)
        if is_first_twin or differs or route(winner, rule.host, port) != route(standing_in, rule.host, port):
            return
    if standing_in and not rule.forward:
        message = f'"{standing_in.host}" at {standing_in.origin} already decides {rule.host}.'
        yield Finding("shadowed-rule", rule.origin, message)


def _access(rule: EgressRule) -> tuple[object, ...]:
    return rule.credential, rule.methods, rule.read_only


def _guards(guards: Sequence[Guard], servers: Collection[str]) -> Iterator[Finding]:
    for index, guard in enumerate(guards):
        if guard.imposed:
            continue  # It is the ceiling's, which is checked by itself.
        broad = guard.effect != "allow"
        actions = {call.action for call in built_in_targets(guard, broad=broad)}
        bridged = may_be_bridged(guard) and any(
            globs.may_overlap(guard.action, f"{name}:*") for name in servers
        )
        if not bridged and (fault := _unmatched(guard, actions)):
            yield Finding("unmatched-guard", guard.origin, fault)
        elif other := _overriding(guard, guards, index):
            message = f"The guard at {other.origin} ({other.effect}) matches every call that this one does."
            yield Finding("shadowed-rule", guard.origin, message)
        elif not broad and not may_be_bridged(guard):
            message = "Built-in actions are allowed anyway, and allow makes no exception to another guard."
            yield Finding("idle-rule", guard.origin, message)


def _unmatched(guard: Guard, actions: Collection[str]) -> str | None:
    if not actions:
        return (
            f"{guard.action} is no built-in action, and no tool of an MCP server in the settings. "
            + suggestion(guard.action, ACTIONS, list_all=False)
        ).strip()
    for glob in guard.when.get("check", ()):
        if not any(globs.matches([glob], result, any_case=True) for result in (*VERDICTS, "none")):
            return f"A commit's `check` is {', '.join(VERDICTS)} or none, and never {glob}."
    keys = [_condition_keys(action) for action in actions]
    if any(known >= guard.when.keys() for known in keys):
        return None
    every = sorted(set().union(*keys))
    for key in guard.when.keys() - set(every):
        return f"No call of {guard.action} has `{key}`. {suggestion(key, every)}"
    return f"No call of {guard.action} has all of: {', '.join(guard.when)}."


def _condition_keys(action: str) -> set[str]:
    keys = {*ACTIONS[action], *(("paths", "files", "check") if action.endswith(":commit") else ())}
    return keys | {"project"} if has_project(action) else keys


def _overriding(guard: Guard, guards: Sequence[Guard], index: int) -> Guard | None:
    """A guard that is stronger, or as strong and earlier, and that matches all that this one does."""
    matched = list(matched_by(guard, broad=guard.effect != "allow"))
    for position, other in enumerate(guards):
        outranks = (strictness(other.effect), -position) > (strictness(guard.effect), -index)
        if outranks and all(is_covered(calls, [other], broad=other.effect != "allow") for calls in matched):
            return other
    return None
