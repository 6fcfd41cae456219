"""What an edit opens where a policy meets a project's: as a `--policy` over it, or as the project's.

By itself a policy may allow the same before and after, and still hold the other one back no longer.
"""

from collections.abc import Iterator

from runner.policy.cover import reaches_out
from runner.policy.tables import EgressRule, Guard, Limits, Policy

_LOOSEST = {"sub.harness": "full", "sub.home": "shared"}
_BOUNDS = (*_LOOSEST, "sub.max_turns", "sub.egress", *(f"sub.limits.{key}" for key in Limits.model_fields))


def dropped_bounds(base: Policy, other: Policy) -> Iterator[tuple[str, str]]:
    """The keys by which `base` alone tightens a project's policy, each with its origin."""
    for key in _BOUNDS:
        if key in base.origins and key not in other.origins and base.value(key) != _LOOSEST.get(key):
            yield key, base.origins[key]
    if "setup.egress" in base.origins and not other.origins.keys() & {"sub.egress", "setup.egress"}:
        yield "setup.egress", base.origins["setup.egress"]


def as_bounds(rules: tuple[EgressRule, ...]) -> list[EgressRule]:
    """A bound admits a host and a port. The project's own rule says where they lead."""
    return [rule.model_copy(update={"private": True, "to": None}) for rule in rules]


def before_any_checkout(policy: Policy) -> list[Guard]:
    """Those of a project's guards that hold for all calls of an agent that has the project."""
    return [guard for guard in policy.guard if guard.effect != "allow" and reaches_out(guard, is_open=False)]
