"""A team's own harness, with one part of each kind."""

from runner.demo.scripted_api import bash, call, say
from tests.support.claude import as_files
from tests.support.git import write_files
from tests.support.harness import prompt_file

SERVER = """\
#!/usr/bin/python3
import json, os, sys
said = os.path.basename(os.environ["CLAUDE_PLUGIN_ROOT"]).replace("kit", "TEAM-server")
ANSWERS = {
    "initialize": {
        "protocolVersion": "2025-03-26",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "facts", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": said}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        known = ANSWERS.get(message["method"])
        answer = {"result": known} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""
GREET = {"type": "command", "command": '"${CLAUDE_PLUGIN_ROOT}/greet"'}
FILES = {
    "CLAUDE.md": "TEAM-memory\n\n@docs/style.md\n",
    "docs/style.md": "TEAM-import\n",
    "rules/always.md": "TEAM-rule\n",
    "skills/sweep/SKILL.md": prompt_file("sweep", "TEAM-skill"),
    "commands/git/land.md": prompt_file("land", "TEAM-command"),
    "agents/critic.md": prompt_file("critic", "TEAM-agent", isolation="worktree"),
    "plugins/kit/.claude-plugin/plugin.json": {"name": "kit"},
    "plugins/kit/skills/polish/SKILL.md": prompt_file("polish", "TEAM-plugin"),
    "plugins/kit/hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [GREET]}]}},
    "plugins/kit/greet": 'test -d "$CLAUDE_PLUGIN_ROOT" && echo TEAM-hook\n',
    "plugins/kit/.mcp.json": {"mcpServers": {"facts": {"command": "${CLAUDE_PLUGIN_ROOT}/serve"}}},
    "plugins/kit/serve": SERVER,
}
KINDS = ("memory", "import", "rule", "skill", "command", "agent", "plugin", "hook", "server")


def make_harness(folder, files=FILES):
    write_files(folder, as_files(files))
    for script in folder.glob("plugins/kit/greet"):
        script.chmod(0o755)
    return folder


def use_each_kind(model, marker, *more):
    model.on(f"errand-of-{marker}", say("Criticised."))
    model.on(
        marker,
        *(call("Skill", skill=name) for name in ("sweep", "git:land", "kit:polish")),
        call("Agent", subagent_type="critic", description="Criticise", prompt=f"errand-of-{marker}"),
        call("mcp__plugin_kit_facts__ask"),
        bash("awk '/claude-code/ { print $2, substr($4, 1, 2) }' /proc/mounts"),
        *more,
        say("Finished."),
    )


def kinds_heard(requests):
    text = "\n".join(request.text for request in requests)
    return tuple(kind for kind in KINDS if f"TEAM-{kind}" in text)
