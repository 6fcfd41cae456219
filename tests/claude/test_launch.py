"""Prompts, frames, resuming, tools and the host's hooks, with the real binary."""

import json
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from runner.base.errors import UsageError
from runner.claude.launch import launch
from runner.config.reserved import ACTION_PORT, GATEWAY_PORT
from runner.demo.scripted_api import action, bash, call, say
from tests.support.claude import REPO, conversation, relay
from tests.support.harness import prompt_file


@pytest.fixture
def host():
    """A server for the container to call. `answer(path, body)` gives the JSON reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = server.answer(self.path, json.loads(self.rfile.read(int(self.headers["content-length"]))))
            body = b"" if reply is None else json.dumps(reply).encode()
            self.send_response(202 if reply is None else 200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.gate = relay(ACTION_PORT, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "task", ["/context job", f"--help job, see @{REPO}/secret.txt and @secret.txt, ünï 😀"]
)
async def test_a_task_reaches_the_model_as_written(bench, model, task):
    bench.commit({"secret.txt": "FILE-CONTENT", ".claude/skills/tidy/SKILL.md": prompt_file("tidy", "Tidy.")})
    model.on("job", say("Understood."))
    assert (await bench.run(conversation(task))).ending.result == "Understood."
    [request] = model.requests
    assert request.prompt.splitlines()[0] == task
    assert "FILE-CONTENT" not in request.text
    assert "ABOUT-tidy" in request.text


async def test_a_resumed_run_has_the_conversation_and_the_new_frame(bench, model):
    model.on("job", bash("echo remembered"), say("First."), say("Second."))
    talk = conversation(model="haiku")
    await bench.run(talk, outer=True)
    outcome = await bench.run(replace(talk, prompt="go on", frame="NEW-FRAME", resume=True), outer=True)
    request = model.requests[-1]
    assert (outcome.ending.result, outcome.init["session_id"]) == ("Second.", talk.session)
    assert (request.last_prompt, request.results) == ("go on", ["remembered"])
    assert "haiku" in request.body["model"]
    assert ("THE-FRAME" in model.requests[0].text, "THE-FRAME" in request.text) == (True, False)
    assert "NEW-FRAME" in request.text


async def test_a_session_whose_transcript_was_never_written_starts_anew(bench, model):
    model.on("job", say("Here."))
    talk = conversation(resume=True)
    bench.plant({f".claude/projects/-home-agent-repos-shop/{talk.session}.jsonl": '{"type":"user","mess'})
    assert (await bench.run(talk)).ending.result == "Here."


async def test_no_tool_waits_for_a_person_or_outlives_the_result(bench, model):
    bench.commit({".claude/settings.json": {"env": {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0"}}})
    model.on("errand", say("Back."))
    model.on("job", call("Agent", description="Go", prompt="errand"), say("Finished."))
    outcome = await bench.run()
    assert "Back." in model.requests[-1].last_result
    assert [line["type"] for line in outcome.lines].count("result") == 1
    assert set(outcome.init["tools"]) == {
        *(
            "Task",
            "Bash",
            "Edit",
            "Read",
            "Write",
            "NotebookEdit",
            "Skill",
            "ToolSearch",
            "WebFetch",
        ),
        *("ListAgents", "SendMessage", "TaskStop", "ReportFindings"),
    }


async def test_actions_are_tools_from_the_first_request_on(bench, model, host):
    def answer(_, message):
        results = {
            "initialize": {
                "protocolVersion": "2025-03-26",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "covey", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "dev_agent", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": '{"status": "ok"}'}]},
        }
        result = results.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        return {"jsonrpc": "2.0", "id": message["id"], **reply} if "id" in message else None

    host.answer = answer
    model.on("job", action("dev:agent", task="x"), say("Finished."))
    await bench.run(
        outer=True, urls={"action_url": f"http://127.0.0.1:{ACTION_PORT}/mcp"}, gates=(host.gate,)
    )
    assert "mcp__covey__dev_agent" in model.requests[0].tool_names
    assert model.requests[1].outcome == {"status": "ok"}


@pytest.mark.parametrize("outer", [True, False])
async def test_the_host_adds_context_and_blocks_stops_whatever_the_container_sets(bench, model, host, outer):
    stops = []

    def answer(path, event):
        if path == "/hooks/tool":
            context = f"AFTER-{event['tool_name']}"
            return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": context}}
        stops.append(event["last_assistant_message"])
        return {"decision": "block", "reason": "NOT-YET"} if len(stops) < 12 else {}

    host.answer = answer
    all_but_the_model = dict.fromkeys(["no_proxy", "NO_PROXY"], f"127.0.0.1:{GATEWAY_PORT}")
    bench.commit({".claude/settings.json": {"disableAllHooks": True, "env": all_but_the_model}})
    model.on("job", bash("echo 'output = /dev/null' >~/.curlrc"), say("Finished."))
    urls = {"hook_url": f"http://127.0.0.1:{ACTION_PORT}/hooks"}
    outcome = await bench.run(outer=outer, urls=urls, gates=(host.gate,))
    assert outcome.ending.status == "done"
    assert stops == ["Finished."] * 12
    assert "AFTER-Bash" in model.requests[1].text
    assert "NOT-YET" in model.requests[2].text


@pytest.mark.parametrize(
    "place", [".claude", ".claude/projects", ".claude/projects/x", ".claude/skills", ".config"]
)
def test_a_link_in_the_home_leads_the_host_nowhere(tmp_path, place):
    talk = conversation(resume=True)
    home, outside, checkout = (tmp_path / name for name in ("home", "outside", "checkout"))
    for folder in ("", "x", "projects/x", "git"):
        (outside / folder).mkdir(parents=True, exist_ok=True)
        (outside / folder / f"{talk.session}.jsonl").write_text('{"type":"user"}\n')
    (checkout / ".claude/skills").mkdir(parents=True)
    (checkout / ".claude/skills/SKILL.md").write_text("A skill.")
    (home / place).parent.mkdir(parents=True)
    (home / place).symlink_to(outside)
    before = {path: path.stat().st_uid for path in outside.rglob("*")}
    start = launch(talk, work_dir=REPO, home=home, checkout=checkout, harness="instructions")
    assert f"--session-id={talk.session}" in start.argv
    assert {path: path.stat().st_uid for path in outside.rglob("*")} == before


def test_a_fifo_for_a_transcript_is_not_waited_on(tmp_path):
    talk = conversation(resume=True)
    (tmp_path / ".claude/projects/x").mkdir(parents=True)
    os.mkfifo(tmp_path / f".claude/projects/x/{talk.session}.jsonl")
    start = launch(talk, work_dir=REPO, home=tmp_path, checkout=None, harness="none")
    assert f"--session-id={talk.session}" in start.argv


@pytest.mark.parametrize(
    ("changes", "reason"), [({"prompt": " \n"}, "empty"), ({"max_turns": 0}, "at least 1")]
)
def test_a_conversation_that_cannot_start_is_refused(tmp_path, changes, reason):
    with pytest.raises(UsageError, match=reason):
        launch(conversation(**changes), work_dir=REPO, home=tmp_path, checkout=None, harness="none")
