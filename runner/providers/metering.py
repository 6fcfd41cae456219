"""Reads what a reply used. Usage that is missing or garbled is unknown, never zero."""

import json
import math
import re
import time
from collections.abc import Iterator
from typing import Any

from runner.providers.judging import holds_error
from runner.providers.prices import Usage
from runner.store.jsonl import parse

TOKENS_PER_SECOND = 250
"""No model writes faster, except in fast mode. It bounds the output that was not seen."""

# The provider does not bill a refusal of these kinds, if it comes before any output.
_FREE_REFUSALS = ("cyber", "cryptanalysis", "general_harms", None)
_BLANK_LINES = (b"\n\n", b"\r\n\r\n", b"\r\r", b"\n\r\n")
_LINE_END = re.compile(rb"\r\n|\r|\n")


class EventBuffer:
    """Cuts a stream of server-sent events where an event ends, however its bytes arrive."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """The events that this chunk completes."""
        start = max(0, len(self.rest) - 3)
        self.rest += chunk
        ends = [at + len(blank) for blank in _BLANK_LINES if (at := self.rest.rfind(blank, start)) >= 0]
        end = max(ends, default=0)
        whole = bytes(self.rest[:end])
        del self.rest[:end]
        return whole


def _payloads(events: bytes) -> Iterator[dict[str, Any] | None]:
    data: list[bytes] = []
    name = b""
    for line in _LINE_END.split(events.removeprefix(b"\xef\xbb\xbf")):
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif line.startswith(b"event:"):
            name = line[6:].strip()
        elif not line and data:
            payload = parse(text := b"\n".join(data))
            if name == b"error" or name.endswith(b"Exception"):
                said = payload or text.decode(errors="replace").strip()
                payload = {"type": "error", "code": name.decode(errors="replace"), "error": said}
            yield payload
            data, name = [], b""


def _count(report: Any, key: str, *, required: bool = False) -> int:
    if not isinstance(report, dict | None):
        raise ValueError(key)
    value = (report or {}).get(key)
    if value is None and not required:
        return 0
    if type(value) is not int or not 0 <= value < 10**10:
        raise ValueError(key)
    return value


def read_usage(report: dict[str, Any]) -> Usage | None:
    try:
        split = report.get("cache_creation")
        hour = _count(split, "ephemeral_1h_input_tokens")
        written = _count(report, "cache_creation_input_tokens")
        return Usage(
            input=_count(report, "input_tokens", required=True),
            output=_count(report, "output_tokens", required=True),
            cache_write_5m=max(_count(split, "ephemeral_5m_input_tokens"), written - hour),
            cache_write_1h=hour,
            cache_read=_count(report, "cache_read_input_tokens"),
            web_searches=_count(report.get("server_tool_use"), "web_search_requests"),
            fast=report.get("speed") == "fast",
            us_only=report.get("inference_geo") == "us",
        )
    except ValueError:
        return None


class Meter:
    """Follows one reply, streamed or whole."""

    def __init__(self) -> None:
        self.model: object = None
        self.stop_reason: object = None
        self.ended = False
        """The upstream has said its last word, be it the end of the message or an error."""
        self.error = b""
        """The error with which its stream ended."""
        self.started = False
        self._report: dict[str, Any] = {}
        self._final = False
        self._stop_details: object = None
        self.has_output = self._hides_output = False
        self._written = 0
        self._began = self._last_output = time.monotonic()

    @property
    def failed(self) -> bool:
        return bool(self.error)

    @property
    def usage(self) -> Usage | None:
        """The latest report. Before `complete`, its output is only a part."""
        usage = read_usage(self._report)
        # A proxy that does not count reports zeros.
        return usage if usage and usage.prompt + usage.output else None

    @property
    def complete(self) -> bool:
        return self._final and (self.ended or self.stop_reason is not None)

    @property
    def is_free_refusal(self) -> bool:
        details = self._stop_details
        category = details.get("category", "unknown") if isinstance(details, dict) else "unknown"
        return self.stop_reason == "refusal" and not self.has_output and category in _FREE_REFUSALS

    def most_output(self, per_second: float) -> int:
        """The most that a cut reply can have used: a token for each byte seen, and the rest by time."""
        if self.failed and not self._hides_output:
            return self._written  # An upstream that gives up has sent all that it wrote.
        unseen = time.monotonic() - (self._began if self._hides_output else self._last_output)
        return self._written + math.ceil((unseen + 1) * per_second)

    def read_message(self, body: bytes) -> None:
        message = parse(body) or {}
        self.started = self.ended = True
        self.model = message.get("model")
        self.has_output = bool(message.get("content"))
        self._stopped(message)
        self._update(message.get("usage"), final=True)

    def read_events(self, events: bytes) -> None:
        """Takes whole events only."""
        for event in _payloads(events):
            match event:
                case {"type": "ping"}:
                    continue
                case dict() if holds_error(event):
                    self.ended, self.error = True, json.dumps(event).encode()
                    continue
                case {"type": "content_block_delta", "delta": dict(delta)}:
                    texts = (text for key, text in delta.items() if key != "type" and isinstance(text, str))
                    self._written += sum(len(text.encode(errors="replace")) for text in texts)
                    self.has_output, self._last_output = True, time.monotonic()
                case {"type": "message_start", "message": dict(message)}:
                    self.model = message.get("model")
                    self._update(message.get("usage"), final=False)
                case {"type": "message_delta", **rest}:
                    self._stopped(rest.get("delta"))
                    self._update(rest.get("usage"), final=True)
                case {"type": "message_stop"}:
                    self.ended = True
                case {"type": "content_block_start", "content_block": {"type": "text" | "tool_use"} as block}:
                    self.has_output = True
                    self._written += len(str(block))
                case {"type": "content_block_start"} | None:
                    self.has_output = self._hides_output = True
            self.started = True

    def _stopped(self, stated: object) -> None:
        fields = stated if isinstance(stated, dict) else {}
        self.stop_reason, self._stop_details = fields.get("stop_reason"), fields.get("stop_details")

    def _update(self, report: Any, *, final: bool) -> None:
        """Counts are running totals, so a later one replaces an earlier one, unless it is left blank."""
        report = report if isinstance(report, dict) else {}
        self._final = final and report.get("output_tokens") is not None
        for key, value in report.items():
            if value or self._report.get(key) is None or (key, value) == ("output_tokens", 0):
                self._report[key] = value
