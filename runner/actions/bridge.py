"""Turns the tools of the agent's MCP servers into actions. The servers run on the host."""

import asyncio
import importlib
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from runner.actions.base import Action
from runner.base.errors import CoveyError
from runner.base.text import cut, one_line
from runner.base.threads import in_thread
from runner.config.settings import Settings
from runner.permission.call import Caller, Plan

if TYPE_CHECKING:
    from mcp.types import Tool

    from runner.actions.bridge_client import Connection

# The names that the MCP specification recommends. Others could pass for a glob, a path or another system.
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


@asynccontextmanager
async def bridged_actions(
    settings: Settings, names: Sequence[str], notify: Callable[[str], None]
) -> AsyncIterator[list[Action]]:
    """Start these servers side by side, and stop them on leaving. One that fails is left out."""
    if not names:
        yield []
        return
    # The mcp library takes over a second to load.
    client = await in_thread(importlib.import_module, "runner.actions.bridge_client")
    connections: list[Connection] = [client.Connection(settings, name) for name in names]
    try:
        yield [action for connection in connections for action in await _actions_of(connection, notify)]
    finally:
        await asyncio.gather(*(connection.close() for connection in connections))


async def _actions_of(connection: "Connection", notify: Callable[[str], None]) -> list[Action]:
    try:
        tools = await connection.tools()
    except CoveyError as error:
        notify(str(error))
        return []
    usable = {tool.name: tool for tool in tools if _TOOL_NAME.fullmatch(tool.name)}
    if odd := [tool.name for tool in tools if tool.name not in usable]:
        notify(
            f"The MCP server {connection.name} has tools that are left out, because a name may hold only "
            f"letters, digits, `_`, `.` and `-`: {one_line(', '.join(odd))}"
        )
    return [_action(connection, tool) for tool in usable.values()]


def _action(connection: "Connection", tool: "Tool") -> Action:
    @asynccontextmanager
    async def prepare(_caller: Caller, params: Mapping[str, Any]) -> AsyncIterator[Plan]:
        yield Plan(lambda: connection.call(tool.name, params), params)

    summary = cut(tool.description or tool.title or tool.name, 2000)
    return Action(f"{connection.name}:{tool.name}", summary, tool.input_schema, prepare, bridged=True)
