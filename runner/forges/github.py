"""GitHub's REST API, also as GitHub Enterprise serves it."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import quote

from runner.base.errors import RefusedError, UsageError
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
from runner.forges.session import ApiSession, RateLimitError

_OUTCOMES: dict[str, Outcome] = {
    "success": "success",
    "neutral": "success",
    "skipped": "none",
    "pending": "pending",
}
_WORST_FIRST: tuple[Outcome, ...] = ("failed", "pending", "unknown", "success")


class GitHub:
    malformed = ()

    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress | None:
        host = "github.com" if git.host in {"ssh.github.com", "www.github.com"} else git.host
        root = git.origin if git.is_web else f"https://{host}"
        hosted = host == "github.com" or host.endswith(".ghe.com")
        api = api_url or (f"https://api.{host}" if hosted else f"{root}/api/v3")
        return ApiAddress(api, path) if path.count("/") == 1 else None

    def __init__(self, session: ApiSession, address: ApiAddress) -> None:
        session.headers.update(
            {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        )
        self._session = session
        self._url = f"{address.api}/repos/{quote(address.path)}"

    def account(self) -> str | None:
        if not self._session.has_token:
            return None
        try:
            return str(self._session.get(f"{self._session.api}/user").json()["login"])
        except ApiError as error:
            if error.status != 403 or isinstance(error, RateLimitError):
                raise
            return None  # An app's installation token has no user.

    def repository(self) -> Repository:
        raw = self._repository
        return Repository(
            default_branch=raw["default_branch"], can_push=raw.get("permissions", {}).get("push")
        )

    def issues(self, state: IssueState, label: str | None) -> Iterator[Topic]:
        for raw in self._pages("/issues", state=state, labels=label):
            if "pull_request" not in raw:
                yield Topic(**_topic(raw))

    def issue(self, number: int) -> Topic:
        raw = self._get(f"/issues/{number}")
        if "pull_request" in raw:
            raise UsageError(f"#{number} is a pull request, not an issue. Ask for it as one.")
        # GitHub redirects to a transferred issue, in a repository that may not be the agent's.
        if raw["repository_url"] != self._repository["url"]:
            raise RefusedError(f"Issue #{number} has moved to another repository. Leave it.")
        return Topic(**_topic(raw))

    def request(self, number: int) -> Request:
        return _request(self._get(f"/pulls/{number}"))

    def requests_from(self, branch: str) -> list[Request]:
        head = f"{self._repository['owner']['login']}:{branch}"
        return [_request(raw) for raw in self._pages("/pulls", state="all", head=head)]

    def comments(self, kind: Kind, number: int) -> list[Comment]:
        paths = [f"/issues/{number}/comments"]
        if kind == "request":
            paths += [f"/pulls/{number}/reviews", f"/pulls/{number}/comments"]
        found = [raw for path in paths for raw in islice(self._pages(path), MAX_COMMENTS)]
        return sorted((_comment(raw) for raw in found if _says_something(raw)), key=lambda c: c.created_at)

    def pipeline(self, request: Request) -> Pipeline:
        """Check runs and commit statuses are separate systems, and a project may use both."""
        checks: list[Check] = []
        outcomes: set[Outcome] = set()
        note = None
        for path, key, parse in (("check-runs", "check_runs", _check_run), ("status", "statuses", _status)):
            try:
                checks += map(parse, self._pages(f"/commits/{request.commit}/{path}", key))
            except ApiError as error:
                outcomes.add("unknown")
                note = f"Its {key.replace('_', ' ')} cannot be read. {error}"
        outcomes.update(check.outcome for check in checks)
        worst: Outcome = next((outcome for outcome in _WORST_FIRST if outcome in outcomes), "none")
        checks.sort(key=lambda check: check.outcome != "failed")
        return Pipeline(outcome=worst, commit=request.commit, checks=tuple(checks[:MAX_CHECKS]), note=note)

    def open_request(self, new: NewRequest) -> Request:
        fields = {"head": new.source_branch, "base": new.target_branch, "draft": new.draft}
        return _request(self._post("/pulls", title=new.title, body=new.description, **fields))

    def post_comment(self, kind: Kind, number: int, body: str) -> Comment:
        return _comment(self._post(f"/issues/{number}/comments", body=body))

    @cached_property
    def _repository(self) -> Any:
        return self._get("")

    def _get(self, path: str) -> Any:
        return self._session.get(self._url + path).json()

    def _post(self, path: str, **fields: object) -> Any:
        return self._session.post(self._url + path, json=fields).json()

    def _pages(self, path: str, key: str | None = None, **query: str | None) -> Iterator[Any]:
        response = self._session.get(self._url + path, params={"per_page": "100", **query})
        while True:
            yield from response.json()[key] if key else response.json()
            if "next" not in response.links:
                return
            response = self._session.get(response.links["next"]["url"])


def _author(raw: dict[str, Any]) -> str:
    return str((raw.get("user") or {}).get("login", ""))


def _topic(raw: dict[str, Any]) -> dict[str, Any]:
    return {
        "number": raw["number"],
        "title": raw["title"],
        "description": raw.get("body") or "",
        "state": "merged" if raw.get("merged_at") else raw["state"],
        "author": _author(raw),
        "labels": [label if isinstance(label, str) else label["name"] for label in raw["labels"]],
        "url": raw["html_url"],
        "updated_at": raw["updated_at"],
    }


def _request(raw: dict[str, Any]) -> Request:
    head, base = raw["head"], raw["base"]
    return Request(
        **_topic(raw),
        source_branch=head["ref"],
        target_branch=base["ref"],
        draft=raw.get("draft", False),
        commit=head["sha"],
        merge_status=raw.get("mergeable_state"),
        from_fork=(head["repo"] or {}).get("id") != base["repo"]["id"],
    )


def _says_something(raw: dict[str, Any]) -> bool:
    """Not a review that is unsent, or that only holds comments on the diff."""
    return raw.get("state") != "PENDING" and bool(raw.get("body") or raw.get("state") != "COMMENTED")


def _comment(raw: dict[str, Any]) -> Comment:
    return Comment(
        id=raw["id"],
        author=_author(raw),
        body=raw.get("body") or "",
        created_at=raw.get("submitted_at") or raw["created_at"],
        path=raw.get("path"),
        line=raw.get("line") or raw.get("original_line"),
        review=raw.get("state", "").lower() or None,
    )


def _check_run(raw: dict[str, Any]) -> Check:
    outcome = _OUTCOMES.get(raw["conclusion"], "failed") if raw["status"] == "completed" else "pending"
    detail = raw["conclusion"] or raw["status"]
    return Check(name=raw["name"], outcome=outcome, detail=detail, url=raw.get("html_url"))


def _status(raw: dict[str, Any]) -> Check:
    outcome = _OUTCOMES.get(raw["state"], "failed")
    return Check(name=raw["context"], outcome=outcome, detail=raw["state"], url=raw.get("target_url"))
