"""Finds what on an issue or a request asks the agent to work. All of it is read through the API."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from runner.config.forges import Triggers
from runner.forges.interface import Comment, Forge, Kind, Pipeline, Request, Topic
from runner.forges.reading import Screen

_QUOTING_TAG = re.compile(r"<(/?)(blockquote|q|pre|code|tt|kbd|samp|var)(?=[\s/>])")


@dataclass(frozen=True)
class Cue:
    key: str
    """The same however often it is found, so that it is acted on once."""
    kind: Literal["label", "mention", "review", "pipeline"]
    author: str = ""
    """Empty for a pipeline."""
    at: str | None = None
    comment: Comment | None = None
    pipeline: Pipeline | None = None

    @property
    def time(self) -> float:
        return datetime.fromisoformat(self.at).timestamp() if self.at else math.inf


def cues_on(forge: Forge, screen: Screen, triggers: Triggers, kind: Kind, topic: Topic) -> Iterator[Cue]:
    """For an issue, or a request that the agent did not open."""
    label = (triggers.label or "").casefold()
    if kind == "issue" and label in map(str.casefold, topic.labels):
        for one in [one for one in forge.labellings(topic.number) if one.label.casefold() == label][-1:]:
            yield Cue(f"label {topic.number} {one.id}", "label", one.author, one.created_at)
    if triggers.mention:
        if topic.created_at and mentions(topic.description, triggers.mention):
            yield Cue(f"{kind} {topic.number}", "mention", topic.author, topic.created_at)
        for comment in filter(screen.shows, forge.comments(kind, topic.number)):
            if mentions(comment.body, triggers.mention):
                yield _of(comment, "mention")


def cues_on_own(forge: Forge, screen: Screen, triggers: Triggers, request: Request) -> Iterator[Cue]:
    for comment in filter(screen.shows, forge.comments("request", request.number)):
        is_praise = comment.review == "approved" and not mentions(comment.body, triggers.mention)
        if comment.body.strip() and not (is_praise or comment.resolved):
            yield _of(comment, "review")
    if (pipeline := forge.pipeline(request)).outcome == "failed":
        yield Cue(f"pipeline {request.number} {request.commit}", "pipeline", pipeline=pipeline)


def mentions(text: str, word: str | None) -> bool:
    """Not in a quotation or in code, which may repeat a stranger's words."""
    if word is None or word.casefold() not in text.casefold():
        return False
    own = " ".join(_own_words(SyntaxTreeNode(MarkdownIt().parse(text)), Counter()))
    return bool(re.search(rf"(?<![\w@/.-]){re.escape(word)}(?![\w/-]|\.\w)", own, re.I))


def _own_words(node: SyntaxTreeNode, open_tags: Counter[str]) -> Iterator[str]:
    if node.type in ("html_inline", "html_block"):
        for slash, tag in _QUOTING_TAG.findall(node.content.lower()):
            open_tags[tag] = max(0, open_tags[tag] + (-1 if slash else 1))
    elif node.type == "text" and not open_tags.total():
        yield node.content
    elif node.type != "blockquote":
        for child in node.children:
            yield from _own_words(child, open_tags)


def _of(comment: Comment, kind: Literal["mention", "review"]) -> Cue:
    """Reviews, comments and comments on the diff are numbered apart."""
    sort = "review" if comment.review else "line" if comment.path else "comment"
    return Cue(f"{sort} {comment.id}", kind, comment.author, comment.created_at, comment)
