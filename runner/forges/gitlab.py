"""GitLab's REST API, version 4."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import gitlab

from runner.checkout.core.address import Address
from runner.forges.interface import (
    MAX_CHECKS,
    MAX_COMMENTS,
    ApiAddress,
    ApiError,
    Check,
    Comment,
    IssueState,
    Kind,
    NewRequest,
    Outcome,
    Pipeline,
    Repository,
    Request,
    Topic,
)
from runner.forges.session import ApiSession

_DEVELOPER = 30
_DRAFT = re.compile(r"\s*(draft:|\[draft\]|\(draft\))", re.IGNORECASE)
_OUTCOMES: dict[str, Outcome] = {
    "success": "success",
    "failed": "failed",
    "canceled": "failed",
    "canceling": "failed",
    "skipped": "none",
}


class GitLab:
    malformed = (gitlab.GitlabError,)

    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress:
        host = "gitlab.com" if git.host == "altssh.gitlab.com" else git.host
        root = (api_url or (git.origin if git.is_web else f"https://{host}")).removesuffix("/api/v4")
        # A GitLab under a sub-path has it in its web URLs, but not in its ssh URLs or project paths.
        path = path.removeprefix(urlsplit(root).path.strip("/") + "/") if git.is_web else path
        return ApiAddress(f"{root}/api/v4", path)

    def __init__(self, session: ApiSession, address: ApiAddress) -> None:
        self._session = session
        # The session adds the token. Behind a reverse proxy, paging links often name the wrong host.
        self._client = gitlab.Gitlab(
            address.api.removesuffix("/api/v4"),
            session=session,
            user_agent=str(session.headers["User-Agent"]),
            per_page=100,
            keep_base_url=True,
        )
        self._path = address.path
        self._project = self._client.projects.get(address.path, lazy=True)

    def account(self) -> str | None:
        if not self._session.has_token:
            return None
        user: Any = self._client.http_get("/user")
        return str(user["username"])

    def repository(self) -> Repository:
        raw = self._client.projects.get(self._path).attributes
        levels = [access["access_level"] for access in (raw.get("permissions") or {}).values() if access]
        return Repository(
            default_branch=raw.get("default_branch"), can_push=max(levels) >= _DEVELOPER if levels else None
        )

    def issues(self, state: IssueState, label: str | None) -> Iterator[Topic]:
        query: dict[str, Any] = {} if state == "all" else {"state": "opened" if state == "open" else state}
        if label:
            query["labels"] = label
        for issue in self._project.issues.list(iterator=True, **query):
            yield Topic(**_topic(issue.attributes))

    def issue(self, number: int) -> Topic:
        return Topic(**_topic(self._project.issues.get(number).attributes))

    def request(self, number: int) -> Request:
        return _request(self._project.mergerequests.get(number).attributes)

    def requests_from(self, branch: str) -> list[Request]:
        found = self._project.mergerequests.list(iterator=True, source_branch=branch)
        return [_request(request.attributes) for request in found]

    def comments(self, kind: Kind, number: int) -> list[Comment]:
        notes = self._notes(kind, number).list(iterator=True, order_by="created_at", sort="desc")
        # System notes quote titles and commit messages of other people under the name of whoever acted.
        written = [note.attributes for note in islice(notes, MAX_COMMENTS) if not note.system]
        return [_comment(raw) for raw in reversed(written)]

    def pipeline(self, request: Request) -> Pipeline:
        head = self._project.mergerequests.get(request.number).attributes.get("head_pipeline")
        if not head:
            return Pipeline(outcome="none")
        outcome = _OUTCOMES.get(head["status"], "pending")
        try:
            jobs = self._project.pipelines.get(head["id"], lazy=True).jobs.list(iterator=True)
            checks = tuple(_check(job.attributes) for job in islice(jobs, MAX_CHECKS))
        except ApiError as error:
            return Pipeline(outcome=outcome, commit=head["sha"], note=f"Its jobs cannot be read. {error}")
        return Pipeline(outcome=outcome, commit=head["sha"], checks=checks)

    def open_request(self, new: NewRequest) -> Request:
        fields = new.model_dump(exclude={"draft"})
        if new.draft and not _DRAFT.match(new.title):
            fields["title"] = f"Draft: {new.title}"
        return _request(self._project.mergerequests.create(fields).attributes)

    def post_comment(self, kind: Kind, number: int, body: str) -> Comment:
        return _comment(self._notes(kind, number).create({"body": body}).attributes)

    def _notes(self, kind: Kind, number: int) -> Any:
        if kind == "issue":
            return self._project.issues.get(number, lazy=True).notes
        return self._project.mergerequests.get(number, lazy=True).notes


def _author(raw: dict[str, Any]) -> str:
    return str((raw.get("author") or {}).get("username", ""))


def _topic(raw: dict[str, Any]) -> dict[str, Any]:
    return {
        "number": raw["iid"],
        "title": raw["title"],
        "description": raw.get("description") or "",
        "state": "open" if raw["state"] in ("opened", "locked") else raw["state"],
        "author": _author(raw),
        "labels": raw["labels"],
        "url": raw["web_url"],
        "updated_at": raw["updated_at"],
    }


def _request(raw: dict[str, Any]) -> Request:
    return Request(
        **_topic(raw),
        source_branch=raw["source_branch"],
        target_branch=raw["target_branch"],
        draft=raw.get("draft", False),
        commit=raw.get("sha"),
        merge_status=raw.get("detailed_merge_status") or raw.get("merge_status"),
        from_fork=raw["source_project_id"] != raw["target_project_id"],
    )


def _comment(raw: dict[str, Any]) -> Comment:
    position = raw.get("position") or {}
    return Comment(
        id=raw["id"],
        author=_author(raw),
        body=raw["body"],
        created_at=raw["created_at"],
        path=position.get("new_path") or position.get("old_path"),
        line=position.get("new_line") or position.get("old_line"),
        resolved=raw.get("resolved") if raw.get("resolvable") else None,
        internal=raw.get("internal") or raw.get("confidential") or None,
    )


def _check(job: dict[str, Any]) -> Check:
    detail = job["status"] + (", allowed to fail" if job.get("allow_failure") else "")
    outcome = _OUTCOMES.get(job["status"], "pending")
    return Check(name=job["name"], outcome=outcome, detail=detail, url=job.get("web_url"))
