"""What a receipt says of a task. All of it comes from the event log."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

from runner.base.credentials import masked_command
from runner.base.text import iso_time, one_line
from runner.store.check import Check
from runner.store.events.decisions import (
    FROM_THE_STORE,
    Egress,
    GuardDecided,
    HarnessGiven,
    PolicyRead,
    SandboxMade,
)
from runner.store.events.log import EventLog
from runner.store.events.spending import SpendSettled
from runner.store.events.task import (
    ApprovalUsed,
    ChangesApplied,
    ChangesListed,
    CheckEnded,
    CheckoutOpened,
    PolicyApplied,
    RunEnded,
    RunStarted,
)
from runner.store.task_state import Approval, TaskState
from runner.version import VERSION

Json = dict[str, Any]

_MOST_ROWS = 5000
"""Of hosts, and of actions. The event log has the rest."""


def subjects(task: TaskState, log: EventLog) -> list[Json]:
    trees: dict[str, str] = {}
    for event in log.read(CheckoutOpened, ChangesListed):
        if isinstance(event, CheckoutOpened):
            trees.setdefault(event.path, event.tree)
        elif isinstance(event, ChangesListed) and (run := task.runs.get(event.run)) and run.checkout:
            trees[run.checkout] = event.tree
    return [
        *(
            {"name": f"{push.url} {push.branch}", "digest": {"gitCommit": push.commit}}
            for push in task.pushes
        ),
        *({"name": _name(path), "digest": {"gitTree": tree}} for path, tree in trees.items() if tree),
    ]


def account_of(task: TaskState, log: EventLog) -> Json:
    about = {"id": task.id, "kind": task.request.kind, "agent": task.request.agent, "status": task.status}
    return {
        "task": {**about, "created": iso_time(task.created)},
        "could": _could(task, log),
        "did": _did(task, log),
        "spent": _spent(task, log),
    }


def _name(checkout: str) -> str:
    """Without the host's own part of the path."""
    return "/".join(checkout.split("/")[-3:])


def _could(task: TaskState, log: EventLog) -> Json:
    read, sandboxes = log.read(PolicyRead), log.read(SandboxMade)
    texts = dict.fromkeys(item for policy in read for item in policy.texts.items())
    *earlier, last = _policies_of_runs(log) or [
        PolicyApplied(policy="", digest="", budget_usd=0, daily_usd=0)
    ]
    others = {one.digest: one.policy for one in earlier if one.digest != last.digest}
    return {
        "policy": {"name": last.policy, "digest": last.digest, "widened": last.widened},
        "ceiling": last.ceiling,
        "earlier": [{"name": name, "digest": digest} for digest, name in others.items()],
        "policies": [
            {"name": name, "digest": digest} for name, digest in {(p.policy, p.digest): 0 for p in read}
        ],
        "texts": [{"name": name, "text": text} for name, text in texts],
        "budget_usd": task.budget_usd,
        "images": {made.image_digest: made.image for made in sandboxes},
        "backends": sorted({made.backend for made in sandboxes}),
        "runner": VERSION,
        "claude_code": sorted({ended.claude_code for ended in log.read(RunEnded)} - {""}),
        **({"harness_dirs": harnesses} if (harnesses := _harnesses(log)) else {}),
    }


def _harnesses(log: EventLog) -> list[Json]:
    runs: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for given in log.read(HarnessGiven):
        runs[given.path, given.digest].add(given.run)
    return [{"path": path, "digest": digest, "runs": sorted(ids)} for (path, digest), ids in runs.items()]


def _policies_of_runs(log: EventLog) -> list[PolicyApplied]:
    """Of each start in which an agent or a command ran, or else that of the last start."""
    applied, used = None, []
    for event in log.read(PolicyApplied, RunStarted):
        if isinstance(event, PolicyApplied):
            applied = event
        elif isinstance(event, RunStarted) and applied and event.kind in ("outer", "sub", "exec"):
            used.append(applied)
    return used or ([applied] if applied else [])


def _check(check: Check) -> Json:
    kept = ("tree", "commit", "passed", "verdict", "tests", "unchecked", "exit_code", "baseline", "target")
    facts = {key: getattr(check, key) for key in (*kept, "changed_tests", "is_projects_own")}
    facts["checkout"] = _name(check.checkout)
    if check.former_target:
        facts["former_target"] = check.former_target
    # An error's own words may name the host's paths, and a receipt may be published.
    return facts | {"command": one_line(masked_command(check.command), 2000), "summary": check.public_summary}


def _did(task: TaskState, log: EventLog) -> Json:
    reached, refused = Counter[str](), Counter[str]()
    for decision in log.read(Egress):
        if not decision.reason.endswith(FROM_THE_STORE):
            (reached if decision.allowed else refused)[f"{decision.host}:{decision.port}"] += decision.count
    actions, request, who = _actions(task, log), task.request, task.picked_by
    return {
        "started_by": request.user or (request.heartbeat and f"heartbeat {request.heartbeat}"),
        "instructed_by": sorted(task.instructors - {"", request.user}),
        **({"attached": attached} if (attached := _attached(task)) else {}),
        "hosts_reached": dict(reached.most_common(_MOST_ROWS)),
        "hosts_refused": dict(refused.most_common(_MOST_ROWS)),
        "actions": actions[-_MOST_ROWS:],
        "rows_left_out": sum(max(0, len(rows) - _MOST_ROWS) for rows in (reached, refused, actions)),
        "approvals": [_approval(approval) for approval in task.approvals.values()],
        "checks": [_check(one.check) | ({"by": one.by} if one.by else {}) for one in log.read(CheckEnded)],
        "checked_tree": task.check.tree if task.check else None,
        **({"picked": {"checkout": _name(task.best), "user": who.user}} if task.best and who else {}),
        "pushes": [asdict(push) | {"checkout": _name(push.checkout)} for push in task.pushes],
        "applied": [
            {"tree": one.tree, "offered": one.offered or one.tree, "to": one.to, "user": one.who.user}
            for one in log.read(ChangesApplied)
        ],
    }


def _attached(task: TaskState) -> list[Json]:
    return [
        {"user": run.attached_by, "from": iso_time(run.started), "to": run.ended and iso_time(run.ended)}
        for run in task.runs.values()
        if run.attached_by
    ]


def _actions(task: TaskState, log: EventLog) -> list[Json]:
    rows: list[Json] = []
    held: dict[str, Json] = {}
    for event in log.read(GuardDecided, ApprovalUsed):
        if isinstance(event, GuardDecided):
            row = {
                "action": event.action,
                "project": event.project,
                "effect": event.effect,
                "guard": event.rule,
            }
            rows.append(row | {"at": iso_time(event.at)})
            if event.effect == "approve":
                held[event.action] = rows[-1]
        elif isinstance(event, ApprovalUsed):
            approval = task.approvals.get(event.id)
            if approval and approval.approved and approval.action in held:
                held[approval.action] |= {"approval": approval.id, "approver": str(approval.decider)}
    return rows


def _approval(approval: Approval) -> Json:
    facts = {key: getattr(approval, key) for key in ("id", "action", "project", "tree", "approved", "others")}
    who = approval.decider
    return facts | {"user": who and who.user, "claimed": who and one_line(who.claimed)}


def _spent(task: TaskState, log: EventLog) -> Json:
    models: defaultdict[str, Json] = defaultdict(
        lambda: {"usd": 0.0, "estimated_usd": 0.0, "tokens": Counter()}
    )
    for spend in log.read(SpendSettled):
        model = models[spend.model or "unknown"]
        model["tokens"].update(spend.tokens)
        for key in ("usd", "estimated_usd")[: 1 + spend.estimated]:
            model[key] = round(model[key] + spend.usd, 9)
    total = {"total_usd": task.total_usd} if task.kin_usd else {}
    return {"usd": task.cost_usd, **total, "estimated_usd": task.estimated_usd, "by_model": models}
