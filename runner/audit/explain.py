"""The gates' decision on one connection or one call, offline."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from runner.audit.findings import place
from runner.base.credentials import without_userinfo
from runner.base.errors import UsageError
from runner.config.fields import suggestion
from runner.policy.catalog import ACTIONS, is_bridged, writes_to_project
from runner.policy.egress import decide_egress, destination
from runner.policy.guards import ActionCall, decide_call, holds, names_action
from runner.policy.hosts import Address, as_address, join_authority, normalise_host, split_authority
from runner.policy.tables import Effect, EgressRule, Guard, Policy, Section, forwards_of

_ACTION = re.compile(r"[\w.-]+:(?!\d+$)[\w.-]+")
_PORTS = {"https": 443, "wss": 443, "http": 80, "ws": 80, "ssh": 22, "git": 9418}


@dataclass(frozen=True)
class Explanation:
    target: str
    run: Section
    decision: Effect
    reason: str
    rule: EgressRule | Guard | None = None
    nearest_miss: EgressRule | Guard | None = None

    def as_json(self) -> dict[str, Any]:
        rules = {"rule": self.rule, "nearest_miss": self.nearest_miss}
        return {
            "target": self.target,
            "as": self.run,
            "decision": self.decision,
            "reason": self.reason,
            **{
                key: rule and rule.model_dump(mode="json") | place(rule.origin) for key, rule in rules.items()
            },
        }


def is_action(target: str) -> bool:
    return bool(_ACTION.fullmatch(target))


def explain_connection(
    policy: Policy, kind: Section, target: str, own_port: Callable[[Address, int], str | None]
) -> Explanation:
    """`own_port` tells why an address and port are the runner's own, or the engine's."""
    decision = decide_egress(policy.egress(kind), *_host_and_port(target))
    effect: Effect = "allow" if decision.allowed else "deny"
    shown, rule = join_authority(decision.host, decision.port), decision.rule
    answer = Explanation(shown, kind, effect, decision.reason, rule, decision.near_miss)
    if not (decision.allowed and rule):
        return answer
    host, port = destination(rule, decision.host, decision.port)
    if (address := as_address(host)) and (refusal := own_port(address, port)):
        return replace(answer, decision="deny", reason=refusal)
    if rule.to:
        remark = f" It goes to {join_authority(host, port)}."
    else:
        remark = "" if address or rule.private else " The proxy refuses it if the name has a private address."
    if rule.credential:
        allowed = " and ".join(["reading", *rule.methods])
        remark += f" Only https passes, for {allowed}, with the credential {rule.credential} added."
    if rule.redirect:
        remark = f" The proxy sends the client on to {rule.redirect}, and connects to nothing."
    elif rule.read_only:
        remark += " It is read-only: only downloads pass."
    for forward in forwards_of(policy.egress(kind)):
        if (forward.host, forward.port) == (decision.host, decision.port):
            remark += f" Inside, 127.0.0.1:{forward.local_port} leads there."
    return replace(answer, reason=answer.reason + remark)


def _host_and_port(target: str) -> tuple[str, int]:
    try:
        if "://" in target:
            url = urlsplit(target)
            return split_authority(url.netloc.rpartition("@")[2], _PORTS.get(url.scheme))
        if target.count(":") > 1 and "[" not in target:
            return normalise_host(target), 443
        return split_authority(target.partition("/")[0], 443)
    except ValueError as error:
        raise UsageError(
            f"The target {without_userinfo(target)!r} {error}. Give HOST:PORT, a URL or SYSTEM:ACTION."
        ) from None


def explain_call(policy: Policy, kind: Section, call: ActionCall) -> Explanation:
    if not (call.bridged and is_bridged(call.action.lower())):
        _require_known(call.action)
    decision = decide_call(policy, call)
    reason = f"{decision.reason.rstrip('.')}."
    if kind != "outer":
        return Explanation(
            call.action, kind, "deny", f"A sub-run has no path to any action. With --as outer, {reason}"
        )
    if decision.effect == "allow" and (unknown := _not_known_here(policy, call)):
        reason += f" A real call still needs approval if {', or if '.join(unknown)}."
    if decision.effect != "deny" and call.action.endswith(":commit") and "branch" in call.params:
        reason += " The default branch, a tag's name and a branch of other people are always refused."
    for guard in policy.guard if decision.effect != "approve" and decision.rule is None else ():
        broad = guard.effect != "allow"
        missed = [key for key in guard.when if not holds(guard, key, call, broad=broad)]
        if missed and names_action(guard, call, broad=broad):
            reason += (
                f" The nearest guard says {guard.effect}, but not for this call's {' and '.join(missed)}."
            )
            return Explanation(call.action, kind, decision.effect, reason, nearest_miss=guard)
    return Explanation(call.action, kind, decision.effect, reason, decision.rule)


def _not_known_here(policy: Policy, call: ActionCall) -> list[str]:
    """What only the repository, the forge or the task can tell."""
    if call.bridged or not writes_to_project(call.action):
        return []
    is_commit, asks = call.action.endswith(":commit"), policy.approvals
    cases = {
        "a held CI or harness file leads to a path": is_commit
        and any("paths" in one.when for one in policy.guard),
        "its branch is special or another task's": is_commit and asks.branches,
        "it holds a secret": asks.secrets,
    }
    return [case for case, can_be in cases.items() if can_be]


def _require_known(action: str) -> None:
    if action not in ACTIONS:
        raise UsageError(f"There is no action {action}. {suggestion(action, ACTIONS)}")
