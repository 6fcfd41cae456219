"""The effective policy: what it states, its defaults, and what the runs make of it."""

from collections.abc import Collection
from typing import Any, get_args

from runner.base.credentials import masked
from runner.claude.launch import base_env
from runner.config.forges import FORGES
from runner.policy.catalog import ACTIONS, has_project, writes_to_project
from runner.policy.globs import may_overlap
from runner.policy.guards import ActionCall, decide_guard, names_action
from runner.policy.tables import MAX_TURNS, Guard, Policy, RunKind
from runner.providers.credential import placeholder_env
from runner.wall.environment import build_environment
from runner.wall.indexes import client_setup
from runner.wall.layout import mount_table


def environment(policy: Policy, kind: RunKind, *, own_ca: bool = False) -> dict[str, str]:
    rules = policy.run(kind)
    return build_environment(
        kind,
        client_setup(kind, rules, {}).env,
        {**base_env(), **placeholder_env(None)},
        own_ca=own_ca or any(rule.ends_tls for rule in rules.egress),
    )


def effective(
    policy: Policy,
    *,
    forge: str | None = None,
    project: str | None = None,
    servers: Collection[str] = (),
    own_ca: bool = False,
) -> dict[str, Any]:
    """The policy's own keys with defaults filled in, and beside them what follows from them."""
    shown = policy.model_dump(mode="json", exclude={"origins", "texts"})
    for kind in get_args(RunKind):
        run, inside = policy.run(kind), environment(policy, kind, own_ca=own_ca)
        shown[kind] |= {
            "turns": {"default": run.turns(None), "most": run.turns(MAX_TURNS)},
            "env": {name: masked(name, value) for name, value in run.env.items()},
            "environment": {
                name: masked(name, value) if name in run.env else value
                for name, value in sorted(inside.items())
            },
            "mounts": [
                {"target": row.target, "writable": row.writable, "what": row.what}
                for row in mount_table(kind, policy)
            ],
            "actions": _actions(policy, project, forge, servers) if kind == "outer" else [],
        }
    return {**shown, "digest": policy.digest, "sources": policy.origins, "in_reach": in_reach(policy)}


def _actions(
    policy: Policy, project: str | None, forge: str | None, servers: Collection[str]
) -> list[dict[str, Any]]:
    """For each action: the decision on a plain call, and the guards that can change it."""
    rows = []
    for action in ACTIONS:
        system = action.partition(":")[0]
        if project and system in FORGES and system != forge:
            continue
        call = ActionCall(
            action,
            {},
            project if has_project(action) else None,
            forge or (system if system in FORGES else None),
        )
        guards = [guard for guard in policy.guard if guard.when and names_action(guard, call, broad=True)]
        rows.append(_row(policy, call, [guard for guard in guards if guard.effect != "allow"]))
    for server in servers:
        guards = [guard for guard in policy.guard if may_overlap(guard.action, f"{server}:*")]
        rows.append(_row(policy, ActionCall(f"{server}:*", {}, bridged=True), guards))
    return rows


def _row(policy: Policy, call: ActionCall, guards: list[Guard]) -> dict[str, Any]:
    decision = decide_guard(policy.guard, call)
    settled = decision.rule is not None and decision.effect == "deny"
    keys = ["branches"] * call.action.endswith(":commit") + ["secrets"] * writes_to_project(call.action)
    asking = [key for key in keys if getattr(policy.approvals, key) and not call.bridged]
    return {
        "action": call.action,
        "decision": decision.effect,
        "rule": decision.rule.origin if decision.rule else None,
        "unless": [
            {"decision": guard.effect, "rule": guard.origin}
            for guard in guards
            if guard.effect != decision.effect and not settled
        ]
        + [
            {"decision": "approve", "rule": f"approvals.{key}"}
            for key in asking
            if decision.effect == "allow"
        ],
    }


def in_reach(policy: Policy) -> list[str]:
    """What a repository can do once it has taken over its sub-run."""
    sub, usd = policy.sub, policy.budget.limit(None)
    hosts = ", ".join(dict.fromkeys(rule.host for rule in sub.egress if not rule.read_only))
    read = ", ".join(dict.fromkeys(rule.host for rule in policy.egress("setup") if rule.read_only))
    private = ", ".join(
        dict.fromkeys(rule.to or rule.host for rule in policy.egress("setup") if rule.private or rule.to)
    )
    of_setup = ", ".join(dict.fromkeys(rule.host for rule in policy.setup.egress if not rule.read_only))
    lent = ", ".join(dict.fromkeys(rule.credential for rule in policy.egress("setup") if rule.credential))
    amount = "any amount" if usd is None else f"up to ${usd:g}"
    code = {
        "full": "Run its hooks and MCP servers at once, and so any code, inside the sandbox.",
        "instructions": "Instruct the model, and so run any code inside the sandbox.",
        "none": "Run any code inside the sandbox once the model builds or tests it.",
    }
    lines = [
        code[sub.harness],
        "Change its checkout. What is committed runs in the forge's CI, edited tests included.",
        "Word the sub-run's report, which the outer run reads and may act on.",
        f"Send all that it can read to the model, and spend {amount}.",
        hosts and f"Send all that it can read to: {hosts}.",
        read and f"Download from these hosts, which see what it asks for: {read}.",
        of_setup and f"In its setup, before any agent, send its baseline to: {of_setup}.",
        lent and f"Use these credentials, without seeing them: {lent}.",
        private and f"Connect into your private network: {private}.",
        policy.models.provider_tools
        and f"Reach any host through the provider: {', '.join(policy.models.provider_tools)}.",
        "Read the task's other checkouts, and write its project's wiki pages, which later tasks read."
        if sub.home == "shared"
        else "Read its project's pages of the wiki, and the checkouts that the outer run names in also_read.",
        sub.env and f"Read the variables {', '.join(sub.env)}.",
        "Attack gVisor, which stands between it and the host's kernel."
        if policy.runtime == "runsc"
        else 'Attack the host\'s kernel, which it shares. runtime = "runsc" puts gVisor between them.',
    ]
    return [line for line in lines if isinstance(line, str) and line]
