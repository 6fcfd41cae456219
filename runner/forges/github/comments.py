"""Comments on issues and on pull requests."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from runner.forges.excerpt import excerpt
from runner.forges.github.api import Api, author_of
from runner.forges.interface import MAX_COMMENTS, Comment, Kind, latest


class Comments(Api):
    def comments(self, kind: Kind, number: int) -> list[Comment]:
        paths = [f"/issues/{number}/comments"]
        if kind == "request":
            paths += [f"/pulls/{number}/reviews", f"/pulls/{number}/comments"]
        found = [raw for path in paths for raw in islice(self._pages(path), MAX_COMMENTS)]
        found = list(filter(_says_something, found))
        histories = self._histories([raw["node_id"] for raw in found if "node_id" in raw])
        comments = (as_comment(raw | histories.get(raw.get("node_id"), {})) for raw in found)
        return sorted(comments, key=lambda comment: comment.created_at)

    def with_code(self, comments: Sequence[Comment]) -> Sequence[Comment]:
        return comments

    def post_comment(self, kind: Kind, number: int, body: str) -> Comment:
        return as_comment(self._post(f"/issues/{number}/comments", body=body))

    def edit_comment(self, kind: Kind, number: int, comment: int, body: str) -> None:
        self._session.send_repeatable("PATCH", f"{self._url}/issues/comments/{comment}", {"body": body})

    def react(self, kind: Kind, number: int, comment: int | None, *, on_diff: bool) -> None:
        place = f"/{'pulls' if on_diff else 'issues'}/comments/{comment}" if comment else f"/issues/{number}"
        self._post(f"{place}/reactions", content="eyes")


def _says_something(raw: dict[str, Any]) -> bool:
    """Not a review that is unsent, or that only holds comments on the diff."""
    is_sent = raw.get("state") != "PENDING" and bool(raw.get("submitted_at") or raw.get("created_at"))
    return is_sent and bool(raw.get("body") or raw.get("state") != "COMMENTED")


def _place(raw: dict[str, Any]) -> dict[str, Any]:
    """A hunk ends with the line that the comment is on, as that was when it was written."""
    if not (line := raw.get("line") or raw.get("original_line")):
        return {}
    start = raw.get("start_line") if raw.get("line") else raw.get("original_start_line")
    hunk = (raw.get("diff_hunk") or "").rstrip("\n").split("\n")
    span = max(1, line - (start or line) + 1)
    if span > 1:  # The other side's lines stand between them.
        span += sum(one.startswith("+" if raw.get("side") == "LEFT" else "-") for one in hunk)
    return {"line": line, "side": "old" if raw.get("side") == "LEFT" else "new", "code": excerpt(hunk, span)}


def as_comment(raw: dict[str, Any]) -> Comment:
    return Comment(
        id=raw["id"],
        author=author_of(raw),
        body=raw.get("body") or "",
        created_at=raw.get("submitted_at") or raw["created_at"],
        path=raw.get("path"),
        **_place(raw),
        review=raw.get("state", "").lower() or None,
        hidden=raw.get("isMinimized") or None,
        changed_at=latest(*map(raw.get, ("updated_at", "lastEditedAt", "publishedAt"))),
    )
