"""What the folds of an event log know about a task, its runs and its approvals."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from runner.store.people import Person
from runner.store.transitions import ASKING as ASKING
from runner.store.transitions import LIVE as LIVE
from runner.store.transitions import Cause, Move, Phase, Wake, allows, phase_of, wake_of
from runner.store.transitions import Status as Status

HostPath = Annotated[str, "host path"]
"""The path of a checkout. In an event, it is read as below the state directory as that lies now."""
TaskKind = Literal["run", "code", "exec", "check", "team"]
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
    """Whether the check runs after a sub-run. By default it does where the project declares one."""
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

    @property
    def has_model(self) -> bool:
        return self.kind not in {"exec", "check"}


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


@dataclass(frozen=True)
class Check:
    """What the host saw when it ran a project's check."""

    checkout: HostPath
    baseline: str
    command: str
    tree: str
    run: str | None = None
    """None where the command never started."""
    passed: bool = False
    exit_code: int | None = None
    output: str = ""
    seconds: float = 0.0
    error: str | None = None
    baseline_passed: bool | None = None
    """Only tried after a failure."""
    changed_tests: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        """The result, in sentences for a person."""
        if self.passed:
            text = "The check passed."
        elif self.exit_code is None:
            text = "The check did not run to its end."
        else:
            text = f"The check failed with status {self.exit_code}."
        if self.baseline_passed is not None:
            text += " The baseline passes it." if self.baseline_passed else " The baseline fails it too."
        if self.changed_tests:
            more = f" and {len(self.changed_tests) - 5} more" if self.changed_tests[5:] else ""
            text += f" The change edits tests: {', '.join(self.changed_tests[:5])}{more}."
        return text


@dataclass(frozen=True)
class Pushed:
    checkout: HostPath
    project: str | None
    url: str
    branch: str
    commit: str
    tree: str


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
    """The digest of its latest."""
    pushes: list[Pushed] = field(default_factory=list)
    budget_usd: float | None = None
    daily_usd: float | None = None
    cost_usd: float = 0.0
    estimated_usd: float = 0.0
    """The part of the cost that is a bound, since the provider never reported it."""
    stop_requested: bool = False
    resume_requested: bool = False
    answer: str | None = None
    """A person's answer that the task has not been given yet."""
    replies: dict[str, str] = field(default_factory=dict)
    """By id, those that have not been found in its conversation yet."""
    conversation: list[tuple[Person, str]] = field(default_factory=list)
    """Every reply that it was sent."""
    best: str | None = None
    """The checkout of the best try."""
    requests: dict[tuple[str, int], str] = field(default_factory=dict)
    """The URL of each that it opened, by project and number."""
    news: set[str] = field(default_factory=set)
    """What people have decided or answered since it was last started, and it has not used."""
    served: bool = False
    """Whether the service was its last driver."""
    comebacks: int = 0
    held: str | None = None
    """Why the service does not start it."""
    damage: str | None = None
    """What is wrong with its event log, so that this state may not be the true one."""
    damaged_in: int = 0
    """The number of the start during which that was written."""
    checkouts: list[str] = field(default_factory=list)
    """Host paths."""
    projects: set[str | None] = field(default_factory=set)
    """Those of its checkouts."""
    notices: list[str] = field(default_factory=list)
    runs: dict[str, RunState] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    current_checks: dict[str, Check] = field(default_factory=dict)
    """By checkout, the latest check, unless a sub-run has worked there since."""

    @property
    def status(self) -> Status:
        return self.outcome.status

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
    def verdict(self) -> Check | None:
        """The check that stands for the task: the best try's, or else one that failed, or else the last."""
        if self.best:
            return self.current_checks.get(self.best)
        return min(reversed(self.current_checks.values()), key=lambda check: check.passed, default=None)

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

    def verdict_for(self, approval: Approval) -> str:
        """What an approver should know of the host's check. Empty where there is nothing to say."""
        if check := self.check_of(approval.tree):
            return f"The host ran `{check.command}` on exactly this tree. {check.verdict}"
        if result := approval.params.get("check") if approval.action.endswith(":commit") else None:
            return f"The host's check of the tree that the branch would have: {result}."
        return "The host has not checked this tree." if approval.action.endswith(":commit") else ""

    @property
    def phase(self) -> Phase:
        # A person who was refused at once has nothing to lose by asking anew.
        at_once = self.status == "refused" and not self.was_queued and self.starts <= 1
        has_place = self.request.kind != "code" or bool(self.checkouts or self.request.repo)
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
