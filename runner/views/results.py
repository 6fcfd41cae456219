"""What is reported of a task: the Python API's results, and the same fields as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from runner.base.errors import RefusedError
from runner.base.verdicts import Verdict
from runner.store.check import Check
from runner.store.run_state import ChangeLists
from runner.store.task_state import Status, TaskState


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
    notices: tuple[str, ...] = ()
    """What the runner told the user on the way, such as a hook that failed."""
    estimated_usd: float = 0.0
    """The part of `cost_usd` that is a bound, for requests whose usage the provider never reported."""
    total_usd: float = 0.0
    """With the tasks that share its budget, as far as they had spent when it or one that it queued ended."""
    waits_for: str | None = None
    """What keeps it from getting on, such as an outage or a fault of the install."""
    receipt: str | None = None
    """The digest of its latest receipt."""


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    task: str
    passed: bool
    """True for the verdict `passed` alone."""
    exit_code: int | None
    """None where the command never started or was ended by the runner."""
    tree: str
    """Git's id of what was checked."""
    output: str
    """Its end."""
    seconds: float
    command: str
    error: str | None
    """Why it did not run to its end."""
    baseline_passed: bool | None
    """Whether the target branch passes. Only given where the check ran and did not pass."""
    changed_tests: tuple[str, ...]
    """The changed files that hold tests, or may say how they are run."""
    verdict: Verdict
    tests: Mapping[str, Any] | None
    """`ran`, `skipped`, and the names in `fixed`, `broken`, `still_failing`, `gone` and `flaky`."""
    unchecked: tuple[str, ...]
    """The changed files that no suite covers, and the test files that were left out."""
    summary: str
    """All of that in one line, as every view shows it."""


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
    from_setup: tuple[str, ...] = ()
    """The listed files that only the project's setup changed."""
    check: CheckResult | None = None
    tries: tuple[Mapping[str, Any], ...] = ()
    """Where there were several: the `checkout`, `status`, `check` and `cost_usd` of each."""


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
        "notices": tuple(state.notices),
        "estimated_usd": state.estimated_usd,
        "total_usd": state.total_usd,
        "waits_for": state.waits_for,
        "receipt": state.receipt,
    }


def code_fields(state: TaskState) -> dict[str, Any]:
    return {**task_fields(state), **_work_in(state, state.checkout), "tries": tries_of(state)}


def tries_of(state: TaskState) -> tuple[dict[str, Any], ...]:
    return tuple(_try(state, checkout) for checkout in state.checkouts) if state.request.tries > 1 else ()


def _work_in(state: TaskState, checkout: str | None) -> dict[str, Any]:
    listed = (run.changes for run in reversed(state.runs.values()) if run.checkout == checkout)
    check = state.current_checks.get(checkout or "")
    return {
        "checkout": checkout,
        **asdict(next(filter(None, listed), ChangeLists())),
        "check": check_fields(state.id, check) if check else None,
    }


def _try(state: TaskState, checkout: str) -> dict[str, Any]:
    runs = [run for run in state.runs.values() if run.checkout == checkout and run.kind == "sub"]
    return {
        **_work_in(state, checkout),
        "status": runs[-1].status if runs else state.status,
        "result": runs[-1].result if runs else "",
        "run": runs[-1].id if runs else None,
        "cost_usd": round(sum(run.cost_usd for run in runs), 9),
        "best": checkout == state.judged_best,
        "picked": checkout == state.best and bool(state.picked_by),
    }


def check_result(task: str, check: Check) -> CheckResult:
    return CheckResult(task=task, **{one.name: getattr(check, one.name) for one in fields(CheckResult)[1:]})


def check_fields(task: str, check: Check) -> dict[str, Any]:
    return vars(check_result(task, check))


def last_check(state: TaskState) -> dict[str, Any]:
    """The result of a `check` task. Raises where the task ended without one."""
    if not state.checks:
        raise RefusedError(state.outcome.error or "The check was stopped before it began.")
    return check_fields(state.id, state.checks[-1])
