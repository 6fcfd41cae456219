"""A scripted reply in the Messages API's own formats."""

import json
import uuid
from collections.abc import Iterator
from typing import Any

from runner.demo.script import Block, Reply, Request

_BYTES_PER_TOKEN = 4
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _tokens(value: Any) -> int:
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False)) // _BYTES_PER_TOKEN + 1


def input_tokens(request: Request) -> int:
    return _tokens([request.body.get(part, "") for part in ("system", "tools", "messages")])


def _usage(request: Request, reply: Reply) -> dict[str, Any]:
    """Like the provider's: a request that asks for caching writes the cache first, and later reads it."""
    total = input_tokens(request)
    cached = max(total - 4, 0) if '"cache_control"' in json.dumps(request.body) else 0
    written = cached if request.turn == 0 else min(cached, _tokens(request.body["messages"][-2:]))
    return {
        "input_tokens": total - cached,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": cached - written,
        "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
        "output_tokens": min(_tokens(reply.blocks), request.body.get("max_tokens", 4096)),
    }


def error(reply: Reply) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(reply.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": reply.error}}


def message(request: Request, reply: Reply) -> dict[str, Any]:
    content = [
        {**block, "id": f"toolu_{uuid.uuid4().hex[:24]}"} if block["type"] == "tool_use" else block
        for block in reply.blocks
    ]
    calls_tools = any(block["type"] == "tool_use" for block in content)
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": content,
        "stop_reason": reply.stop_reason or ("tool_use" if calls_tools else "end_turn"),
        "stop_sequence": None,
        "usage": _usage(request, reply) if reply.usage is None else dict(reply.usage),
    }


def _start_and_delta(block: Block) -> tuple[Block, Block]:
    if block["type"] == "tool_use":
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        return {**block, "input": {}}, delta
    return {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}


def _event(kind: str, **data: Any) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()


def events(whole: dict[str, Any]) -> Iterator[bytes]:
    """The message as server-sent events."""
    usage = whole["usage"]
    opening: dict[str, Any] = {
        **whole,
        "content": [],
        "stop_reason": None,
        "usage": {**usage, "output_tokens": 1},
    }
    yield _event("message_start", message=opening)
    for index, block in enumerate(whole["content"]):
        start, delta = _start_and_delta(block)
        yield _event("content_block_start", index=index, content_block=start)
        yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    closing = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield _event("message_delta", delta=closing, usage=usage)
    yield _event("message_stop")
