"""What the fold of an event log knows about a team."""

from dataclasses import dataclass, field
from typing import Literal

from runner.store.accounts import ROOT
from runner.store.events.team import MessageKind, Report
from runner.store.task_state import Status

Health = Literal["blocked", "lost", "stalled", "quiet", "ok", "closed"]
Role = Literal["executive", "manager", "staff"]
Rung = Literal["answer", "nudge", "transcript", "reassign"]

RUNNER = "runner"
USER = "user"
SUPERVISOR = "supervisor"


@dataclass(frozen=True)
class Message:
    id: str
    """Random, so that finding it in a conversation shows that the message got there."""
    sender: str
    """A member's id, RUNNER or USER."""
    kind: MessageKind
    text: str = ""
    report: Report | None = None


@dataclass
class Member:
    id: str
    name: str
    supervisor: str | None
    task: str
    budget_usd: float | None
    model: str | None
    """As it was asked for."""
    replaces: str | None = None
    replaced_by: str | None = None
    has_hired: bool = False

    phase: Literal["queued", "running", "waiting", "ended"] = "queued"
    wakings: int = 0
    """Since the task was last started."""
    active: float = 0.0
    """When the host last saw one of its runs do something."""
    looping: str | None = None
    """The tool call that it repeats."""
    loops: int = 0
    nudges: int = 0
    transcript_read: bool = False
    stopped_by: str | None = None
    """Who ordered its end: a member's id, or a person."""

    report: Report | None = None
    """The latest. Nothing follows a final one."""
    reported: float = 0.0
    claim: Report | None = None
    """What it wants as its final report, once its run has ended."""
    news_since_claim: bool = False
    """It had to go on, so the claim may not be its last word."""
    asking: Report | None = None
    """Its question that is still open."""
    awaits: str | None = None
    """The member whose reply it waits for."""
    approvals: set[str] = field(default_factory=set)
    """Those of its calls that no person has decided on."""
    last_words: str = ""
    inbox: dict[str, Message] = field(default_factory=dict)
    """What has not been found in its conversation yet."""
    sent: int = 0

    cost_usd: float = 0.0
    """Of its own runs and sub-runs."""
    out_of_money: str | None = None
    """The refusal that it waits out, until a grant returns."""
    grants_returned: int = 0
    tokens: int = 0
    seen_model: str | None = None
    """The id that its first request named."""
    requests: set[str] = field(default_factory=set)
    """Its model requests under way."""
    changes: dict[str, tuple[str, frozenset[str]]] = field(default_factory=dict)
    """By checkout: the project, and the files changed or deleted there."""

    @property
    def open(self) -> bool:
        return self.phase != "ended"

    @property
    def account(self) -> str:
        return self.id if self.supervisor else ROOT

    @property
    def role(self) -> Role:
        if self.supervisor is None:
            return "executive"
        return "manager" if self.has_hired else "staff"


@dataclass
class Roster:
    members: dict[str, Member] = field(default_factory=dict)
    """In the order of their hiring."""
    status: Status = "queued"
    """The task's."""
    quiet_after: float = 600.0
    stalled_after: float = 1200.0
    notices: set[str] = field(default_factory=set)
    """The keys of what the runner has said, so that it says nothing twice."""
    accounts: set[str] = field(default_factory=set)
    """The budget accounts that are open."""
    listings: int = 0
    """How many change lists have come in."""

    @property
    def executive(self) -> Member:
        return next(iter(self.members.values()))

    def find(self, name: str) -> Member | None:
        """By id or by name."""
        named = (member for member in self.members.values() if member.name.lower() == name.lower())
        return self.members.get(name) or next(named, None)

    def supervisor(self, member: Member) -> Member | None:
        return self.members.get(member.supervisor or "")

    def subordinates(self, member: Member) -> list[Member]:
        return [other for other in self.members.values() if other.supervisor == member.id]

    def branch(self, member: Member) -> list[Member]:
        """The member and all below it, each before its subordinates."""
        return [member, *(below for other in self.subordinates(member) for below in self.branch(other))]

    def level(self, member: Member) -> int:
        """The executive is on level 1."""
        supervisor = self.supervisor(member)
        return 1 + self.level(supervisor) if supervisor else 1

    def open_members(self) -> list[Member]:
        return [member for member in self.members.values() if member.open]

    def has_cause_to_wait(self, member: Member) -> bool:
        live_subordinates = any(other.open for other in self.subordinates(member))
        return bool(live_subordinates or member.asking or member.awaits or member.approvals)
