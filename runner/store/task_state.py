"""What the folds of an event log know about a task, its runs and its approvals."""

import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from runner.store.change import Change, Pushed
from runner.store.check import Check
from runner.store.people import Person
from runner.store.transitions import ASKING as ASKING
from runner.store.transitions import LIVE as LIVE
from runner.store.transitions import Cause, Move, Phase, Wake, allows, phase_of, wake_of
from runner.store.transitions import Status as Status

TaskKind = Literal["run", "code", "exec", "check", "prepare", "team", "learn"]
RunLabel = Literal["outer", "sub", "exec", "tools", "setup", "check"]
MAX_TASK_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class TaskRequest:
    """What was asked for. It names the policy and does not copy it: a resumed task is under today's."""

    kind: TaskKind
    text: str
    agent: str = "default"
    policy: str | None = None
    budget_usd: float | None = None
    model: str | None = None
    max_turns: int | None = None
    harness: Literal["full", "instructions", "none"] | None = None
    parent: str | None = None
    """The task whose run created this one."""
    key: str | None = None
    depth: int = 0
    heartbeat: str | None = None
    check: bool | None = None
    """Whether the check runs after a sub-run. By default it does where the project has one."""
    repairs: int | None = None
    """How often a failed check goes back to the sub-run. By default as often as the project says."""
    folder: str = ""
    """Where in the checkout a `code` task starts."""
    user: str = ""
    """Who started it, as far as the host knows."""
    also: tuple[str, ...] = ()
    """Who else has had a say in its text, or in the task that created it."""
    tightens_only: bool = False
    """Whether that person may not name a policy that is wider than the agent's own."""
    repo: str = ""
    """The project of a `code` task, which it checks out when it starts."""
    ref: str | None = None
    tries: int = 1
    topic: str = ""
    """The issue or request that a forge started it for, such as shop#12."""
    branch: str = ""
    """Where a `code` task pushes its change when it ends, with a request for it."""
    title: str = ""
    """Of that commit and request."""
    projects: tuple[str, ...] = ()
    """The only projects of a task that comes from a trigger. The trigger's own is the first."""
    servers: tuple[str, ...] = ()
    """The only MCP servers of such a task."""
    read: tuple[str, ...] = ()
    """The projects that were read by whoever wrote its text."""
    member: str | None = None
    """The member of the parent's team that queued it."""
    root: str = ""
    """The task that a person, a trigger or a heartbeat started, whose budget this one draws on."""

    @property
    def scope(self) -> tuple[str, ...]:
        """The projects that it is confined to. Empty where it has all of its agent's."""
        # Earlier releases stored only the topic.
        return self.projects or ((re.sub(r"[#!]\d+$", "", self.topic),) if self.topic else ())

    @property
    def has_model(self) -> bool:
        return self.kind not in {"exec", "check", "prepare"}


@dataclass(frozen=True)
class Outcome:
    """How a task ended."""

    status: Status
    result: str = ""
    error: str | None = None
    question: str | None = None
    correlation_key: str | None = None
    cause: Cause | None = None


@dataclass(frozen=True)
class ChangeLists:
    changed_files: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    from_setup: tuple[str, ...] = ()


@dataclass
class RunState:
    id: str
    kind: RunLabel
    started: float
    assignment: str = ""
    dir: str = ""
    checkout: str | None = None
    """The host path."""
    parent: str | None = None
    member: str | None = None
    session: str | None = None
    policy: str = ""
    policy_digest: str = ""
    prepares: bool = False
    """Whether it had the policy's [setup] egress."""
    for_push: bool = False
    """Whether it was started after the task had ended, by `covey push`."""
    status: Status = "running"
    ended: float | None = None
    result: str = ""
    error: str | None = None
    exit_code: int | None = None
    turns: int = 0
    tool_calls: int = 0
    cost_usd: float = 0.0
    """Its own requests, without those of its sub-runs."""
    changes: ChangeLists | None = None
    refused_hosts: Counter[str] = field(default_factory=Counter)
    awaits: str | None = None
    """The provider's trouble, while it waits for that to pass."""

    @property
    def section(self) -> Literal["outer", "sub", "setup"]:
        """The table of the policy that gave it its egress."""
        return "outer" if self.kind == "outer" else "setup" if self.prepares else "sub"

    @property
    def seconds(self) -> float:
        return (self.ended or time.time()) - self.started


@dataclass
class Approval:
    id: str
    action: str
    params: Mapping[str, Any]
    fingerprint: str
    """A digest of the one call that it covers."""
    requested: float
    expires: float
    reason: str = ""
    member: str | None = None
    project: str | None = None
    tree: str | None = None
    harness: tuple[Mapping[str, Any], ...] = ()
    """For `dev:agent`: the checkout's executable configuration (kind, file, line, command)."""
    others: bool = False
    """Whether whoever instructed the task may not grant it."""
    by_hand: bool = False
    """Whether it is for `covey push`, which a person repeats once it is granted."""
    approved: bool | None = None
    decider: Person | None = None
    decided_at: float | None = None
    comment: str = ""
    used: bool = False
    """The call was made, or its caller was told of the denial."""
    start: int = 0
    """In which of the task's starts it was asked for."""

    @property
    def decided_by(self) -> str | None:
        return self.decider.by if self.decider else None

    @property
    def status(self) -> Literal["pending", "approved", "denied", "used", "expired"]:
        if self.approved is False:
            return "denied"
        if self.used:
            return "used"
        if time.time() >= self.expires:
            return "expired"
        return "approved" if self.approved else "pending"


@dataclass
class TaskState:
    id: str
    request: TaskRequest
    created: float
    outcome: Outcome
    was_queued: bool = False
    started: float | None = None
    """When it was last started or resumed."""
    ended: float | None = None
    starts: int = 0
    policy: str = ""
    policy_digest: str = ""
    ceiling: str | None = None
    widened: tuple[str, ...] = ()
    instructors: set[str] = field(default_factory=set)
    """The users who have started, answered or replied to it."""
    receipt: str | None = None
    """The digest of its latest receipt."""
    is_sealed: bool = True
    """False from an ending or a push until the receipt for that is made."""
    seals: bool = False
    """Whether it was run by a release that makes receipts."""
    pushes: list[Pushed] = field(default_factory=list)
    changes: dict[tuple[str, str], Change] = field(default_factory=dict)
    """By the remote's URL and the branch."""
    budget_usd: float | None = None
    daily_usd: float | None = None
    cost_usd: float = 0.0
    kin_usd: float = 0.0
    """What the other tasks under the same budget had spent, when one of them or this one last ended."""
    estimated_usd: float = 0.0
    """The part of the cost that is a bound, since the provider never reported it."""
    stop_requested: bool = False
    resume_requested: bool = False
    answer: str | None = None
    """A person's answer that the task has not been given yet."""
    replies: dict[str, str] = field(default_factory=dict)
    """By id, those that have not been found in its conversation yet."""
    conversation: list[tuple[Person, str]] = field(default_factory=list)
    """Every reply that a person has sent to the task."""
    best: str | None = None
    """The checkout of the best try."""
    requests: dict[tuple[str, int], str] = field(default_factory=dict)
    """The URL of each merge or pull request that the task opened, by project and number."""
    news: set[str] = field(default_factory=set)
    """What people have decided or answered since it was last started, and it has not used."""
    served: bool = False
    """Whether the service was its last driver."""
    comebacks: int = 0
    """How many of its last endings in a row came from an outage, with the service as its driver."""
    held: str | None = None
    """Why the service does not start it."""
    damage: str | None = None
    """What is wrong with its event log, so that this state may not be the true one."""
    damaged_in: int = 0
    """The number of the start during which the damaged line was written."""
    checkouts: list[str] = field(default_factory=list)
    """Host paths."""
    projects: set[str | None] = field(default_factory=set)
    """The projects of its checkouts."""
    read: frozenset[str] = frozenset()
    """The projects whose code or issues it has seen, itself or through the task that queued it."""
    notices: list[str] = field(default_factory=list)
    runs: dict[str, RunState] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    current_checks: dict[str, Check] = field(default_factory=dict)
    """By checkout, the latest check, unless a sub-run has worked there since."""
    outdated_checks: dict[str, Check] = field(default_factory=dict)
    """By checkout, the latest check where one has."""

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def total_usd(self) -> float:
        """All that counts against its budget."""
        return round(self.cost_usd + self.kin_usd, 9)

    @property
    def turns(self) -> int:
        """The turns of the runs that the task itself started, without their sub-runs."""
        own = (run for run in self.runs.values() if run.parent is None and self.best in (None, run.checkout))
        return sum(run.turns for run in own)

    @property
    def checkout(self) -> str | None:
        """The one that a `code` task's result is about."""
        return self.best or next(iter(self.checkouts), None)

    @property
    def check(self) -> Check | None:
        """The one that stands for the task: the worst of its checkouts and of the heads of its branches.

        A pass does not stand for work that was changed or pushed without a check.
        """
        checkouts = [self.best] if self.best else [*self.current_checks, *self.outdated_checks]
        found = [self.current_checks.get(path) for path in checkouts]
        found += [change.check for change in self.changes.values() if change.head]
        worst = max(filter(None, reversed(found)), key=lambda check: check.rank, default=None)
        return None if worst and worst.passed and None in found else worst

    @property
    def has_open_steps(self) -> bool:
        return any(change.has_open_steps for change in self.changes.values())

    @property
    def last_report(self) -> str:
        """That of the latest sub-run in its checkout."""
        runs = (
            run for run in reversed(self.runs.values()) if (run.kind, run.checkout) == ("sub", self.checkout)
        )
        return next((run.result for run in runs), "")

    @property
    def exit_code(self) -> int | None:
        """The exit status of the command that `covey exec` ran."""
        return next((run.exit_code for run in self.runs.values() if run.kind == "exec"), None)

    @property
    def refused_hosts(self) -> Counter[str]:
        return sum((run.refused_hosts for run in self.runs.values()), Counter())

    @property
    def pending_approvals(self) -> list[Approval]:
        return [approval for approval in self.approvals.values() if approval.status == "pending"]

    @property
    def awaited_approvals(self) -> list[Approval]:
        """Those that a person should look at. A task that is over has no use for its own."""
        return [
            one for one in self.pending_approvals if one.by_hand or self.status not in {"stopped", "done"}
        ]

    def check_of(self, tree: str | None) -> Check | None:
        """The latest check of exactly this tree."""
        return next((check for check in reversed(self.checks) if check.tree == tree), None)

    def has_run(self, checkout: str, tree: str) -> bool:
        """Whether the code of this tree has run in a check already."""
        return any((check.checkout, check.tree) == (checkout, tree) and check.run for check in self.checks)

    def summary_for(self, approval: Approval) -> str:
        """What an approver should know of the host's check. Empty where there is nothing to say."""
        if check := self.check_of(approval.tree):
            return f"The host ran `{check.command}` on exactly this tree. {check.summary}"
        return "The host has not checked this tree." if approval.action.endswith(":commit") else ""

    @property
    def has_talked(self) -> bool:
        """Whether any of its conversations has ended with a turn taken."""
        return any(run.turns for run in self.runs.values())

    @property
    def phase(self) -> Phase:
        # A person who was refused at once has nothing to lose by asking anew.
        at_once = (
            self.status == "refused" and not self.was_queued and self.starts <= 1 and not self.has_talked
        )
        has_place = self.request.kind not in ("code", "learn") or bool(self.checkouts or self.request.repo)
        return phase_of(self.status, can_go_on=self.request.has_model and has_place and not at_once)

    @property
    def wake(self) -> Wake | None:
        asked, has_news = self.resume_requested, bool(self.news)
        return wake_of(self.phase, asked=asked, has_news=has_news, comebacks=self.comebacks)

    def allows(self, move: Move) -> bool:
        return allows(self.phase, move, self.wake)

    @property
    def ready(self) -> bool:
        """Whether `covey serve` should start it. A damaged log may hide that it has run."""
        return self.wake == "asked" or (self.wake is not None and not self.damage)

    @property
    def resumable(self) -> bool:
        return self.allows("resume")

    @property
    def waits_for(self) -> str | None:
        """What keeps it from getting on, other than a person or a free place."""
        if self.phase == "live":
            return next((run.awaits for run in self.runs.values() if run.awaits and not run.ended), None)
        if self.wake and not self.ready:
            return f"Its event log is damaged. Read `covey show {self.id}`, and resume or stop it by hand."
        if self.wake == "comeback":
            return self.held or self.outcome.error
        return self.held if self.wake else None
