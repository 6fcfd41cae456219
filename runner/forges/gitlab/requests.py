"""Merge requests."""

from typing import Any
from urllib.parse import quote

from runner.base.text import inert
from runner.forges.drafts import DraftMark
from runner.forges.gitlab.api import Api
from runner.forges.gitlab.issues import topic_fields
from runner.forges.interface import NewRequest, Request

_DRAFT = DraftMark("Draft:", "[Draft]", "(Draft)")
_UNCHECKED = {"unchecked", "checking", "preparing", "cannot_be_merged_recheck", "cannot_be_merged_rechecking"}


class Requests(Api):
    def request(self, number: int) -> Request:
        return as_request(self._get(f"/merge_requests/{number}"))

    def requests_from(self, branch: str) -> list[Request]:
        return [as_request(raw) for raw in self._pages("/merge_requests", source_branch=branch)]

    def open_request(self, new: NewRequest) -> Request:
        fields = new.model_dump(exclude={"draft"})
        if new.draft:
            fields["title"] = _DRAFT.title(new.title, draft=True)
        return as_request(self._session.post(f"{self._url}/merge_requests", json=fields).json())

    def edit_request(
        self,
        request: Request,
        *,
        title: str | None = None,
        description: str | None = None,
        draft: bool | None = None,
    ) -> Request:
        now = self.request(request.number)  # A person may have changed the title since.
        fields = {} if description is None else {"description": inert(description)}
        title = now.title if title is None else _DRAFT.retitled(now.title, title)
        title = title if draft is None else _DRAFT.title(title, draft=draft)
        if title != now.title:
            fields["title"] = title
        if not fields:
            return now
        return as_request(
            self._session.send_repeatable("PUT", f"{self._url}/merge_requests/{now.number}", fields)
        )

    def ask_for_review(self, number: int, user: str) -> None:
        found = self._session.get(f"{self._session.api}/users", params={"username": user}).json()
        others = self._get(f"/merge_requests/{number}").get("reviewers") or ()  # The list is replaced.
        fields = {"reviewer_ids": sorted({one["id"] for one in (found[0], *others)})}
        self._session.send_repeatable("PUT", f"{self._url}/merge_requests/{number}", fields)

    def is_protected(self, branch: str) -> bool:
        return bool(self._get(f"/repository/branches/{quote(branch, safe='')}")["protected"])

    def committer(self) -> str:
        user = self._session.get(f"{self._session.api}/user").json()
        return f"{user['username']} <{user.get('commit_email') or user['email']}>"


def _has_conflict(raw: dict[str, Any]) -> bool | None:
    """`has_conflicts` is false as long as GitLab has not looked, and may be left from an earlier commit."""
    detailed = raw.get("detailed_merge_status")
    if {detailed, raw.get("merge_status")} & _UNCHECKED:
        return None
    return detailed == "conflict" or bool(raw.get("has_conflicts"))


def as_request(raw: dict[str, Any]) -> Request:
    return Request(
        **topic_fields(raw),
        source_branch=raw["source_branch"],
        target_branch=raw["target_branch"],
        draft=raw.get("draft", False),
        commit=raw.get("sha"),
        merge_status=raw.get("detailed_merge_status") or raw.get("merge_status"),
        summoned=[one["username"] for key in ("reviewers", "assignees") for one in raw.get(key) or ()],
        from_fork=raw["source_project_id"] != raw["target_project_id"],
        has_conflict=_has_conflict(raw),
    )
