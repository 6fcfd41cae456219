"""The events of a team."""

from dataclasses import dataclass
from typing import Literal

from runner.store.events.event import Event, event
from runner.store.task_state import Status

MessageKind = Literal["message", "nudge", "report", "answer", "notice", "no_reply", "no_answer"]
Via = Literal["action", "stop_hook", "run_end"]


@dataclass(frozen=True)
class Report:
    id: str
    status: Status
    text: str
    """The member's own words."""
    by: Literal["member", "runner"]
    via: Via
    note: str = ""
    """The runner's words."""
    final: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class MemberEvent(Event):
    member: str
    """Whom it is about. For a message, the recipient."""


@event("team_started")
class TeamStarted(Event):
    quiet_after: float
    stalled_after: float


@event("member_hired")
class MemberHired(MemberEvent):
    name: str
    supervisor: str | None
    task: str
    budget_usd: float | None
    model: str | None
    replaces: str | None = None


@event("member_woken")
class MemberWoken(MemberEvent):
    """A run of the member starts."""


@event("member_paused", sparse=("out_of_money",))
class MemberPaused(MemberEvent):
    phase: Literal["queued", "waiting"]
    out_of_money: str | None = None


@event("member_turn_ended")
class MemberTurnEnded(MemberEvent):
    text: str


@event("member_looping")
class MemberLooping(MemberEvent):
    call: str | None


@event("member_claimed")
class MemberClaimed(MemberEvent):
    report: Report


@event("member_ending_kept")
class MemberEndingKept(MemberEvent):
    report: Report


@event("member_reported")
class MemberReported(MemberEvent):
    report: Report


@event("member_stop_requested", sparse=("user",))
class MemberStopRequested(MemberEvent):
    by: str
    user: str = ""
    branch: bool
    reason: str | None = None


@event("transcript_read")
class TranscriptRead(MemberEvent):
    """Its supervisor has read its last steps."""


@event("message_sent", sparse=("key", "wait"))
class MessageSent(MemberEvent):
    id: str
    sender: str
    kind: MessageKind
    text: str
    key: str | None = None
    wait: bool = False


@event("messages_handed")
class MessagesHanded(MemberEvent):
    ids: tuple[str, ...]


@event("messages_read")
class MessagesRead(MemberEvent):
    ids: tuple[str, ...]
