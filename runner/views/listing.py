"""A task as a row of a list, and what a list can be asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.units import read_since
from runner.store.change import Change
from runner.store.check import Check
from runner.store.task_request import TaskRequest
from runner.store.task_state import Approval, Status, TaskState
from runner.store.transitions import Cause, Wake
from runner.views.search import Match
from runner.views.waits import Wait, logged_waits

PAGE_SIZE = 50
GROUPS = {
    "": "All",
    "active": "Active",
    "attention": "Needs you",
    "failed": "Not finished",
    "done": "Done",
    "commands": "Shells and checks",
}
STATUSES = tuple(dict.fromkeys((*GROUPS, *get_args(Status))))
"""All that a list can be asked for."""
QUERY = ("status", "agent", "q", "project", "since")
_MOST_WORDS = 100


@dataclass(frozen=True)
class TaskRow:
    id: str
    request: TaskRequest
    status: Status
    created: float
    started: float | None
    ended: float | None
    concluded: float | None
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
    projects: tuple[str, ...] = ()
    matches: tuple[Match, ...] = ()
    """Why a search has found it, where its title does not show that."""

    @classmethod
    def of(cls, task: TaskState, log_size: int) -> "TaskRow":
        return cls(
            id=task.id,
            request=task.request,
            status=task.status,
            created=task.created,
            started=task.started,
            ended=task.ended,
            concluded=task.concluded,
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
            projects=projects_of(task),
        )

    @property
    def shown_status(self) -> Status:
        """A task that is about to go on is no longer what its last ending says."""
        return "queued" if self.ready else self.status

    @property
    def pending(self) -> list[Approval]:
        """Worked out each time, since an approval expires without an event."""
        return [approval for approval in self.undecided if approval.status == "pending"]


def projects_of(task: TaskState) -> tuple[str, ...]:
    return tuple(sorted(filter(None, {*task.projects, *task.request.scope[:1], task.request.repo})))


@dataclass(frozen=True)
class Filter:
    status: str = ""
    """A key of GROUPS, or one status."""
    agent: str = ""
    words: str = ""
    project: str = ""
    since: float = 0.0
    """Only those that have ended since then, or are still to end."""
    only_waiting: bool = False
    only_work: bool = False
    """Without shells, commands and checks."""

    def __post_init__(self) -> None:
        if self.status not in STATUSES:
            choices = ", ".join(filter(None, STATUSES))
            raise UsageError(f"{one_line(self.status, 60)!r} is no status. Choose from: {choices}.")
        if len(self.words.split()) > _MOST_WORDS:
            raise UsageError(f"A search takes at most {_MOST_WORDS} words. Leave some out.")


def filter_in(query: Mapping[str, str]) -> Filter:
    """That of a page's or the API's address."""
    status, agent, words, project, since = (query.get(name, "").strip() for name in QUERY)
    return Filter(status, agent, words, project, read_since(since) if since else 0)


@dataclass(frozen=True)
class Listing:
    rows: list[TaskRow]
    older: str | None
    """The id to go on from, where there are more."""
    total: int
    """Of all tasks."""
    unreadable: list[str]
    matching: int
    unread: int
    """How many older tasks `matching` may lack, while the index is being made."""
