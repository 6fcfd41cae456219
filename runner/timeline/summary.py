"""The timeline as JSON, for `covey show --json`. The steps are in `covey logs --json`."""

from dataclasses import asdict
from typing import Any

from runner.store.events.event import Event
from runner.store.run_state import ChangeLists
from runner.store.task_state import Approval
from runner.timeline.parts import Block, Timeline
from runner.views.results import tries_of

_OF_A_MEMBER = ("id", "name", "supervisor", "role", "status", "health", "cost_usd", "budget_usd")


def summary(timeline: Timeline) -> dict[str, Any]:
    task, decisions = timeline.task, timeline.decisions
    return {
        "task": task.id,
        "status": task.status,
        "result": task.outcome.result,
        "error": task.outcome.error,
        "question": task.outcome.question,
        "cost_usd": task.cost_usd,
        "total_usd": task.total_usd,
        "budget_usd": task.budget_usd,
        "turns": task.turns,
        "kind": task.request.kind,
        "agent": task.request.agent,
        "text": task.request.text,
        "created": task.created,
        "ended": task.ended,
        "policy": task.policy,
        "policy_digest": task.policy_digest,
        "ceiling": task.ceiling,
        "widened": task.widened,
        "user": task.request.user or None,
        "receipt": task.receipt,
        "replies": [{**asdict(who), "text": text} for who, text in task.conversation],
        "requests": list(task.requests.values()),
        "tries": tries_of(task),
        "checkouts": task.checkouts,
        "notices": task.notices,
        "runs": [_run(block) for block in timeline.blocks.values()],
        "checks": [asdict(check) | {"summary": check.summary} for check in task.checks],
        "members": [{name: getattr(member, name) for name in _OF_A_MEMBER} for member in timeline.members],
        "egress": [_decision(decision) for decision in decisions.egress],
        "refused_hosts": dict(sorted(task.refused_hosts.items())),
        "guards": [_decision(decision) for decision in decisions.guards],
        "actions": [_decision(ending) for ending in decisions.actions],
        "model_refusals": [_decision(refusal) for refusal in decisions.model_refusals],
        "approvals": [_approval(approval) for approval in task.approvals.values()],
    }


def _decision(event: Event) -> dict[str, Any]:
    """Programs read this, so `run` stays a string also for `covey code`, which has no outer run."""
    shown = asdict(event)
    shown.pop("cause", None)
    return shown | {"run": shown["run"] or ""}


def _run(block: Block) -> dict[str, Any]:
    names = (
        *("id", "kind", "parent", "member", "assignment", "dir", "checkout", "status", "result", "error"),
        *("turns", "tool_calls", "cost_usd", "started", "ended", "policy", "policy_digest"),
        *(("harness_dir", "harness_digest") if block.run.harness_dir else ()),
    )
    return {name: getattr(block.run, name) for name in names} | asdict(block.run.changes or ChangeLists())


def _approval(approval: Approval) -> dict[str, Any]:
    names = (
        *("id", "action", "params", "project", "member", "reason", "harness", "status"),
        *("requested", "expires", "approved", "decided_by", "decided_at", "comment"),
    )
    who = approval.decider
    return {name: getattr(approval, name) for name in names} | {
        "user": who and who.user,
        "claimed": who and who.claimed,
    }
