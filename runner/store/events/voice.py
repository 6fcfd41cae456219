"""What the host owes the people on a project's forge, and what it has told them."""

from runner.base.state import StateDir
from runner.store.events.event import Event, event
from runner.store.events.log import EventLog


def voice_log(state: StateDir, project: str) -> EventLog:
    return EventLog(state.service / "voice" / f"{project}.jsonl")


@event("reaction_owed")
class ReactionOwed(Event):
    kind: str
    number: int
    comment: int | None
    """None for the issue or the request itself."""
    on_diff: bool


@event("remark_owed")
class RemarkOwed(Event):
    kind: str
    number: int
    key: str
    text: str
    task: str | None = None
    """The task whose present state follows the text."""


@event("demand_passed")
class DemandPassed(Event):
    """A task was started, or sent a reply, for something on this issue or request."""

    kind: str
    number: int
    task: str
    topic: str
    """The issue or request that the task was started for, if any, such as shop#12."""
    person: str
    """The forge's name of whoever asked. Empty for a pipeline or a conflict."""
    wants_answer: bool
    endings: int
    """How often the task had ended before."""
    is_internal: bool = False
    """Whether it was made in a note that only members see."""


@event("stop_explained")
class StopExplained(Event):
    task: str
    why: str


@event("request_seen")
class RequestSeen(Event):
    number: int
    state: str
    commit: str | None


@event("pipeline_seen")
class PipelineSeen(Event):
    """Of the head of a task's pull request, after any follow-up for it was sent."""

    number: int
    commit: str | None
    failing: tuple[str, ...]
    """The names of the checks. Empty once they no longer fail."""


@event("delivered")
class Delivered(Event):
    """A reaction or a comment has reached the forge, or was refused there for good."""

    key: str


@event("status_shown")
class StatusShown(Event):
    kind: str
    number: int
    comment: int | None
    """None where the forge no longer has the issue or the request."""
    digest: str
    stamp: str
    """Of all that its text was made from, so that an idle task's log is not read again."""
