"""Follows the transcripts in a home. At its own terminal, Claude Code prints no stream to record.

Anything in the sandbox can write these files, so they are as much a run's own claim as a stream is.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from runner.base.nofollow import entries_below, open_file
from runner.base.text import cut, iso_time
from runner.claude.home import TRANSCRIPTS
from runner.claude.shapes import Line, as_list, as_object, as_text
from runner.claude.stream import KEPT_BYTES, LineReader

MAX_BYTES = 512 << 20
_MOST_ENTRIES = 5000
_BYTES_AT_ONCE = 2 << 20
_SESSION = re.compile(r".*/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl")


@dataclass
class _File:
    offset: int = 0
    reader: LineReader = field(default_factory=LineReader)


class TranscriptFiles:
    """Gives what is added after it was made, as the lines of a stream. All of it blocks."""

    def __init__(self, home: Path) -> None:
        self.session: str | None = None
        """The one in which the model has last answered. /clear, /branch and /resume lead to another."""
        self.has_more = False
        self.bytes_left = MAX_BYTES
        self._home = home
        self._began = iso_time(time.time() - 1)
        self._seen: set[int] = set()
        self._files: dict[str, _File] = {}
        for path in self._paths():
            with suppress(OSError), open_file(home, path) as file:
                self._files[path] = _File(os.fstat(file.fileno()).st_size)

    def new(self) -> list[Line]:
        rows: list[tuple[str, Line]] = []
        room = min(_BYTES_AT_ONCE, self.bytes_left)
        for path in self._paths():
            with suppress(OSError), open_file(self._home, path) as file:
                known = self._files.setdefault(path, _File())
                file.seek(start := min(known.offset, os.fstat(file.fileno()).st_size))
                chunk = file.read(room)
                known.offset, room = start + len(chunk), room - len(chunk)
                self.bytes_left -= len(chunk)
                rows += [(path, row) for row in known.reader.feed(chunk) if self._is_news(row)]
        self.has_more = not room and self.bytes_left > 0
        rows.sort(key=lambda found: as_text(found[1].get("timestamp")))
        for path, row in rows:
            if _is_an_answer(row) and (named := _SESSION.fullmatch(path)):
                self.session = named[1]
        return [line for _, row in rows if (line := _as_stream_line(row))]

    def _paths(self) -> Iterator[str]:
        entries = islice(entries_below(self._home, TRANSCRIPTS), _MOST_ENTRIES)
        return (path for path in entries if path.endswith(".jsonl"))

    def _is_news(self, row: Line) -> bool:
        """/branch copies a conversation with its subagents, and a command may start a `claude -p`."""
        identity = as_text(row.get("uuid"))
        if not identity or hash(identity) in self._seen or "forkedFrom" in row:
            return False
        self._seen.add(hash(identity))
        is_older = row.get("isSidechain") and as_text(row.get("timestamp")) < self._began
        return not (is_older or as_text(row.get("entrypoint")).startswith("sdk"))


def _is_an_answer(row: Line) -> bool:
    is_the_models = as_object(row.get("message")).get("model") != "<synthetic>"
    return row.get("type") == "assistant" and is_the_models and not row.get("isSidechain")


def _as_stream_line(row: Line) -> Line | None:
    kind, message = row.get("type"), as_object(row.get("message"))
    has_result = any(as_object(one).get("type") == "tool_result" for one in as_list(message.get("content")))
    if kind == "assistant" or (kind == "user" and has_result):
        return {"type": kind, "message": message, "parent_tool_use_id": row.get("isSidechain") and "subagent"}
    if row.get("isSidechain") or row.get("isMeta"):
        return None
    if (queued := as_object(row.get("attachment"))).get("type") == "queued_command":
        return _of_the_person(_text_of(queued.get("prompt")), queued)
    return _of_the_person(_text_of(message.get("content")), row) if kind == "user" else None


def _of_the_person(text: str, row: Line) -> Line | None:
    """Claude Code wraps a /command and a !command in tags, and also speaks in the user's name."""
    subtype = "typed"
    if text.startswith("<command-"):
        text = f"{_within('command-name', text)} {_within('command-args', text)}".strip()
    elif text.startswith("<bash-input>"):
        text = f"!{_within('bash-input', text)}"
    elif text.startswith("<bash-stdout>"):
        subtype, text = "stdout", f"{_within('bash-stdout', text)}{_within('bash-stderr', text)}\n"
    elif as_object(row.get("origin")).get("kind") != "human":
        return None
    return {"type": "covey", "subtype": subtype, "text": cut(text, KEPT_BYTES)} if text.strip() else None


def _text_of(content: object) -> str:
    parts = map(as_object, as_list(content))
    texts = (as_text(part.get("text")) or f"[{as_text(part.get('type'))}]" for part in parts)
    return as_text(content) or "\n".join(texts)


def _within(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]
