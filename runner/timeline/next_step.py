"""The one thing to do next with a task, other than deciding an approval or answering a question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from runner.base.text import one_line
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.store.approval_context import denial_in, needs_for
from runner.store.checkout_work import has_unpushed
from runner.store.task_state import LIVE, TaskState
from runner.timeline.words import Tone, label, tone
from runner.views.waits import Wait, request_noun

Form = Literal["", "resume", "money", "push", "fix", "reply", "review"]
_COMMIT = "Make the approved commit."


@dataclass(frozen=True)
class NextStep:
    heading: str
    text: str = ""
    form: Form = ""
    tone: Tone = "warn"
    wait: Wait | None = None
    words: str = ""
    """What its reply says, unless a person changes that."""


def next_step(task: TaskState, waits: Sequence[Wait], projects: Mapping[str, Project]) -> NextStep | None:
    """None where an approval or a question is the next step, or nothing is."""
    if under_way := _under_way(task):
        return under_way
    order = task.push_order
    wait = next((one for one in waits if one.kind not in ("approval", "question")), None)
    unshipped = next((one for one in waits if one.kind == "unshipped"), None)
    lacks_request = order and order.request and not (task.requests or task.dismissed or wait)
    if order and order.status == "failed" and (unshipped or lacks_request):
        return NextStep(f"The push to {order.branch} failed", order.error, "push", "bad", unshipped)
    if task.asks or (task.awaited_approvals and not (wait and wait.kind == "money")):
        return None
    if (denied := denial_in(task, task.outcome)) and not (wait and wait.kind == "money"):
        why = f"{denied.decided_by} denied the push. {one_line(denied.comment, 2000)}".strip()
        return NextStep("Say what to do instead", why, "reply", "bad", wait, f"Change your work. {why}")
    return _of_wait(task, wait) if wait else _of_ending(task) or _only_pushed(task, projects)


def _only_pushed(task: TaskState, projects: Mapping[str, Project]) -> NextStep | None:
    order = task.push_order
    if not (order and order.status == "done" and task.pushes) or task.requests or task.request.mends:
        return None
    push = task.pushes[-1]
    if not ((project := projects.get(push.project or "")) and project.forge) or push.branch == push.target:
        return None
    noun = FORGES[project.forge].noun
    return NextStep(f"Open the {noun}", f"The change is on `{push.branch}`.", "push", "live")


def _under_way(task: TaskState) -> NextStep | None:
    if task.stop_requested and (task.status in LIVE or task.is_pushing):
        return NextStep("Stopping…", "Its work so far is kept.", tone="live")
    if (order := task.push_order) and order.status in ("queued", "under_way"):
        text = "You can close this page." if task.is_pushing else "It waits for the service to take it up."
        return NextStep(f"Pushing to {order.branch}…", text, tone="live")
    if task.status in LIVE:
        if task.awaited_approvals:
            return None
        if task.attached_by:
            return NextStep(
                f"{task.attached_by} is at its terminal", "A reply waits until they leave.", tone="live"
            )
        return NextStep("It is at work", task.waits_for or "", tone="warn" if task.waits_for else "live")
    if task.waits_for:
        return NextStep("It waits", task.waits_for)
    if task.ready:
        heading = "Queued" if task.status == "queued" else "Resuming…"
        return NextStep(heading, "It starts when the service has room.", tone="live")
    return None


def _of_wait(task: TaskState, wait: Wait) -> NextStep:
    match wait.kind:
        case "failing":
            return NextStep("Ask for a fix", wait.reason, "fix", "bad", wait)
        case "review":
            return NextStep(f"The {request_noun(wait.url)} awaits review", "", "review", "live", wait)
        case "unshipped" if not (wait.request or has_unpushed(task, wait.checkout)):
            return NextStep("Apply it again", f"{wait.reason} Run `{wait.command}`.", tone="live", wait=wait)
        case "unshipped":
            return NextStep("Look at the change, and push it", wait.reason, "push", "live", wait)
        case "approved":
            why = needs_for(task, approval := task.approvals[wait.approval])
            form = "push" if approval.by_hand else _way_on(task) or "reply"
            return NextStep("The approved commit is not pushed", why, form, wait=wait, words=_COMMIT)
        case "money":
            form = "resume" if task.outcome.cause == "daily_limit" else "money"
            return NextStep("It needs money to go on", wait.reason, form, wait=wait)
    return NextStep(_status(task), task.outcome.error or wait.reason, _way_on(task), tone(task.status), wait)


def _of_ending(task: TaskState) -> NextStep | None:
    """Nobody is asked to take it up, but a person still can."""
    if task.status == "done" or not (task.resumable or task.outcome.error):
        return None
    shade: Tone = "quiet" if task.status == "stopped" else tone(task.status)
    return NextStep(_status(task), task.outcome.error or "", _way_on(task), shade)


def _way_on(task: TaskState) -> Form:
    if not task.resumable:
        return ""
    return "money" if task.is_out_of_money and task.outcome.cause != "daily_limit" else "resume"


def _status(task: TaskState) -> str:
    return label(task.status).capitalize()
