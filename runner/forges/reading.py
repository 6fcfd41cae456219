"""What of a forge reaches the agent: only what the project's filter lets through, and not too much."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from runner.base.errors import RefusedError, TargetError, UsageError
from runner.base.text import cut
from runner.config.settings import IssueFilter
from runner.forges.commands import is_label
from runner.forges.forge import Forge
from runner.forges.interface import Attachment, Comment, IssueState, Kind, Pipeline, Request, Topic
from runner.forges.vouching import Vouching

MAX_LISTED = 50
MAX_SCANNED = 1000
MAX_DESCRIPTION = 20_000
MAX_COMMENT = 8_000
MAX_DISCUSSION = 40_000
MAX_CHECKS_SHOWN = 30
HOST_MARK = "<!-- covey:"
"""Opens each comment that the host writes itself. No comment of a run's can."""


@dataclass(frozen=True)
class Screen:
    """The project's filter. Whatever the token's own account wrote passes as an author."""

    rules: IssueFilter
    account: str | None
    vouching: Vouching | None = None
    """For a task that comes from a trigger."""

    def is_own(self, author: str) -> bool:
        return self.account is not None and author.lower() == self.account.lower()

    def is_hosts(self, comment: Comment) -> bool:
        """Whether the host wrote it, and not a run or a person."""
        return comment.body.startswith(HOST_MARK) and (self.account is None or self.is_own(comment.author))

    def trusts(self, author: str) -> bool:
        listed = {name.removeprefix("@").lower() for name in self.rules.authors}
        return not listed or author.lower() in listed or self.is_own(author)

    def shows(self, comment: Comment) -> bool:
        is_open = self.rules.confidential or not comment.internal
        return is_open and not comment.hidden and self.trusts(comment.author) and not self.is_hosts(comment)

    def admits(self, topic: Topic) -> bool:
        if topic.confidential and not self.rules.confidential:
            return False
        if isinstance(topic, Request) and self.is_own(topic.author):
            return True
        wanted = self.rules.labels
        labelled = not wanted or any(is_label(label, one) for label in topic.labels for one in wanted)
        return labelled and self.trusts(topic.author)

    def is_vouched(self, kind: Kind, topic: Topic) -> bool:
        return self.vouching is None or self.vouching.covers(kind, topic)

    def admitted(self, kind: Kind, topic: Topic, comments: Sequence[Comment]) -> list[Comment]:
        shown = [comment for comment in comments if self.shows(comment)]
        return self.vouching.comments(kind, topic, shown) if self.vouching else shown

    def require(self, kind: Kind, topic: Topic) -> None:
        if not self.admits(topic):
            raise RefusedError(
                f"Number {topic.number} is withheld: the project's `issues` setting does not admit its "
                "labels or its author, or it is confidential. Leave it, or ask the operator."
            )
        if self.vouching and not (self.vouching.once_covered(kind, topic) or self.is_vouched(kind, topic)):
            raise RefusedError(
                f"Number {topic.number} is withheld: it comes from someone with no write access, and nobody "
                "who has it has asked you to work on it. Leave it, or ask a writer to label it."
            )


def list_issues(
    forge: Forge, screen: Screen, state: IssueState, label: str | None, offset: int
) -> dict[str, Any]:
    listed: list[dict[str, Any]] = []
    withheld = 0
    for position, issue in enumerate(islice(forge.issues(state, label), offset, None), offset):
        if len(listed) == MAX_LISTED or position == offset + MAX_SCANNED:
            return {"issues": listed, "withheld": withheld, "next_offset": position}
        if screen.admits(issue) and screen.is_vouched("issue", issue):
            listed.append(_heading(issue))
        else:
            withheld += 1
    return {"issues": listed, "withheld": withheld, "next_offset": None}


def read_issue(forge: Forge, screen: Screen, number: int, skip: int) -> dict[str, Any]:
    return _with_discussion(forge, screen, "issue", forge.issue(number), skip)


def find_request(forge: Forge, which: int | str) -> Request:
    return forge.request(which if isinstance(which, int) else _number_of(forge, which))


def read_request(forge: Forge, screen: Screen, request: Request, skip: int) -> dict[str, Any]:
    shown = _with_discussion(forge, screen, "request", request, skip)
    return shown if "note" in shown else shown | {"pipeline": _pipeline(forge.pipeline(request))}


def admitted_attachments(
    forge: Forge, screen: Screen, kind: Kind, topic: Topic, comments: Sequence[Comment]
) -> list[Attachment]:
    """Those of the item and of these admitted comments. One that was added later counts as an edit."""
    is_vouched = screen.is_vouched(kind, topic)
    found = [one for one in forge.attachments(kind, topic, comments) if one.comment or is_vouched]
    return screen.vouching.files(kind, topic, comments, found) if screen.vouching else found


def own_requests_from(forge: Forge, branch: str) -> list[Request]:
    """Anyone can give a branch in their fork the same name."""
    return [r for r in forge.requests_from(branch) if r.source_branch == branch and not r.from_fork]


def _number_of(forge: Forge, branch: str) -> int:
    found = own_requests_from(forge, branch)
    if not found:
        raise UsageError(f"No pull or merge request comes from the branch {branch}. Check the name.")
    return max(found, key=lambda request: (request.state == "open", request.number)).number


def _heading(topic: Topic) -> dict[str, Any]:
    fields = topic.model_dump(
        mode="json", exclude={"description", "created_at", *(() if topic.confidential else ["confidential"])}
    )
    return fields | {"title": cut(topic.title, 300), "labels": [cut(name, 60) for name in topic.labels[:20]]}


def _text(screen: Screen, kind: Kind, topic: Topic) -> dict[str, Any]:
    if screen.is_vouched(kind, topic):
        return _heading(topic) | {"description": cut(topic.description, MAX_DESCRIPTION)}
    note = (
        "It has changed since a writer asked you to work on it, so its text is withheld. "
        "Work from the text that you were given, or ask a writer to label it or mention you again."
    )
    return topic.model_dump(mode="json", include={"number", "state", "author", "url"}) | {"note": note}


def _with_discussion(forge: Forge, screen: Screen, kind: Kind, topic: Topic, skip: int) -> dict[str, Any]:
    screen.require(kind, topic)
    text = _text(screen, kind, topic)
    comments = [one for one in forge.comments(kind, topic.number) if not screen.is_hosts(one)]
    admitted = screen.admitted(kind, topic, comments)
    wanted = admitted[: max(0, len(admitted) - skip)]
    shown = _newest(forge.with_code(wanted), screen)
    with suppress(TargetError):
        on_page = {None, *wanted[len(wanted) - len(shown) :]}
        files = [
            one
            for one in admitted_attachments(forge, screen, kind, topic, admitted)
            if one.comment in on_page
        ]
        if files:
            text["attachments"] = [
                {"name": cut(one.name, 100), "url": one.url} for one in files[-MAX_LISTED:]
            ]
    return text | {
        "comments": shown,
        "withheld": len(comments) - len(admitted),
        "older_comments": len(wanted) - len(shown),
    }


def _newest(comments: Sequence[Comment], screen: Screen) -> list[dict[str, Any]]:
    shown: list[dict[str, Any]] = []
    room = MAX_DISCUSSION
    for comment in reversed(comments):
        fields = comment.model_dump(exclude_none=True)
        fields |= {"body": cut(comment.body, MAX_COMMENT), "own": screen.is_own(comment.author)}
        room -= sum(len(key) + len(str(value)) + 8 for key, value in fields.items())
        if room < 0:
            break
        shown.append(fields)
    return shown[::-1]


def _pipeline(pipeline: Pipeline) -> dict[str, Any]:
    failed_first = sorted(pipeline.checks, key=lambda check: check.outcome != "failed")
    checks = [
        check.model_dump() | {"name": cut(check.name, 200), "url": check.url and cut(check.url, 300)}
        for check in failed_first[:MAX_CHECKS_SHOWN]
    ]
    fields = pipeline.model_dump(exclude={"checks"}, exclude_none=True)
    return fields | {"checks": checks, "more_checks": len(failed_first) - len(checks)}
