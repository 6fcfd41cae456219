"""Issues, their labels and their edits."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

from runner.forges.gitlab.api import ROUTES, Api, author_of
from runner.forges.interface import (
    LABEL_COLOR,
    MAX_COMMENTS,
    Closing,
    IssueState,
    Kind,
    Labelling,
    Topic,
    any_since,
)

# An edit that also ticks a box gets only the note about the box.
_EDITED = re.compile(r"changed (the description|title)|marked the (checklist item|task)", re.I)


class Issues(Api):
    def issues(self, state: IssueState, label: str | None) -> Iterator[Topic]:
        wanted = {"open": "opened", "closed": "closed", "all": None}[state]
        for raw in self._pages("/issues", state=wanted, labels=label or None):
            yield Topic(**topic_fields(raw))

    def labels(self) -> Iterator[str]:
        return (raw["name"] for raw in self._pages("/labels"))

    def add_label(self, name: str, description: str) -> None:
        label = {"name": name, "description": description, "color": f"#{LABEL_COLOR}"}
        self._session.post(f"{self._url}/labels", json=label)

    def changed_since(self, moment: str) -> Iterator[tuple[Kind, Topic]]:
        for kind, route in ROUTES.items():
            for raw in self._pages(route, updated_after=moment):
                yield kind, Topic(**topic_fields(raw))

    def labellings(self, number: int, kind: Kind = "issue") -> list[Labelling]:
        return [
            Labelling(
                id=raw["id"],
                label=raw["label"]["name"],
                author=author_of(raw, "user"),
                created_at=raw["created_at"],
            )
            for raw in islice(self._pages(f"{ROUTES[kind]}/{number}/resource_label_events"), MAX_COMMENTS)
            if raw["action"] == "add" and raw["label"]
        ]

    def closings(self, kind: Kind, number: int) -> list[Closing]:
        events = islice(self._pages(f"{ROUTES[kind]}/{number}/resource_state_events"), MAX_COMMENTS)
        return [
            Closing(id=raw["id"], created_at=raw["created_at"]) for raw in events if raw["state"] == "closed"
        ]

    def has_changed(self, kind: Kind, topic: Topic, moment: str) -> bool:
        route = f"{ROUTES[kind]}/{topic.number}"
        notes = self._pages(f"{route}/notes", order_by="created_at", sort="desc")
        recent = takewhile(lambda raw: any_since([raw["created_at"]], moment), notes)
        if any(raw["system"] and _EDITED.search(raw["body"]) for raw in recent):
            return True
        states = list(self._pages(f"{route}/resource_state_events"))
        # The documented examples spell it "opened".
        opening = {"reopened", "opened"} if any(raw["state"] == "closed" for raw in states) else {"reopened"}
        return any_since((raw["created_at"] for raw in states if raw["state"] in opening), moment)

    def editors(self, kind: Kind, number: int) -> set[str]:
        notes = self._pages(f"{ROUTES[kind]}/{number}/notes")
        return {author_of(raw) for raw in notes if raw["system"] and _EDITED.search(raw["body"])}

    def issue(self, number: int) -> Topic:
        return Topic(**topic_fields(self._get(f"/issues/{number}")))


def topic_fields(raw: dict[str, Any]) -> dict[str, Any]:
    return {
        "number": raw["iid"],
        "title": raw["title"],
        "description": raw.get("description") or "",
        "state": "open" if raw["state"] in ("opened", "locked") else raw["state"],
        "author": author_of(raw),
        "labels": raw["labels"],
        "url": raw["web_url"],
        "updated_at": raw["updated_at"],
        "created_at": raw.get("created_at"),
        "confidential": raw.get("confidential") or None,
    }
