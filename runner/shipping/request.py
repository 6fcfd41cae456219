"""Opens the merge or pull request of a branch, with the host's own opening lines."""

from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, StringConstraints

from runner.base.errors import RefusedError, TargetError, UsageError
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import fetch_branch
from runner.checkout.publish.candidate import Candidate, base_of
from runner.checkout.publish.pushes import retarget
from runner.checkout.sources.remote import list_refs
from runner.checkout.workspace import find_checkout
from runner.config.settings import Project
from runner.forges import writing
from runner.forges.connect import connect
from runner.forges.forge import Forge
from runner.forges.interface import NewRequest
from runner.forges.visibility import visibility_of
from runner.net.outbound import Outbound
from runner.permission.call import Caller, Params, Plan
from runner.runs.context import TaskContext
from runner.runs.sub_run import locked
from runner.shipping.closing import closing_link, closing_no_other, with_link
from runner.shipping.commit import check_candidate
from runner.shipping.own_requests import mended_request, require_no_other_request
from runner.shipping.remote import destination
from runner.shipping.steps import finish_steps, require_no_stop
from runner.shipping.telling import OPENING, needs_draft, opening_lines, set_status, without_secrets
from runner.store.change import Change, Pushed
from runner.store.events.task import RequestOpened

MAX_TEXT = 60_000  # GitHub takes 65,536 characters.

P = TypeVar("P", bound=Params)


def _branch(name: str) -> str:
    # GitHub reads `owner:branch` as a branch in someone else's fork.
    if any(char in ":~^?*[\\" or char.isspace() or not char.isprintable() for char in name):
        raise ValueError("is not a branch name")
    return name


Branch = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_branch)]
Title = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=240, pattern=r"^[^\r\n]*$")
]


class CreateRequest(Params):
    project: str
    source_branch: Branch = Field(description="The branch that you committed to")
    title: Title
    description: str = Field("", max_length=MAX_TEXT, description="Markdown")
    target_branch: Branch | None = Field(None, description="By default the branch that you checked out")
    draft: bool = False


async def plan_request(caller: Caller, project: Project, params: CreateRequest, stop: Stop) -> Plan:
    task = caller.task
    if params.target_branch is None:
        # A guard on the target branch must also hold where the call leaves it out.
        change = _change_of(task, project, params.source_branch)
        target = (change and change.target) or await in_thread(_default_branch, task, project)
        params = params.model_copy(update={"target_branch": target})
    await in_thread(_require_wanted, task, project, params.source_branch, stop=stop)
    params = await in_thread(as_published, task, params)
    values = params.model_dump(mode="json", exclude_none=True)
    return Plan(partial(_open, caller, project, params, stop), values, project.name)


def as_published(task: TaskContext, params: P) -> P:
    """With its title and description as the guards judge them and the forge gets them. It blocks."""
    said = params.model_dump(include={"project", "title", "description"}, exclude_none=True)
    project = said.pop("project")
    return params.model_copy(
        update={
            key: closing_no_other(task, project, without_secrets(task, project, text))
            for key, text in said.items()
        }
    )


def _require_wanted(task: TaskContext, project: Project, branch: str) -> None:
    require_no_other_request(task, project.name, branch)
    if (mended := mended_request(task, project.name)) and mended.source_branch == branch:
        named = f"{project.request_noun} {mended.number}"
        raise RefusedError(f"{branch} has {named} already, and your commits show there.")
    state = task.record.fold()
    own = {(one.project, one.branch) for one in state.changes.values() if one.head or one.begun}
    if state.request.scope and (project.name, branch) not in {*own, *state.request_branches}:
        raise RefusedError(f"This task has pushed nothing to {branch}. Commit to a branch of your own first.")


def _default_branch(task: TaskContext, project: Project) -> str:
    with connect(Outbound.of(task.settings), project) as forge:
        target = forge.repository().default_branch
    if target is None:
        raise UsageError(f"Project {project.name} shows no default branch. Give a target_branch.")
    return target


def _change_of(task: TaskContext, project: Project, branch: str) -> Change | None:
    changes = task.record.fold().changes.values()
    return next(
        (one for one in changes if (one.project, one.branch) == (project.name, branch) and one.head), None
    )


async def _open(caller: Caller, project: Project, params: CreateRequest, stop: Stop) -> dict[str, Any]:
    task, target = caller.task, params.target_branch or ""
    await in_thread(finish_steps, task.settings, task.record, stop=stop)
    change = _change_of(task, project, params.source_branch)
    if change and change.head and not change.request and target not in (change.target, change.branch):
        await _check_against(caller, change.head, target, stop)
    return await in_thread(_write, task, project, params, stop=stop)


async def _check_against(caller: Caller, head: Pushed, target: str, stop: Stop) -> None:
    """The head was checked against another branch than the one that it is now meant for."""
    task = caller.task
    if (checkout := await in_thread(find_checkout, task.settings.state, head.checkout)) is None:
        raise UsageError(f"The checkout of {head.branch} is gone, so it cannot be checked against {target}.")
    async with locked(task, checkout):
        if candidate := await in_thread(_against, task, checkout, head, target, stop=stop):
            await check_candidate(caller, checkout, candidate, stop)
    await in_thread(finish_steps, task.settings, task.record, stop=stop)


def _against(task: TaskContext, checkout: Checkout, head: Pushed, target: str) -> Candidate | None:
    """None where there is no such branch, which the forge will say."""
    source = destination(task.settings, checkout)
    refs = list_refs(source)
    if (tip := fetch_branch(checkout, source, refs, target)) is None:
        return None
    fetch_branch(checkout, source, refs, head.branch)
    retarget(checkout, source.url, head.branch, target)
    return Candidate(head.commit, head.tree, base_of(checkout, head.commit, tip), target)


def _write(task: TaskContext, project: Project, params: CreateRequest) -> dict[str, Any]:
    record, change = task.record, _change_of(task, project, params.source_branch)
    drafted = bool(change and needs_draft(change) and not params.draft)
    is_private = visibility_of(task.settings, project) == "private"
    new = NewRequest(
        **params.model_dump(exclude={"project", "description", "draft"}),
        description=opening_lines(record, change, drafted=drafted, is_private=is_private)
        + with_link(closing_link(task, project), OPENING.sub("", params.description)),
        draft=params.draft or drafted,
    )
    require_no_stop(task)
    with connect(Outbound.of(task.settings), project) as forge:
        head = change.head.commit if change and change.head else None
        opened = writing.open_request(forge, writing.directory_of(task.settings.state, project), new, head)
        is_news = (project.name, opened["number"]) not in record.fold().requests
        if change:
            facts = {key: opened[key] for key in ("number", "url", "draft")}
            facts |= {"branch": change.branch, "target": opened["target_branch"]}
            record.log.append(RequestOpened(project=project.name, **facts))
        if change and is_news and opened["state"] == "open":
            _introduce(task, project, forge, change, opened["number"])
    note = "The host made it a draft, because of its check." if drafted and opened["created"] else None
    return opened | ({"notes": [note]} if note else {})


def _introduce(task: TaskContext, project: Project, forge: Forge, change: Change, number: int) -> None:
    """The request stands, whatever becomes of these steps."""
    if asker := task.record.fold().request.asker:
        try:
            forge.ask_for_review(number, asker)
        except TargetError as error:
            task.notify(f"{asker} could not be asked to review {project.request_noun} {number}. {error}")
    if project.forge == "gitlab":
        try:
            set_status(forge, change)  # It is a job of one pipeline there, and the request brings a new one.
        except TargetError as error:
            task.notify(f"The pipeline of merge request {number} does not show the host's check. {error}")
