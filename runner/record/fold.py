"""A task's state as a fold of its event log. Unknown events and fields are passed over."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from runner.record.events import Event, EventCursor, EventLog
from runner.record.model import Approval, ChangeLists, Check, Outcome, RunState, TaskRequest, TaskState

T = TypeVar("T")


class TaskFold:
    """Follows one log; each call of `state` reads only the events that are new."""

    def __init__(self, task: str, log: EventLog) -> None:
        self._task = task
        self._cursor = EventCursor(log)
        self._state: TaskState | None = None

    def state(self) -> TaskState | None:
        """None until the task's first event is written."""
        for event in self._cursor.new():
            if self._state:
                _apply(self._state, event)
            elif event.type == "task_created":
                queued = bool(event.data.get("queued"))
                outcome = Outcome("queued" if queued else "running")
                self._state = TaskState(
                    self._task, _build(TaskRequest, event.data), event.at, outcome, queued
                )
        return self._state


def _build(kind: type[T], data: Mapping[str, Any], **more: Any) -> T:
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    known = {
        key: tuple(value) if isinstance(value, list) else value for key, value in data.items() if key in names
    }
    return kind(**known, **more)


def _apply(task: TaskState, event: Event) -> None:
    data = event.data
    match event.type:
        case "task_started":
            task.outcome, task.started, task.ended = Outcome("running"), event.at, None
            task.starts += 1
            task.stop_requested = task.resume_requested = False
        case "policy_applied":
            task.policy, task.policy_digest = data["policy"], data["digest"]
            task.budget_usd, task.daily_usd = data["budget_usd"], data["daily_usd"]
        case "task_ended":
            task.outcome, task.ended = _build(Outcome, data), event.at
            for run in task.runs.values():
                if run.ended is None:
                    run.status, run.ended, run.error = "lost", event.at, task.outcome.error
        case "stop_requested":
            task.stop_requested, task.resume_requested = True, False
        case "resume_requested":
            task.resume_requested = True
        case "question_answered":
            task.answer, task.answered = data["answer"], event.at
        case "limits_changed":
            task.request = replace(task.request, budget_usd=data["budget_usd"], max_turns=data["max_turns"])
        case "notice":
            task.notices.append(data["text"])
        case "checkout_opened" if data["path"] not in task.checkouts:
            task.checkouts.append(data["path"])
        case "spend_settled":
            task.cost_usd = round(task.cost_usd + data["usd"], 9)
            if spender := task.runs.get(data["account"]):
                spender.cost_usd = round(spender.cost_usd + data["usd"], 9)
        case "run_started":
            run = _build(RunState, data, id=data["run"], started=event.at)
            # A new dict, here and for approvals, since another thread may be going through the old one.
            task.runs = {**task.runs, run.id: run}
            if run.kind == "sub":
                task.current_checks.pop(run.checkout or "", None)
            if run.session and run.parent is None:
                task.answer = None
        case "run_ended" | "changes_listed" | "egress" if data["run"] in task.runs:
            _apply_to_run(task.runs[data["run"]], event)
        case "check_ended":
            task.checks.append(_build(Check, data))
            task.current_checks[data["checkout"]] = task.checks[-1]
        case "approval_requested":
            task.approvals = {**task.approvals, data["id"]: _build(Approval, data, requested=event.at)}
        case "approval_decided" if approval := task.approvals.get(data["id"]):
            approval.approved, approval.comment = data["approved"], data["comment"]
            approval.decided_by, approval.decided_at = data["by"], event.at
        case "approval_used" if approval := task.approvals.get(data["id"]):
            approval.used = True


def _apply_to_run(run: RunState, event: Event) -> None:
    data = event.data
    match event.type:
        case "run_ended":
            run.status, run.result, run.error = data["status"], data["result"], data["error"]
            run.turns, run.tool_calls, run.ended = data["turns"], data["tool_calls"], event.at
            run.exit_code = data.get("exit_code")
        case "changes_listed":
            run.changes = _build(ChangeLists, data)
        case "egress" if not data["allowed"]:
            run.refused_hosts[f"{data['host']}:{data['port']}"] += data.get("count", 1)
