"""Notes on issues and on merge requests."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import quote

from runner.base.errors import TargetError
from runner.forges.excerpt import excerpt
from runner.forges.gitlab.api import ROUTES, Api, author_of
from runner.forges.interface import MAX_COMMENTS, Comment, Kind

_MOST_FILES = 30


class Comments(Api):
    def comments(self, kind: Kind, number: int) -> list[Comment]:
        notes = self._pages(f"{ROUTES[kind]}/{number}/notes", order_by="created_at", sort="desc")
        # System notes quote titles and commit messages of other people under the name of whoever acted.
        written = [raw for raw in islice(notes, MAX_COMMENTS) if not raw["system"] or _asks_for_changes(raw)]
        return [_comment(raw) for raw in reversed(written)]

    def with_code(self, comments: Sequence[Comment]) -> Sequence[Comment]:
        """A note names only its place, so the newest notes' files are read as they were then."""
        files: dict[tuple[str | None, str | None], list[str]] = {}
        places = dict.fromkeys((one.path, one.commit) for one in reversed(comments) if one.commit)
        for path, commit in islice(places, _MOST_FILES):
            with suppress(TargetError):
                url = f"{self._url}/repository/files/{quote(path or '', safe='')}/raw"
                content = self._session.get(url, params={"ref": commit}).content
                files[path, commit] = content.decode(errors="replace").split("\n")
        quoted = (excerpt(files.get((one.path, one.commit), [])[: one.line], one.span) for one in comments)
        return [one.model_copy(update={"code": code}) for one, code in zip(comments, quoted, strict=True)]

    def post_comment(self, kind: Kind, number: int, body: str) -> Comment:
        url = f"{self._url}{ROUTES[kind]}/{number}/notes"
        return _comment(self._session.post(url, json={"body": body}).json())

    def edit_comment(self, kind: Kind, number: int, comment: int, body: str) -> None:
        url = f"{self._url}{ROUTES[kind]}/{number}/notes/{comment}"
        self._session.send_repeatable("PUT", url, {"body": body})

    def react(self, kind: Kind, number: int, comment: int | None, *, on_diff: bool) -> None:
        note = f"/notes/{comment}" if comment else ""
        self._session.post(f"{self._url}{ROUTES[kind]}/{number}{note}/award_emoji", json={"name": "eyes"})


def _place(position: dict[str, Any]) -> dict[str, Any]:
    side = "old" if position.get("old_line") and not position.get("new_line") else "new"
    path = position.get(f"{side}_path") or position.get("old_path")
    if not (line := position.get(f"{side}_line")):
        return {"path": path}
    start = ((position.get("line_range") or {}).get("start") or {}).get(f"{side}_line") or line
    commit = position.get("base_sha" if side == "old" else "head_sha")
    return {"path": path, "line": line, "side": side, "commit": commit, "span": max(1, line - start + 1)}


def _asks_for_changes(raw: dict[str, Any]) -> bool:
    """Such a review leaves only this system note, and its summary as a plain one."""
    return bool(raw.get("system") and raw["body"] == "requested changes")


def _comment(raw: dict[str, Any]) -> Comment:
    return Comment(
        id=raw["id"],
        author=author_of(raw),
        body=raw["body"],
        created_at=raw["created_at"],
        **_place(raw.get("position") or {}),
        review="changes_requested" if _asks_for_changes(raw) else None,
        resolved=raw.get("resolved") if raw.get("resolvable") else None,
        internal=raw.get("internal") or raw.get("confidential") or None,
        changed_at=raw.get("updated_at"),
    )
