"""Whether a prepared call may go ahead: the guards first, then a person where they ask for one."""

import hashlib
import json
from dataclasses import asdict, replace
from functools import partial

from runner.base.credentials import secrets_in_command
from runner.base.errors import RefusedError, UsageError
from runner.base.sending import witness
from runner.base.threads import in_thread
from runner.checkout.changes.preview import diff_to_approve
from runner.checkout.core.limits import MAX_DIFF_BYTES
from runner.checkout.core.source import Veto
from runner.permission.call import Caller, Plan, never
from runner.permission.judge import Judge
from runner.permission.secrets import Search, known_values
from runner.policy.catalog import writes_to_project
from runner.policy.guards import ActionCall, Concern, GuardDecision, held_paths
from runner.runs.coauthors import note_coauthors
from runner.runs.reads import inherit_reads
from runner.store import approvals
from runner.store.task_state import Approval

_MAX_HARNESS_ROWS = 500
_NOT_PUBLISHED = ("checkout_path", "project", "on", "check")
_UNLISTED = "it is not public, and this task comes from a trigger. Make it one of `triggers.projects`"


class Denied(RefusedError):
    """A guard or a person said no."""


class Pending(RefusedError):
    def __init__(self, approval_id: str, action: str) -> None:
        super().__init__(f"{action} waits for approval. Review it with `covey approvals {approval_id}`.")
        self.approval_id = approval_id
        self.correlation_key = f"approval:{approval_id}"


async def require_permission(caller: Caller, action: str, plan: Plan, *, bridged: bool = False) -> None:
    """Raises Denied or Pending. If it returns, the call's approval is used up.

    What the caller sends from then on is recorded under that approval.
    """
    used = await in_thread(lambda: require_permission_now(caller, action, plan, bridged=bridged))
    is_write = writes_to_project(action)
    witness.set(partial(approvals.note_write, caller.task.record, used) if used and is_write else None)


def require_permission_now(caller: Caller, action: str, plan: Plan, *, bridged: bool = False) -> str | None:
    """As `require_permission`, but it blocks. Gives the id of the approval that it has used."""
    if plan.is_done:
        return None
    if plan.checkout:
        inherit_reads(caller.task, plan.checkout)
        note_coauthors(caller.task.record, plan.checkout)
    search = (
        search_for_secrets(caller.judge, plan) if writes_to_project(action) and not bridged else Search({})
    )
    if search.concern:
        plan = replace(plan, concerns=(*plan.concerns, Concern("secrets", search.concern)))
    decision = caller.judge.decide(call_of(caller, action, plan, bridged=bridged), search.masked)
    if decision.effect == "deny":
        raise Denied(decision.reason)
    approval = None
    if decision.effect == "approve":
        fingerprint = _fingerprint(caller, action, plan)
        # Of these, the host cannot tell whether a call that was cut off has had its effect.
        can_go_on = not (bridged or action.startswith("covey:"))
        approval = approvals.take(caller.task.record, fingerprint, can_go_on=can_go_on) or _ask(
            caller, action, plan, fingerprint, decision, search
        )
        if approval.status == "denied":
            raise Denied(f"{approval.decided_by} denied this call. {approval.comment}".strip())
        if approval.status != "used":
            raise Pending(approval.id, action)
    if plan.project and not writes_to_project(action):
        for project in (plan.project, *plan.reads.values()):
            caller.task.note_read(project)
    return approval.id if approval else None


def call_of(caller: Caller, action: str, plan: Plan, *, bridged: bool = False) -> ActionCall:
    call = caller.judge.call(action, plan.params, plan.project, plan.paths)
    return replace(call, bridged=bridged, links=plan.links, concerns=plan.concerns, reads=plan.reads)


def judge(caller: Caller, action: str, plan: Plan, *, bridged: bool = False) -> GuardDecision:
    """It blocks."""
    return caller.judge.decide(call_of(caller, action, plan, bridged=bridged))


def submodule_guard(caller: Caller) -> Veto:
    """A submodule that is a project is fetched only where `git:checkout` of that project could be."""

    def veto(project: str | None, commit: str) -> str | None:
        if project is None:
            return _UNLISTED if caller.task.record.fold().request.scope else None
        if not (why := objection(project, commit)):
            caller.task.note_read(project)
        return why

    def objection(project: str, commit: str) -> str | None:
        if project not in caller.projects:
            is_agents = project in caller.task.settings.projects_of(caller.task.agent)
            return f"it is a project that this {'task' if is_agents else 'agent'} may not use"
        decision = judge(caller, "git:checkout", Plan(never, {"project": project, "ref": commit}, project))
        if decision.effect == "approve":
            granted = (one for one in caller.task.record.fold().approvals.values() if one.approved)
            if any(one.project == project and one.action.endswith(":checkout") for one in granted):
                return None
            return f"{decision.reason}. Once a checkout of {project} is approved, check this one out afresh"
        return decision.reason if decision.effect == "deny" else None

    return veto


def _fingerprint(caller: Caller, action: str, plan: Plan) -> str:
    baseline = plan.checkout.baseline if plan.checkout else None
    call = [caller.member, action, plan.params, plan.project, baseline, plan.tree]
    # An approval that was given before the policy asked for someone else does not count.
    call += ["others"] * _needs_others(caller, plan)
    return hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()


def _needs_others(caller: Caller, plan: Plan) -> bool:
    return any(caller.judge.policy_for(one).approvals.others for one in (plan.project, *plan.reads.values()))


def search_for_secrets(judge: Judge, plan: Plan) -> Search:
    """Of all that the call would publish. The variables of any of the agent's projects may have come here."""
    settings = judge.settings
    try:
        policies = [judge.policy_for(name) for name in {plan.project, *judge.held} if name]
    except UsageError:
        policies = []  # The judge denies the call, and says why.
    runs = (run for policy in (judge.policy, *policies) for run in (policy.outer, policy.sub))
    variables = [pair for owner in (*runs, *settings.projects.values()) for pair in owner.env.items()]
    commands = " ".join(f"{one.setup or ''} {one.check or ''}" for one in settings.projects.values())
    search = Search(known_values([*settings.secrets(), *secrets_in_command(commands)], variables))
    for name, value in plan.params.items():
        if isinstance(value, str) and name not in _NOT_PUBLISHED:
            search.in_text(f"its {name}", value)
    if plan.checkout and plan.commit:
        search.in_commit(plan.checkout.git, plan.commit)
    return search


def _diff(caller: Caller, action: str, plan: Plan, search: Search) -> str:
    if not (plan.checkout and plan.tree):
        return ""
    guards, against = (
        caller.judge.policy_for(plan.project).guard,
        plan.against or {"": plan.checkout.baseline},
    )
    # The approver must get to see these, however large the rest is.
    first = [path for path, _ in held_paths(guards, call_of(caller, action, plan))]
    first += [hit.where.rpartition(":")[0] for hit in search.hits]
    parts = []
    for heading, old in against.items():
        text = diff_to_approve(plan.checkout, old, plan.tree, MAX_DIFF_BYTES // len(against), first)
        parts.append(f"{approvals.SECTION}{heading}\n{text}" if len(against) > 1 else text)
    diff = "".join(parts)
    if search.gave_up:  # What is shown is little, and can be searched by itself.
        search = Search(search.known, [*search.hits])
        search.in_text("the diff", diff)
    return str(search.masked(diff))


def _ask(
    caller: Caller, action: str, plan: Plan, fingerprint: str, decision: GuardDecision, search: Search
) -> Approval:
    from runner.environments.resolve import executables  # Detection is slow to load for every command.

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
        _diff(caller, action, plan, search),
        caller.task.settings.approval_expiry,
        action=action,
        params=search.masked(plan.params),
        reason=decision.reason,
        member=caller.member,
        project=plan.project,
        tree=plan.tree,
        harness=tuple(rows),
        by_hand=caller.by_hand,
        others=_needs_others(caller, plan),
    )
