"""Judges what a sandbox reports of its own limits and kernel, before its command starts."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from runner.base.errors import SandboxError
from runner.config.backends import Limit
from runner.policy.tables import Limits
from runner.wall.spec import SandboxSpec

Facts = Mapping[str, str]

FACTS_SCRIPT = Path(__file__).with_name("facts.sh")
_GVISOR = re.compile(r"gvisor|Sun Jan 10 15:06:54 PST 2016", re.IGNORECASE)


def parse_facts(text: str) -> dict[str, str]:
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


def held(facts: Facts) -> dict[Limit, float]:
    """What its control groups hold it to, of either version. A limit that is not shown is left out."""
    quota, _, period = facts.get("cpu.max", "").partition(" ")
    shown: dict[Limit, str] = {
        "memory": facts.get("memory.max") or facts.get("memory.limit_in_bytes", ""),
        "cpus": quota or facts.get("cpu.cfs_quota_us", ""),
        "pids": facts.get("pids.max", ""),
    }
    per = {"cpus": amount(period or facts.get("cpu.cfs_period_us", "100000"))}
    return {name: amount(text) / per.get(name, 1) for name, text in shown.items() if text}


def amount(text: str) -> float:
    return int(text) if text.isdecimal() else float("inf")


def unenforced(facts: Facts, limits: Limits, vouched: Collection[Limit] = ()) -> list[Limit]:
    """`vouched` are taken on the platform's word where the sandbox cannot see them."""
    seen = {} if _GVISOR.search(facts.get("kernel", "")) else held(facts)
    # The kernel takes no less than a hundredth of a CPU.
    wanted: dict[Limit, float] = {"memory": limits.memory, "cpus": limits.cpus + 0.01, "pids": limits.pids}
    return [
        name for name, most in wanted.items() if (seen[name] > most if name in seen else name not in vouched)
    ]


def require_confined(
    facts: Facts, spec: SandboxSpec, accepted: Collection[Limit], vouched: Collection[Limit], cause: str
) -> None:
    if spec.runtime == "runsc" and not _GVISOR.search(facts.get("kernel", "")):
        raise SandboxError(
            "The policy asks for gVisor, and the sandbox started without it. "
            "Install it, or change the policy."
        )
    if missing := [name for name in unenforced(facts, spec.limits, vouched) if name not in accepted]:
        raise SandboxError(
            f"The sandbox is not held to its limit on {' and '.join(missing)}. {cause} "
            f"To run without, add {', '.join(missing)} to `accept_unenforced` in the settings."
        )
