"""Decides whether a request may go to the provider, and bounds its size. What is not known is refused."""

import json
import re
from fnmatch import fnmatchcase
from typing import Any, Literal

import orjson

from runner.base.text import one_line
from runner.policy.tables import Models
from runner.providers.call import ModelCall
from runner.providers.prices import spellings
from runner.providers.refusal import Refusal

Caching = Literal["as asked", "five minutes", "none"]

MAX_VALUES = 1_000_000
"""Parsed JSON takes many times its size in memory, so the values are counted first."""
MAX_WEB_USES = 8
MAX_ROUNDS = 10
"""The provider runs the model at most so often for one request."""
CONTEXT_TOKENS = 1_000_000

# What the provider adds to a prompt, in tokens, with room to spare.
_PREAMBLE_TOKENS = 2000
_BUILT_IN_TOOL_TOKENS = 10_000
_IMAGE_TOKENS = 6000

# Left out on purpose, since each can run a further model or bring in a prompt that we cannot see:
# fallbacks, compaction, thread, resumption.
_FIELDS = frozenset(
    {"model", "messages", "system", "tools", "tool_choice", "max_tokens", "stream", "thinking", "metadata"}
    | {"temperature", "top_k", "top_p", "stop_sequences", "output_config", "output_format", "cache_control"}
    | {"context_management", "diagnostics", "speed", "service_tier", "inference_geo"}
)
_PROVIDER_FIELDS = {"mcp_servers": "mcp", "container": "code_execution"}
_BLOCKS = frozenset(
    {"text", "image", "document", "search_result", "thinking", "redacted_thinking", "tool_use", "tool_result"}
    | {"tool_reference", "tool_addition", "tool_removal", "tool_definition"}
)
_PROVIDER_BLOCK = re.compile(r"server_tool_use|(web_search|web_fetch|mcp|(\w+_)?code_execution)_\w+")
_CLIENT_TOOL = re.compile(r"(bash|text_editor|computer|memory)_\d{8}")
_PROVIDER_TOOL = re.compile(r"(web_search|web_fetch|code_execution)_\d{8}|(mcp)_toolset")
_CONTEXT_EDIT = re.compile(r"clear_(thinking|tool_uses)_\d{8}")
_INLINE_SOURCE_KEYS = frozenset({"type", "media_type", "data", "content"})
_MODEL_ID = re.compile(r"[\w.:@/\[\]-]{1,200}", re.ASCII)


_NESTING = (list, dict)


def _decode(raw: bytes) -> Any:
    try:
        return orjson.loads(raw)
    except ValueError:
        # JavaScript leaves half a surrogate pair where it cuts a string. Only the slower parser takes that.
        return json.loads(raw.decode("utf-8-sig"), parse_constant=_not_json)


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, allow_nan=False).encode()  # Half a surrogate pair, or deep nesting.


def screen(
    raw: bytes,
    models: Models,
    *,
    counting: bool = False,
    caching: Caching = "as asked",
    web_uses: int = MAX_WEB_USES,
) -> ModelCall:
    """Raises Refusal. A request to count tokens has no `max_tokens`."""
    if len(raw) > MAX_VALUES and sum(map(raw.count, b",[{")) > MAX_VALUES:
        raise Refusal(413, f"The model call has more than {MAX_VALUES:,} commas and brackets. Send less.")
    try:
        body = _decode(raw)
        if not isinstance(body, dict):
            raise Refusal(400, "The model call is not a JSON object. Send a Messages API request.")
        return _Screening(models, caching, web_uses).call(body, counting)
    except (ValueError, RecursionError):
        raise Refusal(
            400, "The model call is not valid JSON. Send a Messages API request in UTF-8."
        ) from None


def _not_json(constant: str) -> None:
    raise ValueError(constant)


def _unknown(what: str, value: Any) -> Refusal:
    """After a 400, Claude Code asks again without its newer features. After a 403 it gives up."""
    reason = f"The gateway does not pass on the {what} {one_line(repr(value), 80)}. Leave it out."
    return Refusal(400, reason, fault="request")


def _extra(field: str) -> Refusal:
    """In the API's own words, from which Claude Code learns which field to leave out."""
    reason = f"{one_line(field, 80)}: Extra inputs are not permitted. The gateway does not pass this on."
    return Refusal(400, reason)


def _objects(value: Any, name: str) -> list[dict[str, Any]]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Refusal(400, f"`{name}` must be a list of objects.")
    return value


def _whole(value: Any, name: str) -> int:
    if type(value) is not int or not 0 <= value <= 10**7:
        raise Refusal(400, f"`{name}` must be a whole number from 0 to 10,000,000.")
    return value


class _Screening:
    def __init__(self, models: Models, caching: Caching, web_uses: int) -> None:
        self._models = models
        self._web_uses = web_uses
        self._caching = caching
        self._added_tokens = _PREAMBLE_TOKENS
        self._kinds = {"input"}
        self._tools: list[dict[str, Any]] = []
        self._references: list[str] = []
        self._web_searches = 0
        self._open_ended = self._has_pdf = self._runs_code = False
        self._tool_rounds = 0
        self._plain_keys: set[str] = set()

    def call(self, body: dict[str, Any], counting: bool) -> ModelCall:
        model = self._model(body.get("model"))
        self._options(body)
        for tool in _objects(body.get("tools"), "tools"):
            self._tool(tool)
        self._walk(body.get("system"), blocks=True)
        self._walk(_objects(body.get("messages"), "messages"), blocks=False)
        fields = {name: encode(value) for name, value in body.items()}
        # No token is shorter than a byte.
        bound = sum(map(len, fields.values())) + self._added_tokens + self._referenced_tokens()
        return ModelCall(
            model=model,
            max_tokens=0 if counting else _whole(body.get("max_tokens"), "max_tokens"),
            thinking=body.get("thinking"),
            fields=fields,
            input_bound=min(bound, CONTEXT_TOKENS),
            input_kinds=frozenset(self._kinds),
            fast=body.get("speed") == "fast",
            web_searches=self._web_searches,
            rounds=min(MAX_ROUNDS, self._open_ended + self._tool_rounds),
            has_pdf=self._has_pdf,
            container_hours=int(self._runs_code),
        )

    def _model(self, model: Any) -> str:
        if not isinstance(model, str) or not _MODEL_ID.fullmatch(model):
            raise Refusal(400, "`model` must be a model's id.")
        if not any(fnmatchcase(id, glob) for glob in self._models.allow for id in spellings(model)):
            allowed = ", ".join(self._models.allow) or "none"
            reason = f"The policy does not allow the model {model}. Use one of `models.allow`: {allowed}."
            raise Refusal(403, reason, model=model)
        return model

    def _options(self, body: dict[str, Any]) -> None:
        for name, value in body.items():
            if name in _PROVIDER_FIELDS:
                if value not in (None, []):
                    self._need(_PROVIDER_FIELDS[name], f"`{name}`")
                    self._tool_rounds += MAX_ROUNDS
            elif name not in _FIELDS:
                raise _extra(name)
        if body.get("speed") not in (None, "standard", "fast"):
            raise _unknown("speed", body["speed"])
        for name in ("thinking", "context_management"):
            if not isinstance(body.get(name), dict | None):
                raise Refusal(400, f"`{name}` must be an object.")
            self._walk(body.get(name), blocks=False)
        for edit in _objects((body.get("context_management") or {}).get("edits"), "edits"):
            if not _CONTEXT_EDIT.fullmatch(str(edit.get("type"))):
                raise _unknown("context edit", edit.get("type"))
        self._common(body)

    def _need(self, feature: str, what: str) -> None:
        self._runs_code |= feature == "code_execution"
        if feature not in self._models.provider_tools:
            raise Refusal(
                403,
                f"{what} has the provider act outside the sandbox, and the policy does not allow that. "
                f'To allow it, add "{feature}" to `models.provider_tools`.',
            )
        self._open_ended = True

    def _common(self, node: dict[str, Any]) -> None:
        # Some servers match keys without regard to case, and would read `Type` where we read `type`.
        if not self._plain_keys.issuperset(node):
            for key in node:
                if not key.isascii() or key != key.lower():
                    raise _unknown("key", key)
            self._plain_keys.update(node)
        if node.get("cache_control") is None:
            return
        if self._caching == "none":
            del node["cache_control"]
            return
        if self._caching == "five minutes":
            node["cache_control"] = {"type": "ephemeral"}
        self._kinds |= {"cache_read", "cache_write_5m"}
        if node["cache_control"] not in ({"type": "ephemeral"}, {"type": "ephemeral", "ttl": "5m"}):
            self._kinds.add("cache_write_1h")

    def _tool(self, tool: dict[str, Any]) -> None:
        self._common(tool)
        self._tools.append(tool)
        kind = tool.get("type")
        if kind in (None, "custom"):
            return
        self._added_tokens += _BUILT_IN_TOOL_TOKENS
        if provider := _PROVIDER_TOOL.fullmatch(str(kind)):
            feature = provider[1] or provider[2]
            self._need(feature, f"The tool {kind}")
            if feature.startswith("web_"):
                uses = _whole(tool.get("max_uses") or MAX_WEB_USES, "max_uses")
                tool["max_uses"] = min(uses, self._web_uses)
                self._web_searches += tool["max_uses"] if feature == "web_search" else 0
            self._tool_rounds += tool["max_uses"] if feature.startswith("web_") else MAX_ROUNDS
        elif not _CLIENT_TOOL.fullmatch(str(kind)):
            raise _unknown("tool type", kind)

    def _walk(self, value: Any, *, blocks: bool) -> None:
        """Visit every object at any depth. `blocks` says that content blocks stand in this place."""
        for node in value if type(value) is list else (value,):
            if type(node) is dict:
                if "cache_control" in node or not self._plain_keys.issuperset(node):
                    self._common(node)
                data = self._block(node) if blocks else None
                if "source" in node and type(node["source"]) is dict:
                    self._source(node["source"], node.get("type"))
                for key, child in node.items():
                    if type(child) in _NESTING and key != data:
                        self._walk(child, blocks=key in ("content", "tool"))
            elif type(node) is list:
                self._walk(node, blocks=blocks)

    def _block(self, block: dict[str, Any]) -> str | None:
        """Check a content block, and name the key, if any, under which it holds free-form data."""
        kind = str(block.get("type"))
        if kind not in _BLOCKS:
            if not (_PROVIDER_BLOCK.fullmatch(kind) and set(self._models.provider_tools) - {"url_sources"}):
                raise _unknown("content type", block.get("type"))
            self._open_ended = True
        if kind == "tool_definition":
            self._tool(*_objects([block.get("definition")], "definition"))
            return "definition"
        if kind == "tool_reference":
            self._references.append(str(block.get("tool_name") or block.get("name")))
        elif kind in ("image", "document") and not isinstance(block.get("source"), dict):
            raise Refusal(400, "`source` must be an object.")
        return "input" if kind.endswith("tool_use") else None

    def _source(self, source: dict[str, Any], owner: Any) -> None:
        kind = source.get("type")
        if kind == "url":
            self._need("url_sources", "A URL source")
        elif kind not in ("base64", "text", "content"):
            raise _unknown("source type", kind)
        elif extra := source.keys() - _INLINE_SOURCE_KEYS:
            raise _unknown("source key", min(extra))
        if owner == "image":
            self._added_tokens += _IMAGE_TOKENS
        elif kind in ("base64", "url"):
            self._added_tokens += CONTEXT_TOKENS  # A PDF's size says nothing about its pages.
            self._has_pdf = True

    def _referenced_tokens(self) -> int:
        """Each reference to a tool puts that tool's definition into the prompt once more."""
        sizes = dict.fromkeys(self._references, 0)
        for tool in self._tools:
            if (name := str(tool.get("name"))) in sizes:
                sizes[name] += len(encode(tool))
        return sum(sizes[name] for name in self._references)
