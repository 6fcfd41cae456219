"""The actions on issues and requests, which each forge has under its own name."""

import hashlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from runner.actions.base import Action, Caller, Params, Plan, planned
from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.base.threads import in_thread
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.forges import reading, writing
from runner.forges.connect import address_of, connect
from runner.forges.interface import Forge, IssueState, Kind, NewRequest
from runner.forges.reading import Screen
from runner.net.outbound import Outbound
from runner.store.events.task import RequestOpened
from runner.store.receipts.sealing import stored_receipt
from runner.store.receipts.words import in_words
from runner.store.tasks import TaskRecord

MAX_TEXT = 60_000  # GitHub takes 65,536 characters.


def _branch(name: str) -> str:
    # GitHub reads `owner:branch` as a branch in someone else's fork.
    if any(char in ":~^?*[\\" or char.isspace() or not char.isprintable() for char in name):
        raise ValueError("is not a branch name")
    return name


def _not_blank(text: str) -> str:
    if not text.replace("\0", "").strip():
        raise ValueError("is empty")
    return text


Branch = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_branch)]
Number = Annotated[int, Field(ge=1, lt=1 << 31)]
Skip = Annotated[
    int, Field(ge=0, description="Leave out this many of the newest comments, to see older ones")
]
Title = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=240, pattern=r"^[^\r\n]*$")
]


class InProject(Params):
    project: str


class ListIssues(InProject):
    state: IssueState = "open"
    label: str | None = Field(None, max_length=255, description="Only issues with this label")
    offset: int = Field(0, ge=0, le=10_000, description="The `next_offset` of the call before")


class ReadIssue(InProject):
    number: Number
    skip_comments: Skip = 0


class ReadRequest(InProject):
    number: Number | None = None
    source_branch: Branch | None = Field(None, description="In place of `number`")
    skip_comments: Skip = 0

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.number is None) == (self.source_branch is None):
            raise ValueError("give either number or source_branch")
        return self


class CreateRequest(InProject):
    source_branch: Branch = Field(description="The branch that you committed to")
    title: Title
    description: str = Field("", max_length=MAX_TEXT, description="Markdown")
    target_branch: Branch | None = Field(None, description="The default branch if left out")
    draft: bool = False


class PostComment(InProject):
    on: Kind = Field("issue", description="What `number` counts: issues, or merge or pull requests")
    number: Number
    body: Annotated[str, AfterValidator(_not_blank)] = Field(max_length=MAX_TEXT, description="Markdown")


P = TypeVar("P", bound=InProject)


@dataclass(frozen=True)
class _Visit:
    """One action's connection to one project."""

    state: StateDir
    record: TaskRecord
    project: Project
    forge: Forge

    def screen(self) -> Screen:
        return Screen(self.project.issues, self.forge.account())

    def writes_dir(self) -> Path:
        address = address_of(self.project)
        key = hashlib.sha256(f"{address.api} {address.path}".lower().encode()).hexdigest()[:32]
        return self.state.root / "forges" / key


def _list_issues(visit: _Visit, params: ListIssues) -> dict[str, Any]:
    return reading.list_issues(visit.forge, visit.screen(), params.state, params.label, params.offset)


def _read_issue(visit: _Visit, params: ReadIssue) -> dict[str, Any]:
    return reading.read_issue(visit.forge, visit.screen(), params.number, params.skip_comments)


def _read_request(visit: _Visit, params: ReadRequest) -> dict[str, Any]:
    which = params.number or params.source_branch or ""
    return reading.read_request(visit.forge, visit.screen(), which, params.skip_comments)


def _comment(visit: _Visit, params: PostComment) -> dict[str, Any]:
    return writing.comment(
        visit.forge, visit.screen(), visit.writes_dir(), params.on, params.number, params.body
    )


def _create_request(visit: _Visit, params: CreateRequest) -> dict[str, Any]:
    description = f"{_receipt_for(visit, params.source_branch)}{params.description}"
    new = NewRequest(**params.model_dump(exclude={"project", "description"}), description=description)
    opened = writing.open_request(visit.forge, visit.writes_dir(), new)
    if _has_pushed(visit, params.source_branch):
        visit.record.log.append(
            RequestOpened(project=visit.project.name, number=opened["number"], url=opened["url"])
        )
    return opened


def _has_pushed(visit: _Visit, branch: str) -> bool:
    return any(
        (push.project, push.branch) == (visit.project.name, branch) for push in visit.record.fold().pushes
    )


def _receipt_for(visit: _Visit, branch: str) -> str:
    """It stands first, where the agent's text can neither hide it nor pass for it."""
    task = visit.record.fold()
    if not _has_pushed(visit, branch):
        return (
            f"> Task `{task.id}` of covey-runner did not push this branch, so it has no receipt for it.\n\n"
        )
    receipt = stored_receipt(visit.state, visit.record.log)
    # In a code block nothing is a link, a mention or markup.
    facts = "".join(
        f">     {topic}: {text}\n" for topic, text in in_words(receipt.says, receipt.digest, branch).items()
    )
    return f"> Recorded by covey-runner's host for task `{task.id}`:\n>\n{facts}\n"


def _with_target(visit: _Visit, params: CreateRequest) -> CreateRequest:
    target = visit.forge.repository().default_branch
    if target is None:
        raise UsageError(f"Project {params.project} shows no default branch. Give a target_branch.")
    return params.model_copy(update={"target_branch": target})


async def _visit(caller: Caller, work: Callable[[_Visit, P], Any], params: P) -> Any:
    settings, project = caller.task.settings, caller.project(params.project)

    def run() -> Any:
        with connect(Outbound.of(settings), project) as forge:
            return work(_Visit(settings.state, caller.task.record, project, forge), params)

    return await in_thread(run)


def _action(system: str, verb: str, summary: str, model: type[P], work: Callable[[_Visit, P], Any]) -> Action:
    @asynccontextmanager
    async def prepare(caller: Caller, params: Any) -> AsyncIterator[Plan]:
        project = caller.project(params.project)
        if project.forge != system:
            advice = (
                f"Use the {project.forge}:* actions." if project.forge else "It has no forge in the settings."
            )
            raise UsageError(f"Project {project.name} is not on {system}. {advice}")
        if isinstance(params, CreateRequest) and params.target_branch is None:
            # A guard on the target branch must also hold where the call leaves it out.
            params = await _visit(caller, _with_target, params)
        values = params.model_dump(mode="json", exclude_none=True)
        yield Plan(lambda: _visit(caller, work, params), values, project.name)

    return planned(f"{system}:{verb}", summary, model, prepare)


def _actions_of(system: str) -> list[Action]:
    request = FORGES[system].request
    noun = request.replace("_", " ")
    create = (
        f"Open a {noun} from a branch that you committed to. Returns the branch's open one if it has one."
    )
    follow = f"Read a {noun}: its state, comments, reviews and pipeline result."
    comment = f"Comment on an issue or a {noun}. The same text is posted there only once."
    return [
        _action(system, "list_issues", "List a project's issues, newest first.", ListIssues, _list_issues),
        _action(system, "read_issue", "Read an issue and its comments.", ReadIssue, _read_issue),
        _action(system, "comment", comment, PostComment, _comment),
        _action(system, f"create_{request}", create, CreateRequest, _create_request),
        _action(system, f"read_{request}", follow, ReadRequest, _read_request),
    ]


def forge_actions(projects: Mapping[str, Project]) -> list[Action]:
    """The actions of the forges that these projects are on."""
    systems = sorted({project.forge for project in projects.values() if project.forge})
    return [action for system in systems for action in _actions_of(system)]
