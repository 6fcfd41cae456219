"""Issues, comments and pipelines, as every forge gives them. "Request" is a merge or a pull request."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from runner.base.errors import OutageError, TargetError
from runner.base.stored import digest
from runner.config.forges import Visibility

Kind = Literal["issue", "request"]
IssueState = Literal["open", "closed", "all"]
Outcome = Literal["none", "pending", "success", "failed", "cancelled", "unknown"]
StatusState = Literal["success", "failure", "unknown"]

CHECK_STATUS = "covey/check"
"""The name of the commit status that carries the host's verdict. It is no part of the project's pipeline."""

# Of one kind, on one issue or request. GitHub closes a discussion at 2,500.
LABEL_COLOR = "5319e7"
MAX_COMMENTS = 3000
MAX_CHECKS = 300
_WORST_FIRST: tuple[Outcome, ...] = ("failed", "pending", "unknown", "cancelled", "success")


def worst_of(outcomes: Container[str]) -> Outcome:
    return next((outcome for outcome in _WORST_FIRST if outcome in outcomes), "none")


def latest(*times: str | None) -> str | None:
    return max(filter(None, times), key=datetime.fromisoformat, default=None)


def is_after(time: str, moment: str) -> bool:
    return datetime.fromisoformat(time) > datetime.fromisoformat(moment)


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
    seconds = 0.0
    """Until a rate limit has passed."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NoAnswerError(OutageError):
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
    same_since: IsoTime | None = Field(None, exclude=True)
    """From when on the service has found this very text at each look."""

    def is_touched_after(self, moment: str) -> bool:
        """By anything at all. This stands in where a forge does not tell when the text was edited."""
        return is_after(self.updated_at, moment)


class Request(Topic):
    source_branch: str
    target_branch: str
    draft: bool
    """Also where only its title says so, on a GitHub repository that has no drafts."""
    commit: str | None
    """The head of `source_branch`. A forge may take some seconds to show a push here."""
    merge_status: str | None
    from_fork: bool
    """Whether its head is on no branch of this repository."""
    fork_owner: str | None = Field(None, exclude=True)
    """Who can push to that fork, where the forge says. Someone else may have opened the request."""
    summoned: tuple[str, ...] = Field((), exclude=True)
    """Whose review it waits for, and who is assigned to it."""
    has_conflict: bool | None = None
    """With its target branch. None where the forge does not say, or not yet."""
    target_commit: str | None = Field(None, exclude=True)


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
    side: Literal["old", "new"] | None = None
    """Whether `line` counts in the file before the change or after it."""
    code: str | None = None
    """What it is about, ending with that line."""
    commit: str | None = Field(None, exclude=True)
    """In which `path` has that code, where the forge does not quote it."""
    span: int = Field(1, exclude=True)
    """How many lines it is about."""
    review: str | None = None
    resolved: bool | None = None
    internal: bool | None = None
    hidden: bool | None = None
    """By a moderator."""
    changed_at: IsoTime | None = Field(None, exclude=True)
    """When it was last edited, or first shown to others."""

    @property
    def key(self) -> str:
        """Reviews, comments and comments on the diff are numbered apart."""
        return f"{'review' if self.review else 'line' if self.path else 'comment'} {self.id}"


class Attachment(Frozen):
    name: str
    url: str
    """As a text links it."""
    comment: Comment | None
    """None where it belongs to the issue or the request itself."""
    added_at: IsoTime | None = None
    """Where a file can be added without a change of the text."""


class Closing(Frozen):
    id: int
    created_at: IsoTime
    position: int = 0
    """As for a labelling."""


class Labelling(Frozen):
    id: int
    label: str
    author: str
    created_at: IsoTime
    position: int = 0
    """Its place among the comments' ids, where the forge counts both together."""


class Summons(Frozen):
    """`author` has asked `user` for a review, or assigned a request to them."""

    id: int
    author: str
    user: str
    created_at: IsoTime


class Delivery(Frozen):
    """What a webhook points at. Nothing else in it is believed: the item is read through the API."""

    sender: str = ""
    item: tuple[Kind, int] | None = None
    """None for a push, and for a check that has ended."""
    branch: str = ""
    """One that has moved."""
    commit: str = ""
    """The one that was checked, if the webhook names it."""

    @staticmethod
    def of_push(ref: str) -> "Delivery | None":
        return Delivery(branch=ref.removeprefix("refs/heads/")) if ref.startswith("refs/heads/") else None

    @staticmethod
    def of_check(commit: object) -> "Delivery":
        return Delivery(commit=commit if isinstance(commit, str) else "")


class Pulse(Frozen):
    """Its digest stays the same while nothing happens on an issue or a request."""

    digest: str
    commit: str | None = None
    branches: tuple[str, ...] = ()
    is_unsure: bool = False
    """Whether the forge is still looking for a conflict."""

    @staticmethod
    def of(*facts: object, request: Request | None = None) -> "Pulse":
        if not request:
            return Pulse(digest=digest(repr(facts)))
        # Those two flicker with each push to the target, and only a conflict is news.
        steady = request.model_dump_json(exclude={"merge_status", "has_conflict"})
        return Pulse(
            digest=digest(repr(facts), steady, repr((bool(request.has_conflict), request.summoned))),
            commit=request.commit,
            branches=(request.source_branch, request.target_branch),
            is_unsure=request.has_conflict is None,
        )


class Job(Frozen):
    name: str
    outcome: Outcome
    detail: str
    """The forge's own word for it."""
    url: str | None
    says: str | None = Field(None, exclude=True)
    """What a status gives as its reason."""
    id: int | None = Field(None, exclude=True)
    changed_at: IsoTime | None = Field(None, exclude=True)
    is_optional: bool = Field(False, exclude=True)
    """Whether it may fail, or runs only when a person starts it."""
    beyond_code: str | None = Field(None, exclude=True)
    """Why no change of code mends its failure, in the host's own words."""


class Pipeline(Frozen):
    outcome: Outcome
    commit: str | None = None
    checks: tuple[Job, ...] = ()
    note: str | None = None
