"""Pull requests."""

from itertools import islice
from typing import Any

from runner.forges.drafts import DraftMark
from runner.forges.gitea.api import Api
from runner.forges.github import requests
from runner.forges.github.requests import as_request
from runner.forges.interface import NewRequest, Request

_RECENT_CLOSED = 50


class Requests(Api, requests.Requests):
    _MARK = DraftMark("WIP:", "[WIP]")

    def requests_from(self, branch: str) -> list[Request]:
        """The list cannot be filtered by branch."""
        closed = islice(self._pages("/pulls", state="closed", sort="recentupdate"), _RECENT_CLOSED)
        found = (self._as_request(raw) for raw in (*self._pages("/pulls", state="open"), *closed))
        return sorted((one for one in found if one.source_branch == branch), key=lambda one: -one.number)

    def open_request(self, new: NewRequest) -> Request:
        title = self._MARK.title(new.title, draft=True) if new.draft else new.title
        return super().open_request(new.model_copy(update={"title": title}))

    def committer(self) -> str:
        user = self._session.get(f"{self._session.api}/user").json()
        return f"{user['login']} <{user['email']}>"

    def _with_draft(self, raw: Any, draft: bool) -> Any:
        title = self._MARK.title(raw["title"], draft=draft)
        return raw if title == raw["title"] else self._edit(raw["number"], title=title)

    def _as_request(self, raw: dict[str, Any]) -> Request:
        """Gitea also calls a draft not mergeable, and a request that it is still looking at."""
        holds_target = raw.get("merge_base", "") == raw["base"].get("sha")
        if (head := raw["head"])["ref"].startswith("refs/pull/"):
            # With a label, its branch was deleted. Without one it was pushed to `refs/for/`, as any reader
            # may do, so it counts as a fork's although Gitea names this repository.
            raw = raw | {"head": head | ({"ref": head["label"]} if head["label"] else {"repo": None})}
        return as_request(raw, has_conflict=False if raw.get("mergeable") or holds_target else None)
