"""The actions on issues and requests, which each forge has under its own name."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from runner.actions.base import Action, planned
from runner.base.errors import RefusedError, UsageError
from runner.base.state import StateDir
from runner.base.stop import Stop
from runner.base.text import one_line, paragraphs
from runner.base.threads import in_thread
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.forges import evidence, reading, writing
from runner.forges.conflicts import with_conflict
from runner.forges.connect import connect
from runner.forges.defusing import quoted
from runner.forges.forge import Forge
from runner.forges.interface import IssueState, Kind
from runner.forges.reading import Screen
from runner.forges.vouching import Vouching
from runner.net.outbound import Outbound
from runner.permission.call import Caller, Params, Plan
from runner.permission.judge import Judge
from runner.policy.guards import names_action
from runner.runs.context import TaskContext
from runner.shipping.closing import closing_nothing
from runner.shipping.editing import EditRequest, plan_edit
from runner.shipping.request import MAX_TEXT, Branch, CreateRequest, plan_request
from runner.shipping.review import read_diff
from runner.shipping.telling import without_secrets
from runner.store.attachments import Attachments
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
    diff_offset: int = Field(0, ge=0, le=10_000_000, description="The `next_diff_offset` of the call before")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.number is None) == (self.source_branch is None):
            raise ValueError("give either number or source_branch")
        return self


class ReadJobLog(InProject):
    number: Number = Field(description="Of the merge or pull request")
    job: str | int = Field(description="Its name, or its id")
    offset: int = Field(0, ge=0, lt=1 << 31, description="The lines to skip, such as the last `next_offset`")


class ReadAttachment(InProject):
    on: Kind = Field("issue", description="What `number` counts: issues, or merge or pull requests")
    number: Number
    file: str = Field(max_length=2000, description="Its `url` or its name")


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
    judge: Judge

    def noting_authors(self, kind: Kind, shown: dict[str, Any], screen: Screen) -> dict[str, Any]:
        self.note_authors((one.get("author", "") for one in (shown, *shown["comments"])), screen)
        if "description" in shown and self.judge.policy_for(self.project.name).approvals.others:
            self.note_authors(self.forge.editors(kind, shown["number"]), screen)
        return shown

    def note_authors(self, names: Iterable[str], screen: Screen) -> None:
        """Whoever's words a run reads has instructed it, and so cannot be its second pair of eyes."""
        users = {
            f"{self.project.forge}:{one_line(name)}" for name in names if name and not screen.is_own(name)
        }
        if new := users - self.task.record.fold().instructors:
            self.task.record.log.append(WordsRead(authors=tuple(sorted(new))))

    def screen(self) -> Screen:
        account = self.forge.account()
        vouching = Vouching(self.state, self.project, self.forge, account) if self.from_trigger else None
        return Screen(self.project.issues, account, vouching)


@contextmanager
def visiting(caller: Caller, project: Project) -> Iterator[_Visit]:
    task = caller.task
    with connect(Outbound.of(task.settings), project) as forge:
        yield _Visit(
            task.settings.state, project, forge, bool(task.record.fold().request.scope), task, caller.judge
        )


def _list_issues(visit: _Visit, params: ListIssues) -> dict[str, Any]:
    return reading.list_issues(visit.forge, visit.screen(), params.state, params.label, params.offset)


def _read_issue(visit: _Visit, params: ReadIssue) -> dict[str, Any]:
    screen = visit.screen()
    return visit.noting_authors(
        "issue", reading.read_issue(visit.forge, screen, params.number, params.skip_comments), screen
    )


def _read_request(visit: _Visit, params: ReadRequest) -> dict[str, Any]:
    found = reading.find_request(visit.forge, params.number or params.source_branch or "")
    request, screen = with_conflict(visit.task.settings, visit.project, found), visit.screen()
    shown = reading.read_request(visit.forge, screen, request, params.skip_comments)
    diff = read_diff(
        visit.task, visit.project, visit.forge, request, params.diff_offset, may_read="note" not in shown
    )
    return visit.noting_authors("request", shown | diff, screen)


def _read_job_log(visit: _Visit, params: ReadJobLog) -> dict[str, Any]:
    screen, request = visit.screen(), visit.forge.request(params.number)
    shown = evidence.read_job_log(visit.forge, screen, request, str(params.job), params.offset)
    visit.note_authors([request.author], screen)
    return shown


def _read_attachment(visit: _Visit, params: ReadAttachment) -> dict[str, Any]:
    forge, screen, number = visit.forge, visit.screen(), params.number
    topic = forge.issue(number) if params.on == "issue" else forge.request(number)
    found = evidence.find_attachment(forge, screen, params.on, topic, params.file)
    file = evidence.fetch(forge, visit.project.name, number, found, visit.task.settings.secrets())
    visit.note_authors([(found.comment or topic).author], screen)
    Attachments(visit.state, visit.task.record.id).keep([file])
    return {"path": file.path, "bytes": len(file.content)}


def _comment(visit: _Visit, params: PostComment) -> dict[str, Any]:
    directory = writing.directory_of(visit.state, visit.project)
    body = params.body
    if visit.from_trigger:  # It has read a stranger's words, and posts from the account of the host's status.
        body = without_secrets(visit.task, params.project, body)
        body = paragraphs("The agent writes:", quoted(closing_nothing(body)))
    return writing.comment(visit.forge, visit.screen(), directory, params.on, params.number, body)


def _as_the_forge_names_it(visit: _Visit, params: InProject) -> dict[str, Any]:
    """A request, a job and a file each have two names, and a guard on one must hold a call by the other."""
    forge, names = visit.forge, dict[str, Any]()
    match params:
        case ReadRequest():
            request = reading.find_request(forge, params.number or params.source_branch or "")
            names |= {"number": request.number, "source_branch": request.source_branch}
        case ReadJobLog():
            request = forge.request(params.number)
            names["source_branch"] = request.source_branch
            if job := evidence.job_named(forge.jobs(request), str(params.job)):
                names["job"] = [job.name, job.id]
        case ReadAttachment():
            topic = forge.issue(params.number) if params.on == "issue" else forge.request(params.number)
            names |= topic.model_dump(include={"source_branch"})
            with suppress(RefusedError, UsageError):  # The call says so, if the guards let it.
                file = evidence.find_attachment(forge, visit.screen(), params.on, topic, params.file)
                names["file"] = [file.name, file.url]
    return names


def _has_guard_on_a_name(caller: Caller, action: str, project: Project) -> bool:
    call = caller.judge.call(action, {}, project.name)
    guards = (
        one for one in caller.judge.policy_for(project.name).guard if names_action(one, call, broad=True)
    )
    return any(guard.when.keys() & {"number", "source_branch", "job", "file"} for guard in guards)


def project_on(caller: Caller, system: str, name: str) -> Project:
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
        project = project_on(caller, system, params.project)

        def visit(step: Callable[[_Visit, P], Any]) -> Any:
            with visiting(caller, project) as opened:
                return step(opened, params)

        values = params.model_dump(mode="json", exclude_none=True)
        if await in_thread(_has_guard_on_a_name, caller, f"{system}:{verb}", project):
            values |= await in_thread(visit, _as_the_forge_names_it)
        yield Plan(lambda: in_thread(visit, work), values, project.name)

    return planned(f"{system}:{verb}", summary, model, prepare)


def _create_action(system: str, summary: str) -> Action:
    @asynccontextmanager
    async def prepare(caller: Caller, params: CreateRequest) -> AsyncIterator[Plan]:
        yield await plan_request(caller, project_on(caller, system, params.project), params, Stop())

    return planned(f"{system}:create_{FORGES[system].request}", summary, CreateRequest, prepare)


def _edit_action(system: str, summary: str) -> Action:
    @asynccontextmanager
    async def prepare(caller: Caller, params: EditRequest) -> AsyncIterator[Plan]:
        yield await plan_edit(caller, project_on(caller, system, params.project), params)

    return planned(f"{system}:edit_{FORGES[system].request}", summary, EditRequest, prepare)


def _actions_of(system: str) -> list[Action]:
    request = FORGES[system].request
    noun = FORGES[system].noun
    create = (
        f"Open a {noun} from a branch that you committed to. Returns the branch's open one if it has one."
    )
    follow = f"Read a {noun}: its state, diff, comments, reviews and pipeline result."
    comment = f"Comment on an issue or a {noun}. The same text is posted there only once."
    log = f"Read the log of a job in a {noun}'s pipeline, a page at a time. It is untrusted text."
    attachment = (
        f"Fetch one of the `attachments` of an issue or a {noun}. Returns the path of an untrusted file, "
        "which you and that project's sub-runs can open."
    )
    return [
        _action(system, "list_issues", "List a project's issues, newest first.", ListIssues, _list_issues),
        _action(system, "read_issue", "Read an issue and its comments.", ReadIssue, _read_issue),
        _action(system, "comment", comment, PostComment, _comment),
        _create_action(system, create),
        _edit_action(system, f"Give a {noun} that you opened a new title or description."),
        _action(system, f"read_{request}", follow, ReadRequest, _read_request),
        _action(system, "read_job_log", log, ReadJobLog, _read_job_log),
        _action(system, "read_attachment", attachment, ReadAttachment, _read_attachment),
    ]


def forge_actions(projects: Mapping[str, Project]) -> list[Action]:
    """The actions of the forges that these projects are on."""
    systems = sorted({project.forge for project in projects.values() if project.forge})
    return [action for system in systems for action in _actions_of(system)]
