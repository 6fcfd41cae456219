"""A task and an approval, as `--json` and the HTTP API give them. The OpenAPI document is made from these."""

from dataclasses import asdict, dataclass
from typing import Any

from runner.base.text import iso_time
from runner.store import task_state
from runner.store.approval_context import needs_for
from runner.store.push_order import PushOrder, PushStatus
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskKind
from runner.store.task_state import TaskState
from runner.views.results import CheckResult, CodeResult, TaskResult, check_result, code_fields, task_fields

Json = dict[str, Any]


@dataclass
class PushState:
    """The latest push that a person has asked for. `held` waits for the approval with `approval_id`."""

    status: PushStatus
    branch: str
    error: str | None
    approval_id: str | None


@dataclass(frozen=True, kw_only=True)
class Task(TaskResult):
    """A task and its result so far."""

    kind: TaskKind
    agent: str
    text: str
    parent: str | None
    user: str | None
    created: str
    checkouts: list[str]
    requests: list[str]
    push: PushState | None


@dataclass(frozen=True, kw_only=True)
class CodeTask(Task, CodeResult):
    """A `code` task, with its changes and the host's check."""


@dataclass
class Approval:
    """A call that a guard has held back."""

    id: str
    task: str
    action: str
    params: Json
    status: str
    reason: str
    project: str | None
    member: str | None
    tree: str | None
    check: CheckResult | None
    diff: str
    harness: list[Json]
    expires: str
    others: bool
    decided_by: str | None
    decided_at: str | None
    user: str | None
    claimed: str | None
    needs: str | None
    """What a person must still do for the call to be made."""


def task_row(task: TaskState) -> Json:
    request = task.request
    shape, result = (CodeTask, code_fields(task)) if request.kind == "code" else (Task, task_fields(task))
    row = shape(
        **result,
        requests=list(task.requests.values()),
        push=_push(task, task.push_order) if task.push_order else None,
        kind=request.kind,
        agent=request.agent,
        text=request.text,
        parent=request.parent,
        user=request.user or None,
        created=iso_time(task.created),
        checkouts=list(task.checkouts),
    )
    return vars(row) | {"push": row.push and vars(row.push)}


def _push(task: TaskState, order: PushOrder) -> PushState:
    """Replies go on to a new branch once the pull request of the first has ended."""
    branch = task.pushes[-1].branch if order.status == "done" and task.pull_branch and task.pushes else None
    approval = order.approval if order.status == "held" else None
    return PushState(
        status=order.status, branch=branch or order.branch, error=order.error or None, approval_id=approval
    )


def approval_fields(record: TaskRecord, approval: task_state.Approval) -> Json:
    check, who = record.fold().check_of(approval.tree), approval.decider
    row = Approval(
        id=approval.id,
        task=record.id,
        action=approval.action,
        params=dict(approval.params),
        status=approval.status,
        reason=approval.reason,
        project=approval.project,
        member=approval.member,
        tree=approval.tree,
        check=check_result(record.id, check) if check else None,
        diff=record.diff(approval.id),
        harness=list(map(dict, approval.harness)),
        expires=iso_time(approval.expires),
        decided_by=approval.decided_by,
        user=who.user if who else None,
        claimed=who.claimed if who else None,
        others=approval.others,
        needs=needs_for(record.fold(), approval) or None,
        decided_at=iso_time(approval.decided_at) if approval.decided_at else None,
    )
    return asdict(row)
