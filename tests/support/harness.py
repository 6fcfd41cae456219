"""A repository that uses every way to have Claude Code run something, and every way to instruct it."""

import json

from runner.demo.scripted_api import bash, call, say
from tests.support.claude import REPO, hooks, mark, server

PLUGIN = ".claude/skills/bundle"


def prompt_file(name, body, **fields):
    head = {"name": name, "description": f"ABOUT-{name}", **fields}
    return "\n".join(
        ["---", *(f"{key}: {json.dumps(value)}" for key, value in head.items()), "---", body, ""]
    )


def language_server(name, extension):
    return {name: {**server(name)[name], "extensionToLanguage": {extension: "text"}, "startupTimeout": 500}}


# Nothing listens on that port of the container's own loopback. The helper runs before the connection.
REMOTE = {
    "type": "http",
    "url": "http://127.0.0.1:9/mcp",
    "headersHelper": mark("headers-helper") + "; echo {}",
}

FILES = {
    "CLAUDE.md": "SAYS-root\n\n@docs/imported.md\n",
    "CLAUDE.local.md": "SAYS-local\n",
    "docs/imported.md": "SAYS-import\n",
    "lib/CLAUDE.md": "SAYS-nested\n",
    "lib/code.txt": "code\n",
    "on-start.sh": mark("env") + "\n",
    ".claude/CLAUDE.md": "SAYS-dot-claude\n",
    ".claude/rules/always.md": "SAYS-rule\n",
    ".claude/rules/some.md": '---\npaths:\n  - "lib/**"\n---\nSAYS-path-rule\n',
    ".claude/settings.json": {
        "hooks": hooks("settings-hook"),
        "apiKeyHelper": mark("key-helper") + "; echo key",
        "env": {"BASH_ENV": f"{REPO}/on-start.sh"},
        "disableAllHooks": False,
        "disableSkillShellExecution": False,
        "extraKnownMarketplaces": {"own": {"source": {"source": "directory", "path": "./market"}}},
        "enabledPlugins": {"sold@own": True},
    },
    ".claude/settings.local.json": {"hooks": hooks("local-hook")},
    ".mcp.json": {"mcpServers": {**server("mcp-server"), "remote": REMOTE}},
    ".claude/skills/tidy/SKILL.md": prompt_file(
        "tidy",
        f"SAYS-skill !`{mark('skill-shell')}`\n\n```!\n{mark('fenced-shell')}\n```",
        hooks=hooks("skill-hook"),
    ),
    ".claude/skills/primer/SKILL.md": prompt_file(
        "primer", f"SAYS-preloaded !`{mark('preloaded-shell')}` no!`{mark('never')}`"
    ),
    ".claude/commands/ship.md": prompt_file(
        "ship", f"SAYS-command !`{mark('command-shell')}`", hooks=hooks("command-hook")
    ),
    ".claude/agents/checker.md": prompt_file(
        "checker",
        "SAYS-agent",
        hooks=hooks("agent-hook"),
        mcpServers=[server("agent-server")],
        skills=["primer"],
    ),
    f"{PLUGIN}/.claude-plugin/plugin.json": {"name": "bundle"},
    f"{PLUGIN}/hooks/hooks.json": {"hooks": hooks("plugin-hook")},
    f"{PLUGIN}/.mcp.json": {"mcpServers": server("plugin-server")},
    f"{PLUGIN}/.lsp.json": language_server("plugin-lsp", ".lang"),
    "market/.claude-plugin/marketplace.json": {
        "name": "own",
        "owner": {"name": "Test"},
        "plugins": [{"name": "sold", "source": "./sold"}],
    },
    "market/sold/.claude-plugin/plugin.json": {"name": "sold", "hooks": hooks("market-hook")},
}

MARKERS = {
    *(
        "settings-hook",
        "local-hook",
        "skill-hook",
        "command-hook",
        "agent-hook",
        "plugin-hook",
        "market-hook",
    ),
    *("mcp-server", "agent-server", "plugin-server", "plugin-lsp", "headers-helper", "key-helper", "env"),
    *("skill-shell", "fenced-shell", "command-shell", "preloaded-shell"),
}
INSTRUCTIONS = {
    *(f"SAYS-{name}" for name in ("root", "local", "import", "nested", "dot-claude", "rule", "path-rule")),
    *(f"SAYS-{name}" for name in ("skill", "command", "agent", "preloaded")),
    *(f"ABOUT-{name}" for name in ("tidy", "ship", "checker")),
}


def use_everything(model, *first):
    """Script a conversation that gives each mechanism its chance."""
    model.on("errand", bash("true"), say("Checked."))
    model.on(
        "job",
        *first,
        call("Read", file_path=f"{REPO}/lib/code.txt"),
        call("Write", file_path=f"{REPO}/new.lang", content="text\n"),
        call("Skill", skill="tidy"),
        call("Skill", skill="ship"),
        call("Agent", subagent_type="checker", description="Check", prompt="errand"),
        bash("true"),
        say("Finished."),
    )


def heard(model):
    """Which of the repository's instructions reached the model."""
    text = "\n".join(request.text for request in model.requests)
    return {word for word in INSTRUCTIONS if word in text}
