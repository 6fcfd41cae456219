"""Claude Code's stdout: bytes in, lines out. Anything in the container can write there."""

import json
import math
import re
from typing import Any, Literal

from runner.claude.shapes import Line, as_object, as_text
from runner.claude.transcript import Text, ToolCall, ToolResult, steps

MAX_LINE_BYTES = 8 << 20
MAX_DEPTH = 100
MAX_BRACKETS = 250_000
"""Parsed, `[],[],...` takes over twenty times its size."""
KEPT_BYTES = 64 << 10
"""How much of a line a stand-in keeps."""

_TO_NEXT_BRACKET = re.compile(r'(?:[^"\[{]++|"(?:[^"\\]++|\\.)*+")*+[\[{]')


class LineReader:
    """Gives each line as a JSON object, or else a stand-in of type `covey` that holds its text."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._cut = False

    def feed(self, chunk: bytes) -> list[Line]:
        *ends, rest = chunk.split(b"\n")
        lines = []
        for end in ends:
            self._add(end)
            lines += self.close()
        self._add(rest)
        return lines

    def close(self) -> list[Line]:
        """End the line that is under way."""
        raw, cut = self._pending, self._cut
        self._pending, self._cut = bytearray(), False
        if cut:
            return [_stand_in("cut", raw)]
        return [_parse(raw)] if raw.strip() else []

    def _add(self, part: bytes) -> None:
        if self._cut:
            return
        if len(self._pending) + len(part) > MAX_LINE_BYTES:
            self._pending, self._cut = self._pending[:KEPT_BYTES] + part[:KEPT_BYTES], True
        else:
            self._pending += part


def _parse(raw: bytearray) -> Line:
    text = raw.decode(errors="replace")
    brackets = text.count("[") + text.count("{")
    if text.lstrip().startswith("{") and (brackets <= MAX_BRACKETS or _has_few_containers(text)):
        try:
            line: Line = _DECODER.decode(text)
        except (ValueError, RecursionError):
            pass
        else:
            if line.get("type") != "covey" and (brackets <= MAX_DEPTH or _is_shallow(line)):
                return line
    return _stand_in("cut" if len(raw) > KEPT_BYTES else "text", raw)


def _has_few_containers(text: str) -> bool:
    """Brackets inside strings cost nothing, and a large file that the model read may hold many."""
    position = 0
    for _ in range(MAX_BRACKETS):
        if not (match := _TO_NEXT_BRACKET.match(text, position)):
            return True
        position = match.end()
    return False


def _stand_in(subtype: Literal["cut", "text"], raw: bytearray) -> Line:
    return {"type": "covey", "subtype": subtype, "text": raw[:KEPT_BYTES].decode(errors="replace")}


def _finite(literal: str) -> float:
    """NaN and the infinities, 1e999 among them, would not be JSON when written again."""
    if not math.isfinite(number := float(literal)):
        raise ValueError(literal)
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def _is_shallow(line: Line) -> bool:
    level: list[Any] = [line]
    for _ in range(MAX_DEPTH):
        members = (part.values() if isinstance(part, dict) else part for part in level)
        level = [value for values in members for value in values if isinstance(value, dict | list)]
    return not level


class Progress:
    """What is known of a run from its lines so far."""

    def __init__(self) -> None:
        self.turns = 0
        """Model calls of the main loop, which is what the turn limit counts."""
        self.tool_calls = 0
        self.calls_that_ran = 0
        self.result: Line | None = None
        self.last_text = ""
        """The last thing that the main loop's model said."""
        self.hook_reason = ""
        """Why a hook last said no."""
        self.asks_permission = False
        """Whether the repository's settings keep Claude Code from bypassing permissions."""
        self.version = ""
        self._message: str | None = None

    def observe(self, line: Line) -> None:
        if line.get("type") == "result":
            self.result = line
        elif line.get("type") == "assistant":
            self._observe_reply(line)
        elif line.get("type") == "user":
            self.calls_that_ran += sum(
                isinstance(step, ToolResult) and not step.is_error for step in steps(line)
            )
        elif line.get("subtype") == "init":
            self.asks_permission = line.get("permissionMode", "bypassPermissions") != "bypassPermissions"
            self.version = self.version or as_text(line.get("claude_code_version"))[:40]
        elif line.get("subtype") == "hook_response":
            self.hook_reason = _objection(line) or self.hook_reason
        elif reason := as_text(as_object(line.get("prompt_submit_outcome")).get("reason")):
            self.hook_reason = reason

    def _observe_reply(self, line: Line) -> None:
        message, said = as_object(line.get("message")), steps(line)
        self.tool_calls += sum(isinstance(step, ToolCall) for step in said)
        # Claude Code writes API errors as replies of a model that it calls "<synthetic>".
        if line.get("parent_tool_use_id") or message.get("model") == "<synthetic>":
            return
        # A reply comes as one line per block, all with the same id.
        if (identity := as_text(message.get("id"))) != self._message:
            self._message = identity
            self.turns += 1
        self.last_text = "\n".join(step.text for step in said if isinstance(step, Text)) or self.last_text


def _objection(hook: Line) -> str:
    if hook.get("exit_code") == 2:
        return as_text(hook.get("stderr"))
    answer = _parse(bytearray(as_text(hook.get("stdout")).encode(errors="replace")))
    return as_text(answer.get("stopReason")) or as_text(answer.get("reason"))
