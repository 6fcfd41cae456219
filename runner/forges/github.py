"""GitHub's REST API, also as GitHub Enterprise serves it."""

import hmac
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar
from urllib.parse import quote

from runner.base.errors import RefusedError, UsageError
from runner.base.text import cut, inert, one_line
from runner.checkout.core.address import Address
from runner.checkout.sources.github_app import github_api
from runner.forges.drafts import DraftMark
from runner.forges.interface import (
    CHECK_STATUS,
    MAX_CHECKS,
    MAX_COMMENTS,
    ApiAddress,
    ApiError,
    Comment,
    Delivery,
    IssueState,
    Job,
    Kind,
    Labelling,
    NewRequest,
    Outcome,
    Pipeline,
    Repository,
    Request,
    StatusState,
    Topic,
    any_since,
    latest,
    worst_of,
)
from runner.forges.session import ApiSession, RateLimitError

_OUTCOMES: dict[str, Outcome] = {
    "success": "success",
    "neutral": "success",
    "skipped": "none",
    "pending": "pending",
}
_HISTORY = (
    "query($ids: [ID!]!) { nodes(ids: $ids) "
    "{ id ... on Minimizable { isMinimized } ... on Comment { lastEditedAt publishedAt } } }"
)
_TO_DRAFT = "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { __typename } }"
_TO_READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { __typename } }"
_TITLE_MARK = DraftMark("Draft:")  # For a repository that has no drafts.
# No other state is both final and not green. Gitea counts its `warning` and `skipped` as success.
_STATES: dict[StatusState, str] = {"success": "success", "failure": "failure", "unknown": "error"}
_MAX_STATUS = 140
_MAX_BODY = 65_500  # GitHub takes 65,536 characters, and `cut` adds its mark.
_FOUR_BYTES = re.compile(r"[\U00010000-\U0010ffff]")  # GitHub refuses these in a status.
WRITERS = ("write", "admin", "owner")


class GitHub:
    _PAGE: ClassVar[Mapping[str, str]] = {"per_page": "100"}

    @staticmethod
    def locate(git: Address, path: str, api_url: str | None) -> ApiAddress | None:
        return ApiAddress(api_url or github_api(git), path) if path.count("/") == 1 else None

    @staticmethod
    def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        return is_hmac(headers.get("X-Hub-Signature-256", "").removeprefix("sha256="), body, secret)

    @staticmethod
    def delivery(headers: Mapping[str, str], payload: Any) -> Delivery | None:
        match payload:
            case {"pull_request": {"number": int(number)}, "sender": {"login": str(sender)}}:
                return Delivery(sender=sender, item=("request", number))
            case {"issue": {"number": int(number)} as issue, "sender": {"login": str(sender)}}:
                return Delivery(
                    sender=sender, item=("request" if issue.get("pull_request") else "issue", number)
                )
            case {"context": str(name)} if is_own_status(name):
                return None
            case {"state": "failure" | "error"} | {"run": {"status": "failure"}}:  # The last is Forgejo's.
                return Delivery()
            case {"workflow_run": run} | {"check_suite": run} | {"check_run": run} if isinstance(run, dict):
                return Delivery() if run.get("conclusion") not in (None, *_OUTCOMES) else None
        return None

    def __init__(self, session: ApiSession, address: ApiAddress) -> None:
        session.headers.update(
            {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        )
        self._session = session
        self._url = f"{address.api}/repos/{quote(address.path)}"

    def account(self) -> str | None:
        if self._session.app_account or not self._session.has_token:
            return self._session.app_account
        try:
            return str(self._session.get(f"{self._session.api}/user").json()["login"])
        except ApiError as error:
            if error.status != 403 or isinstance(error, RateLimitError):
                raise
            return None  # An app's installation token has no user.

    def repository(self) -> Repository:
        raw = self._repository
        # An App's rights are not shown here.
        can_push = None if self._session.app_account else raw.get("permissions", {}).get("push")
        return Repository(
            default_branch=raw["default_branch"], can_push=can_push, visibility=self._visibility(raw)
        )

    def _visibility(self, raw: Any) -> Any:
        return raw.get("visibility") or {True: "private", False: "public"}.get(raw.get("private"))

    def protections(self, branch: str) -> set[str]:
        return {str(rule["ruleset_id"]) for rule in self._pages(f"/rules/branches/{quote(branch, safe='')}")}

    def issues(self, state: IssueState, label: str | None) -> Iterator[Topic]:
        for raw in self._pages("/issues", state=state, labels=label):
            if "pull_request" not in raw:
                yield Topic(**topic_fields(raw))

    def changed_since(self, moment: str) -> Iterator[tuple[Kind, Topic]]:
        for raw in self._pages("/issues", state="open", since=moment):
            yield "request" if raw.get("pull_request") else "issue", Topic(**topic_fields(raw))

    def labellings(self, number: int) -> list[Labelling]:
        return [
            Labelling(
                id=raw["id"],
                label=raw["label"]["name"],
                author=author_of(raw, "actor"),
                created_at=raw["created_at"],
            )
            for raw in islice(self._pages(f"/issues/{number}/events"), MAX_COMMENTS)
            if raw["event"] == "labeled"
        ]

    def has_changed(self, kind: Kind, topic: Topic, moment: str) -> bool:
        node = self._get(f"/issues/{topic.number}")["node_id"]
        if (history := self._histories([node]).get(node)) is None:
            return topic.is_touched_after(moment)
        events = self._pages(f"/issues/{topic.number}/events")
        times = [raw["created_at"] for raw in events if raw["event"] in ("renamed", "reopened")]
        return any_since([history["lastEditedAt"], *times], moment)

    def may_write(self, user: str) -> bool:
        try:
            return self._get(f"/collaborators/{quote(user, safe='')}/permission")["permission"] in WRITERS
        except ApiError as error:
            if error.status != 404:
                raise
            return False

    def issue(self, number: int) -> Topic:
        raw = self._get(f"/issues/{number}")
        if "pull_request" in raw:
            raise UsageError(f"#{number} is a pull request, not an issue. Ask for it as one.")
        # GitHub redirects to a transferred issue, in a repository that may not be the agent's.
        if raw["repository_url"] != self._repository["url"]:
            raise RefusedError(f"Issue #{number} has moved to another repository. Leave it.")
        return Topic(**topic_fields(raw))

    def request(self, number: int) -> Request:
        return self._as_request(self._get(f"/pulls/{number}"))

    def requests_from(self, branch: str) -> list[Request]:
        head = f"{self._repository['owner']['login']}:{branch}"
        return [self._as_request(raw) for raw in self._pages("/pulls", state="all", head=head)]

    def comments(self, kind: Kind, number: int) -> list[Comment]:
        paths = [f"/issues/{number}/comments"]
        if kind == "request":
            paths += [f"/pulls/{number}/reviews", f"/pulls/{number}/comments"]
        found = [raw for path in paths for raw in islice(self._pages(path), MAX_COMMENTS)]
        found = list(filter(_says_something, found))
        histories = self._histories([raw["node_id"] for raw in found if "node_id" in raw])
        comments = (as_comment(raw | histories.get(raw.get("node_id"), {})) for raw in found)
        return sorted(comments, key=lambda comment: comment.created_at)

    def _histories(self, nodes: list[str]) -> dict[str, Any]:
        """Only GraphQL tells which comments are hidden, and when a description or a review was edited."""
        found: dict[str, Any] = {}
        for start in range(0, len(nodes), 100):
            answers = self._graphql(_HISTORY, ids=nodes[start : start + 100])["data"]["nodes"]
            found |= {node.pop("id"): node for node in answers if node}
        return found

    def pipeline(self, request: Request) -> Pipeline:
        """Check runs and commit statuses are separate systems, and a project may use both."""
        checks: list[Job] = []
        note = None
        for what, read in (("check runs", self._check_runs), ("statuses", self._statuses)):
            try:
                checks += read(request.commit)
            except ApiError as error:
                note = f"Its {what} cannot be read. {error}"
        checks = [check for check in checks if not is_own_status(check.name)]
        worst = worst_of({check.outcome for check in checks} | ({"unknown"} if note else set()))
        checks.sort(key=lambda check: check.outcome != "failed")
        return Pipeline(outcome=worst, commit=request.commit, checks=tuple(checks[:MAX_CHECKS]), note=note)

    def _check_runs(self, commit: str | None) -> list[Job]:
        try:
            found = list(self._pages(f"/commits/{commit}/check-runs", "check_runs"))
        except ApiError as error:
            if error.status != 403 or isinstance(error, RateLimitError):
                raise
            # A fine-grained token cannot read them on a private repository.
            return [_check_run(run) for run in self._workflow_runs(commit)[0]]
        superseded = set()
        if any(raw["conclusion"] not in (None, *_OUTCOMES) and raw.get("check_suite") for raw in found):
            with suppress(ApiError):
                superseded = {run["check_suite_id"] for run in self._workflow_runs(commit)[1]}
        return [
            _check_run(raw) for raw in found if (raw.get("check_suite") or {}).get("id") not in superseded
        ]

    def _statuses(self, commit: str | None) -> list[Job]:
        return [as_check(raw) for raw in self._pages(f"/commits/{commit}/status", "statuses")]

    def _workflow_runs(self, commit: str | None) -> tuple[list[Any], list[Any]]:
        """Each workflow's newest run, and those that it has superseded."""
        runs = sorted(
            self._pages("/actions/runs", "workflow_runs", head_sha=commit), key=lambda run: run["id"]
        )
        newest = list({run.get("workflow_id") or run.get("path"): run for run in runs}.values())
        return newest, [run for run in runs if run not in newest]

    def failed_logs(self, request: Request, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
        for run in self._workflow_runs(request.commit)[0]:
            for job in self._pages(f"/actions/runs/{run['id']}/jobs", "jobs"):
                if job.get("conclusion") in ("failure", "timed_out"):
                    yield job["name"], self._session.log_at(f"{self._url}/actions/jobs/{job['id']}/logs")

    def open_request(self, new: NewRequest) -> Request:
        fields = {"head": new.source_branch, "base": new.target_branch, "body": new.description}
        try:
            return self._as_request(self._post("/pulls", title=new.title, draft=new.draft, **fields))
        except ApiError as error:
            if not (new.draft and error.status == 422 and "draft pull requests" in str(error).lower()):
                raise
        title = _TITLE_MARK.title(new.title, draft=True)
        return self._as_request(self._post("/pulls", title=title, draft=False, **fields))

    def edit_request(
        self, request: Request, *, description: str | None = None, draft: bool | None = None
    ) -> Request:
        # The description comes first, so that it is true even where the draft state cannot be changed.
        if description is None:
            raw = self._get(f"/pulls/{request.number}")
        else:
            raw = self._edit(request.number, body=cut(inert(description), _MAX_BODY))
        return self._as_request(raw if draft is None else self._with_draft(raw, draft))

    def _with_draft(self, raw: Any, draft: bool) -> Any:
        """Only GraphQL changes the draft state. Where it refuses to make a draft, the title says it."""
        number = raw["number"]
        if bool(raw.get("draft")) != draft:
            errors = self._graphql(_TO_DRAFT if draft else _TO_READY, id=raw["node_id"]).get("errors")
            # A repeated call may be refused because the first has worked.
            raw = self._get(f"/pulls/{number}") if errors else raw | {"draft": draft}
            if raw.get("draft") and not draft:
                raise ApiError(
                    f"Pull request #{number} is still a draft: {one_line(errors[0]['message']).rstrip('.')}. "
                    "Mark it as ready yourself, and let the token write pull requests and contents.",
                    403,
                )
        title = raw["title"] if raw.get("draft") else _TITLE_MARK.title(raw["title"], draft=draft)
        return raw if title == raw["title"] else self._edit(number, title=title)

    def set_status(self, commit: str, state: StatusState, description: str, *, branch: str) -> None:
        words = one_line(_FOUR_BYTES.sub("?", description), _MAX_STATUS)
        status = {"context": CHECK_STATUS, "state": _STATES[state], "description": words}
        try:
            self._session.send_repeatable("POST", f"{self._url}/statuses/{commit}", status)
        except ApiError as error:
            if error.status not in (403, 404) or isinstance(error, RateLimitError):
                raise
            raise ApiError(f"{error} It needs write access to commit statuses.", error.status) from error

    def post_comment(self, kind: Kind, number: int, body: str) -> Comment:
        return as_comment(self._post(f"/issues/{number}/comments", body=body))

    def _as_request(self, raw: dict[str, Any]) -> Request:
        return as_request(raw | {"draft": raw.get("draft") or _TITLE_MARK.is_on(raw["title"])})

    @cached_property
    def _repository(self) -> Any:
        return self._get("")

    def _get(self, path: str) -> Any:
        return self._session.get(self._url + path).json()

    def _post(self, path: str, **fields: object) -> Any:
        return self._session.post(self._url + path, json=fields).json()

    def _edit(self, number: int, **fields: object) -> Any:
        return self._session.send_repeatable("PATCH", f"{self._url}/pulls/{number}", fields)

    def _graphql(self, query: str, **variables: object) -> Any:
        url = f"{self._session.api.removesuffix('/v3')}/graphql"
        return self._session.send_repeatable("POST", url, {"query": query, "variables": variables})

    def _pages(self, path: str, key: str | None = None, **query: str | None) -> Iterator[Any]:
        response = self._session.get(self._url + path, params={**self._PAGE, **query})
        while True:
            yield from (response.json()[key] if key else response.json()) or ()
            if "next" not in response.links:
                return
            response = self._session.get(response.links["next"]["url"])


def is_own_status(name: str) -> bool:
    return name.casefold() == CHECK_STATUS  # GitHub ignores the case of a status's name.


def is_hmac(offered: str, body: bytes, secret: str) -> bool:
    return offered.isascii() and hmac.compare_digest(
        offered, hmac.digest(secret.encode(), body, "sha256").hex()
    )


def author_of(raw: dict[str, Any], key: str = "user") -> str:
    return str((raw.get(key) or {}).get("login", ""))


def topic_fields(raw: dict[str, Any]) -> dict[str, Any]:
    return {
        "number": raw["number"],
        "title": raw["title"],
        "description": raw.get("body") or "",
        "state": "merged" if raw.get("merged_at") else raw["state"],
        "author": author_of(raw),
        "labels": [label if isinstance(label, str) else label["name"] for label in raw["labels"] or ()],
        "url": raw["html_url"],
        "updated_at": raw["updated_at"],
        "created_at": raw.get("created_at"),
    }


def as_request(raw: dict[str, Any]) -> Request:
    head, base = raw["head"], raw["base"]
    return Request(
        **topic_fields(raw),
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


def as_comment(raw: dict[str, Any]) -> Comment:
    return Comment(
        id=raw["id"],
        author=author_of(raw),
        body=raw.get("body") or "",
        created_at=raw.get("submitted_at") or raw["created_at"],
        path=raw.get("path"),
        line=raw.get("line") or raw.get("original_line"),
        review=raw.get("state", "").lower() or None,
        hidden=raw.get("isMinimized") or None,
        changed_at=latest(*map(raw.get, ("updated_at", "lastEditedAt", "publishedAt"))),
    )


def _check_run(raw: dict[str, Any]) -> Job:
    outcome = _OUTCOMES.get(raw["conclusion"], "failed") if raw["status"] == "completed" else "pending"
    detail = raw["conclusion"] or raw["status"]
    return Job(name=raw["name"], outcome=outcome, detail=detail, url=raw.get("html_url"))


def as_check(raw: dict[str, Any]) -> Job:
    outcome = _OUTCOMES.get(raw["state"], "failed")
    return Job(
        name=raw["context"],
        outcome=outcome,
        detail=raw["state"],
        url=raw.get("target_url"),
        says=raw.get("description") or None,
    )
