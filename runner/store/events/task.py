"""The events of a task's life, its runs and its approvals."""

from collections.abc import Mapping
from typing import Any

from runner.store.change import Pushed
from runner.store.check import Check, Edit, HostPath
from runner.store.events.event import Event, event
from runner.store.forge_words import Said
from runner.store.people import Person
from runner.store.run_state import ChangeLists, RunLabel
from runner.store.task_request import TaskRequest
from runner.store.task_state import Obstacle, Outcome, Status
from runner.store.transitions import Wake


@event("task_created", sparse=("files", "said"))
class TaskCreated(Event):
    request: TaskRequest
    queued: bool = False
    files: tuple[str, ...] = ()
    """The stored names of the files that a person attached."""
    said: Said = ()
    """Who said what on a forge, where a trigger has written the text."""


@event("task_started", sparse=("wake", "comes_back", "attached_by"))
class TaskStarted(Event):
    """A driver took the task: for the first time, or to resume it."""

    wake: Wake | None = None
    """Why, where that driver is the service."""
    comes_back: bool = False
    """Whether that service goes on with it after a restart. The first release's did not."""
    attached_by: str = ""
    """The user, where that driver is `covey attach`."""


@event("task_hindered")
class TaskHindered(Event):
    obstacle: Obstacle


@event("task_held")
class TaskHeld(Event):
    reason: str | None
    """Why the service does not start it. None once that has passed."""


@event("policy_applied", sparse=("ceiling", "widened"))
class PolicyApplied(Event):
    policy: str
    digest: str
    budget_usd: float | None
    daily_usd: float | None
    ceiling: str | None = None
    widened: tuple[str, ...] = ()
    """What the policy that was asked for allows beyond the agent's own."""


@event("task_ended", sparse=("after_attach",))
class TaskEnded(Event):
    outcome: Outcome
    after_attach: bool = False
    """Whether it is only that a person has left the terminal, which answers nobody."""


@event("task_titled")
class TaskTitled(Event):
    """The first thing that was typed in a task that began at the terminal."""

    title: str


@event("stop_requested", sparse=("withdraws",))
class StopRequested(Event):
    who: Person
    withdraws: tuple[str, ...] = ()
    """The replies that had not been read."""


@event("resume_requested")
class ResumeRequested(Event):
    who: Person


@event("task_dismissed")
class TaskDismissed(Event):
    """It is no longer listed as waiting for a person, until something more happens to it."""

    who: Person


@event("question_answered", sparse=("files",))
class QuestionAnswered(Event):
    answer: str
    who: Person
    files: tuple[str, ...] = ()


@event("reply_sent", sparse=("also", "waits", "ships_to", "files", "said"))
class ReplySent(Event):
    id: str
    """Random, so that finding it in a conversation shows that the text got there."""
    text: str
    who: Person
    also: tuple[str, ...] = ()
    """The other users whose words it holds."""
    waits: bool = False
    """Whether it is kept until something else makes the task go on."""
    ships_to: str = ""
    """The branch to which a `code` task that was pushed by hand pushes what it changes for this reply."""
    files: tuple[str, ...] = ()
    said: Said = ()


@event("words_read", sparse=("told",))
class WordsRead(Event):
    """A run was given what these users wrote on a forge."""

    authors: tuple[str, ...]
    told: tuple[str, ...] = ()
    """The comments and files that a prompt has held."""


@event("replies_read")
class RepliesRead(Event):
    ids: tuple[str, ...]


@event("tries_judged")
class TriesJudged(Event):
    best: HostPath


@event("try_picked")
class TryPicked(Event):
    best: HostPath
    who: Person


@event("request_opened", sparse=("branch", "target", "draft"))
class RequestOpened(Event):
    project: str
    number: int
    url: str
    branch: str | None = None
    """Where it is missing, the branch of the project's last push."""
    target: str | None = None
    draft: bool = False


@event("limits_changed")
class LimitsChanged(Event):
    budget_usd: float | None
    max_turns: int | None
    who: Person


@event("notice")
class Notice(Event):
    text: str


@event("checkout_opened", sparse=("tree", "ref"))
class CheckoutOpened(Event):
    path: HostPath
    project: str | None = None
    baseline: str = ""
    tree: str = ""
    """The baseline's."""
    ref: str = ""
    """The branch or other ref that it was made from."""


@event("run_started", sparse=("attached_by",))
class RunStarted(Event):
    run: str
    kind: RunLabel
    assignment: str = ""
    dir: str = ""
    checkout: HostPath | None = None
    parent: str | None = None
    member: str | None = None
    session: str | None = None
    policy: str = ""
    policy_digest: str = ""
    prepares: bool = False
    attached_by: str = ""


@event("session_changed")
class SessionChanged(Event):
    """The person at the terminal has gone on in another of Claude Code's sessions, as after /clear."""

    run: str
    session: str


@event("run_ended", sparse=("claude_code",))
class RunEnded(Event):
    run: str
    status: Status
    result: str
    error: str | None
    exit_code: int | None = None
    turns: int
    tool_calls: int
    claude_code: str = ""
    """Its version, as it gave it."""


@event("changes_listed", sparse=("tree",))
class ChangesListed(Event):
    run: str
    changes: ChangeLists
    tree: str = ""


@event("push_queued")
class PushQueued(Event):
    """A push is left to the service."""

    branch: str
    message: str
    request: bool
    position: int | None
    who: Person


@event("push_requested", sparse=("message", "request", "position", "is_taken_up"))
class PushRequested(Event):
    """The work on a push begins. Where it has a message or is taken up, `push_ended` follows."""

    branch: str
    who: Person
    message: str | None = None
    request: bool = False
    position: int | None = None
    is_taken_up: bool = False
    """Whether the service goes on with the push that was asked for last."""


@event("push_ended", sparse=("error", "approval", "is_cut_off"))
class PushEnded(Event):
    error: str = ""
    approval: str = ""
    """The one that it waits for."""
    is_cut_off: bool = False


@event("push_begun")
class PushBegun(Event):
    """Written before anything is sent. `commit_pushed` or `push_dropped` follows."""

    push: Pushed


@event("commit_pushed")
class CommitPushed(Event):
    push: Pushed


@event("push_dropped")
class PushDropped(Event):
    url: str
    branch: str
    commit: str


@event("forge_told")
class ForgeTold(Event):
    """The commit has its status and the request its opening lines, as far as a forge takes them."""

    url: str
    branch: str
    commit: str
    draft: bool = False


@event("changes_applied", sparse=("offered",))
class ChangesApplied(Event):
    checkout: HostPath
    tree: str
    offered: str = ""
    """The tree without what only the project's setup changed, which is the one that a check is of."""
    to: str
    who: Person


@event("receipt_sealed")
class ReceiptSealed(Event):
    number: int
    digest: str


@event("check_ended", sparse=("by",))
class CheckEnded(Event):
    check: Check
    by: str = ""
    """The task of the `covey check` that ran it, where that is another."""


@event("checkout_edited")
class CheckoutEdited(Event):
    edit: Edit


@event("checkout_shared")
class CheckoutShared(Event):
    """These users have changed one of its checkouts through another task."""

    users: tuple[str, ...]


@event("approval_requested", sparse=("others", "by_hand"))
class ApprovalRequested(Event):
    id: str
    fingerprint: str
    expires: float
    action: str
    params: Mapping[str, Any]
    reason: str = ""
    member: str | None = None
    project: str | None = None
    tree: str | None = None
    harness: tuple[Mapping[str, Any], ...] = ()
    others: bool = False
    by_hand: bool = False


@event("approval_decided")
class ApprovalDecided(Event):
    id: str
    approved: bool
    who: Person
    comment: str


@event("approved_write")
class ApprovedWrite(Event):
    """Before a write leaves under an approval, and again if it is then known to have had no effect."""

    id: str
    may_act: bool


@event("approval_used", sparse=("member", "is_followed"))
class ApprovalUsed(Event):
    member: str | None = None
    id: str
    is_followed: bool = False
    """Whether the log goes on to say if the call has acted. The first release's does not."""
