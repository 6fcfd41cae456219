"""The part of a task's fold that follows its pushes and its requests."""

from runner.base.verdicts import standing
from runner.store.change import Change, Pushed
from runner.store.check import Check
from runner.store.events import task as events
from runner.store.events.event import Event
from runner.store.task_state import TaskState


def apply_to_changes(task: TaskState, event: Event) -> None:
    match event:
        case events.PushBegun():
            begun = _change_of(task, event.push)
            begun.begun, begun.begun_at = event.push, event.at
        case events.CommitPushed():
            _move_head(task, _change_of(task, event.push), event.push, event.at)
        case events.PushDropped() if change := task.changes.get((event.url, event.branch)):
            change.begun = None
        case events.ForgeTold() if change := task.changes.get((event.url, event.branch)):
            change.is_told, change.is_draft = True, event.draft
        case events.RequestOpened():
            _open_request(task, event)
        case events.CheckEnded():
            for one in task.changes.values():
                if (one.branch, one.commit) == (event.check.moved_branch, event.check.commit):
                    one.target = event.check.target
                _check_again(task, one)


def _change_of(task: TaskState, push: Pushed) -> Change:
    if (key := (push.url, push.branch)) not in task.changes:
        new = Change(push.project, push.url, push.branch, push.checkout, task.request.topic)
        if number := task.request_branches.get(((project := push.project or ""), push.branch)):
            new.request, new.request_url = number, task.requests[project, number]
        task.changes = {**task.changes, key: new}
    return task.changes[key]


def _move_head(task: TaskState, change: Change, push: Pushed, at: float) -> None:
    """Version 0.1.0 logged no beginning, and told the forge nothing."""
    change.check, change.head_at = check_of_push(task, push), at
    change.head, change.checkout, change.target = push, push.checkout, push.target or change.target
    change.is_told, change.begun = change.begun is None, None
    task.pushes.append(push)
    task.is_sealed = not task.seals


def _open_request(task: TaskState, event: events.RequestOpened) -> None:
    task.requests = {**task.requests, (event.project, event.number): event.url}
    pushes = (push for push in reversed(task.pushes) if push.project == event.project)
    if push := next((push for push in pushes if event.branch in (None, push.branch)), None):
        change = _change_of(task, push)
        change.request, change.request_url, change.is_draft = event.number, event.url, event.draft
        change.target = event.target or change.target
    if branch := push.branch if push else event.branch:
        task.request_branches = {**task.request_branches, (event.project, branch): event.number}


def _check_again(task: TaskState, change: Change) -> None:
    known, check = change.check, check_of_push(task, change.head) if change.head else None
    if (
        check
        and check.commit
        and (known is None or (known.summary, known.target) != (check.summary, check.target))
    ):
        change.is_told = task.is_sealed = False
    change.check = check


def check_of_push(task: TaskState, push: Pushed) -> Check | None:
    """Version 0.1.0 named no commit in a check."""
    made_there = (check for check in task.checks if check.checkout == push.checkout)
    own = (check for check in made_there if (check.commit or check.tree) in (push.commit, push.tree))
    return standing(own, lambda check: (check.target, check.baseline, check.verdict, check.former_target))
