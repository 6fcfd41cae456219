"""What a script for the scripted model is written with: the requests it reads and the replies it gives."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Block = dict[str, Any]


def _blocks(content: str | list[Block]) -> list[Block]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _texts(content: str | list[Block]) -> list[str]:
    """The text blocks, without the context that Claude Code adds in blocks of its own."""
    texts = [block["text"] for block in _blocks(content) if block.get("type") == "text"]
    return [text for text in texts if not text.lstrip().startswith("<system-reminder>")]


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []


@dataclass(frozen=True)
class Request:
    body: dict[str, Any] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    path: str = "/v1/messages"

    def _contents(self, role: str) -> list[str | list[Block]]:
        return [message["content"] for message in self.body.get("messages", []) if message["role"] == role]

    @property
    def text(self) -> str:
        """Every string of the request, unescaped, to search in."""
        return "\n".join(_strings(self.body))

    @property
    def turn(self) -> int:
        """How many replies the conversation already holds."""
        return len(self._contents("assistant"))

    @property
    def prompts(self) -> list[str]:
        return ["\n".join(texts) for content in self._contents("user") if (texts := _texts(content))]

    @property
    def prompt(self) -> str:
        return next(iter(self.prompts), "")

    @property
    def last_prompt(self) -> str:
        return next(reversed(self.prompts), "")

    @property
    def tool_names(self) -> list[str]:
        return [tool.get("name", "") for tool in self.body.get("tools", [])]

    @property
    def results(self) -> list[str]:
        blocks = [block for content in self._contents("user") for block in _blocks(content)]
        results = [block.get("content", "") for block in blocks if block.get("type") == "tool_result"]
        return ["\n".join(_texts(result)) for result in results]

    @property
    def last_result(self) -> str:
        return next(reversed(self.results), "")

    @property
    def outcome(self) -> Any:
        """The JSON value that the last tool result starts with."""
        return json.JSONDecoder().raw_decode(self.last_result.lstrip())[0]


@dataclass(frozen=True)
class Reply:
    blocks: tuple[Block, ...] = ()
    status: int = 200
    error: str = ""
    usage: Mapping[str, Any] | None = None
    delay: float = 0
    stop_reason: str | None = None

    def __add__(self, other: "Reply") -> "Reply":
        return replace(self, blocks=self.blocks + other.blocks)

    def using(self, **usage: Any) -> "Reply":
        """Report this usage and no other: `say("Hi").using(input_tokens=10, output_tokens=5)`."""
        return replace(self, usage={"input_tokens": 0, "output_tokens": 0, **usage})

    def after(self, seconds: float) -> "Reply":
        """Wait before answering, but no longer than the model lives."""
        return replace(self, delay=seconds)


Step = Reply | Callable[[Request], Reply]


def say(text: str) -> Reply:
    return Reply(({"type": "text", "text": text},))


def call(tool: str, /, **input: Any) -> Reply:
    return Reply(({"type": "tool_use", "name": tool, "input": input},))


def bash(command: str) -> Reply:
    return call("Bash", command=command)


def action(name: str, /, **params: Any) -> Reply:
    return call("mcp__covey__" + name.replace(":", "_"), **params)


def fail(status: int, message: str) -> Reply:
    return Reply(status=status, error=message)


def hold() -> Reply:
    """No answer for as long as the model lives."""
    return fail(503, "The scripted model has closed.").after(24 * 3600)
