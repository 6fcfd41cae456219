"""What a task waits for from a person, as far as its own log tells. See outside.py for the rest."""

import json
import math
import shlex
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

from runner.base.text import one_line
from runner.store.approval_context import denial_in, needs_for
from runner.store.change import Change
from runner.store.checkout_work import has_unpushed, is_changed_by_hand, last_pushed_from, request_for
from runner.store.task_state import ASKING, LIVE, Approval, TaskState

WaitKind = Literal[
    "approval",
    "question",
    "approved",
    "money",
    "lost",
    "blocked",
    "unfinished",
    "damaged",
    "held",
    "failing",
    "unshipped",
    "review",
]
"""The most urgent first."""

_NEEDS: dict[WaitKind, str] = {
    "approval": "approval",
    "question": "an answer",
    "approved": "a push",
    "money": "money",
    "lost": "a resume",
    "blocked": "a resume",
    "unfinished": "a look",
    "damaged": "a look",
    "held": "the service",
    "failing": "a fix",
    "unshipped": "a push",
    "review": "review",
}
_FAILURE_SECONDS = 7 * 86400
"""A failure that nobody has taken up for so long is no longer news."""
_ENDINGS = {
    "failed": "It failed.",
    "refused": "It was refused.",
    "timeout": "It ran out of time.",
    "turns_exhausted": "It has used up its turns.",
    "stopped": "The service stopped it, and does not go on with it.",
}


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    reason: str
    step: str
    """The next step, as a button would name it."""
    command: str = ""
    """The same for a terminal."""
    url: str = ""
    """Of the pull request, where the step is taken on the forge."""
    approval: str = ""
    is_of_pipeline: bool = False
    """Whether what fails is the forge's pipeline, and not the host's check."""
    pushes_to: tuple[str, int] | None = None
    """The project and number of the pull request that the step pushes to."""
    # The rest says what can end it without a new line in the task's log.
    since: float = 0.0
    until: float = math.inf
    project: str = ""
    request: int = 0
    """It ends when this pull request is merged or closed."""
    checkout: str = ""
    """It ends when `covey gc` removes this, which by default it does not do under an open pull request."""
    subject: str = ""
    """It ends when a later task has this among its `subjects_of`."""

    @property
    def need(self) -> str:
        """In a word or two, to follow "needs"."""
        return _NEEDS[self.kind]

    @property
    def rank(self) -> int:
        return rank_of(self.kind)

    @property
    def can_be_dismissed(self) -> bool:
        return self.kind not in ("approval", "held", "damaged")


def rank_of(kind: WaitKind) -> int:
    return get_args(WaitKind).index(kind)


def waits_of(task: TaskState) -> list[Wait]:
    """The most urgent first."""
    return current(logged_waits(task))


def current(waits: Iterable[Wait]) -> list[Wait]:
    """Approvals expire without an event, and a task that was blocked by one then needs a resume."""
    left = [wait for wait in waits if wait.until > time.time()]
    is_explained = any(wait.approval for wait in left)
    return [wait for wait in left if not (is_explained and wait.kind == "blocked")]


def logged_waits(task: TaskState) -> tuple[Wait, ...]:
    """For storing, since they do not depend on the time of asking. `current` picks from them."""
    found = [_decision(approval) for approval in task.awaited_approvals]
    if task.wake and not task.ready:
        why = "Its event log is damaged, so the service does not start it."
        found.append(Wait("damaged", why, "Read its record", f"covey show {task.id}"))
    elif task.ready and task.waits_for:
        found.append(Wait("held", one_line(task.waits_for, 600), "See the task", f"covey show {task.id}"))
    elif (
        not (task.ready or task.dismissed or task.has_open_push or task.status in LIVE)
        and task.request.has_model
    ):
        found += [*_stuck(task), *_of_the_change(task)]
    return tuple(found)


def subjects_of(task: TaskState) -> list[str]:
    """What it works on. Where a later task works on the same, that one speaks for both."""
    asked = task.request
    if not asked.has_model:
        return []
    return [
        *([_subject("topic", asked.topic, bool(asked.review))] if asked.topic else ()),
        *([_subject("heartbeat", asked.agent, asked.heartbeat)] if asked.heartbeat else ()),
        *(_subject("request", *request) for request in task.requests),
        *(_subject("checkout", path) for path in task.checkouts),
    ]


def request_noun(url: str) -> str:
    return "merge request" if "/merge_requests/" in url else "pull request"


def for_review(wait: Wait) -> Wait:
    """What is left of a failing pull request once someone else has pushed to it."""
    noun = request_noun(wait.url)
    reason = f"{noun.capitalize()} {wait.project}#{wait.request} awaits review."
    return replace(wait, kind="review", reason=reason, step=f"Review the {noun}", command="")


def for_a_new_request(wait: Wait, url: str) -> Wait:
    """In place of a push to the pull request at `url`, once that is merged."""
    noun = request_noun(url)
    reason = f"{wait.reason} The {noun} is merged, so the change needs a new one."
    return replace(wait, reason=reason, step=f"Open a new {noun}", command=f"{wait.command} --request")


def for_a_failed_pipeline(wait: Wait, task: str, checks: Iterable[str]) -> Wait:
    """In place of a review. A task that is at work on the failure, or about to be, has no such wait."""
    reason = (
        f"The pipeline of {request_noun(wait.url)} {wait.project}#{wait.request} fails "
        f"({one_line(', '.join(checks))}), and the agent is not working on that."
    )
    failing = replace(wait, kind="failing", reason=reason, is_of_pipeline=True)
    return replace(failing, step="Ask for a fix", command=_ask_for_a_fix(task))


def _ask_for_a_fix(task: str) -> str:
    return f'covey reply {task} "TEXT"'


def _subject(*parts: object) -> str:
    return json.dumps(("subject", *parts))


def _decision(approval: Approval) -> Wait:
    reason = f"It asks for approval of `{one_line(approval.action, 80)}`."
    command = f"covey approve {approval.id}"
    return Wait("approval", reason, "Decide", command, approval=approval.id, until=float(approval.expires))


def _stuck(task: TaskState) -> Iterator[Wait]:
    """What keeps it from going on."""
    project, request = next(reversed(task.requests), ("", 0))
    subject = next(iter(subjects_of(task)), "")
    for wait in (*_question(task), *_approved(task), *_ending(task)):
        # A later firing of a heartbeat, or a later task on the issue, answers no question.
        ends_with = "" if wait.kind in ("question", "approved") else subject
        ends = replace(
            wait, project=project, request=request, checkout=task.checkout or "", subject=ends_with
        )
        yield replace(ends, since=task.started or task.created)


def _question(task: TaskState) -> Iterator[Wait]:
    if task.status in ASKING and (question := task.outcome.question or task.open_question):
        command = f'covey resume {task.id} --answer "ANSWER"'
        yield Wait("question", f"It asks: {one_line(question, 400)}", "Answer", command)


def _approved(task: TaskState) -> Iterator[Wait]:
    pushed_at = max((change.head_at for change in task.changes.values()), default=0)
    stopped_at = (task.ended or 0) if task.status == "stopped" and not task.outcome.cause else 0
    for one in reversed(task.approvals.values()):
        is_owed = one.approved and one.action.endswith(":commit") and needs_for(task, one)
        if is_owed and (one.decided_at or 0) > max(pushed_at, stopped_at):
            if one.by_hand:
                branch = shlex.quote(one_line(str(one.params.get("branch", "BRANCH"))))
                step, command = "Push it", f"covey push {task.id} --branch {branch}"
            elif task.is_out_of_money:
                step, command = "Add money", f"covey resume {task.id} --budget USD"
            elif task.resumable:
                step, command = "Resume", f"covey resume {task.id}"
            else:
                step, command = "Reply", f'covey reply {task.id} "Make the approved commit."'
            reason = "Its commit is approved, but has not been pushed."
            yield Wait("approved", reason, step, command, approval=one.id, until=float(one.expires))
            return


def _ending(task: TaskState) -> Iterator[Wait]:
    status, resume = task.status, f"covey resume {task.id}"
    if task.phase == "closed":
        return
    if status == "budget_exhausted" or task.awaits_money:
        if task.outcome.cause == "daily_limit":
            yield Wait("money", "Its agent's daily limit was spent.", "Resume", resume)
        elif task.has_money_again:
            yield Wait("blocked", "It has money again, and goes on when it is resumed.", "Resume", resume)
        else:
            reason = f"It is out of money, after ${task.total_usd:.2f}."
            yield Wait("money", reason, "Add money", f"{resume} --budget USD")
    elif status == "lost":
        yield Wait("lost", "Its runner died before it had ended. Its work is kept.", "Resume", resume)
    elif status in ASKING and not (task.outcome.question or task.open_question):
        yield Wait("blocked", f"It is {status}, and goes on only when it is resumed.", "Resume", resume)
    elif status in _ENDINGS and (status != "stopped" or task.outcome.cause):
        reason = f"{_ENDINGS[status]} {one_line(task.outcome.error or '', 300)}".strip()
        step = ("Reply", _ask_for_a_fix(task.id)) if denial_in(task, task.outcome) else ("Resume", resume)
        yield Wait("unfinished", reason, step[0], step[1], until=(task.ended or 0) + _FAILURE_SECONDS)


def _of_the_change(task: TaskState) -> Iterator[Wait]:
    opened = [_opened(task, change) for change in task.changes.values() if change.request]
    yield from (wait for wait in opened if wait.kind == "failing")
    # A commit that was put to a person is listed as that, and one that was denied has had its answer.
    last = next((one for one in reversed(task.approvals.values()) if one.action.endswith(":commit")), None)
    is_asked = last and last.start == task.starts and last.status in ("pending", "approved", "denied")
    if (
        (order := task.push_order)
        and order.status == "failed"
        and task.checkout
        and _is_left(task, task.checkout)
    ):
        reason = f"Its push has failed. {one_line(order.error or '', 300)}"
        yield replace(_unshipped(task, task.checkout), reason=reason)
    elif not (task.request.review or task.awaits_money or is_asked):
        paths = (path for path in task.checkouts if task.best in (None, path) and _is_finished(task, path))
        yield from [*filter(None, (_left_in(task, path) for path in paths))][:1]
    yield from (wait for wait in opened if wait.kind == "review")


def _is_finished(task: TaskState, checkout: str) -> bool:
    """A dropped terminal stops its task, but nobody has given that work up."""
    return task.status == "done" or (task.status == "stopped" and is_changed_by_hand(task, checkout))


def _left_in(task: TaskState, path: str) -> Wait | None:
    if _is_left(task, path):
        return _unshipped(task, path)
    if not last_pushed_from(task, path):
        if path not in task.applied or task.applied[path] == _tree_in(task, path):
            return None
        reason = "It has taken its change back since that was applied, so the working copy still has it."
        return replace(_unshipped(task, path), reason=reason, step="Apply that", command=_apply(task, path))
    if (request := request_for(task, path)) and not has_unpushed(task, path):
        project, branch, number = request
        heads = {one.branch for one in task.changes.values() if one.head and one.checkout == path}
        if branch in heads and has_unpushed(task, path, branch):
            reason = f"Its change was pushed to another branch, and not to {_named(task, project, number)}."
            return replace(_unshipped(task, path), reason=reason, project=project, request=number)
    return None


def _tree_in(task: TaskState, checkout: str) -> str:
    """As `TaskState.applied` names it."""
    runs = task.sub_runs_in(checkout)
    return (runs[-1].tree or runs[-1].id) if runs else ""


def _is_left(task: TaskState, checkout: str) -> bool:
    return has_unpushed(task, checkout) and task.applied.get(checkout) != _tree_in(task, checkout)


def _opened(task: TaskState, change: Change) -> Wait:
    project, number, url = change.project or "", change.request or 0, change.request_url or ""
    wait = Wait(
        "failing",
        f"The head of {request_noun(url)} {project}#{number} fails its check.",
        "Ask for a fix",
        _ask_for_a_fix(task.id),
        url,
        since=change.head_at,
        project=project,
        request=number,
        checkout=change.checkout,
        subject=_subject("request", project, number),
    )
    return wait if change.check and change.check.verdict == "failed" else for_review(wait)


def _unshipped(task: TaskState, path: str) -> Wait:
    check = task.current_checks.get(path)
    fails = ", which fails its check," if check and check.verdict == "failed" else ""
    reason = f"Its change{fails} has been neither pushed nor applied."
    which = "" if task.best or len(task.checkouts) < 2 else f" --checkout {task.checkouts.index(path) + 1}"
    if request := request_for(task, path):
        reason = f"Its latest change{fails} has not been pushed to {_named(task, request[0], request[2])}."
        step, command = "Push it there", f"covey push {task.id}{which}"
    elif task.request.kind == "code" and any(task.projects):
        step, command = "Push the change", f"covey push {task.id}{which}"
    else:
        step, command = "Apply the change", _apply(task, path)
        if task.best and task.applied.keys() - {path}:
            reason += " Another try was applied before, so take that out of the working copy first."
    wait = Wait("unshipped", reason, step, command, checkout=path, subject=_subject("checkout", path))
    return replace(wait, pushes_to=(request[0], request[2])) if request else wait


def _apply(task: TaskState, path: str) -> str:
    return f"covey apply {task.id if task.best or len(task.checkouts) < 2 else path}"


def _named(task: TaskState, project: str, number: int) -> str:
    return f"{request_noun(task.requests[project, number])} {project}#{number}"
