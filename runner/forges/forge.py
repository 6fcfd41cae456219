"""What the actions and the triggers need from a forge."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from runner.checkout.core.address import Address
from runner.forges.diffs import FileDiff
from runner.forges.interface import (
    ApiAddress,
    Attachment,
    Closing,
    Comment,
    Delivery,
    IssueState,
    Job,
    Kind,
    Labelling,
    NewRequest,
    Pipeline,
    Pulse,
    Repository,
    Request,
    StatusState,
    Summons,
    Topic,
)
from runner.forges.reviews import NewReview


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
        """The issues and requests that were updated, or had a comment edited, at or after this ISO time."""

    def pulse(self, kind: Kind, number: int) -> Pulse:
        """It covers the text, the state, comments, reviews and checks, in as few counted calls as can be."""

    def open_requests(self) -> dict[int, str | None]:
        """By number, the head of each."""

    def clock(self) -> float:
        """The forge's time, as its last reply gave it."""

    def labels(self) -> Iterator[str]:
        """The names of those that can be put on an issue."""

    def add_label(self, name: str, description: str) -> None: ...

    def labellings(self, number: int, kind: Kind = "issue") -> list[Labelling]:
        """Each time that a label was put on the issue or request, oldest first."""

    def closings(self, kind: Kind, number: int) -> list[Closing]:
        """Each time that the issue or request was closed."""

    def has_changed(self, kind: Kind, topic: Topic, moment: str) -> bool:
        """Whether its title or description may have been edited, or it was reopened, since this ISO time."""

    def editors(self, kind: Kind, number: int) -> set[str]:
        """Who has changed its title or its description, as far as the forge tells."""

    def may_write(self, user: str) -> bool: ...

    def issue(self, number: int) -> Topic: ...

    def request(self, number: int) -> Request: ...

    def requests_from(self, branch: str) -> list[Request]:
        """Newest first, in any state, and possibly from forks."""

    def comments(self, kind: Kind, number: int) -> list[Comment]:
        """Oldest first, with a request's reviews and the comments on its diff."""

    def summonses(self, number: int) -> Iterator[Summons]:
        """Also those that were taken back."""

    def was_pushed_to(self, request: Request, moment: str) -> bool:
        """Whether the head of a fork's request may have moved after this ISO time."""

    def diff(self, number: int) -> Iterator[FileDiff]:
        """Of a request as it is now. Pages are fetched as they are needed."""

    def post_review(self, request: Request, review: NewReview) -> None:
        """As a comment, never as an approval. What the forge will not put on a line goes into the summary."""

    def pipeline(self, request: Request) -> Pipeline:
        """The project's own, without `CHECK_STATUS`."""

    def jobs(self, request: Request) -> Iterator[Job]:
        """Those on its present commit that ran on the forge's own CI, in this project."""

    def log(self, job: Job) -> Iterator[bytes]: ...

    def with_code(self, comments: Sequence[Comment]) -> Sequence[Comment]:
        """The same comments, with `code` where that takes further calls."""

    def attachments(self, kind: Kind, topic: Topic, comments: Sequence[Comment]) -> list[Attachment]:
        """The files that were uploaded to the forge for the item and for these comments, in that order."""

    def attached(self, number: int, attachment: Attachment) -> Iterator[bytes]:
        """The content of one that `attachments` gave for this item."""

    def open_request(self, new: NewRequest) -> Request: ...

    def edit_request(
        self,
        request: Request,
        *,
        title: str | None = None,
        description: str | None = None,
        draft: bool | None = None,
    ) -> Request:
        """None leaves a thing as it is, and a new title keeps the draft mark. It is safe to repeat.

        The description is made `inert`.
        """

    def ask_for_review(self, number: int, user: str) -> None: ...

    def is_protected(self, branch: str) -> bool:
        """For a branch that exists. Anyone who can read the repository is told."""

    def committer(self) -> str:
        """The `Name <address>` by which the forge knows a commit as the token's account's."""

    def set_status(self, commit: str, state: StatusState, description: str, *, branch: str) -> None:
        """Sets `CHECK_STATUS` on a commit that was pushed to `branch`. It is safe to repeat.

        "unknown" says that nothing was checked: it is final, and is not green. A long description is cut.
        """

    def post_comment(self, kind: Kind, number: int, body: str) -> Comment: ...

    def edit_comment(self, kind: Kind, number: int, comment: int, body: str) -> None:
        """It is safe to repeat."""

    def react(self, kind: Kind, number: int, comment: int | None, *, on_diff: bool) -> None:
        """Puts 👀 on the comment, or else on the issue or the request."""
