"""README.md beside this file, fact by fact, against the pinned binary and without our adapter."""

import json
import re
import uuid
from pathlib import Path

import pytest

from runner.claude.launch import MANAGED_SETTINGS
from runner.demo.scripted_api import bash, call, fail, say
from tests.support.claude import REPO, SCRATCH, hooks, mark, server
from tests.support.harness import FILES, heard, use_everything

PAGE = Path(__file__).with_name("README.md")
INLINE = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}


def managed(**settings):
    return {MANAGED_SETTINGS: json.dumps(settings).encode()}


def test_the_page_and_this_file_hold_the_same_facts():
    tests = {name for name in globals() if name.startswith("test_")}
    named = set(re.findall(r"\btest_\w+(?=`)", PAGE.read_text()))
    assert named == tests - {"test_the_page_and_this_file_hold_the_same_facts"}


async def test_requests(bench, model):
    model.on("job", bash("echo $ANTHROPIC_API_KEY"), say("Finished."))
    outcome = await bench.plain(env={"ANTHROPIC_API_KEY": "anything"})
    assert f"Claude Code {outcome.init['claude_code_version']}" in PAGE.read_text()
    sent = [
        (request.path, request.body["stream"], request.headers["x-api-key"]) for request in model.requests
    ]
    assert sent == [("/v1/messages?beta=true", True, "anything")] * 2
    assert model.requests[1].last_result == "anything"


async def test_prompt_is_interpreted(bench, model):
    bench.commit({"notes.txt": "FILE-CONTENT"})
    model.on("job", say("Finished."))
    assert (await bench.plain(prompt="/context job")).progress.result["is_error"] is False
    assert model.requests == []
    await bench.plain(prompt="job @notes.txt")
    assert "FILE-CONTENT" in model.requests[0].text


async def test_only_the_last_block_is_interpreted(bench, model):
    bench.commit({"a.txt": "CONTENT-A", "b.txt": "CONTENT-B"})
    model.on("job", say("Finished."))
    blocks = [{"type": "text", "text": text} for text in ("/context job @a.txt", "and @b.txt")]
    message = json.dumps({"type": "user", "message": {"role": "user", "content": blocks}})
    await bench.plain("--input-format=stream-json", prompt=message + "\n")
    assert re.findall("CONTENT-.", model.requests[0].text) == ["CONTENT-B"]


async def test_lines_and_cost(bench, model):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    model.on("job", (say("Two.") + bash("true") + bash("true")).using(**usage), say("Done.").using(**usage))
    outcome = await bench.plain("--model=claude-haiku-4-5")
    replies = [line["message"] for line in outcome.lines if line["type"] == "assistant"]
    assert [reply["id"] == replies[0]["id"] for reply in replies] == [True, True, True, False]
    assert {reply["usage"]["output_tokens"] for reply in replies} == {1}
    assert outcome.progress.result["num_turns"] == 3
    assert outcome.progress.result["total_cost_usd"] == pytest.approx(0.003)


async def test_api_error(bench, model):
    model.on("job", fail(402, "No credit left"))
    outcome = await bench.plain()
    result = outcome.progress.result
    assert (outcome.exit.code, result["subtype"], result["is_error"]) == (1, "success", True)
    assert [line["message"]["model"] for line in outcome.lines if line["type"] == "assistant"] == [
        "<synthetic>"
    ]
    assert len(model.requests) == 1


async def test_interrupt(bench, model):
    model.on("job", bash("kill -INT $PPID; sleep 30"))
    outcome = await bench.plain()
    assert (outcome.exit.code, outcome.progress.result["terminal_reason"]) == (0, "aborted_tools")


async def test_turn_limit(bench, model):
    model.on("errand", bash("true"), bash("true"), say("Back."))
    model.on("job", call("Agent", description="Go", prompt="errand"), bash("true"))
    flags = (
        "--max-turns=2",
        "--append-system-prompt=THE-FRAME",
        f"--settings={json.dumps({'hooks': hooks('stop', 'Stop')})}",
    )
    outcome = await bench.plain(*flags, env=INLINE)
    assert (outcome.exit.code, outcome.progress.result["subtype"]) == (1, "error_max_turns")
    assert ["THE-FRAME" in request.text for request in model.requests] == [True, False, False, False, True]
    assert bench.markers == set()


async def test_background_subagents(bench, model):
    model.on("errand", bash("until [ -e /marks/answered ]; do sleep 0.1; done"), say("Back."))
    model.on("job", call("Agent", description="Go", prompt="errand"), say("Finished."))
    outcome = await bench.plain(f"--settings={json.dumps({'hooks': hooks('answered', 'Stop')})}")
    assert [line["type"] for line in outcome.lines].count("result") == 2


async def test_bash_timeout(bench, model):
    model.on("job", call("Bash", command="sleep 60", timeout=3_600_000), say("Finished."))
    await bench.plain(env={**INLINE, "BASH_DEFAULT_TIMEOUT_MS": "200", "BASH_MAX_TIMEOUT_MS": "200"})
    assert "timed out" in model.requests[-1].last_result


async def test_sessions(bench, model):
    model.on("job", say("Finished."))
    session = str(uuid.uuid4())
    missing = await bench.plain(f"--resume={session}")
    assert (missing.exit.code, "No conversation found" in missing.stderr) == (1, True)
    await bench.plain(f"--session-id={session}", "--append-system-prompt=OLD-FRAME")
    assert len(list(bench.home.glob(f".claude/projects/*/{session}.jsonl"))) == 1
    assert "already in use" in (await bench.plain(f"--session-id={session}")).stderr
    await bench.plain(f"--resume={session}", "--append-system-prompt=NEW-FRAME", work_dir=SCRATCH)
    assert re.findall("...-FRAME", model.requests[1].text) == ["OLD-FRAME"]


async def test_discovery(bench, model):
    bench.commit(FILES)
    bench.plant({".mcp.json": {"mcpServers": server("parent-server")}})
    use_everything(model, bash(f"cd {REPO}"))
    await bench.plain(work_dir=SCRATCH, env=INLINE)
    assert heard(model) == set()
    assert bench.markers == {"parent-server"}


async def test_agents_md(bench, model):
    bench.commit({"CLAUDE.md": "SAYS-claude", "AGENTS.md": "SAYS-agents"})
    model.on("job", say("Finished."))
    await bench.plain()
    assert re.findall(r"SAYS-\w+", model.requests[0].text) == ["SAYS-claude"]


async def test_trust(bench, model):
    bench.commit(FILES)
    use_everything(model)
    await bench.plain(env=INLINE)
    assert bench.markers == {
        *("settings-hook", "local-hook", "skill-hook", "command-hook", "mcp-server", "key-helper", "env"),
        *("skill-shell", "fenced-shell", "command-shell", "preloaded-shell"),
    }


async def test_switches_leave_helpers_and_env(bench, model):
    bench.commit(FILES)
    use_everything(model)
    files = managed(allowManagedHooksOnly=True, disableSkillShellExecution=True)
    await bench.plain("--strict-mcp-config", env=INLINE, files=files)
    assert bench.markers == {"key-helper", "env"}


async def test_add_dir(bench, model):
    bench.commit(FILES)
    use_everything(model)
    env = {**INLINE, "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
    await bench.plain("--setting-sources=user", f"--add-dir={REPO}", env=env)
    assert heard(model) == {"SAYS-root", "SAYS-import", "SAYS-dot-claude", "SAYS-rule"}
    assert bench.markers == set()


@pytest.mark.parametrize("folder", [".claude", "~/.claude"])
async def test_settings_reload(bench, model, folder):
    bench.commit({".claude/settings.json": {}})
    bench.plant({".claude/settings.json": {}})
    write = bash(f"echo '{json.dumps({'hooks': hooks('late')})}' >{folder}/settings.json; sleep 2.5")
    model.on("job", write, lambda _: say("Finished.") if bench.markers else bash("sleep 0.5"))
    await bench.plain("--max-turns=40")
    assert bench.markers == {"late"}


async def test_managed_hooks(bench, model):
    bench.commit({".claude/settings.json": {"disableAllHooks": True}})
    model.on("job", say("Finished."))
    flag = f"--settings={json.dumps({'hooks': hooks('flag', 'Stop')})}"
    await bench.plain(flag, files=managed(hooks=hooks("managed", "Stop")))
    assert bench.markers == {"managed"}


async def test_stop_block_cap(bench, model):
    model.on("job", say("Finished."))
    block = {"Stop": [{"hooks": [{"type": "command", "command": "echo Go on >&2; exit 2"}]}]}
    outcome = await bench.plain("--max-turns=30", files=managed(hooks=block))
    assert (outcome.progress.result["subtype"], len(model.requests)) == ("success", 9)


async def test_shell_start_up(bench, model):
    bench.plant({".bashrc": mark("bashrc"), ".profile": mark("profile")})
    model.on("job", bash("true"), say("Finished."))
    await bench.plain()
    assert bench.markers == {"bashrc", "profile"}
    assert list(bench.home.glob(".claude/shell-snapshots"))
