"""What a writer has vouched for. A task from a trigger gets no other words of a stranger's. It blocks."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime

from runner.base.state import StateDir
from runner.config.settings import Project
from runner.forges.interface import Comment, Forge, Kind, Request, Topic
from runner.store.events.agent import TextVouched
from runner.store.events.log import EventLog

MAX_ASKED = 40
"""Of how many people one action asks the forge for their rights. Any others count as strangers."""


class Vouching:
    def __init__(self, state: StateDir, project: Project, forge: Forge, account: str | None) -> None:
        self._log = EventLog(state.service / "vouched" / f"{project.name}.jsonl")
        self._label = ((project.triggers and project.triggers.label) or "").casefold()
        self._forge, self._own = forge, {account.casefold()} if account else set()
        self._listed = {name.removeprefix("@").casefold() for name in project.issues.authors}
        self._writers: dict[str, bool] = {}
        self._texts = {(one.kind, one.number, one.digest) for one in self._log.read(TextVouched)}

    def is_stranger(self, author: str) -> bool:
        """The agent's own account is none, and nor is an author that the settings list."""
        return author.casefold() not in self._own | self._listed and not self._may_write(author)

    def vouch(self, kind: Kind, topic: Topic, moment: str) -> bool:
        """Take the text as vouched for, unless it may have changed since a writer asked for work on it.

        The topic was read before this, so an edit that it shows is in the history too.
        """
        if not self.is_stranger(topic.author):
            return True
        if self._forge.has_changed(kind, topic, moment):
            return False
        self._log.path.parent.mkdir(parents=True, exist_ok=True)
        self._log.append(TextVouched(kind=kind, number=topic.number, digest=_digest(topic)))
        return True

    def covers(self, kind: Kind, topic: Topic) -> bool:
        return (kind, topic.number, _digest(topic)) in self._texts or not self.is_stranger(topic.author)

    def once_covered(self, kind: Kind, topic: Topic) -> bool:
        return any(text[:2] == (kind, topic.number) for text in self._texts)

    def comments(self, kind: Kind, topic: Topic, comments: Sequence[Comment]) -> list[Comment]:
        """A stranger's counts as it stood when a writer last answered or labelled."""
        by_people = [one for one in reversed(comments) if one.author.casefold() not in self._own]
        strangers = {one.author for one in by_people if self.is_stranger(one.author)}
        if not strangers:
            return list(comments)
        marks = [(_time(one.created_at), one.id) for one in by_people if one.author not in strangers]
        for one in self._forge.labellings(topic.number) if kind == "issue" and self._label else ():
            if one.label.casefold() == self._label and one.author.casefold() not in self._own:
                marks += [(_time(one.created_at), one.position)] * self._may_write(one.author)
        return [one for one in comments if one.author not in strangers or (marks and _mark(one) < max(marks))]

    def _may_write(self, author: str) -> bool:
        if author and author not in self._writers and len(self._writers) < MAX_ASKED:
            self._writers[author] = self._forge.may_write(author)
        return self._writers.get(author, False)


def _mark(comment: Comment) -> tuple[datetime, float]:
    """Within one second, ids give the order. An edit has none, and counts as the last."""
    written = _time(comment.created_at)
    changed = max(written, _time(comment.changed_at or comment.created_at))
    return changed, comment.id if changed == written else float("inf")


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text)


def _digest(topic: Topic) -> str:
    """With a request's commit, since whoever pushes to it chooses the names of its checks."""
    more = [topic.source_branch, topic.commit] if isinstance(topic, Request) else []
    return hashlib.sha256(json.dumps([topic.title, topic.description, *more]).encode()).hexdigest()
