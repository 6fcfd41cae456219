"""Why a task cannot take an action now, for pages and operations alike. An empty answer means it can."""

import os

from runner.store.task_state import TaskState


def why_not_reply(task: TaskState) -> str:
    if not (task.allows("reply") and task.request.has_model):
        return f"Task {task.id} has no conversation to go on with. Start a new one."
    return "" if task.phase == "live" else _why_removed(task)


def why_not_resume(task: TaskState, *, with_answer: bool = False) -> str:
    if not task.allows("start"):
        advice = f"`covey reply {task.id} TEXT` goes on." if task.phase == "done" else "Start a new one."
        return f"Task {task.id} is {task.status} and cannot be resumed. {advice}"
    # It would only be blocked again.
    if task.status == "blocked" and task.pending_approvals and not (task.wake or with_answer):
        name = task.pending_approvals[0].id
        return f"Task {task.id} waits for approval. Run `covey approve {name}` or `covey deny {name}` first."
    return ""


def why_not_push(task: TaskState) -> str:
    if task.request.kind not in ("code", "run", "team") or task.request.review:
        return f"Task {task.id} is not one that changes code, so it has nothing to push."
    if task.request.tries > 1 and task.is_at_rest and not task.best:
        return f"No try of task {task.id} has been picked. Pick one, or resume the task."
    return why_not_at_rest(task)


def why_not_pick(task: TaskState) -> str:
    if task.request.tries < 2:
        return f"Task {task.id} has only one try, so there is nothing to pick."
    if task.changes:
        return f"A try of task {task.id} has been pushed, so it stays the picked one. Reply to change it."
    if task.has_open_push:
        return f"Task {task.id} is being pushed. Stop that first."
    return why_not_at_rest(task)


def why_not_at_rest(task: TaskState) -> str:
    return "" if task.is_at_rest else f"Task {task.id} is {task.status}, and has more to do. Let it end."


def _why_removed(task: TaskState) -> str:
    if all(map(os.path.exists, task.checkouts)):
        return ""
    return f"The checkout of task {task.id} was removed. Start a new task."
