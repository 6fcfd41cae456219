"""The action port's own edges. What the actions do is tested with real runs."""

import re
import socket
from dataclasses import dataclass, field

import aiohttp
import pytest
from mcp import Client

from runner.wall.action_port import MAX_BODY_BYTES, ActionPort, tool_name
from runner.wall.listeners import serving


@dataclass
class Echo:
    name: str = "test:echo"
    summary: str = "Returns its params"
    schema: dict = field(default_factory=lambda: {"type": "object"})

    def all(self):
        return [self]

    offered = all

    async def call(self, action, params):
        return {"status": "ok", "data": [action, params]}


@pytest.fixture
async def url():
    listener = socket.create_server(("127.0.0.1", 0))
    async with serving((ActionPort(Echo()).serve, listener)):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


async def post(url, body):
    async with aiohttp.ClientSession() as session, session.post(url, data=body) as reply:
        assert reply.status == 200
        return await reply.json()


async def test_the_mcp_librarys_client_lists_and_calls_the_actions(url):
    async with Client(f"{url}/mcp") as client:
        tools = (await client.list_tools()).tools
        result = await client.call_tool("test_echo", {"x": "é"})

    assert [tool.name for tool in tools] == ["test_echo"]
    assert result.content[0].text == '{"status": "ok", "data": ["test:echo", {"x": "é"}]}'
    assert tools[0].meta["anthropic/maxResultSizeChars"] == 500_000


@pytest.mark.parametrize(
    "body", [b'{"x": "\xc3\xa9"}', b'\xef\xbb\xbf{"x": "\xc3\xa9"}\r\n', '{"x": "é"}'.encode("utf-16")]
)
async def test_the_body_is_json_however_it_was_saved(url, body):
    assert (await post(f"{url}/actions/a/b", body))["data"] == ["a:b", {"x": "é"}]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"x": NaN}', "not JSON"),
        (b"\xff", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"x":' * 40 + b"1" + b"}" * 40, "nests deeper"),
        (b" " * (MAX_BODY_BYTES + 1), "larger than 8 MiB"),
    ],
    ids=range(5),
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_a_body_past_a_limit_is_an_error_outcome(url, body, cause):
    outcome = await post(f"{url}/actions/a/b", body)
    assert outcome["status"] == "error" and cause in outcome["error"]


def test_tool_names_are_distinct_and_fit_the_model_api():
    names = [tool_name(name) for name in ("x:a.b", "x:a_b", "x:" + "a" * 127 + "b", "x:" + "a" * 128, "x:é")]

    assert len(set(names)) == 5
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", f"mcp__covey__{name}") for name in names)
