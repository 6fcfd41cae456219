"""The action port: one set of actions, by plain HTTP and as MCP tools. Only an outer run has it."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from aiohttp import web

from runner.base.text import one_line
from runner.version import VERSION
from runner.wall.http_server import serve_http
from runner.wall.spec import Connections

MAX_BODY_BYTES = 8 << 20
_MAX_NESTING = 32
_MAX_TOOL_NAME = 64 - len("mcp__covey__")
_MCP_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
# Without this, the model gets only a short preview of a result of more than 50,000 characters.
_WHOLE_RESULTS = {"anthropic/maxResultSizeChars": 500_000}

Json = dict[str, Any]


class Tool(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def schema(self) -> Mapping[str, Any]: ...


class Actions(Protocol):
    def all(self) -> Sequence[Tool]: ...

    def offered(self) -> Sequence[Tool]: ...

    async def call(self, action: str, params: Json) -> Json:
        """The outcome, whatever it is. Cancelled when the caller hangs up."""


class Hooks(Protocol):
    async def __call__(self, event: str, payload: Json) -> Json:
        """Claude Code's hook input in, its hook output out. Any process in the container can call it."""


def tool_name(action: str) -> str:
    """`dev:agent` is `dev_agent`. A name that the model API would refuse is cut down and kept unique."""
    plain = action.replace(":", "_", 1)
    if len(plain) <= _MAX_TOOL_NAME and re.fullmatch(r"[\w-]+", plain, re.ASCII):
        return plain
    digest = hashlib.sha256(action.encode(errors="replace")).hexdigest()[:8]
    return re.sub(r"[^\w-]", "_", plain, flags=re.ASCII)[: _MAX_TOOL_NAME - 9] + f"_{digest}"


class ActionPort:
    def __init__(self, actions: Actions, hooks: Hooks | None = None) -> None:
        self._actions = actions
        self._hooks = hooks

    async def serve(self, connections: Connections) -> None:
        await serve_http(connections, self._handle, max_body=MAX_BODY_BYTES)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            match request.method, request.path.strip("/").split("/"):
                case "POST", ["mcp"]:
                    return await self._mcp(request)
                case _, ["mcp"]:
                    return web.Response(status=405, headers={"Allow": "POST"})
                case "POST", ["actions", system, action]:
                    return web.json_response(
                        await self._actions.call(f"{system}:{action}", await _body(request))
                    )
                case "POST", ["hooks", event] if self._hooks:
                    return web.json_response(await self._hooks(event, await _body(request)))
                case _:
                    raise _BadRequest(
                        "Call an action as POST /actions/<system>/<action>, with its params as JSON."
                    )
        except _BadRequest as error:
            return web.json_response({"status": "error", "error": str(error)})

    async def _mcp(self, request: web.BaseRequest) -> web.Response:
        """The stateless part of MCP's streamable HTTP transport, which is all that Claude Code needs."""
        try:
            message = await _body(request)
        except _BadRequest as error:
            return web.json_response(
                {"jsonrpc": "2.0", "id": None, **_rpc_error(-32700, str(error))}, status=400
            )
        if "id" not in message or "method" not in message:
            return web.Response(status=202)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **await self._answer(message)})

    async def _answer(self, message: Json) -> Json:
        match message["method"], message.get("params", {}):
            case "initialize", {"protocolVersion": offered}:
                version = offered if offered in _MCP_VERSIONS else _MCP_VERSIONS[0]
                server = {"name": "covey", "version": VERSION}
                return {
                    "result": {
                        "protocolVersion": version,
                        "capabilities": {"tools": {}},
                        "serverInfo": server,
                    }
                }
            case "ping", _:
                return {"result": {}}
            case "tools/list", _:
                tools = [
                    {
                        "name": tool_name(tool.name),
                        "description": tool.summary,
                        "inputSchema": tool.schema,
                        "_meta": _WHOLE_RESULTS,
                    }
                    for tool in self._actions.offered()
                ]
                return {"result": {"tools": tools}}
            case "tools/call", {"name": str(name)} as asked if isinstance(
                params := asked.get("arguments") or {}, dict
            ):
                action = next(
                    (tool.name for tool in self._actions.all() if tool_name(tool.name) == name), name
                )
                outcome = await self._actions.call(action, params)
                text = json.dumps(outcome, ensure_ascii=False)
                content = [{"type": "text", "text": text.encode(errors="backslashreplace").decode()}]
                return {"result": {"content": content, "isError": outcome["status"] in {"error", "denied"}}}
            case "initialize" | "tools/call", _:
                return _rpc_error(-32602, "Invalid params")
            case _:
                return _rpc_error(-32601, "Method not found")


class _BadRequest(Exception):
    pass


def _rpc_error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


async def _body(request: web.BaseRequest) -> Json:
    """The JSON object in the body, whatever the content type says. No body means no params."""
    try:
        value = json.loads((await request.read()).strip() or b"{}")
        json.dumps(value, allow_nan=False)
    except web.HTTPRequestEntityTooLarge:
        raise _BadRequest(f"The body is larger than {MAX_BODY_BYTES >> 20} MiB. Send less.") from None
    except (ValueError, RecursionError) as error:
        raise _BadRequest(
            f"The body is not JSON ({one_line(str(error))}). Send the params as a JSON object."
        ) from None
    if not isinstance(value, dict):
        raise _BadRequest(
            'The body is not a JSON object. Send the params by name, as in {"project": "shop"}.'
        )
    if _nests_deeper(value, _MAX_NESTING):
        raise _BadRequest(f"The body nests deeper than {_MAX_NESTING} levels. Flatten it.")
    return value


def _nests_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nests_deeper(child, levels - 1) for child in children)
