"""Gitea's and Forgejo's API, as far as it differs from GitHub's."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, ClassVar

from runner.base.errors import RefusedError, TargetError, UsageError
from runner.checkout.core.address import Address
from runner.forges.drafts import DraftMark
from runner.forges.github import (
    WRITERS,
    GitHub,
    as_check,
    as_comment,
    as_request,
    author_of,
    is_hmac,
    topic_fields,
)
from runner.forges.interface import (
    MAX_COMMENTS,
    ApiAddress,
    ApiError,
    Comment,
    IssueState,
    Job,
    Kind,
    Labelling,
    NewRequest,
    Request,
    Topic,
    any_since,
    latest,
)

_REVIEWS = {"APPROVED": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
_RECENT_CLOSED = 50
_WHEN = re.compile(r'<relative-time [^>]*datetime="([^"]+)"')
_DRAFT = DraftMark("WIP:", "[WIP]")


class Gitea(GitHub):
    _PAGE: ClassVar[Mapping[str, str]] = {"limit": "50"}

    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress | None:
        *folders, owner, name = ["", "", *path.split("/")]
        root = "/".join([git.origin if git.is_web else f"https://{git.host}", *filter(None, folders)])
        return ApiAddress(f"{(api_url or root).removesuffix('/api/v1')}/api/v1", f"{owner}/{name}")

    @staticmethod
    def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        return is_hmac(
            headers.get("X-Gitea-Signature") or headers.get("X-Forgejo-Signature", ""), body, secret
        )

    def _visibility(self, raw: Any) -> Any:
        """A repository that is not private itself is as visible as its owner."""
        owners = {"public": "public", "limited": "internal", "private": "private"}
        return "private" if raw["private"] else owners.get(raw["owner"].get("visibility"))

    def issues(self, state: IssueState, label: str | None) -> Iterator[Topic]:
        for raw in self._pages("/issues", state=state, labels=label, type="issues"):
            # A label that the repository lacks filters nothing.
            if label and label.casefold() not in map(str.casefold, topic_fields(raw)["labels"]):
                return
            yield Topic(**topic_fields(raw))

    def issue(self, number: int) -> Topic:
        raw = self._get(f"/issues/{number}")
        if raw["pull_request"]:
            raise UsageError(f"#{number} is a pull request, not an issue. Ask for it as one.")
        return Topic(**topic_fields(raw))

    def labellings(self, number: int) -> list[Labelling]:
        return [
            Labelling(
                id=raw["id"],
                label=raw["label"]["name"],
                author=author_of(raw),
                created_at=raw["created_at"],
                position=raw["id"],
            )
            for raw in self._counted(f"/issues/{number}/timeline")
            if raw["type"] == "label" and raw["body"] == "1" and raw["label"]  # A removal has no body.
        ]

    def protections(self, branch: str) -> set[str]:
        names = (rule["rule_name"] for rule in self._get("/branch_protections"))
        return {name for name in names if fnmatchcase(branch.lower(), name.lower())}

    def has_changed(self, kind: Kind, topic: Topic, moment: str) -> bool:
        if (edits := self._edits(kind, topic.number)) is None:
            edits = [topic.updated_at] * topic.is_touched_after(moment)
        # Read from the moment on, so that no flood of older events can hide one.
        events = self._counted(f"/issues/{topic.number}/timeline", since=moment)
        times = [raw["created_at"] for raw in events if raw["type"] in ("change_title", "reopen")]
        return any_since([*edits, *times], moment)

    def _edits(self, kind: Kind, number: int) -> list[str] | None:
        """When its description was edited. Only the web page's history tells, and that takes no token."""
        page = self._url.replace("/api/v1/repos/", "/") + ("/issues" if kind == "issue" else "/pulls")
        try:
            entries = self._session.get(f"{page}/{number}/content-history/list").json()["results"] or ()
            times = [_WHEN.findall(entry["name"]) for entry in entries]
        except (TargetError, ValueError, LookupError):
            return None
        return [time for found in times for time in found] if all(times) else None

    def may_write(self, user: str) -> bool:
        try:
            return super().may_write(user)
        except ApiError as error:
            if error.status != 403:
                raise
        # Only an administrator may ask for another's rights. Anyone may ask who can be assigned.
        if user.casefold() not in (one["login"].casefold() for one in self._get("/assignees")):
            return False
        if any(team["units_map"].get("repo.code") not in WRITERS for team in self._teams()):
            raise RefusedError(
                f"It cannot be told whether {user} may write, since a team may only read the repository. "
                "Make the token's user an administrator of the repository."
            )
        return True

    def _teams(self) -> Any:
        try:
            return self._get("/teams")
        except ApiError as error:
            if error.status != 405:
                raise
            return ()  # A person owns it.

    def requests_from(self, branch: str) -> list[Request]:
        """The list cannot be filtered by branch."""
        closed = islice(self._pages("/pulls", state="closed", sort="recentupdate"), _RECENT_CLOSED)
        found = (as_request(raw) for raw in (*self._pages("/pulls", state="open"), *closed))
        return sorted((one for one in found if one.source_branch == branch), key=lambda one: -one.number)

    def comments(self, kind: Kind, number: int) -> list[Comment]:
        found = self._get(f"/issues/{number}/comments")[-MAX_COMMENTS:]
        for review in self._counted(f"/pulls/{number}/reviews") if kind == "request" else ():
            if state := _REVIEWS.get(review["state"]):
                if review["body"] or state != "COMMENTED":
                    found.append(review | {"state": state})
                if review["comments_count"]:
                    on_diff = self._get(f"/pulls/{number}/reviews/{review['id']}/comments")
                    for raw in on_diff:  # It was a draft that nobody saw, until its review was sent.
                        shown = latest(raw["updated_at"], review["updated_at"])
                        line = raw["position"] or raw["original_position"]
                        found.append(raw | {"line": line, "updated_at": shown})
        return sorted(map(as_comment, found), key=lambda comment: comment.created_at)

    def _check_runs(self, commit: str | None) -> list[Job]:
        return []  # Its Actions report as statuses.

    def _statuses(self, commit: str | None) -> list[Job]:
        found = self._counted(f"/commits/{commit}/status", "statuses")
        # A warning does not keep a request from being merged.
        return [as_check(raw | {"state": raw["status"].replace("warning", "neutral")}) for raw in found]

    def open_request(self, new: NewRequest) -> Request:
        title = _DRAFT.title(new.title, draft=True) if new.draft else new.title
        return super().open_request(new.model_copy(update={"title": title}))

    def _with_draft(self, raw: Any, draft: bool) -> Any:
        title = _DRAFT.title(raw["title"], draft=draft)
        return raw if title == raw["title"] else self._edit(raw["number"], title=title)

    def _as_request(self, raw: dict[str, Any]) -> Request:
        return as_request(raw)

    def _counted(self, path: str, key: str | None = None, **query: str) -> list[Any]:
        """For a list whose replies have no link to the next page."""
        found: list[Any] = []
        for number in range(1, MAX_COMMENTS // 50):
            reply = self._session.get(
                self._url + path, params={**self._PAGE, **query, "page": str(number)}
            ).json()
            if not (page := reply[key] if key else reply) or page[0] in found:
                break
            found += page
        return found
