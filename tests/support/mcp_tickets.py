"""A real MCP server. Run as a script: over stdio, or with `http` on a free loopback port that it prints."""

import os
import socket
import sys

import anyio
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

TOKEN = "tickets-token-93b1d6c2"
server = MCPServer("tickets", log_level="ERROR")


@server.tool()
def lookup(number: int) -> dict[str, str]:
    """Look a ticket up."""
    return {"title": f"Ticket {number}"}


@server.tool()
def surroundings() -> dict[str, object]:
    return {"env": dict(os.environ), "cwd": os.getcwd(), "files": os.listdir(), "pid": os.getpid()}


@server.tool(structured_output=False)
def dump(size: int):
    return [Image(data=b"png", format="png"), "x" * size]


@server.tool()
def refuse() -> str:
    raise ToolError(f"The queue is closed to {TOKEN}")


@server.tool()
async def hang() -> str:
    await anyio.sleep(60)
    return "late"


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool(name="odd/*")
def odd() -> str:
    return "odd"


def serve_http():
    import uvicorn

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", f"Bearer {TOKEN}".encode()) not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if __name__ == "__main__":
    serve_http() if sys.argv[1:] == ["http"] else server.run()
