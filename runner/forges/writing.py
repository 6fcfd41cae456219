"""Writes to a forge, each at most once. No API takes an idempotency key."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from runner.base.errors import OutageError, RefusedError, TargetError, UsageError
from runner.base.locks import flocked
from runner.base.state import StateDir
from runner.base.stored import write_whole
from runner.base.text import inert
from runner.config.settings import Project
from runner.forges.connect import address_of
from runner.forges.forge import Forge
from runner.forges.interface import ApiError, Comment, Kind, NewRequest, NoAnswerError, Request
from runner.forges.reading import HOST_MARK, Screen, own_requests_from
from runner.forges.reviews import NewReview

# A server may still be working on a write whose reply never came. GitLab stops after 60 s, GitHub after 10.
SETTLE_SECONDS = 120
REPEAT_SECONDS = 3600

T = TypeVar("T")


class UnsettledError(RefusedError, OutageError):
    """A write is held back, because the same one may still be on its way."""


def directory_of(state: StateDir, project: Project) -> Path:
    """Where the markers of a repository's writes lie."""
    address = address_of(project)
    key = hashlib.sha256(f"{address.api} {address.path}".lower().encode()).hexdigest()[:32]
    return state.root / "forges" / key


def open_request(forge: Forge, directory: Path, new: NewRequest, head: str | None = None) -> dict[str, Any]:
    """`head` is the commit that it is for. A closed request of another commit is no repeat of it."""
    if new.source_branch == new.target_branch:
        raise UsageError(
            f"{new.source_branch} is both source and target. Commit to a branch of its own first."
        )

    def is_repeat(other: Request) -> bool:
        # A bot can merge or close a request before its author has seen the reply.
        age = time.time() - datetime.fromisoformat(other.updated_at).timestamp()
        has_title = other.title in (new.title, f"Draft: {new.title}", f"WIP: {new.title}")
        return has_title and age < REPEAT_SECONDS and (head is None or other.commit in (None, head))

    def find() -> Request | None:
        found = sorted(own_requests_from(forge, new.source_branch), key=lambda other: other.state != "open")
        return next((other for other in found if other.state == "open" or is_repeat(other)), None)

    safe = new.model_copy(update={"description": inert(new.description)})
    request, created = _once(
        directory, f"request {new.source_branch}", find, lambda: forge.open_request(safe)
    )
    # No title or description: a request that was there already may be one that the filter withholds.
    shown = {"number", "url", "state", "draft", "source_branch", "target_branch"}
    return request.model_dump(include=shown) | {"created": created}


def comment(
    forge: Forge, screen: Screen, directory: Path, kind: Kind, number: int, text: str
) -> dict[str, Any]:
    topic = forge.issue(number) if kind == "issue" else forge.request(number)
    screen.require(kind, topic)
    body = inert(text).replace(HOST_MARK, "<!-- ")

    def is_repeat(other: Comment) -> bool:
        ours = screen.account is None or screen.is_own(other.author)
        return ours and other.path is None and other.body.strip() == body.strip()

    posted, created = _once(
        directory,
        f"comment {kind} {number} {body.strip()}",
        lambda: next(filter(is_repeat, forge.comments(kind, number)), None),
        lambda: forge.post_comment(kind, number, body),
    )
    return {"id": posted.id, "url": topic.url, "created": created}


def keep_comment(
    forge: Forge,
    screen: Screen,
    directory: Path,
    item: tuple[Kind, int],
    key: str,
    text: str,
    known: int | None = None,
) -> int:
    """Make this the text of the host's one comment with this key, and give its id.

    `known` is the id that it last had. One that was deleted is posted again.
    """
    mark = f"{HOST_MARK}{hashlib.sha256(key.encode()).hexdigest()[:16]} -->"
    body = f"{mark}\n{inert(text)}"
    if known:
        try:
            forge.edit_comment(*item, known, body)
            return known
        except ApiError as error:
            if error.status != 404:
                raise

    def find() -> Comment | None:
        own = filter(screen.is_hosts, forge.comments(*item))
        return next((one for one in own if one.body.startswith(mark)), None)

    posted, created = _once(directory, f"{item} {mark}", find, lambda: forge.post_comment(*item, body))
    if not created and posted.body.strip() != body:
        forge.edit_comment(*item, posted.id, body)
    return posted.id


def review(forge: Forge, directory: Path, request: Request, new: NewReview) -> bool:
    """Whether this call posted it."""

    def find() -> NewReview | None:
        comments = forge.comments("request", request.number)
        return new if any(new.is_own(one.author) and new.mark() in one.body for one in comments) else None

    def send() -> NewReview:
        forge.post_review(request, new)
        return new

    return _once(directory, f"review {new.key}", find, send)[1]


def _once(directory: Path, key: str, find: Callable[[], T | None], send: Callable[[], T]) -> tuple[T, bool]:
    """What the forge has already, or else what `send` makes; and whether this call made it.

    A marker file stands for a write of unknown outcome. It is there before the write leaves, so it also
    outlives a runner that is killed.
    """
    marker = directory / f"{hashlib.sha256(key.encode()).hexdigest()}.sent"
    with flocked(directory / "lock"):  # One write per repository at a time.
        if (found := find()) is not None:
            marker.unlink(missing_ok=True)
            return found, False
        _require_settled(marker)
        write_whole(marker, b"")
        try:
            made = send()
        except ApiError:
            marker.unlink()
            raise
        except NoAnswerError as error:
            marker.touch()
            made = _look_again(find, error)
        marker.unlink()
        return made, True


def _look_again(find: Callable[[], T | None], error: NoAnswerError) -> T:
    with suppress(TargetError):
        if (found := find()) is not None:
            return found
    raise OutageError(
        f"{error} The write may still arrive. It is safe to try again in {SETTLE_SECONDS} s."
    ) from error


def _require_settled(marker: Path) -> None:
    for other in marker.parent.glob("*.sent"):
        left = other.stat().st_mtime + SETTLE_SECONDS - time.time()
        if not 0 < left <= 2 * SETTLE_SECONDS:  # It may be from a clock that was ahead.
            other.unlink()
        elif other == marker:
            raise UnsettledError(
                f"The same write got no answer and may still arrive. Try again in {left:.0f} s."
            )
