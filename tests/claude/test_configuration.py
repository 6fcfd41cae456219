"""A repository's Claude Code configuration works, or the user is told."""

import json

import pytest

from runner.demo.script import action, bash, call, say
from tests.support.claude import as_files
from tests.support.git import make_repo
from tests.support.harness import prompt_file

SETTINGS = ".claude/settings.json"
SLOW_SERVER = """
import json, sys, time
time.sleep(6)
for request in map(json.loads, sys.stdin):
    tools = [{"name": "late", "inputSchema": {"type": "object"}, "_meta": {"anthropic/alwaysLoad": True}}]
    hello = {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}}
    hello["serverInfo"] = {"name": "slow", "version": "1"}
    result = {"initialize": hello, "tools/list": {"tools": tools}}.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def hook(event, command, **more):
    return {SETTINGS: {"hooks": {event: [{"hooks": [{"type": "command", "command": command, **more}]}]}}}


def prints(**answer):
    return f"echo '{json.dumps(answer)}'"


@pytest.fixture
def work(covey, model, tmp_path):
    """Runs a task that touches one file in a repository with these files."""

    def run(files, *steps, folder="", flags=()):
        repo = make_repo(tmp_path / "app", as_files(files))
        model.on("WORK", *steps or [bash("touch made")], say("Finished."))
        return covey.json("code", repo / folder, "WORK", *flags)

    return run


@pytest.mark.parametrize(
    ("files", "error"),
    [
        (hook("UserPromptSubmit", "echo Name a ticket. >&2; exit 2"), "blocked the task: Name a ticket."),
        (
            hook("UserPromptSubmit", prints(decision="block", reason="Not today.")),
            "blocked the task: Not today.",
        ),
        (hook("PreToolUse", prints(**{"continue": False}, stopReason="Enough.")), "stopped the run: Enough."),
        (hook("PostToolBatch", "echo Enough. >&2; exit 2"), "stopped the run: Enough."),
        (
            hook(
                "PreToolUse",
                prints(hookSpecificOutput={"hookEventName": "PreToolUse", "permissionDecision": "defer"}),
            ),
            "deferred a call",
        ),
        ({SETTINGS: {"permissions": {"disableBypassPermissionsMode": "disable"}}}, "Every call was denied"),
    ],
)
@pytest.mark.more
def test_a_run_that_the_configuration_cut_short_is_not_done(work, files, error):
    done = work(files)

    assert done["status"] == "failed" and error in done["error"]


GUARD = "jq -r .tool_input.command | grep -q touch && { echo No touching. >&2; exit 2; }; exit 0"


@pytest.mark.parametrize(
    ("files", "ran", "told"),
    [
        (
            {SETTINGS: {"permissions": {"ask": ["Bash(touch:*)"]}}},
            False,
            ["`Bash touch made` was denied: the repository's settings or hooks ask for a person's approval"],
        ),
        (hook("PreToolUse", GUARD), False, ["`Bash touch made` was denied", "No touching."]),
        (
            hook("PreToolUse", GUARD.replace("jq", "nojq")),
            True,
            ["A PreToolUse hook failed", "nojq: not found"],
        ),
        (hook("PostToolUse", "prettier"), True, ["A PostToolUse hook failed with status 127", "prettier"]),
        (hook("PreToolUse", "sleep 60", timeout=1), True, ["A PreToolUse hook did not end in time"]),
        (hook("SessionEnd", "notify-send"), True, ["SessionEnd hook [notify-send] failed"]),
        (hook("Stop", "exit 2"), True, ["A hook blocked the turn from ending"]),
        ({SETTINGS: {"permissions": {"deny": ["Bash"]}}}, False, ["take these tools from the run: Bash"]),
        (
            {SETTINGS: {"model": 3, **hook("PreToolUse", GUARD)[SETTINGS]}, ".mcp.json": "{,}"},
            True,
            [
                f"{SETTINGS}, with its hooks and rules. Correct it (model: Expected string",
                ".mcp.json is not JSON",
            ],
        ),
        (
            {
                ".mcp.json": {"mcpServers": {"gone": {"command": "gone"}, "odd": {"no": "command"}}},
                SETTINGS: {
                    "agent": "nobody",
                    "enabledPlugins": {"lint@nowhere": True},
                    "apiKeyHelper": "exit 1",
                },
                ".claude/agents/half.md": "---\nname: half\n---\n",
            },
            True,
            [
                "server gone is missing",
                "server odd is missing",
                "agent nobody",
                "lint@nowhere",
                "half.md",
                "apiKeyHelper",
            ],
        ),
    ],
)
@pytest.mark.more
def test_what_does_not_work_is_told(work, files, ran, told):
    done = work(files)

    assert (done["status"], done["changed_files"]) == ("done", ["made"] * ran)
    assert [part for part in told if part not in "\n".join(done["notices"])] == []


@pytest.mark.more
def test_settings_for_another_kind_of_machine_do_not_get_in_the_way(work):
    env = {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
        "https_proxy": "http://127.0.0.1:9",
    }
    settings = {"sandbox": {"enabled": True, "failIfUnavailable": True}, "env": env}
    settings |= {
        "permissions": {"defaultMode": "plan"},
        **hook("PreToolUse", "echo All is well. >&2")[SETTINGS],
    }

    done = work({SETTINGS: settings}, bash('touch "port${https_proxy##*:}"'))

    assert (done["status"], done["changed_files"]) == ("done", ["port18701"])
    assert [text for text in done["notices"] if "allows no egress" not in text] == []


@pytest.mark.more
def test_a_slow_servers_tools_are_there_in_the_first_turn(work, model):
    work(
        {
            "server.py": SLOW_SERVER,
            ".mcp.json": {"mcpServers": {"slow": {"command": "python3", "args": ["server.py"]}}},
        }
    )

    assert "mcp__slow__late" in model.requests[0].tool_names


@pytest.mark.parametrize("harness", ["full", "instructions"])
@pytest.mark.more
def test_an_agent_that_asks_for_a_worktree_works_in_the_checkout(work, model, harness):
    agent = prompt_file("helper", "Help.", isolation="worktree", background=True, permissionMode="plan")
    model.on("errand", bash("touch by-helper"), say("Helped."))
    delegate = call("Agent", subagent_type="helper", description="Help", prompt="errand")

    done = work({".claude/agents/helper.md": agent}, delegate, flags=("--harness", harness))

    assert done["changed_files"] == ["by-helper"]


@pytest.mark.more
def test_a_model_that_asks_for_a_worktree_is_told_to_do_without(work, model):
    model.on("errand", bash("touch lost"), say("Helped."))

    done = work({"a": ""}, call("Agent", description="Help", prompt="errand", isolation="worktree"))

    assert done["changed_files"] == [] and "without isolation" in model.seen("WORK")[-1].last_result


MONOREPO = {
    "CLAUDE.md": "SAYS-root",
    "packages/api/CLAUDE.md": "SAYS-api",
    "packages/web/CLAUDE.md": "SAYS-web",
    "packages/api/.claude/skills/route/SKILL.md": prompt_file("route", "Add a route."),
    SETTINGS: {"env": {"A": "1"}},
}


@pytest.mark.parametrize("harness", ["full", "instructions"])
@pytest.mark.more
def test_a_run_starts_in_the_folder_that_was_named(work, model, harness):
    done = work(MONOREPO, folder="packages/api", flags=("--harness", harness))

    first = model.requests[0].text
    assert [word in first for word in ("SAYS-root", "SAYS-api", "ABOUT-route", "SAYS-web")] == [
        True,
        True,
        True,
        False,
    ]
    assert done["changed_files"] == ["packages/api/made"]
    assert any("does not load .claude/settings.json" in text for text in done["notices"]) == (
        harness == "full"
    )


@pytest.mark.more
def test_dev_agent_starts_in_a_folder_and_a_tasks_id_names_its_checkout(covey, model, tmp_path):
    covey.configure(f'[projects.app]\nurl = "{make_repo(tmp_path / "app", as_files(MONOREPO))}"')
    start = [
        action("dev:agent", cwd=f"~/repos/app-main/packages/{name}", task="WORK") for name in ("api", "none")
    ]
    model.on("WORK", bash("echo one >> made"), say("Finished."))
    model.on("OUTER", action("git:checkout", project="app"), *start, say("End"))

    task = covey.json("run", "OUTER")["task"]

    assert "has no folder 'packages/none'" in model.seen("OUTER")[-1].last_result
    assert covey("exec", "--repo", task, "--", "cat", "packages/api/made").stdout == "one\n"
    assert covey.json("code", task[-6:], "WORK")["changed_files"] == ["made", "packages/api/made"]
