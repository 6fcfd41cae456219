"""What a stream line says, for displays. All of it is untrusted text, which the display must escape."""

from dataclasses import dataclass
from typing import Any

from runner.base.text import one_line
from runner.claude.shapes import Line, as_list, as_object, as_text

# The inputs that say most about a call, in that order.
_TELLING = (
    "command",
    "file_path",
    "notebook_path",
    "pattern",
    "url",
    "query",
    "skill",
    "description",
    "task",
)
_SUMMARY_WIDTH = 200


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    summary: str
    input: dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    id: str
    """That of its call."""
    text: str
    is_error: bool


Step = Text | ToolCall | ToolResult


def steps(line: Line) -> list[Step]:
    content = as_object(line.get("message")).get("content")
    blocks = [as_object(block) for block in as_list(content)]
    if line.get("type") == "assistant":
        return [step for block in blocks if (step := _said(block))]
    if line.get("type") == "user":
        return [_returned(block) for block in blocks if block.get("type") == "tool_result"]
    return []


def _said(block: dict[str, Any]) -> Step | None:
    if block.get("type") == "tool_use":
        params = as_object(block.get("input"))
        return ToolCall(
            as_text(block.get("id")), _tool(as_text(block.get("name"))), call_summary(params), params
        )
    text = as_text(block.get("text"))
    return Text(text) if block.get("type") == "text" and text.strip() else None


def _tool(name: str) -> str:
    """An action goes by the name that guards and approvals use: `dev:agent`."""
    action = name.removeprefix("mcp__covey__")
    return name if action == name else action.replace("_", ":", 1)


def _returned(block: dict[str, Any]) -> Step:
    content = block.get("content")
    parts = [as_object(part) for part in as_list(content)]
    text = as_text(content) or "\n".join(
        as_text(part.get("text")) or f"[{as_text(part.get('type'))}]" for part in parts
    )
    return ToolResult(as_text(block.get("tool_use_id")), text, block.get("is_error") is True)


def call_summary(params: dict[str, Any]) -> str:
    telling = next(filter(None, (as_text(params.get(name)) for name in _TELLING)), "")
    text = telling or " ".join(
        f"{name}={value}" for name, value in params.items() if isinstance(value, str | int)
    )
    return one_line(text[: 20 * _SUMMARY_WIDTH], _SUMMARY_WIDTH)
