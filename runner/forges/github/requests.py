"""Pull requests."""

from typing import Any
from urllib.parse import quote, urlsplit

from runner.base.text import cut, inert, one_line
from runner.forges.drafts import DraftMark
from runner.forges.github.api import Api, author_of
from runner.forges.github.issues import topic_fields
from runner.forges.interface import ApiError, NewRequest, Request

_TO_DRAFT = "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { __typename } }"
_TO_READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { __typename } }"
_MAX_BODY = 65_500  # GitHub takes 65,536 characters, and `cut` adds its mark.


class Requests(Api):
    _MARK = DraftMark("Draft:")  # For a repository that has no drafts.

    def request(self, number: int) -> Request:
        return self._as_request(self._get(f"/pulls/{number}"))

    def requests_from(self, branch: str) -> list[Request]:
        head = f"{self._repository['owner']['login']}:{branch}"
        return [self._as_request(raw) for raw in self._pages("/pulls", state="all", head=head)]

    def open_request(self, new: NewRequest) -> Request:
        fields = {"head": new.source_branch, "base": new.target_branch, "body": new.description}
        try:
            return self._as_request(self._post("/pulls", title=new.title, draft=new.draft, **fields))
        except ApiError as error:
            if not (new.draft and error.status == 422 and "draft pull requests" in str(error).lower()):
                raise
        title = self._MARK.title(new.title, draft=True)
        return self._as_request(self._post("/pulls", title=title, draft=False, **fields))

    def edit_request(
        self,
        request: Request,
        *,
        title: str | None = None,
        description: str | None = None,
        draft: bool | None = None,
    ) -> Request:
        # The description comes first, so that it is true even where the draft state cannot be changed.
        fields = {} if description is None else {"body": cut(inert(description), _MAX_BODY)}
        if title is not None:
            fields["title"] = self._MARK.retitled(request.title, title)
        raw = self._edit(request.number, **fields) if fields else self._get(f"/pulls/{request.number}")
        return self._as_request(raw if draft is None else self._with_draft(raw, draft))

    def ask_for_review(self, number: int, user: str) -> None:
        self._post(f"/pulls/{number}/requested_reviewers", reviewers=[user])

    def is_protected(self, branch: str) -> bool:
        return bool(self._get(f"/branches/{quote(branch)}")["protected"])

    def committer(self) -> str:
        api, bot = self._session.api, self._session.app_account
        user = self._session.get(f"{api}/users/{quote(bot)}" if bot else f"{api}/user").json()
        host = (urlsplit(api).hostname or "").removeprefix("api.")
        return f"{user['login']} <{user['id']}+{user['login']}@users.noreply.{host}>"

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
        title = raw["title"] if raw.get("draft") else self._MARK.title(raw["title"], draft=draft)
        return raw if title == raw["title"] else self._edit(number, title=title)

    def _as_request(self, raw: dict[str, Any]) -> Request:
        is_draft, mergeable = raw.get("draft") or self._MARK.is_on(raw["title"]), raw.get("mergeable")
        return as_request(
            raw | {"draft": is_draft}, has_conflict=None if mergeable is None else not mergeable
        )

    def _edit(self, number: int, **fields: object) -> Any:
        return self._session.send_repeatable("PATCH", f"{self._url}/pulls/{number}", fields)


def as_request(raw: dict[str, Any], *, has_conflict: bool | None) -> Request:
    head, base = raw["head"], raw["base"]
    source = head["repo"] or {}
    from_fork = source.get("id") != base["repo"]["id"]
    return Request(
        **topic_fields(raw),
        source_branch=head["ref"],
        target_branch=base["ref"],
        draft=raw.get("draft", False),
        commit=head["sha"],
        merge_status=raw.get("mergeable_state"),
        summoned=[
            one["login"] for key in ("requested_reviewers", "assignees") for one in raw.get(key) or () if one
        ],
        from_fork=from_fork,
        fork_owner=author_of(source, "owner") if from_fork else None,
        has_conflict=has_conflict,
        target_commit=base.get("sha"),
    )
