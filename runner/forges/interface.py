"""What the actions and the triggers need from a forge. "Request" is a merge request or a pull request."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Protocol

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from runner.base.errors import TargetError
from runner.checkout.core.address import Address
from runner.config.forges import Visibility

Kind = Literal["issue", "request"]
IssueState = Literal["open", "closed", "all"]
Outcome = Literal["none", "pending", "success", "failed", "unknown"]
StatusState = Literal["success", "failure", "unknown"]

CHECK_STATUS = "covey/check"
"""The name of the commit status that carries the host's verdict. It is no part of the project's pipeline."""

# Of one kind, on one issue or request. GitHub closes a discussion at 2,500.
MAX_COMMENTS = 3000
MAX_CHECKS = 300
_WORST_FIRST: tuple[Outcome, ...] = ("failed", "pending", "unknown", "success")


def worst_of(outcomes: Container[str]) -> Outcome:
    return next((outcome for outcome in _WORST_FIRST if outcome in outcomes), "none")


def latest(*times: str | None) -> str | None:
    return max(filter(None, times), key=datetime.fromisoformat, default=None)


def any_since(times: Iterable[str | None], moment: str) -> bool:
    """Most forges give whole seconds, so what happened in the same one counts as later."""
    return any(datetime.fromisoformat(time) >= datetime.fromisoformat(moment) for time in times if time)


@dataclass(frozen=True)
class ApiAddress:
    api: str
    """Such as https://git.example.com/api/v4."""
    path: str
    """Such as team/backend/shop."""


class ApiError(TargetError):
    """The forge answered, and did not do what was asked."""

    is_rate_limit = False

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NoAnswerError(TargetError):
    """The connection or the server failed, so a write may or may not have happened."""


def _iso_time(text: str) -> str:
    datetime.fromisoformat(text)
    return text


IsoTime = Annotated[str, AfterValidator(_iso_time)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Repository(Frozen):
    """Each is None where the forge does not say."""

    default_branch: str | None = None
    can_push: bool | None = None
    visibility: Visibility | None = None
    has_private_parts: bool = False
    """Whether only its members can see its code, issues, requests or pipelines, whatever its visibility."""


class Topic(Frozen):
    """An issue, and what a request has in common with one."""

    number: int
    title: str
    description: str
    state: str
    author: str
    labels: tuple[str, ...]
    url: str
    updated_at: IsoTime
    created_at: IsoTime | None = None
    confidential: bool | None = None

    def is_touched_after(self, moment: str) -> bool:
        """By anything at all. This stands in where a forge does not tell when the text was edited."""
        return datetime.fromisoformat(self.updated_at) > datetime.fromisoformat(moment)


class Request(Topic):
    source_branch: str
    target_branch: str
    draft: bool
    """Also where only its title says so, on a GitHub repository that has no drafts."""
    commit: str | None
    """The head of `source_branch`. A forge may take some seconds to show a push here."""
    merge_status: str | None
    from_fork: bool


class NewRequest(Frozen):
    source_branch: str
    target_branch: str
    title: str
    description: str
    draft: bool


class Comment(Frozen):
    id: int
    author: str
    body: str
    created_at: IsoTime
    path: str | None = None
    line: int | None = None
    review: str | None = None
    resolved: bool | None = None
    internal: bool | None = None
    hidden: bool | None = None
    """By a moderator."""
    changed_at: IsoTime | None = Field(None, exclude=True)
    """When it was last edited, or first shown to others."""


class Labelling(Frozen):
    id: int
    label: str
    author: str
    created_at: IsoTime
    position: int = 0
    """Its place among the comments' ids, where the forge counts both together."""


class Delivery(Frozen):
    """What a webhook points at. Nothing else in it is believed: the item is read through the API."""

    sender: str = ""
    item: tuple[Kind, int] | None = None
    """None for a pipeline that has failed."""


class Job(Frozen):
    name: str
    outcome: Outcome
    detail: str
    """The forge's own word for it."""
    url: str | None
    says: str | None = Field(None, exclude=True)
    """What a status gives as its reason."""
    log: str | None = Field(None, exclude=True)
    """The API's address of its log, where the forge names one."""


class Pipeline(Frozen):
    outcome: Outcome
    commit: str | None = None
    checks: tuple[Job, ...] = ()
    note: str | None = None


class Forge(Protocol):
    """One repository on one forge, made from an `ApiSession` and an `ApiAddress`. Its methods block."""

    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress | None:
        """Where the API of the repository at `git` is. None where `path` cannot be one of this forge's."""

    @staticmethod
    def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        """Whether a webhook comes from someone who knows the secret."""

    @staticmethod
    def delivery(headers: Mapping[str, str], payload: Any) -> Delivery | None:
        """None for an event that can start nothing."""

    def account(self) -> str | None:
        """The token's user name, where it has one."""

    def repository(self) -> Repository: ...

    def protections(self, branch: str) -> set[str]:
        """The rules that would protect a branch of this name. Gitea shows them to administrators only."""

    def issues(self, state: IssueState, label: str | None) -> Iterator[Topic]:
        """Newest first. Pages are fetched as they are needed."""

    def changed_since(self, moment: str) -> Iterator[tuple[Kind, Topic]]:
        """The open issues and requests that were updated at or after this ISO time."""

    def labellings(self, number: int) -> list[Labelling]:
        """Each time that a label was put on the issue, oldest first."""

    def has_changed(self, kind: Kind, topic: Topic, moment: str) -> bool:
        """Whether its title or description may have been edited, or it was reopened, since this ISO time."""

    def may_write(self, user: str) -> bool: ...

    def issue(self, number: int) -> Topic: ...

    def request(self, number: int) -> Request: ...

    def requests_from(self, branch: str) -> list[Request]:
        """Newest first, in any state, and possibly from forks."""

    def comments(self, kind: Kind, number: int) -> list[Comment]:
        """Oldest first, with a request's reviews and the comments on its diff."""

    def pipeline(self, request: Request) -> Pipeline:
        """The project's own, without `CHECK_STATUS`."""

    def failed_logs(self, request: Request, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
        """The name of each failed job, and the end of its log."""

    def open_request(self, new: NewRequest) -> Request: ...

    def edit_request(
        self, request: Request, *, description: str | None = None, draft: bool | None = None
    ) -> Request:
        """None leaves a thing as it is. The description is made `inert`. It is safe to repeat."""

    def set_status(self, commit: str, state: StatusState, description: str, *, branch: str) -> None:
        """Sets `CHECK_STATUS` on a commit that was pushed to `branch`. It is safe to repeat.

        "unknown" says that nothing was checked: it is final, and is not green. A long description is cut.
        """

    def post_comment(self, kind: Kind, number: int, body: str) -> Comment: ...
