"""What a writer has vouched for. A task from a trigger gets no other words of a stranger's. It blocks."""

import hashlib
import json
import re
from collections.abc import Sequence
from datetime import datetime

from runner.base.state import StateDir
from runner.config.settings import Project
from runner.forges.commands import command_in, is_label
from runner.forges.cues import mentions
from runner.forges.forge import Forge
from runner.forges.interface import Attachment, Comment, Kind, Request, Topic
from runner.store.events.agent import FilesVouched, TextVouched
from runner.store.events.log import EventLog

MAX_ASKED = 40
"""Of how many people one action asks the forge for their rights. Any others count as strangers."""

_Mark = tuple[datetime, float]


class Vouching:
    def __init__(self, state: StateDir, project: Project, forge: Forge, account: str | None) -> None:
        self._log = EventLog(state.service / "vouched" / f"{project.name}.jsonl")
        self._label = project.triggers.label if project.triggers else None
        self._forge, self._own = forge, {account.casefold()} if account else set()
        self._listed = {name.removeprefix("@").casefold() for name in project.issues.authors}
        self._triggers, self._has_loose_files = project.triggers, project.forge == "gitea"
        self._mention = (project.triggers and project.triggers.mention) or f"@{account}"
        self._writers: dict[str, bool] = {}
        self._texts = {(one.kind, one.number, one.digest) for one in self._log.read(TextVouched)}

    def is_stranger(self, author: str) -> bool:
        """The agent's own account is none, and nor is an author that the settings list."""
        return author.casefold() not in self._own | self._listed and not self._may_write(author)

    def vouch(self, kind: Kind, topic: Topic, moment: str) -> bool:
        """Take the text as vouched for, unless it may have changed since a writer asked for work on it.

        The topic was read before this, so an edit that it shows is in the history too.
        """
        if self.covers(kind, topic):
            return True
        if self._forge.has_changed(kind, topic, moment):
            return False
        if isinstance(topic, Request) and topic.from_fork and self._forge.was_pushed_to(topic, moment):
            return False
        self._note(TextVouched(kind=kind, number=topic.number, digest=_digest(topic)))
        self._texts.add((kind, topic.number, _digest(topic)))
        return True

    def covers(self, kind: Kind, topic: Topic) -> bool:
        if (kind, topic.number, _digest(topic)) in self._texts:
            return True
        owner = topic.fork_owner if isinstance(topic, Request) else None
        return not (self.is_stranger(topic.author) or (owner and self.is_stranger(owner)))

    def once_covered(self, kind: Kind, topic: Topic) -> bool:
        return any(text[:2] == (kind, topic.number) for text in self._texts)

    def comments(self, kind: Kind, topic: Topic, comments: Sequence[Comment]) -> list[Comment]:
        """A stranger's counts as it stood when a writer last answered or labelled."""
        strangers = {one.author for one in reversed(comments) if self.is_stranger(one.author)}
        last = self._last_word(kind, topic, comments) if strangers else None
        return [one for one in comments if one.author not in strangers or (last and _mark(one) < last)]

    def files(
        self, kind: Kind, topic: Topic, comments: Sequence[Comment], found: list[Attachment]
    ) -> list[Attachment]:
        """On Gitea a file can be added with no change of the text, and long after it was uploaded."""
        texts: list[Topic | Comment] = [topic, *comments]
        if not (self._has_loose_files and any(self.is_stranger(one.author) for one in texts)):
            return found
        theirs = [one for one in found if self.is_stranger((one.comment or topic).author)]
        urls: tuple[str, ...] = ()
        if last := self._last_word(kind, topic, comments):
            key = f"{kind} {topic.number} {last[0].timestamp()} {last[1]}"
            if (seen := next((one for one in self._log.read(FilesVouched) if one.key == key), None)) is None:
                older = (one.url for one in theirs if one.added_at and _time(one.added_at) <= last[0])
                self._note(seen := FilesVouched(key=key, urls=tuple(older)))
            urls = seen.urls
        return [
            _plainly_named(one, one.comment.body if one.comment else topic.description)
            if one in theirs
            else one
            for one in found
            if one not in theirs or one.url in urls
        ]

    def _last_word(self, kind: Kind, topic: Topic, comments: Sequence[Comment]) -> _Mark | None:
        """When a writer last answered or labelled."""
        marks: list[_Mark] = [(_time(one.created_at), one.id) for one in comments if self._is_answer(one)]
        for one in self._forge.labellings(topic.number, kind) if self._label else ():
            if is_label(one.label, self._label) and one.author.casefold() not in self._own:
                marks += [(_time(one.created_at), one.position)] * self._may_write(one.author)
        return max(marks, default=None)

    def _is_answer(self, comment: Comment) -> bool:
        """A command to the host is none, and nor is what a bot posts without turning to the agent."""
        if comment.author.casefold() in self._own or self.is_stranger(comment.author):
            return False
        if command := command_in(comment.body, self._mention):
            return command.asks_for_work
        is_bot = self._triggers and self._triggers.lists_bot(comment.author)
        return not is_bot or mentions(comment.body, self._mention)

    def _note(self, event: TextVouched | FilesVouched) -> None:
        self._log.path.parent.mkdir(parents=True, exist_ok=True)
        self._log.append(event)

    def _may_write(self, author: str) -> bool:
        if self._triggers and self._triggers.lists_bot(author):
            return True
        if author and author not in self._writers and len(self._writers) < MAX_ASKED:
            self._writers[author] = self._forge.may_write(author)
        return self._writers.get(author, False)


def _plainly_named(file: Attachment, text: str) -> Attachment:
    """A new name leaves no trace, so only one that the vouched text holds is passed on."""
    if file.name in text:
        return file
    ending = re.search(r"(\.[a-z0-9]{1,4})?\Z", file.name.lower())
    return file.model_copy(update={"name": f"file-{file.url[-8:]}{ending[0] if ending else ''}"})


def _mark(comment: Comment) -> _Mark:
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
