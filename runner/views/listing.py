"""A task as a row of a list, and what a list can be asked for."""

from collections.abc import Mapping
from dataclasses import dataclass

from runner.store.change import Change
from runner.store.check import Check
from runner.store.task_request import TaskRequest
from runner.store.task_state import Approval, Status, TaskState
from runner.store.transitions import Cause, Wake
from runner.views.waits import Wait, logged_waits

PAGE_SIZE = 50
GROUPS = {"": "All", "active": "Active", "attention": "Needs you", "failed": "Not finished", "done": "Done"}


@dataclass(frozen=True)
class TaskRow:
    id: str
    request: TaskRequest
    status: Status
    created: float
    started: float | None
    ended: float | None
    seconds: float
    cost_usd: float
    undecided: tuple[Approval, ...]
    log_size: int
    ready: bool
    wake: Wake | None
    cause: Cause | None
    comebacks: int
    error: str | None
    waits_for: str | None
    held: str | None
    daily_usd: float | None
    damage: str | None
    requests: Mapping[tuple[str, int], str]
    question: str | None
    check: Check | None
    has_open_steps: bool
    is_push_due: bool
    changes: tuple[Change, ...]
    waits: tuple[Wait, ...] = ()
    """In a list, those that still stand."""

    @classmethod
    def of(cls, task: TaskState, log_size: int) -> "TaskRow":
        return cls(
            id=task.id,
            request=task.request,
            status=task.status,
            created=task.created,
            started=task.started,
            ended=task.ended,
            seconds=task.seconds,
            cost_usd=task.cost_usd,
            undecided=tuple(task.awaited_approvals),
            log_size=log_size,
            ready=task.ready,
            wake=task.wake,
            cause=task.outcome.cause,
            comebacks=task.comebacks,
            error=task.outcome.error,
            waits_for=task.waits_for,
            held=task.held,
            daily_usd=task.daily_usd,
            damage=task.damage,
            requests=task.requests,
            question=task.outcome.question,
            check=task.check,
            has_open_steps=task.has_open_steps,
            is_push_due=task.is_push_due,
            changes=tuple(task.changes.values()),
            waits=logged_waits(task),
        )

    @property
    def pending(self) -> list[Approval]:
        """Worked out each time, since an approval expires without an event."""
        return [approval for approval in self.undecided if approval.status == "pending"]


@dataclass(frozen=True)
class Filter:
    status: str = ""
    """A key of GROUPS, or one status."""
    agent: str = ""
    words: str = ""


@dataclass(frozen=True)
class Listing:
    rows: list[TaskRow]
    older: str | None
    """The id to go on from, where there are more."""
    total: int
    unreadable: list[str]
