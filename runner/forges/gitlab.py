"""GitLab's REST API, version 4."""

import hmac
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from typing import Any
from urllib.parse import urlsplit

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from runner.base.text import inert
from runner.checkout.core.address import Address
from runner.forges.drafts import DraftMark
from runner.forges.gitlab_api import ProjectApi
from runner.forges.gitlab_pipelines import Pipelines
from runner.forges.interface import (
    MAX_COMMENTS,
    ApiAddress,
    ApiError,
    Comment,
    Delivery,
    IssueState,
    Kind,
    Labelling,
    NewRequest,
    Pipeline,
    Repository,
    Request,
    StatusState,
    Topic,
    any_since,
)
from runner.forges.session import ApiSession

_DEVELOPER = 30
_DRAFT = DraftMark("Draft:", "[Draft]", "(Draft)")
_PARTS = ("repository", "issues", "merge_requests", "builds")
# An edit that also ticks a box gets only the note about the box.
_EDITED = re.compile(r"changed (the description|title)|marked the (checklist item|task)", re.I)
_ROUTES: dict[Kind, str] = {"issue": "/issues", "request": "/merge_requests"}


class GitLab:
    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress:
        host = "gitlab.com" if git.host == "altssh.gitlab.com" else git.host
        root = (api_url or (git.origin if git.is_web else f"https://{host}")).removesuffix("/api/v4")
        # A GitLab under a sub-path has it in its web URLs, but not in its ssh URLs or project paths.
        path = path.removeprefix(urlsplit(root).path.strip("/") + "/") if git.is_web else path
        return ApiAddress(f"{root}/api/v4", path)

    @staticmethod
    def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        """By the Standard Webhooks scheme since 19.0, or else with the secret itself."""
        with suppress(WebhookVerificationError, EmptyWebhookSecretError, ValueError):
            Webhook(secret).verify(body, dict(headers), json_parse=False)
            return True
        offered = headers.get("X-Gitlab-Token", "")
        return offered.isascii() and hmac.compare_digest(offered, secret)

    @staticmethod
    def delivery(headers: Mapping[str, str], payload: Any) -> Delivery | None:
        match payload:
            case {"object_kind": "pipeline", "object_attributes": {"status": "failed"}}:
                return Delivery()
            case {
                "object_kind": "note",
                "user": {"username": str(sender)},
                "merge_request": {"iid": int(number)},
            } | {
                "object_kind": "merge_request",
                "user": {"username": str(sender)},
                "object_attributes": {"iid": int(number)},
            }:
                return Delivery(sender=sender, item=("request", number))
            case {"object_kind": "note", "user": {"username": str(sender)}, "issue": {"iid": int(number)}} | {
                "object_kind": "issue" | "work_item",
                "user": {"username": str(sender)},
                "object_attributes": {"iid": int(number)},
            }:
                return Delivery(sender=sender, item=("issue", number))
        return None

    def __init__(self, session: ApiSession, address: ApiAddress) -> None:
        self._session = session
        self._api = ProjectApi(session, address)
        self._pipelines = Pipelines(self._api)

    def account(self) -> str | None:
        if not self._session.has_token:
            return None
        return str(self._session.get(f"{self._session.api}/user").json()["username"])

    def repository(self) -> Repository:
        raw = self._api.get("")
        levels = [access["access_level"] for access in (raw.get("permissions") or {}).values() if access]
        return Repository(
            default_branch=raw.get("default_branch"),
            can_push=max(levels) >= _DEVELOPER if levels else None,
            visibility=raw.get("visibility"),
            has_private_parts=any(raw.get(f"{part}_access_level") == "private" for part in _PARTS),
        )

    def protections(self, branch: str) -> set[str]:
        names = (rule["name"] for rule in self._api.pages("/protected_branches"))
        return {name for name in names if fnmatchcase(branch, name)}

    def issues(self, state: IssueState, label: str | None) -> Iterator[Topic]:
        wanted = {"open": "opened", "closed": "closed", "all": None}[state]
        for raw in self._api.pages("/issues", state=wanted, labels=label or None):
            yield Topic(**_topic(raw))

    def changed_since(self, moment: str) -> Iterator[tuple[Kind, Topic]]:
        for kind, route in _ROUTES.items():
            for raw in self._api.pages(route, state="opened", updated_after=moment):
                yield kind, Topic(**_topic(raw))

    def labellings(self, number: int) -> list[Labelling]:
        return [
            Labelling(
                id=raw["id"],
                label=raw["label"]["name"],
                author=_author(raw, "user"),
                created_at=raw["created_at"],
            )
            for raw in islice(self._api.pages(f"/issues/{number}/resource_label_events"), MAX_COMMENTS)
            if raw["action"] == "add" and raw["label"]
        ]

    def has_changed(self, kind: Kind, topic: Topic, moment: str) -> bool:
        route = f"{_ROUTES[kind]}/{topic.number}"
        notes = self._api.pages(f"{route}/notes", order_by="created_at", sort="desc")
        recent = takewhile(lambda raw: any_since([raw["created_at"]], moment), notes)
        if any(raw["system"] and _EDITED.search(raw["body"]) for raw in recent):
            return True
        states = self._api.pages(f"{route}/resource_state_events")
        return any_since((raw["created_at"] for raw in states if raw["state"] == "reopened"), moment)

    def may_write(self, user: str) -> bool:
        try:
            found = self._session.get(f"{self._session.api}/users", params={"username": user}).json()
            return any(
                self._api.get(f"/members/all/{one['id']}")["access_level"] >= _DEVELOPER for one in found
            )
        except ApiError as error:
            if error.status != 404:
                raise
            return False

    def issue(self, number: int) -> Topic:
        return Topic(**_topic(self._api.get(f"/issues/{number}")))

    def request(self, number: int) -> Request:
        return _request(self._api.get(f"/merge_requests/{number}"))

    def requests_from(self, branch: str) -> list[Request]:
        return [_request(raw) for raw in self._api.pages("/merge_requests", source_branch=branch)]

    def comments(self, kind: Kind, number: int) -> list[Comment]:
        notes = self._api.pages(f"{_ROUTES[kind]}/{number}/notes", order_by="created_at", sort="desc")
        # System notes quote titles and commit messages of other people under the name of whoever acted.
        written = [raw for raw in islice(notes, MAX_COMMENTS) if not raw["system"]]
        return [_comment(raw) for raw in reversed(written)]

    def pipeline(self, request: Request) -> Pipeline:
        return self._pipelines.of_request(request.number)

    def failed_logs(self, request: Request, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
        for check in pipeline.checks:
            if check.detail == "failed" and check.log:
                yield check.name, self._session.log_at(check.log)

    def open_request(self, new: NewRequest) -> Request:
        fields = new.model_dump(exclude={"draft"})
        if new.draft:
            fields["title"] = _DRAFT.title(new.title, draft=True)
        return _request(self._session.post(f"{self._api.url}/merge_requests", json=fields).json())

    def edit_request(
        self, request: Request, *, description: str | None = None, draft: bool | None = None
    ) -> Request:
        now = self.request(request.number)  # A person may have changed the title since.
        fields = {} if description is None else {"description": inert(description)}
        if draft is not None and (title := _DRAFT.title(now.title, draft=draft)) != now.title:
            fields["title"] = title
        if not fields:
            return now
        return _request(
            self._session.send_repeatable("PUT", f"{self._api.url}/merge_requests/{now.number}", fields)
        )

    def set_status(self, commit: str, state: StatusState, description: str, *, branch: str) -> None:
        requests = [r.number for r in self.requests_from(branch) if r.state == "open" and not r.from_fork]
        self._pipelines.set_status(commit, state, description, branch, requests)

    def post_comment(self, kind: Kind, number: int, body: str) -> Comment:
        url = f"{self._api.url}{_ROUTES[kind]}/{number}/notes"
        return _comment(self._session.post(url, json={"body": body}).json())


def _author(raw: dict[str, Any], key: str = "author") -> str:
    return str((raw.get(key) or {}).get("username", ""))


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
        "created_at": raw.get("created_at"),
        "confidential": raw.get("confidential") or None,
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
        changed_at=raw.get("updated_at"),
    )
