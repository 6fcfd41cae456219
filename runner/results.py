"""What is reported of a task: the Python API's results, and the same fields as JSON."""

from dataclasses import asdict, dataclass
from typing import Any

from runner.record.model import Approval, ChangeLists, Status, TaskState
from runner.record.store import TaskRecord
from runner.text import iso_time


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    task: str
    """The task's id."""
    status: Status
    result: str
    """The report."""
    cost_usd: float
    """As the gateway metered it."""
    turns: int
    error: str | None
    question: str | None
    """What a blocked or escalated task asks."""
    approvals: tuple[str, ...]
    """The ids of those that wait for a person."""
    refused_hosts: tuple[str, ...]
    """Each as `host:port`."""


@dataclass(frozen=True, kw_only=True)
class CodeResult(TaskResult):
    checkout: str | None
    """The host path. Pass it as `repo` to go on there."""
    changed_files: tuple[str, ...]
    deleted: tuple[str, ...]
    hidden: tuple[str, ...]
    """New files that a new ignore rule keeps out of the lists."""
    problems: tuple[str, ...]
    """Why the change cannot be applied or committed as it is."""
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ExecResult(CodeResult):
    exit_code: int | None
    """None where the command never started or was ended by the runner."""
    stdout: bytes
    stderr: bytes
    truncated: bool
    """Whether either stream was longer than the 16 MiB that are kept."""


def task_fields(state: TaskState) -> dict[str, Any]:
    return {
        "task": state.id,
        "status": state.status,
        "result": state.outcome.result,
        "cost_usd": state.cost_usd,
        "turns": state.turns,
        "error": state.outcome.error,
        "question": state.outcome.question,
        "approvals": tuple(approval.id for approval in state.pending_approvals),
        "refused_hosts": tuple(sorted(state.refused_hosts)),
    }


def code_fields(state: TaskState) -> dict[str, Any]:
    changes = next((run.changes for run in reversed(state.runs.values()) if run.changes), ChangeLists())
    return {**task_fields(state), "checkout": next(iter(state.checkouts), None), **asdict(changes)}


def exit_code(state: TaskState) -> int | None:
    return next((run.exit_code for run in state.runs.values() if run.kind == "exec"), None)


def task_row(task: TaskState) -> dict[str, Any]:
    request = task.request
    return {
        **task_fields(task),
        "kind": request.kind,
        "agent": request.agent,
        "text": request.text,
        "parent": request.parent,
        "created": iso_time(task.created),
        "checkouts": task.checkouts,
    }


def approval_fields(record: TaskRecord, approval: Approval) -> dict[str, Any]:
    return {
        "id": approval.id,
        "task": record.id,
        "action": approval.action,
        "params": approval.params,
        "status": approval.status,
        "reason": approval.reason,
        "project": approval.project,
        "member": approval.member,
        "tree": approval.tree,
        "diff": record.diff(approval.id),
        "harness": approval.harness,
        "expires": iso_time(approval.expires),
        "decided_by": approval.decided_by,
        "decided_at": approval.decided_at and iso_time(approval.decided_at),
    }
