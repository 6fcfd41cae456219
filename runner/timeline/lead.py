"""What a reader of a task needs first. The page, its export and `covey show` all begin with this."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from runner.config.settings import Project
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE, TaskState
from runner.timeline.checks import Standing, standings
from runner.timeline.next_step import NextStep, next_step
from runner.timeline.words import Tone, tone
from runner.views.index import TaskIndex
from runner.views.topics import topic_url
from runner.views.waits import request_noun

TABS = ("conversation", "changes", "tests", "record")
_TONES: dict[str, Tone] = {"merged": "good", "open": "live"}


@dataclass(frozen=True)
class PullRequest:
    name: str
    url: str
    state: str
    """Draft, open, merged or closed, as the service last saw it. Empty where it has not looked."""

    @property
    def noun(self) -> str:
        return request_noun(self.url)

    @property
    def tone(self) -> Tone:
        return _TONES.get(self.state, "quiet")


@dataclass(frozen=True)
class Lead:
    standings: list[Standing]
    requests: list[PullRequest]
    step: NextStep | None
    issue_url: str | None
    seconds: float
    """How long the task has worked, without the pauses between its starts."""
    tone: Tone
    """Of its status. Being done is good only where all that it has left passes."""
    moved: dict[str, str]
    """By the commit that the task last pushed to a branch, the head that others have pushed since."""


def lead_of(record: TaskRecord, index: TaskIndex, projects: Mapping[str, Project]) -> Lead:
    """A log does not know what others have pushed or merged since, so `index` is asked too."""
    index.refresh()
    task = record.state()
    heads = index.heads(index.outside.request)
    found = standings(task, heads)
    waits = index.waits(task)
    fails = any(one.tone != "good" for one in found) or any(wait.kind == "failing" for wait in waits)
    is_doubtful = task.status == "done" and fails
    running = time.time() - task.started if task.status in LIVE and task.started else 0
    return Lead(
        standings=found,
        requests=[_request(task, index, *key) for key in reversed(task.requests)],
        step=next_step(task, waits, projects),
        issue_url=topic_url(task.request, task.requests, projects.get(next(iter(task.request.scope), ""))),
        seconds=task.seconds + running,
        tone="quiet" if is_doubtful else tone(task.status),
        moved={
            change.commit: heads.foreign(change) or heads.latest(change).commit
            for change in task.changes.values()
            if change.head and heads.has_moved(change)
        },
    )


def _request(task: TaskState, index: TaskIndex, project: str, number: int) -> PullRequest:
    url, seen = task.requests[project, number], index.outside.request(project, number)
    state = seen.state if seen else ""
    if state in ("", "open") and any(one.is_draft for one in task.changes.values() if one.request_url == url):
        state = "draft"
    return PullRequest(f"{project}#{number}", url, state)
