"""Issues, their labels and their edits."""

import html
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from runner.base.errors import TargetError, UsageError
from runner.forges.gitea.api import Api
from runner.forges.github import issues
from runner.forges.github.api import author_of
from runner.forges.github.issues import topic_fields
from runner.forges.interface import Closing, IssueState, Kind, Labelling, Topic, any_since, is_after

_WHO = re.compile(r"<strong>([^<]+)</strong>")
_WHEN = re.compile(r'<relative-time [^>]*datetime="([^"]+)"')


def _is_explained(topic: Topic, moment: str, events: list[Any]) -> bool:
    """Whether the text is as it was seen before that moment, and someone else has touched the item last.

    An event alone proves nothing, since it hides the time of any edit before it.
    """
    if not topic.same_since or is_after(topic.same_since, moment):
        return False
    # An event and the item are stamped one after the other.
    last = datetime.fromisoformat(topic.updated_at) - timedelta(seconds=1)
    return any_since(
        (raw["updated_at"] for raw in events if author_of(raw) != topic.author), last.isoformat()
    )


class Issues(Api, issues.Issues):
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

    def _comments_since(self, moment: str) -> Iterable[Any]:
        return self._counted("/issues/comments", since=moment)

    def labellings(self, number: int, kind: Kind = "issue") -> list[Labelling]:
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

    def closings(self, kind: Kind, number: int) -> list[Closing]:
        return [
            Closing(id=raw["id"], created_at=raw["created_at"], position=raw["id"])
            for raw in self._counted(f"/issues/{number}/timeline")
            if raw["type"] == "close"
        ]

    def has_changed(self, kind: Kind, topic: Topic, moment: str) -> bool:
        edits = self._edits(kind, topic.number)
        # Read from the moment on, so that no flood of older events can hide one.
        events = list(self._counted(f"/issues/{topic.number}/timeline", since=moment))
        if edits is None:
            is_in_doubt = topic.is_touched_after(moment) and not _is_explained(topic, moment, events)
            edits = [topic.updated_at] * is_in_doubt
        times = [raw["created_at"] for raw in events if raw["type"] in ("change_title", "reopen")]
        return any_since([*edits, *times], moment)

    def editors(self, kind: Kind, number: int) -> set[str]:
        events = self._counted(f"/issues/{number}/timeline")
        names = {
            html.unescape(name) for entry in self._history(kind, number) or () for name in _WHO.findall(entry)
        }
        return names | {author_of(raw) for raw in events if raw["type"] == "change_title"}

    def _edits(self, kind: Kind, number: int) -> list[str] | None:
        """When its description was edited."""
        if (entries := self._history(kind, number)) is None:
            return None
        times = [_WHEN.findall(entry) for entry in entries]
        return [time for found in times for time in found] if all(times) else None

    def _history(self, kind: Kind, number: int) -> list[str] | None:
        """Of its description, as HTML. Only the web page tells, and that takes no token."""
        page = self._url.replace("/api/v1/repos/", "/") + ("/issues" if kind == "issue" else "/pulls")
        try:
            entries = self._session.get(f"{page}/{number}/content-history/list").json()["results"] or ()
            return [entry["name"] for entry in entries]
        except (TargetError, ValueError, LookupError):
            return None
