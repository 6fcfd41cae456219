"""The connection to one MCP server, over stdio or streamable HTTP."""

import asyncio
import json
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import IO, Any, TextIO, cast

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from runner.base.credentials import redacted
from runner.base.errors import TargetError, UsageError
from runner.base.text import cut, one_line
from runner.base.threads import in_thread
from runner.config.mcp import McpServer
from runner.config.secret_source import read_token
from runner.config.settings import Settings
from runner.net.outbound import Outbound, bearer
from runner.version import VERSION

START_SECONDS = 60
MAX_TOOLS = 500
_TAIL_BYTES = 1 << 16
MAX_RESULT = 60_000
MAX_EVENT_BYTES = 32 << 20

# Without a handler, Python prints the library's tracebacks, and what a server sent, to the terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    """Connects at once, in a task of its own: a transport that fails cancels the task that entered it."""

    def __init__(self, settings: Settings, name: str) -> None:
        self.name = name
        self._settings = settings
        self._server = settings.mcp[name]
        self._client: Client | None = None
        self._tools: list[types.Tool] = []
        self._failure: str | None = None
        self._http_error = ""
        self._started = asyncio.Event()
        self._expired = asyncio.Event()
        self._renewed = asyncio.Event()
        # Cancelling through anyio lets the library finish stopping the server; Task.cancel() would not.
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self._task = asyncio.create_task(self._hold())

    async def tools(self) -> list[types.Tool]:
        await self._started.wait()
        if self._failure is not None:
            raise TargetError(
                f"The MCP server {self.name} did not start, so its tools are missing: {self._failure}. "
                f"Check [mcp.{self.name}] in the settings."
            )
        secrets = self._settings.secrets()
        return [
            types.Tool.model_validate(redacted(tool.model_dump(by_alias=True), secrets))
            for tool in self._tools
        ]

    async def call(self, tool: str, params: Mapping[str, Any]) -> dict[str, Any]:
        """Call a tool once. It is never retried, since it may not be safe to run twice."""
        if self._client is None:
            raise TargetError(f"The MCP server {self.name} has stopped. It starts again with the next run.")
        unknown = "The call may or may not have taken effect; check before you repeat it."
        try:
            with anyio.fail_after(self._server.timeout):
                result = await self._call(self._client, tool, dict(params))
        except (TimeoutError, RequestTimeoutError) as error:
            raise TargetError(
                f"The MCP server {self.name} did not answer within {self._server.timeout:g} s. {unknown}"
            ) from error
        except ConnectionClosedError as error:
            raise TargetError(f"The connection to the MCP server {self.name} is lost. {unknown}") from error
        except MCPError as error:
            raise TargetError(f"{self.name}:{tool} failed: {self._describe(error)}") from error
        except Exception as error:
            raise TargetError(f"{self.name}:{tool} failed: {self._describe(error)}. {unknown}") from error
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise TargetError(f"{self.name}:{tool} failed: {self._describe(text or 'it gave no reason')}")
        return _data(self._scrubbed(text), self._scrubbed(result.structured_content))

    async def _call(self, client: Client, tool: str, params: dict[str, Any]) -> types.CallToolResult:
        try:
            return await client.call_tool(tool, params)
        except SessionNotFoundError:
            # The server has done nothing with the call, so it is sent once more in a new session.
            if self._client is client:
                self._expired.set()
                await self._renewed.wait()
            if self._client is None:
                raise
            return await self._client.call_tool(tool, params)

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.shield(self._task)

    async def _hold(self) -> None:
        reason, last_words = f"no answer within {START_SECONDS} s", ""
        try:
            with tempfile.TemporaryFile() as stderr:
                try:
                    with self._scope:
                        await self._serve(stderr)
                finally:
                    last_words = self._http_error or _last_line(stderr)
        except Exception as error:
            reason = self._describe(error)
        finally:
            self._client = None
            self._renewed.set()
            if not self._started.is_set():
                self._failure = f"{reason} ({self._describe(last_words)})" if last_words else reason
                self._started.set()

    async def _serve(self, stderr: IO[bytes]) -> None:
        try:
            await self._session(stderr, "auto")
        except Exception:
            if self._server.url or self._started.is_set():
                raise
            # Some older programs exit at `server/discover`.
            await self._session(stderr, "legacy")
        while True:
            await self._session(stderr, "auto")

    async def _session(self, stderr: IO[bytes], mode: str) -> None:
        """It lasts until the server has forgotten it."""
        about = types.Implementation(name="covey-runner", version=VERSION)
        if self._server.url:
            opening = _over_http(self._settings, self.name, self._note_status)
        else:
            opening = _over_stdio(self._settings, self._server, stderr)
        async with Client(opening, client_info=about, cache=None, mode=mode) as client:
            self._tools = await _list_tools(client)
            self._client = client
            self._scope.deadline = float("inf")
            self._started.set()
            self._expired.clear()
            self._renewed.set()
            self._renewed = asyncio.Event()
            await self._expired.wait()

    async def _note_status(self, response: httpx2.Response) -> None:
        """Keep the HTTP status, which the library's errors leave out."""
        self._http_error = (
            f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""
        )

    def _describe(self, problem: BaseException | str) -> str:
        while isinstance(problem, BaseExceptionGroup):
            problem = problem.exceptions[0]
        return one_line(self._scrubbed(str(problem) or type(problem).__name__), 1000).rstrip(".")

    def _scrubbed(self, said: Any) -> Any:
        """Take credentials out of what a server said. Do it before cutting, which could leave half of one."""
        return redacted(said, self._settings.secrets())


def _environment(settings: Settings, server: McpServer) -> dict[str, str]:
    """What a command gets on top of the library's HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    env = {variable: _variable(variable) for variable in server.pass_env} | server.env
    for variable, value in env.items():
        _refuse_own_secret(settings, variable, value)
    return env


def _variable(name: str) -> str:
    if name not in os.environ:
        raise UsageError(f"the variable {name} is not set")
    return os.environ[name]


def _refuse_own_secret(settings: Settings, variable: str, value: str) -> None:
    for secret in (settings.api_key, settings.auth_token, settings.oauth_token, settings.daemon_token):
        if secret and secret.get_secret_value() == value.strip():
            raise UsageError(f"{variable} holds the model key or the service's token, which no server gets")


@asynccontextmanager
async def _over_stdio(settings: Settings, server: McpServer, stderr: IO[bytes]) -> AsyncIterator[Any]:
    env = _environment(settings, server)
    # npx, python -m and their like load code from the working directory, so it is new and empty.
    with tempfile.TemporaryDirectory(prefix="covey-mcp-", ignore_cleanup_errors=True) as cwd:
        command = StdioServerParameters(
            command=server.command or "", args=list(server.args), env=env, cwd=cwd
        )
        async with stdio_client(command, cast(TextIO, stderr)) as streams:
            yield streams


@asynccontextmanager
async def _over_http(
    settings: Settings, name: str, on_response: Callable[[httpx2.Response], Awaitable[None]]
) -> AsyncIterator[Any]:
    server = settings.mcp[name]
    url, headers, outbound = server.url or "", dict(server.headers), Outbound.of(settings)
    for header, variable in server.headers_env.items():
        headers[header] = read_token(variable, None, f"the MCP server {name}") or ""
        _refuse_own_secret(settings, variable, headers[header].split()[-1])
    if server.token_env:
        token = _variable(server.token_env).strip()
        _refuse_own_secret(settings, server.token_env, token)
        headers["Authorization"] = bearer(token, f"the MCP server {name}")
    http = httpx2.AsyncClient(
        headers=headers,
        verify=await in_thread(outbound.tls),
        proxy=outbound.proxy_for(url),
        trust_env=False,
        event_hooks={"response": [on_response]},
        timeout=httpx2.Timeout(30, read=None),
    )
    transport = streamable_http_client(
        url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
    )
    async with http, transport as streams:
        yield streams


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    while len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    if len(tools) > MAX_TOOLS:
        raise TargetError(f"it offers more than {MAX_TOOLS} tools")
    return tools


def _text_of(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}]({block.uri})"
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[{block.type} left out: only text is passed on]"


def _data(text: str, structured: Any) -> dict[str, Any]:
    if structured is None:
        return {"text": cut(text, MAX_RESULT)}
    encoded = json.dumps(structured, ensure_ascii=False)
    if len(text) + len(encoded) <= MAX_RESULT:
        return {"text": text, "structured": structured}
    return {"text": cut(text or encoded, MAX_RESULT)}


def _last_line(stderr: IO[bytes]) -> str:
    """Nothing of a line whose beginning is not read, which could lie within a secret."""
    start = max(0, os.fstat(stderr.fileno()).st_size - _TAIL_BYTES)
    tail = os.pread(stderr.fileno(), _TAIL_BYTES, start).decode(errors="replace").strip()
    _, is_whole, line = tail.rpartition("\n")
    return line if is_whole or not start else ""
