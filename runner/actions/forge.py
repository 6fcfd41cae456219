"""The actions on issues and requests, which each forge has under its own name."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from runner.actions.base import Action, planned
from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.forges import reading, writing
from runner.forges.connect import connect
from runner.forges.interface import Forge, IssueState, Kind
from runner.forges.reading import Screen
from runner.forges.vouching import Vouching
from runner.net.outbound import Outbound
from runner.permission.call import Caller, Params, Plan
from runner.runs.context import TaskContext
from runner.shipping.request import MAX_TEXT, Branch, CreateRequest, plan_request
from runner.store.events.task import WordsRead


def _not_blank(text: str) -> str:
    if not text.replace("\0", "").strip():
        raise ValueError("is empty")
    return text


Number = Annotated[int, Field(ge=1, lt=1 << 31)]
Skip = Annotated[
    int, Field(ge=0, description="Leave out this many of the newest comments, to see older ones")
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


class PostComment(InProject):
    on: Kind = Field("issue", description="What `number` counts: issues, or merge or pull requests")
    number: Number
    body: Annotated[str, AfterValidator(_not_blank)] = Field(max_length=MAX_TEXT, description="Markdown")


P = TypeVar("P", bound=InProject)


@dataclass(frozen=True)
class _Visit:
    """One action's connection to one project."""

    state: StateDir
    project: Project
    forge: Forge
    from_trigger: bool
    task: TaskContext

    def noting_authors(self, shown: dict[str, Any], screen: Screen) -> dict[str, Any]:
        """Whoever's words a run reads has instructed it, and so cannot be its second pair of eyes."""
        names = {one["author"] for one in (shown, *shown["comments"]) if one.get("author")}
        users = {f"{self.project.forge}:{one_line(name)}" for name in names if not screen.is_own(name)}
        if new := users - self.task.record.fold().instructors:
            self.task.record.log.append(WordsRead(authors=tuple(sorted(new))))
        return shown

    def screen(self) -> Screen:
        account = self.forge.account()
        vouching = Vouching(self.state, self.project, self.forge, account) if self.from_trigger else None
        return Screen(self.project.issues, account, vouching)


def _list_issues(visit: _Visit, params: ListIssues) -> dict[str, Any]:
    return reading.list_issues(visit.forge, visit.screen(), params.state, params.label, params.offset)


def _read_issue(visit: _Visit, params: ReadIssue) -> dict[str, Any]:
    screen = visit.screen()
    return visit.noting_authors(
        reading.read_issue(visit.forge, screen, params.number, params.skip_comments), screen
    )


def _read_request(visit: _Visit, params: ReadRequest) -> dict[str, Any]:
    which, screen = params.number or params.source_branch or "", visit.screen()
    return visit.noting_authors(
        reading.read_request(visit.forge, screen, which, params.skip_comments), screen
    )


def _comment(visit: _Visit, params: PostComment) -> dict[str, Any]:
    directory = writing.directory_of(visit.state, visit.project)
    return writing.comment(visit.forge, visit.screen(), directory, params.on, params.number, params.body)


def _project_on(caller: Caller, system: str, name: str) -> Project:
    project = caller.project(name)
    if project.forge != system:
        advice = (
            f"Use the {project.forge}:* actions." if project.forge else "It has no forge in the settings."
        )
        raise UsageError(f"Project {project.name} is not on {system}. {advice}")
    return project


def _action(system: str, verb: str, summary: str, model: type[P], work: Callable[[_Visit, P], Any]) -> Action:
    @asynccontextmanager
    async def prepare(caller: Caller, params: P) -> AsyncIterator[Plan]:
        settings, project = caller.task.settings, _project_on(caller, system, params.project)

        def visit() -> Any:
            with connect(Outbound.of(settings), project) as forge:
                from_trigger = bool(caller.task.record.fold().request.scope)
                return work(_Visit(settings.state, project, forge, from_trigger, caller.task), params)

        yield Plan(lambda: in_thread(visit), params.model_dump(mode="json", exclude_none=True), project.name)

    return planned(f"{system}:{verb}", summary, model, prepare)


def _create_action(system: str, summary: str) -> Action:
    @asynccontextmanager
    async def prepare(caller: Caller, params: CreateRequest) -> AsyncIterator[Plan]:
        yield await plan_request(caller, _project_on(caller, system, params.project), params, Stop())

    return planned(f"{system}:create_{FORGES[system].request}", summary, CreateRequest, prepare)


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
        _create_action(system, create),
        _action(system, f"read_{request}", follow, ReadRequest, _read_request),
    ]


def forge_actions(projects: Mapping[str, Project]) -> list[Action]:
    """The actions of the forges that these projects are on."""
    systems = sorted({project.forge for project in projects.values() if project.forge})
    return [action for system in systems for action in _actions_of(system)]
