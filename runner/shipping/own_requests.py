"""The requests that a task works on, as the forge has them now: opened, taken over or mended. It blocks."""

from contextlib import suppress

from runner.base.errors import RefusedError, TargetError
from runner.config.settings import Project
from runner.forges.connect import connect
from runner.forges.interface import Request
from runner.net.outbound import Outbound
from runner.runs.context import TaskContext
from runner.shipping.mending import obstacle
from runner.store.events.task import RequestOpened
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState


def on_a_forge(task: TaskContext, name: str | None) -> Project | None:
    project = task.settings.projects.get(name or "")
    return project if project and project.forge else None


def take_over(task: TaskContext) -> None:
    """Makes the open requests of the task that it replaces its own."""
    state = task.record.fold()
    if state.requests or state.runs:
        return
    while state.request.replaces and not state.requests:
        state = TaskRecord(task.settings.state, state.request.replaces).fold()
    for name in {name for name, _ in state.requests} & task.projects.keys():
        if one := _open_one(task, state, name):
            facts = one.model_dump(include={"number", "url", "draft"})
            facts |= {"branch": one.source_branch, "target": one.target_branch}
            task.record.log.append(RequestOpened(project=name, **facts))


def open_request_of(task: TaskContext, project: str | None) -> Request | None:
    """The one that it mends, or else the latest of its own, while that is open."""
    mended = mended_request(task, project)
    return mended if mended and mended.state == "open" else _open_one(task, task.record.fold(), project)


def branch_to_go_on(task: TaskContext, project: str) -> str | None:
    """That of a request which was there before the task, and which it starts from."""
    asked = task.record.fold().request
    request = open_request_of(task, project) if asked.mends or asked.replaces else None
    return request.source_branch if request else None


def request_from(task: TaskContext, project: str | None, branch: str) -> Request | None:
    """In any state. While the forge is down, nothing is known of a request of its own."""
    if (mended := mended_request(task, project)) and mended.source_branch == branch:
        return mended
    with suppress(TargetError):
        return _read(task, project, task.record.fold().request_branches.get((project or "", branch)))
    return None


def mended_request(task: TaskContext, project: str | None) -> Request | None:
    asked = task.record.fold().request
    return _read(task, project, asked.mends) if project in asked.scope[:1] else None


def require_open_to_commits(task: TaskContext, name: str | None, request: Request) -> None:
    named = f"{task.settings.request_noun(name).capitalize()} {request.number}"
    if request.state == "merged":
        raise RefusedError(
            f"{named} was merged, so {request.source_branch} takes no more commits. "
            f"Commit to a new branch, which starts from the tip of {request.target_branch}."
        )
    if request.number != task.record.fold().request.mends or not (project := on_a_forge(task, name)):
        return
    if request.state != "open":
        raise RefusedError(f"{named} was closed, so its branch is left alone.")
    with connect(Outbound.of(task.settings), project) as forge:
        if why := obstacle(forge, request):
            raise RefusedError(why)


def require_no_other_request(task: TaskContext, project: str | None, branch: str) -> None:
    """One issue has one request in each project."""
    state = task.record.fold()
    if not state.request.topic or (project, branch) in state.request_branches:
        return
    if other := _open_one(task, state, project):
        raise RefusedError(
            f"{state.request.topic} has the open {task.settings.request_noun(project)} {other.number} "
            f"already, and gets no second one. Commit to its branch, {other.source_branch}."
        )


def _open_one(task: TaskContext, state: TaskState, project: str | None) -> Request | None:
    latest = _read(task, project, max((n for name, n in state.requests if name == project), default=None))
    return latest if latest and latest.state == "open" else None


def _read(task: TaskContext, name: str | None, number: int | None) -> Request | None:
    if not (number and (project := on_a_forge(task, name))):
        return None
    with connect(Outbound.of(task.settings), project) as forge:
        return forge.request(number)
