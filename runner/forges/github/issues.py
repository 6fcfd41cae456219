"""Issues, their labels and their edits."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from runner.base.errors import RefusedError, UsageError
from runner.forges.github.access import Access
from runner.forges.github.api import author_of
from runner.forges.interface import (
    LABEL_COLOR,
    MAX_COMMENTS,
    ApiError,
    Closing,
    IssueState,
    Kind,
    Labelling,
    Topic,
    any_since,
    is_after,
)

_EDITORS = (
    "query($ids: [ID!]!) { nodes(ids: $ids) "
    "{ ... on Comment { userContentEdits(first: 100) { nodes { editor { login } } } } } }"
)


class Issues(Access):
    def issues(self, state: IssueState, label: str | None) -> Iterator[Topic]:
        for raw in self._pages("/issues", state=state, labels=label):
            if "pull_request" not in raw:
                yield Topic(**topic_fields(raw))

    def labels(self) -> Iterator[str]:
        return (raw["name"] for raw in self._pages("/labels"))

    def add_label(self, name: str, description: str) -> None:
        self._post("/labels", name=name, description=description, color=LABEL_COLOR)

    def changed_since(self, moment: str) -> Iterator[tuple[Kind, Topic]]:
        found = {raw["number"]: raw for raw in self._pages("/issues", state="all", since=moment)}
        try:
            # The edit of a comment need not mark its issue as updated.
            for number, edited in self._edited_since(moment):
                raw = found.get(number) or self._get(f"/issues/{number}")
                found[number] = raw | {"updated_at": edited} if is_after(edited, raw["updated_at"]) else raw
        except ApiError as error:
            if error.is_rate_limit:  # Any other failure here must not hide a label.
                raise
        for raw in found.values():
            yield "request" if raw.get("pull_request") else "issue", Topic(**topic_fields(raw))

    def _edited_since(self, moment: str) -> list[tuple[int, str]]:
        """The issue's number and the time, for each comment of another account that was edited."""
        edited = [raw for raw in self._comments_since(moment) if raw["updated_at"] != raw["created_at"]]
        own = self.account() if edited else None
        return [
            (int(urlsplit(raw["html_url"]).path.rpartition("/")[2]), raw["updated_at"])
            for raw in edited
            if author_of(raw) != own
        ]

    def _comments_since(self, moment: str) -> Iterable[Any]:
        return islice(self._pages("/issues/comments", since=moment), MAX_COMMENTS)

    def labellings(self, number: int, kind: Kind = "issue") -> list[Labelling]:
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

    def closings(self, kind: Kind, number: int) -> list[Closing]:
        events = islice(self._pages(f"/issues/{number}/events"), MAX_COMMENTS)
        return [
            Closing(id=raw["id"], created_at=raw["created_at"]) for raw in events if raw["event"] == "closed"
        ]

    def has_changed(self, kind: Kind, topic: Topic, moment: str) -> bool:
        node = self._get(f"/issues/{topic.number}")["node_id"]
        if (history := self._histories([node]).get(node)) is None:
            return topic.is_touched_after(moment)
        events = self._pages(f"/issues/{topic.number}/events")
        times = [raw["created_at"] for raw in events if raw["event"] in ("renamed", "reopened")]
        return any_since([history["lastEditedAt"], *times], moment)

    def editors(self, kind: Kind, number: int) -> set[str]:
        (node,) = self._graphql(_EDITORS, ids=[self._get(f"/issues/{number}")["node_id"]])["data"]["nodes"]
        edits = ((node or {}).get("userContentEdits") or {}).get("nodes") or ()
        renamings = (raw for raw in self._pages(f"/issues/{number}/events") if raw["event"] == "renamed")
        return {author_of(raw, "editor") for raw in edits if raw} | {
            author_of(raw, "actor") for raw in renamings
        }

    def issue(self, number: int) -> Topic:
        raw = self._get(f"/issues/{number}")
        if "pull_request" in raw:
            raise UsageError(f"#{number} is a pull request, not an issue. Ask for it as one.")
        # GitHub redirects to a transferred issue, in a repository that may not be the agent's.
        if raw["repository_url"] != self._repository["url"]:
            raise RefusedError(f"Issue #{number} has moved to another repository. Leave it.")
        return Topic(**topic_fields(raw))


def topic_fields(raw: dict[str, Any]) -> dict[str, Any]:
    return {
        "number": raw["number"],
        "title": raw["title"],
        "description": raw.get("body") or "",
        "state": "merged" if raw.get("merged_at") else raw["state"],
        "author": author_of(raw),
        "labels": [one if isinstance(one, str) else one.get("name", "") for one in raw["labels"] or ()],
        "url": raw["html_url"],
        "updated_at": raw["updated_at"],
        "created_at": raw.get("created_at"),
    }
