"""What the folds of an event log know about a task."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace

from runner.base.errors import RemotePart
from runner.store.approval_state import Approval as Approval
from runner.store.attachments import with_paths
from runner.store.change import Change, Pushed
from runner.store.check import Check, Edit
from runner.store.people import Person
from runner.store.push_order import PushOrder
from runner.store.review import Round
from runner.store.run_state import RunState
from runner.store.task_request import TaskRequest
from runner.store.transitions import ASKING as ASKING
from runner.store.transitions import LIVE as LIVE
from runner.store.transitions import MAX_COMEBACKS, Cause, Move, Phase, Wake, allows, phase_of, wake_of
from runner.store.transitions import Status as Status

_HAS_MONEY = "It ran out of money before it had finished, and has been given more since."
_HAS_NONE = "It ran out of money before it had finished."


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
class Obstacle:
    """What has to be there before a task can go on: a project's remote, or room on the disk."""

    project: str | None = None
    part: RemotePart | None = None
    error: str = ""
    """The remote's, with nothing of the task in it."""
    size: int = 0


@dataclass
class TaskState:
    id: str
    request: TaskRequest
    created: float
    outcome: Outcome
    was_queued: bool = False
    first_files: tuple[str, ...] = ()
    """The stored names of the files that a person attached to its text."""
    later_files: tuple[str, ...] = ()
    """Those that came with replies and answers."""
    started: float | None = None
    """When it was last started or resumed."""
    ended: float | None = None
    concluded: float | None = None
    """When it last ended, not counting a visit to its terminal that left its status as it was."""
    starts: int = 0
    seconds: float = 0.0
    """How long it has run, in all the starts that have ended."""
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
    ran_out_of: float | None = None
    """The budget that it had when one of its runs last ended for lack of money."""
    daily_usd: float | None = None
    cost_usd: float = 0.0
    kin_usd: float = 0.0
    """What the other tasks under the same budget had spent, when one of them or this one last ended."""
    estimated_usd: float = 0.0
    """The part of the cost that is a bound, since the provider never reported it."""
    stop_requested: bool = False
    resume_requested: bool = False
    awaits_money: bool = False
    """Whether a reply was kept for when its budget is raised."""
    answer: str | None = None
    """A person's answer that the task has not been given yet."""
    replies: dict[str, str] = field(default_factory=dict)
    """By id, those that have not been found in its conversation yet."""
    conversation: list[tuple[Person, str]] = field(default_factory=list)
    """Every reply that a person has sent to the task."""
    reply_ids: list[str] = field(default_factory=list)
    """Of each in `conversation`."""
    withdrawn: set[str] = field(default_factory=set)
    """The ids of the replies that a stop took back before they were read."""
    questions: int = 0
    """How many of its endings have had a question. It is the number of the latest."""
    open_question: str | None = None
    """One that it asked beside an approval, and that nobody has answered."""
    push_order: PushOrder | None = None
    pull_branch: str = ""
    """That of the pull request which a person had the service open. Each reply's change goes there."""
    ships_to: str = ""
    """That of its latest reply."""
    best: str | None = None
    """The checkout of the best try, or of the one that a person picked."""
    judged_best: str | None = None
    picked_by: Person | None = None
    requests: dict[tuple[str, int], str] = field(default_factory=dict)
    """The URL of each merge or pull request that the task opened or took over, by project and number."""
    request_branches: dict[tuple[str, str], int] = field(default_factory=dict)
    """By project and branch, the number of the latest of those."""
    review: Round | None = None
    """The latest round of a task that was asked for a review."""
    asked_again: int = 0
    """How often a writer has asked it for a further one."""
    news: set[str] = field(default_factory=set)
    """What people have decided or answered since it was last started, and it has not used."""
    attached_by: str = ""
    """The user who sits at its terminal now."""
    earlier_ending: Outcome | None = None
    """The one that it had when they sat down."""
    served: bool = False
    """Whether the service was its last driver."""
    setbacks: Counter[Cause] = field(default_factory=Counter)
    """The causes of its endings under the service, since anyone else last made it go on."""
    obstacle: Obstacle = Obstacle()
    resumed_after: Cause | None = None
    """The cause of the ending before its latest start."""
    comes_back: bool = False
    lapses: float | None = None
    """When the service no longer takes up what the first release's service left unfinished."""
    held: str | None = None
    """Why the service does not start it."""
    damage: str | None = None
    """What is wrong with its event log, so that this state may not be the true one."""
    damaged_in: int = 0
    """The number of the start during which the damaged line was written."""
    checkouts: list[str] = field(default_factory=list)
    """Host paths."""
    checked_out: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By checkout, its project and the ref that it was made from."""
    applied: dict[str, str] = field(default_factory=dict)
    """By checkout, the tree that its last run had left when it was applied, or else that run's id."""
    dismissed: bool = False
    """Whether a person has taken it off the list of what waits, and nothing has happened since."""
    projects: set[str | None] = field(default_factory=set)
    """The projects of its checkouts."""
    read: frozenset[str] = frozenset()
    """The projects whose code or issues it has seen, itself or through the task that queued it."""
    notices: list[str] = field(default_factory=list)
    runs: dict[str, RunState] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    current_checks: dict[str, Check] = field(default_factory=dict)
    """By checkout, the latest check, unless the files may have changed since."""
    outdated_checks: dict[str, Check] = field(default_factory=dict)
    """By checkout, the latest check where they may have."""
    edits: dict[str, Edit] = field(default_factory=dict)
    """By checkout, what others have done there since its own last run or check."""

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def total_usd(self) -> float:
        """All that counts against its budget."""
        return round(self.cost_usd + self.kin_usd, 9)

    @property
    def first_prompt(self) -> str:
        """Its text as the model gets it."""
        return with_paths(self.request.text, self.first_files)

    @property
    def has_money_again(self) -> bool:
        """Whether its budget was raised after it had run out, as at a visit to its terminal."""
        if self.ran_out_of is None or self.budget_usd is None:
            return False
        return self.budget_usd > max(self.ran_out_of, self.total_usd)

    @property
    def is_out_of_money(self) -> bool:
        return self.status == "budget_exhausted" and not self.has_money_again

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
        return self.report_in(self.checkout)

    def report_in(self, checkout: str | None) -> str:
        """The last words at a terminal stand in only where no sub-run has written a report."""
        runs = sorted(self.sub_runs_in(checkout), key=lambda run: not run.attached_by)
        return runs[-1].result if runs else ""

    def sub_runs_in(self, checkout: str | None) -> list[RunState]:
        return [run for run in self.runs.values() if (run.kind, run.checkout) == ("sub", checkout)]

    @property
    def is_at_rest(self) -> bool:
        """Whether it has ended, and nothing is about to make it go on."""
        return self.phase in ("done", "interrupted") and not self.wake

    @property
    def has_open_push(self) -> bool:
        """Whether a push is queued, is under way, or waits for an approval."""
        if (order := self.push_order) and order.status == "held":
            return any(approval.id == order.approval for approval in self.pending_approvals)
        return order is not None and order.status in ("queued", "under_way")

    @property
    def has_what_to_stop(self) -> bool:
        """Also a push, and a reply that is kept until there is money."""
        return self.allows("stop") or self.has_open_push or (self.awaits_money and bool(self.replies))

    @property
    def is_pushing(self) -> bool:
        return self.push_order is not None and self.push_order.status == "under_way"

    @property
    def is_push_due(self) -> bool:
        """Whether `covey serve` should carry a push out."""
        is_queued = self.push_order is not None and self.push_order.status == "queued"
        return is_queued and self.phase in ("done", "interrupted") and not self.damage

    @property
    def asks(self) -> bool:
        """Whether it waits for a person's words, and not only for the decision on an approval."""
        for_approval = (self.outcome.correlation_key or "").removeprefix("approval:") in self.approvals
        return self.status in ASKING and bool(self.outcome.question or not for_approval)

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
    def comebacks(self) -> int:
        has_lapsed = self.lapses is not None and time.time() > self.lapses
        return self.setbacks[self.outcome.cause] if self.outcome.cause and not has_lapsed else 0

    @property
    def wake(self) -> Wake | None:
        asked, has_news = self.resume_requested, bool(self.news)
        return wake_of(self.phase, asked=asked, has_news=has_news, comebacks=self.comebacks)

    def as_recorded(self, outcome: Outcome) -> Outcome:
        """The ending of a live task, with the cause of a service's death and a word if it is the last try."""
        if (earlier := self.earlier_ending) and outcome.status != "done":
            if earlier.status == "budget_exhausted" and not earlier.cause:
                earlier = replace(earlier, error=_HAS_MONEY if self.has_money_again else _HAS_NONE)
            # However a visit to the terminal ends, it takes nothing away, such as an open question.
            return Outcome("stopped") if self.stop_requested and earlier.status in ASKING else earlier
        if outcome.status == "lost" and self.stop_requested and not self.damage:
            return Outcome("stopped", error="It was told to stop, and its runner died before it had ended.")
        if outcome.status == "lost" and self.comes_back and not self.stop_requested:
            outcome = replace(outcome, cause="restart")
        if not (self.served and outcome.cause and self.setbacks[outcome.cause] >= MAX_COMEBACKS):
            return outcome
        why = ", and the task may be what brings the service down" if outcome.status == "lost" else ""
        given_up = (
            f"This has ended it {MAX_COMEBACKS + 1} times{why}, so the service does not try again. "
            f"`covey resume {self.id}` goes on with it."
        )
        return replace(outcome, error=f"{outcome.error or ''} {given_up}".strip())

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
