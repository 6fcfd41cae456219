"""Whether a prepared call may go ahead: the guards first, then a person where they ask for one."""

import hashlib
import json
from dataclasses import asdict, dataclass

from runner.actions.base import Caller, Plan
from runner.base.errors import UsageError
from runner.checkout.changes.lists import preview_diff
from runner.environments.resolve import executables
from runner.policy.guards import Call, GuardDecision, decide_guard, holds
from runner.policy.resolve import sub_policy
from runner.runs.sub_run import MAX_DIFF_BYTES
from runner.store import approvals
from runner.store.events.decisions import Guard
from runner.store.task_state import Approval

_MAX_HARNESS_ROWS = 500


@dataclass(frozen=True)
class Denied:
    reason: str


@dataclass(frozen=True)
class Pending:
    approval_id: str

    @property
    def correlation_key(self) -> str:
        return f"approval:{self.approval_id}"


def objection(caller: Caller, action: str, plan: Plan, *, bridged: bool = False) -> Denied | Pending | None:
    """Why the call may not go ahead. None means that it may, and uses up its approval. It blocks."""
    decision = judge(caller, action, plan, bridged=bridged)
    if decision.effect == "allow":
        return None
    if decision.effect == "deny":
        return Denied(decision.reason)
    fingerprint = _fingerprint(caller, action, plan)
    approval = approvals.take(caller.task.record, fingerprint) or _ask(
        caller, action, plan, fingerprint, decision
    )
    if approval.status == "used":
        return None
    if approval.status == "denied":
        return Denied(f"{approval.decided_by} denied this call. {approval.comment}".strip())
    return Pending(approval.id)


def judge(caller: Caller, action: str, plan: Plan, *, bridged: bool = False) -> GuardDecision:
    """The decision of the agent's and the project's guards together, logged."""
    task = caller.task
    project = task.settings.projects.get(plan.project or "")
    call = Call(action, plan.params, plan.project, project.forge if project else None, plan.paths, bridged)
    try:
        decision = decide_guard(sub_policy(task.settings, task.policy, plan.project).guard, call)
    except UsageError as error:
        decision = GuardDecision(
            "deny", None, f"The rules for this call cannot be read, so it is denied: {error}"
        )
    task.record.log.append(
        Guard(
            run=caller.run,
            action=action,
            project=plan.project,
            effect=decision.effect,
            rule=decision.rule.origin if decision.rule else None,
            reason=decision.reason,
        )
    )
    return decision


def _fingerprint(caller: Caller, action: str, plan: Plan) -> str:
    baseline = plan.checkout.baseline if plan.checkout else None
    call = [caller.member, action, plan.params, plan.project, baseline, plan.tree]
    return hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()


def _guarded(caller: Caller, plan: Plan) -> list[str]:
    """The paths that a guard names, which the approver must get to see."""
    guards = sub_policy(caller.task.settings, caller.task.policy, plan.project).guard
    on_paths = [guard for guard in guards if guard.effect == "approve" and "paths" in guard.when]
    calls = (Call("git:commit", {}, paths=(path,)) for path in plan.paths)
    return [
        call.paths[0] for call in calls if any(holds(guard, "paths", call, broad=True) for guard in on_paths)
    ]


def _ask(caller: Caller, action: str, plan: Plan, fingerprint: str, decision: GuardDecision) -> Approval:
    checkout = plan.checkout
    harness = executables(caller.task.settings, checkout) if checkout and plan.runs_harness else []
    rows = [asdict(piece) for piece in harness[:_MAX_HARNESS_ROWS]]
    if left_out := len(harness) - len(rows):
        rows.append(
            {"kind": "more", "file": "", "line": 0, "command": f"{left_out} more; see `covey harness`"}
        )
    return approvals.request(
        caller.task.record,
        fingerprint,
        preview_diff(checkout, plan.tree, MAX_DIFF_BYTES, _guarded(caller, plan))
        if checkout and plan.tree
        else "",
        caller.task.settings.approval_expiry,
        action=action,
        params=plan.params,
        reason=decision.reason,
        member=caller.member,
        project=plan.project,
        tree=plan.tree,
        harness=tuple(rows),
    )
