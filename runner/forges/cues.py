"""Tells a demand from talk among people, in what was read through the forge's API."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from runner.forges.commands import Command, command_in, command_of
from runner.forges.interface import Closing, Comment, Kind, Labelling, Pipeline, Topic

_QUOTING_TAG = re.compile(r"<(/?)(blockquote|q|pre|code|tt|kbd|samp|var)(?=[\s/>])")
# A name further on may be a decorator or a package, or someone who is only spoken of.
_TO_SOMEONE = re.compile(r"\s*(?:(?:cc|fyi|hi|hey|thanks)\W+)?@\w|.*\s@[\w.-]+\?\s*$", re.I | re.S)

CueKind = Literal["label", "mention", "review", "answer", "review request", "pipeline", "conflict", "closing"]


@dataclass(frozen=True)
class Cue:
    key: str
    """The same however often it is found, so that it is acted on once."""
    kind: CueKind
    author: str = ""
    """Empty for a pipeline, a conflict or a closing."""
    at: str | None = None
    comment: Comment | None = None
    pipeline: Pipeline | None = None
    command: Command | None = None
    by_bot: bool = False
    rank: float = 0
    """Its place within its second, unless it is a plain comment."""

    @property
    def time(self) -> float:
        """A comment may have gained its mention by an edit."""
        at = (self.comment and self.comment.changed_at) or self.at
        return datetime.fromisoformat(at).timestamp() if at else math.inf

    @property
    def position(self) -> tuple[float, float]:
        """Within one second, the ids of plain comments give the order, also across items."""
        comment = self.comment
        return self.time, comment.id if comment and not (comment.review or comment.path) else self.rank

    @property
    def is_stop(self) -> bool:
        return self.command is not None and self.command.verb == "stop"

    @property
    def asks_for_work(self) -> bool:
        return self.command is None or self.command.asks_for_work

    @property
    def is_explicit(self) -> bool:
        """Whether someone has turned to the agent by name."""
        return self.kind in ("label", "mention", "review request")

    @property
    def by_person(self) -> bool:
        return bool(self.author) and not self.by_bot


def label_cues(
    item: tuple[Kind, int], labels: Sequence[str], labellings: Sequence[Labelling]
) -> Iterator[Cue]:
    """The last time that each of these labels was put on."""
    name = "label" if item[0] == "issue" else "request label"
    last = {one.label.casefold(): one for one in labellings}
    for one in filter(None, (last.get(label.casefold()) for label in labels)):
        key, command = f"{name} {item[1]} {one.id}", command_of(one.label)
        yield Cue(key, "label", one.author, one.created_at, command=command, rank=one.position or 0)


def closing_cue(item: tuple[Kind, int], closing: Closing) -> Cue:
    """Where the forge does not tell its place within its second, it comes last, so that the stop wins."""
    key, rank = f"closing {item[0]} {item[1]} {closing.id}", closing.position or math.inf
    return Cue(key, "closing", at=closing.created_at, command=Command("stop"), rank=rank)


def opening_cues(kind: Kind, topic: Topic, word: str | None) -> Iterator[Cue]:
    if word and topic.created_at and mentions(topic.description, word):
        command = command_in(topic.description, word)
        yield Cue(f"{kind} {topic.number}", "mention", topic.author, topic.created_at, command=command)


def comment_cues(
    comments: Sequence[Comment], word: str | None, *, takes_reviews: bool, asked_at: float | None
) -> Iterator[Cue]:
    """`asked_at` is when the task asked the question for whose answer it waits."""
    on_lines = {(one.author, one.created_at) for one in comments if one.path}
    for one in comments:
        written = datetime.fromisoformat(one.created_at).timestamp()
        has_lines = one.review == "commented" and (one.author, one.created_at) in on_lines
        if word and mentions(one.body, word):
            yield _of(one, "mention", command_in(one.body, word))
        elif one.resolved or not one.body.strip() or _is_to_someone(one.body):
            continue
        elif takes_reviews and (one.path or has_lines or one.review == "changes_requested"):
            yield _of(one, "review")
        elif asked_at is not None and written >= math.floor(asked_at) and one.review != "approved":
            yield _of(one, "answer")


def mentions(text: str, word: str) -> bool:
    """Not in a quotation or in code, which may repeat a stranger's words."""
    if word.casefold() not in text.casefold():
        return False
    return bool(re.search(rf"(?<![\w@/.-]){re.escape(word)}(?![\w/-]|\.\w)", _own_text(text), re.I))


def _is_to_someone(text: str) -> bool:
    return "@" in text and bool(_TO_SOMEONE.match(_own_text(text)))


def _own_text(text: str) -> str:
    return " ".join(_own_words(SyntaxTreeNode(MarkdownIt().parse(text)), Counter()))


def _own_words(node: SyntaxTreeNode, open_tags: Counter[str]) -> Iterator[str]:
    if node.type in ("html_inline", "html_block"):
        for slash, tag in _QUOTING_TAG.findall(node.content.lower()):
            open_tags[tag] = max(0, open_tags[tag] + (-1 if slash else 1))
    elif node.type == "text" and not open_tags.total():
        yield node.content
    elif node.type != "blockquote":
        for child in node.children:
            yield from _own_words(child, open_tags)


def _of(comment: Comment, kind: CueKind, command: Command | None = None) -> Cue:
    return Cue(comment.key, kind, comment.author, comment.created_at, comment, command=command)
