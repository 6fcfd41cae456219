"""A task's state as a fold of its event log. Unknown events and fields are passed over."""

from dataclasses import replace
from typing import Any

from runner.store.attachments import with_paths
from runner.store.events import review
from runner.store.events import task as events
from runner.store.events.decisions import (
    ActionEnded,
    Egress,
    HarnessGiven,
    ModelAnswers,
    ModelAwaited,
    PolicyRead,
)
from runner.store.events.event import Event, Unreadable, data_of, declared_in
from runner.store.events.log import EventCursor, EventLog
from runner.store.events.scope import BudgetNamed, KinSpent, ProjectRead
from runner.store.events.spending import AccountOpened, SpendSettled
from runner.store.events.team import MessagesRead
from runner.store.fold_approvals import follow_approved_calls
from runner.store.fold_changes import apply_to_changes
from runner.store.fold_checks import follow_checks
from runner.store.fold_left import follow_what_is_left
from runner.store.fold_push_order import follow_push_order
from runner.store.review import Round
from runner.store.run_state import RunState
from runner.store.task_state import ASKING, LIVE, Approval, Obstacle, Outcome, TaskState

_KINDS: tuple[type[Event], ...] = (
    SpendSettled,
    AccountOpened,
    BudgetNamed,
    KinSpent,
    ProjectRead,
    ActionEnded,
    Egress,
    HarnessGiven,
    ModelAwaited,
    ModelAnswers,
    MessagesRead,
    PolicyRead,
    Unreadable,
    *declared_in(events),
    *declared_in(review),
)
_CUT = "ends within a line"
_UPGRADE_SECONDS = 86_400


class TaskFold:
    """Follows one log; each call of `state` reads only the events that are new."""

    def __init__(self, task: str, log: EventLog) -> None:
        self._task = task
        self._cursor = EventCursor(log, *_KINDS)
        self._state: TaskState | None = None

    def state(self) -> TaskState | None:
        """None until the task's first event is written."""
        for event in self._cursor.new():
            if self._state:
                try:
                    _apply(self._state, event)
                    follow_push_order(self._state, event)
                except (TypeError, AttributeError):
                    _apply(self._state, Unreadable())
            elif isinstance(event, events.TaskCreated):
                outcome = Outcome("queued" if event.queued else "running")
                self._state = TaskState(self._task, event.request, event.at, outcome, event.queued)
                self._state.first_files = event.files
                self._state.instructors |= {event.request.user, *event.request.also}
                self._state.read = frozenset((*event.request.read, *event.request.scope[:1]))
        if (task := self._state) and task.damage in (None, _CUT):
            task.damage = _CUT if self._cursor.is_cut else None
        return self._state


def _apply(task: TaskState, event: Event) -> None:
    follow_approved_calls(task, event)
    follow_what_is_left(task, event)
    follow_checks(task, event)
    match event:
        case SpendSettled():
            task.cost_usd = round(task.cost_usd + event.usd, 9)
            if event.estimated:
                task.estimated_usd = round(task.estimated_usd + event.usd, 9)
            if spender := task.runs.get(event.account):
                spender.cost_usd = round(spender.cost_usd + event.usd, 9)
        case AccountOpened(parent=None):
            task.budget_usd = event.usd
        case BudgetNamed():
            task.request = replace(task.request, budget_usd=event.usd)
        case KinSpent():
            task.kin_usd = event.usd
        case ProjectRead():
            task.read |= {event.project}
        case Egress(allowed=False) if run := task.runs.get(event.run):
            run.refused_hosts[f"{event.host}:{event.port}"] += event.count
        case ModelAwaited() | ModelAnswers() if run := task.runs.get(event.run):
            run.awaits = event.reason if isinstance(event, ModelAwaited) else None
        case HarnessGiven() if run := task.runs.get(event.run):
            run.harness_dir, run.harness_digest = event.path, event.digest
        case Unreadable():
            task.damage, task.resume_requested = "has a line that cannot be read", False
            task.damaged_in = task.starts
        case events.TaskHeld():
            task.held, task.lapses = event.reason, None
        case events.TaskHindered():
            task.obstacle = event.obstacle
        case events.TaskStarted():
            task.attached_by = event.attached_by
            task.earlier_ending = task.outcome if event.attached_by and task.starts else None
            task.awaits_money &= bool(event.attached_by)
            task.resumed_after, task.obstacle = task.outcome.cause, Obstacle()
            task.comes_back, task.lapses = event.comes_back, None
            task.outcome, task.started, task.ended = Outcome("running"), event.at, None
            task.starts += 1
            task.stop_requested = task.resume_requested = False
            task.news, task.held, task.served = set(), None, event.wake is not None
            if event.wake != "comeback":
                task.setbacks.clear()
        case events.PolicyApplied():
            task.policy, task.policy_digest = event.policy, event.digest
            task.budget_usd, task.daily_usd = event.budget_usd, event.daily_usd
            task.ceiling, task.widened = event.ceiling, event.widened
        case events.TaskEnded():
            # What a driver has seen to its end is known again, whatever was torn before it started.
            if task.status in LIVE and event.outcome.status != "lost" and task.damaged_in < task.starts:
                task.damage = None
            _end(task, event)
            # A task from before there were receipts names no policy's text, and stays without one.
            task.is_sealed = not task.seals
            for run in task.runs.values():
                if run.ended is None:
                    run.status, run.ended, run.error = "lost", event.at, task.outcome.error
        case events.StopRequested():
            task.stop_requested, task.resume_requested = True, False
            task.withdrawn |= set(event.withdraws)
            task.replies = {id: text for id, text in task.replies.items() if id not in event.withdraws}
        case events.ResumeRequested():
            task.resume_requested = True
        case events.QuestionAnswered():
            task.answer, task.open_question = with_paths(event.answer, event.files), None
            task.later_files += event.files
            task.news.add("answer")
            task.instructors.add(event.who.user)
        case events.ReplySent():
            task.replies = {**task.replies, event.id: with_paths(event.text, event.files)}
            task.conversation.append((event.who, event.text))
            task.reply_ids.append(event.id)
            task.later_files += event.files
            task.open_question = None
            task.instructors |= {event.who.user, *event.also}
            task.resume_requested |= (task.status not in LIVE or bool(task.attached_by)) and not event.waits
            task.awaits_money |= event.waits
            task.ships_to = event.ships_to or task.pull_branch
        case events.RepliesRead() | MessagesRead():
            task.replies = {id: text for id, text in task.replies.items() if id not in event.ids}
            task.withdrawn -= set(event.ids)
        case events.TriesJudged():
            task.best = task.judged_best = event.best
        case events.TryPicked():
            _pick(task, event)
        case events.PushRequested():
            task.stop_requested = False
            task.instructors.add(event.who.user)
        case events.ReceiptSealed():
            task.receipt, task.is_sealed, task.seals = event.digest, True, True
        case PolicyRead():
            task.seals = True
        case events.LimitsChanged():
            task.request = replace(task.request, budget_usd=event.budget_usd, max_turns=event.max_turns)
        case events.Notice():
            task.notices.append(event.text)
        case events.CheckoutOpened() if event.path not in task.checkouts:
            task.checkouts.append(event.path)
            task.projects.add(event.project)
            task.checked_out[event.path] = event.project or "", event.ref
            task.read |= {event.project} if event.project else set()
        case events.RunStarted():
            _start_run(task, event)
        case events.SessionChanged() if run := task.runs.get(event.run):
            run.session = event.session
        case events.TaskTitled():
            task.request = replace(task.request, title=event.title)
        case events.RunEnded() if run := task.runs.get(event.run):
            run.status, run.result, run.error = event.status, event.result, event.error
            run.turns, run.tool_calls, run.ended = event.turns, event.tool_calls, event.at
            run.exit_code = event.exit_code
            if run.attached_by and run.status == "budget_exhausted":
                task.ran_out_of = task.budget_usd
        case events.ChangesListed() if run := task.runs.get(event.run):
            run.changes, run.tree = event.changes, event.tree
        case events.ApprovalRequested():
            asked = Approval(**_fields_for(Approval, event), requested=event.at, start=task.starts)
            task.approvals = {**task.approvals, event.id: asked}
        case events.ApprovalDecided() if approval := task.approvals.get(event.id):
            approval.approved, approval.comment = event.approved, event.comment
            approval.decider, approval.decided_at = event.who, event.at
            task.news.add(event.id)
            if event.comment.strip():  # It reaches the model.
                task.instructors.add(event.who.user)
        case events.WordsRead(authors=users) | events.CheckoutShared(users=users):
            task.instructors |= set(users)
        case events.ApprovalUsed() if approval := task.approvals.get(event.id):
            approval.used = True
            approval.call = "under_way" if approval.approved and event.is_followed else None
            task.news.discard(event.id)
        case review.ReviewAskedAgain(ask=ask):
            task.request = replace(task.request, review_commit=ask.commit, review_target=ask.target)
            task.asked_again += 1
        case review.ReviewBegun():
            task.review = Round(event.ask, event.count, event.at)
        case review.ReviewWritten() if task.review:
            task.review = replace(task.review, report=event.report)
        case review.ReviewPosted() if task.review:
            task.review = replace(task.review, is_posted=True)
        case _:
            apply_to_changes(task, event)


def _end(task: TaskState, event: events.TaskEnded) -> None:
    outcome = event.outcome
    is_cut_off = outcome.status in ("stopped", "lost") and task.status in LIVE and not task.stop_requested
    if is_cut_off and task.served and not task.comes_back:
        # The first release gave no cause. A death may have been noticed long after it came.
        moments = (task.started or 0, *(run.ended or run.started for run in task.runs.values()))
        task.lapses = (event.at if outcome.status == "stopped" else max(moments)) + _UPGRADE_SECONDS
        outcome = replace(outcome, cause="restart")
    if task.started and not task.ended:
        task.seconds += max(0, event.at - task.started)
    if not (task.earlier_ending and task.earlier_ending.status == outcome.status):
        task.concluded = event.at
        task.ran_out_of = task.budget_usd if outcome.status == "budget_exhausted" else None
    task.outcome, task.ended = outcome, event.at
    task.attached_by, task.earlier_ending = "", None
    if outcome.status in ASKING and not event.after_attach:
        is_beside_approval = (outcome.correlation_key or "").removeprefix("approval:") in task.approvals
        task.questions += task.asks and not (outcome.question and outcome.question == task.open_question)
        task.open_question = outcome.question if is_beside_approval else None
    if outcome.cause and task.served:
        # Only a real task can ask whether a subscription's limit has been reset, so those tries are free.
        task.setbacks[outcome.cause] = 1 + task.setbacks[outcome.cause] * (outcome.cause != "subscription")


def _pick(task: TaskState, event: events.TryPicked) -> None:
    """The task's ending becomes that of the try."""
    task.best, task.picked_by, task.is_sealed = event.best, event.who, not task.seals
    task.instructors.add(event.who.user)
    runs = task.sub_runs_in(event.best)
    if own := [run for run in runs if not run.attached_by]:
        # As at the end of a visit, work at the terminal finishes a try but does not replace its report.
        by_hand = (run for run in runs[runs.index(own[-1]) :] if run.turns and run.status == "done")
        last = next(by_hand, own[-1])
        task.outcome = Outcome(last.status, last.result, last.error)


def _fields_for(kind: type[Any], event: Event) -> dict[str, Any]:
    """Those of the event's fields that the class has too."""
    return {name: value for name, value in data_of(event).items() if name in kind.__dataclass_fields__}


def _start_run(task: TaskState, event: events.RunStarted) -> None:
    for_push = task.status not in LIVE
    run = RunState(event.run, started=event.at, for_push=for_push, **_fields_for(RunState, event))
    # A new dict, here and for approvals, since another thread may be going through the old one.
    task.runs = {**task.runs, run.id: run}
    if run.attached_by:
        task.instructors.add(run.attached_by)
    elif run.session and run.parent is None:
        task.answer = None
