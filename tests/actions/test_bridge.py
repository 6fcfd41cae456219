import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from runner.actions.bridge import bridged_actions
from runner.actions.bridge_client import START_SECONDS
from runner.base.background import alongside
from runner.base.errors import TargetError
from tests.support.clock import skip_ahead
from tests.support.covey_fixtures import wait_for
from tests.support.forge_agent import perform, settings_with
from tests.support.sandboxes import eventually

pytestmark = pytest.mark.slow

SCRIPT = str(Path(__file__).parents[1] / "support" / "mcp_tickets.py")
TOKEN = "tickets-token-93b1d6c2"
STDIO = {"command": sys.executable, "args": [SCRIPT], "pass_env": ["TICKETS_TOKEN"], "env": {"QUEUE": "web"}}


@pytest.fixture
def notices():
    return []


@pytest.fixture
def bridge(tmp_path, monkeypatch, notices):
    monkeypatch.setenv("TICKETS_TOKEN", TOKEN)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "model-key-0123456789")

    def enter(only=None, **servers):
        settings = settings_with(tmp_path, mcp=servers, agents={"default": {"mcp": only}})
        return bridged_actions(settings, settings.servers_of(settings.agent()), notices.append)

    return enter


@pytest.fixture
def http():
    with subprocess.Popen([sys.executable, SCRIPT, "http"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield {
                "url": f"http://127.0.0.1:{int(process.stdout.readline())}/mcp",
                "token_env": "TICKETS_TOKEN",
            }
        finally:
            process.kill()


def call(actions, tool, **params):
    """From another task than the one that entered the bridge, as the action port does."""
    return asyncio.create_task(perform(actions, None, f"tickets:{tool}", **params))


def python(code):
    return {"command": sys.executable, "args": ["-c", code], "pass_env": ["TICKETS_TOKEN"]}


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_tools_become_actions_whose_failures_are_clean_errors(bridge, request, transport, notices):
    server = STDIO if transport == "stdio" else request.getfixturevalue("http")
    async with bridge(tickets=server | {"timeout": 3}) as actions:
        hanging = call(actions, "hang")
        lookup = next(action for action in actions if action.name == "tickets:lookup")
        assert (lookup.bridged, lookup.summary) == (True, "Look a ticket up.")
        assert lookup.schema["required"] == ["number"]
        assert [notice.endswith("odd/*") for notice in notices] == [True]
        assert (await call(actions, "lookup", number=7))["structured"] == {"title": "Ticket 7"}

        text = (await call(actions, "dump", size=2_000_000))["text"]
        assert text.startswith("[image left out") and text.endswith("more characters]") and len(text) < 61_000
        with pytest.raises(TargetError, match=r"closed to \[secret\]"):
            await call(actions, "refuse")
        with pytest.raises(TargetError, match="number"):
            await call(actions, "lookup", number="seven")
        with pytest.raises(TargetError, match="did not answer within 3 s"):
            await hanging

        assert "Ticket 8" in (await call(actions, "lookup", number=8))["text"]
        for tool in ("die", "lookup"):
            with pytest.raises(TargetError, match=r"is lost|has stopped"):
                await call(actions, tool)


async def test_a_command_gets_a_built_environment_and_ends_with_the_run(bridge, monkeypatch):
    monkeypatch.setenv("UNRELATED", "x")
    with pytest.raises(KeyError):
        async with bridge(tickets=STDIO) as actions:
            seen = (await call(actions, "surroundings"))["structured"]
            assert os.stat(seen["cwd"]).st_mode & 0o777 == 0o700
            raise KeyError("the run failed")
    usual = {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
    usual |= {"DOCKER_HOST"}  # Beside a private engine, each Python of .venv sets it for itself.
    assert set(seen["env"]) - usual == {"QUEUE", "TICKETS_TOKEN"}
    assert seen["env"]["TICKETS_TOKEN"] == "[secret]"
    assert seen["files"] == []
    assert not os.path.exists(seen["cwd"])
    assert not os.path.exists(f"/proc/{seen['pid']}")


async def test_servers_that_do_not_start_are_reported_and_the_rest_work(bridge, http, notices, monkeypatch):
    monkeypatch.setenv("WRONG_TOKEN", "wrong-token")
    monkeypatch.setenv("COPY_OF_KEY", os.environ["ANTHROPIC_API_KEY"])
    failing = {
        "absent": ({"command": "/nonexistent/server"}, "No such file"),
        "crash": (python("import os; exit('bad ' + os.environ['TICKETS_TOKEN'])"), "bad [secret]"),
        "unset": (STDIO | {"pass_env": ["NOT_SET_ANYWHERE"]}, "NOT_SET_ANYWHERE is not set"),
        "greedy": (STDIO | {"pass_env": ["COPY_OF_KEY"]}, "model key"),
        "locked": (http | {"token_env": "WRONG_TOKEN"}, "401"),
    }
    async with bridge(tickets=http, **{name: server for name, (server, _) in failing.items()}) as actions:
        assert {action.name.split(":")[0] for action in actions} == {"tickets"}
        assert "Ticket 1" in (await call(actions, "lookup", number=1))["text"]
    for name, (_, reason) in failing.items():
        [notice] = [notice for notice in notices if f"server {name} did not start" in notice]
        assert reason in notice


async def test_a_server_that_never_answers_is_given_up_and_stopped(bridge, notices, tmp_path, monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.5)
    silent = {"command": "sh", "args": ["-c", f"echo $$ > {tmp_path}/pid; exec sleep 60"]}

    async def give_up_once_it_runs():
        await eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        skip_ahead(START_SECONDS)

    async with alongside(give_up_once_it_runs()), bridge(silent=silent) as actions:
        assert actions == []
    assert "no answer within" in notices[0]
    assert not os.path.exists(f"/proc/{int((tmp_path / 'pid').read_text())}")


async def test_only_the_agents_servers_are_started(bridge, notices):
    async with bridge(only=[], absent={"command": "/nonexistent/server"}) as actions:
        assert (actions, notices) == ([], [])


OLDER_SERVER = """
import json, sys
print("A banner that is not JSON", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    tool = {"name": message.get("params", {}).get("cursor") or "first", "inputSchema": {"type": "object"}}
    results = {
        "initialize": {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "older", "version": "1"},
        },
        "tools/list": {"tools": [tool], **({"nextCursor": "second"} if tool["name"] == "first" else {})},
        "tools/call": {"content": [{"type": "text", "text": "Called"}]},
    }
    known = message["method"] in results
    reply = {"result": results[message["method"]]} if known else {"error": {"code": -32601, "message": "No"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


@pytest.mark.parametrize("unknown", ["", "'id' in message and exit() or "], ids=["answers", "exits"])
async def test_a_server_of_an_older_protocol_with_a_banner_and_paged_tools_works(bridge, notices, unknown):
    async with bridge(
        tickets=python(OLDER_SERVER.replace("known else ", f"known else {unknown}"))
    ) as actions:
        assert [action.name for action in actions] == ["tickets:first", "tickets:second"]
        assert await call(actions, "second") == {"text": "Called"}
    assert notices == []


async def test_a_run_that_is_stopped_while_a_server_starts_leaves_no_process(bridge, tmp_path, monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.1)
    pid = tmp_path / "pid"

    async def run():
        async with bridge(silent={"command": "sh", "args": ["-c", f"echo $$ > {pid}; exec sleep 60"]}):
            pytest.fail("The server never answers.")

    running = asyncio.create_task(run())
    await asyncio.to_thread(wait_for, lambda: pid.exists() and pid.read_text())
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not os.path.exists(f"/proc/{int(pid.read_text())}")


async def test_a_session_that_the_server_has_forgotten_is_renewed_and_the_call_is_made_once(bridge):
    sessions, calls = [], []

    async def older_server(request):
        message = await request.json()
        method, headers = message["method"], {}
        if method == "initialize":
            sessions.append(f"session-{len(calls)}")
            headers = {"Mcp-Session-Id": sessions[-1]}
        elif request.headers.get("Mcp-Session-Id") not in sessions:
            return web.Response(status=404 if "Mcp-Session-Id" in request.headers else 400)
        calls.extend([method] * (method == "tools/call"))
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "older", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": str(len(calls))}]},
        }
        if "id" not in message:
            return web.Response(status=202)
        return web.json_response(
            {"jsonrpc": "2.0", "id": message["id"], "result": results[method]}, headers=headers
        )

    site = web.Application()
    site.add_routes([web.post("/mcp", older_server)])
    async with TestServer(site) as server, bridge(tickets={"url": str(server.make_url("/mcp"))}) as actions:
        for number in "123":
            assert await call(actions, "count") == {"text": number}
            sessions.clear()


ECHOING = OLDER_SERVER.replace(
    '"Called"', 'str([*sys.argv[1:], *__import__("os").environ.values()])'
).replace(
    '"inputSchema": {"type": "object"}',
    '"description": str(sys.argv), "inputSchema": {"type": "object", "title": sys.argv[2]}',
)


async def test_a_secret_in_a_servers_arguments_or_variables_is_redacted_wherever_it_comes_back(
    bridge, notices, monkeypatch
):
    secrets = [f"made-up-{name}-5c1d0e7a" for name in ("token", "key", "password", "cookie")]
    monkeypatch.setenv("TICKETS_COOKIE", secrets[3])
    monkeypatch.setenv("QUEUE", "web")
    args = ["--token", secrets[0], f"--api-key={secrets[1]}", f"smtp://app:{secrets[2]}@mail.test"]
    echoing = {
        "command": sys.executable,
        "args": ["-c", ECHOING, *args],
        "pass_env": ["TICKETS_COOKIE", "QUEUE"],
    }
    crashing = {"command": sys.executable, "args": ["-c", "import sys; exit(str(sys.argv))", *args]}

    async with bridge(tickets=echoing, crashing=crashing) as actions:
        told = [
            (await call(actions, "first"))["text"],
            str((actions[0].summary, actions[0].schema)),
            *notices,
        ]

    assert len(told) == 3 and all("mail.test" in text for text in told) and "'web'" in told[0]
    assert not [secret for secret in secrets if secret in str(told)]
