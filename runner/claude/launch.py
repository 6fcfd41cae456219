"""How Claude Code is started, for both kinds of run. tests/claude/README.md has the facts behind it."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from runner.base.errors import UsageError
from runner.claude.home import CONFIG, keep_transcript, remove_dot_files, remove_start_up_files, reset_config
from runner.claude.instructions import Copy, Instructions, gather
from runner.claude.pitfalls import Pitfalls, find_pitfalls
from runner.claude.terminal import TERMINAL_ENV, TERMINAL_SETTINGS, Terminal, answered_dialogs
from runner.config.provider import Tier
from runner.config.reserved import WAYS_OUT
from runner.policy.tables import Harness
from runner.wall.spec import FILES_DIR, HOME, MANAGED_DIR

CONFIG_DIR = f"{HOME}/{CONFIG}"
MANAGED_SETTINGS = f"{MANAGED_DIR}/managed-settings.json"
_MANAGED_AGENTS = f"{MANAGED_DIR}/.claude/agents"
# By its whole path, since a sub-run's PATH holds a directory of the home.
_CLAUDE = "/usr/local/bin/claude"
_FRAME = f"{FILES_DIR}/frame.md"

# Only the run's own time limit should end a call. A week still fits JavaScript's 32-bit timers.
_PATIENCE_SECONDS = 7 * 24 * 3600
_PATIENCE_MS = _PATIENCE_SECONDS * 1000

_WAIT_FOR_A_PERSON = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode")
_WITHHELD_TOOLS = (
    # These go on after the result.
    *("CronCreate", "CronDelete", "CronList", "Monitor", "ScheduleWakeup", "Workflow"),
    # These move the work out of the tree that the change lists describe.
    *("EnterWorktree", "ExitWorktree"),
)
_NO_BACKGROUND = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "CLAUDE_CODE_DISABLE_CRON": "1"}
# The gateway decides how long to wait. A request that Claude Code gave up would be billed, and so its repeat.
_PATIENT = {
    "API_TIMEOUT_MS": str(_PATIENCE_MS),
    "API_FORCE_IDLE_TIMEOUT": "0",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": "1800000",
    "CLAUDE_CODE_RETRY_WATCHDOG": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
}
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_NO_WORKTREE = {
    "type": "command",
    "command": "/bin/sh",
    "args": [
        "-c",
        "echo Work outside the checkout would be lost. Do it here, without isolation. >&2; exit 1",
    ],
}
# In this mode Claude Code drops a settings file with a fault, hooks and all, and says so only when asked.
_ASK_FOR_SETTINGS = (
    b'{"type":"control_request","request_id":"settings","request":{"subtype":"get_settings"}}\n'
)
_NOTHING_EXECUTABLE = {
    "allowManagedHooksOnly": True,
    "disableSkillShellExecution": True,
    "strictKnownMarketplaces": [],
}


@dataclass(frozen=True)
class Conversation:
    prompt: str
    frame: str
    """Added to the system prompt."""
    max_turns: int
    session: str
    """A UUID that the runner picks. Empty where a person starts Claude Code, in a shell."""
    resume: bool = False
    model: str | None = None
    recap: str = ""
    """Goes before the prompt where there turns out to be no conversation to resume."""
    terminal: Terminal | None = None
    """Where a person types the prompts, at Claude Code's own terminal. No turn limit holds there."""


@dataclass(frozen=True)
class Launch:
    argv: tuple[str, ...]
    env: dict[str, str]
    files: dict[str, bytes]
    stdin: bytes
    mount_points: tuple[str, ...]
    """Children of the home that must be real directories."""
    pitfalls: Pitfalls = field(default_factory=Pitfalls)
    resumes: bool = False
    """Whether there was a conversation to go on with."""
    harness: Harness = "full"
    """How much of a repository's harness loads. A `claude` under `covey exec` is under no mode."""
    executables: tuple[str, ...] = ()


def base_env() -> dict[str, str]:
    """For any Claude Code in a sandbox, also one that a command starts."""
    return {
        **_NO_BACKGROUND,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        **_PATIENT,
        "BASH_DEFAULT_TIMEOUT_MS": str(3600 * 1000),
        "BASH_MAX_TIMEOUT_MS": str(_PATIENCE_MS),
        "MCP_TOOL_TIMEOUT": str(_PATIENCE_MS),
        "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(_PATIENCE_MS),
    }


def alias_env(aliases: Mapping[Tier, str], default: str | None) -> dict[str, str]:
    env = {f"ANTHROPIC_DEFAULT_{tier.upper()}_MODEL": model for tier, model in aliases.items()}
    return env | ({"ANTHROPIC_DEFAULT_MODEL": default} if default else {})


def launch(
    conversation: Conversation,
    *,
    work_dir: str,
    home: Path,
    checkout: Path | None,
    harness: Harness,
    folder: str = "",
    action_url: str | None = None,
    hook_url: str | None = None,
    web_search: bool = False,
) -> Launch:
    """Ready the home and say what to run. It blocks. A run without a checkout is an outer run.

    `folder` is the path from the checkout's top to `work_dir`.
    """
    _check(conversation)
    harness = harness if checkout else "none"
    start = PurePosixPath(work_dir)
    way = [str(path) for path in reversed([start, *start.parents[: len(PurePosixPath(folder).parts)]])]
    instructions = gather(checkout, folder) if checkout and harness == "instructions" else Instructions()
    is_attended = conversation.terminal is not None
    reset_config(home, {**instructions.copies, **_state(harness, way, is_attended)})
    if not checkout:
        remove_dot_files(home)
    elif harness != "full":
        remove_start_up_files(home)
    # A session that is not resumed has a new id, so it has no transcript.
    resume = conversation.resume and keep_transcript(home, conversation.session)
    prompt = "\n\n".join(filter(None, ["" if resume else conversation.recap, conversation.prompt]))

    # A person writes the prompts, so only the frame can hold a recap.
    frame = "\n\n".join(filter(None, [conversation.frame, prompt * is_attended, instructions.text]))
    managed = _managed_settings(harness, hook_url, is_attended)
    files = {_FRAME: frame.encode(errors="replace"), MANAGED_SETTINGS: managed}
    env = {**base_env(), "CLAUDE_CONFIG_DIR": CONFIG_DIR, "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
    env |= TERMINAL_ENV if is_attended else {}
    found = find_pitfalls(checkout, folder) if checkout and harness == "full" else Pitfalls()
    # A managed agent takes the place of the project's agent of the same name.
    files |= {f"{_MANAGED_AGENTS}/{number}.md": agent for number, agent in enumerate(found.agents)}
    if harness == "full":
        # Otherwise a marketplace's plugins are installed in the background, too late for this run.
        env |= {
            "CLAUDE_CODE_SYNC_PLUGIN_INSTALL": "1",
            "CLAUDE_CODE_SYNC_PLUGIN_INSTALL_TIMEOUT_MS": "120000",
            # Within the time that the runner lets Claude Code live on after its result.
            "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS": "8000",
        }
    if harness == "instructions":
        env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        # The copies load only with the user's settings, which are read again whenever they change.
        files[f"{CONFIG_DIR}/settings.json"] = b"{}"
    if hook_url:
        # The host decides how often a stop is blocked.
        env["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"] = str(conversation.max_turns + 1)
    argv = (
        *_argv(conversation, resume, web_search),
        *_harness_flags(harness, way, is_attended),
        *_action_flags(action_url),
    )
    stdin = (_ASK_FOR_SETTINGS if harness == "full" else b"") + user_message(prompt)
    return Launch(argv, env, files, stdin, (CONFIG,), found, resume, harness)


def _check(conversation: Conversation) -> None:
    if conversation.terminal and not conversation.session:
        return
    if not (conversation.prompt.strip() or conversation.terminal):
        raise UsageError("The task is empty. Say what is to be done.")
    if conversation.max_turns < 1:
        raise UsageError(f"The turn limit is {conversation.max_turns}. Give one of at least 1.")
    # It becomes a file name in the home.
    uuid.UUID(conversation.session)


def _argv(conversation: Conversation, resume: bool, web_search: bool) -> list[str]:
    """Each value is joined to its flag, so that none can be taken for a flag."""
    unattended = [
        "--print",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--verbose",
        "--permission-prompts=none",
        f"--max-turns={conversation.max_turns}",
    ]
    withheld = [*(() if conversation.terminal else _WAIT_FOR_A_PERSON), *_WITHHELD_TOOLS]
    withheld += [] if web_search else ["WebSearch"]
    session = f"--{'resume' if resume else 'session-id'}={conversation.session}"
    return [
        _CLAUDE,
        *([] if conversation.terminal else unattended),
        "--dangerously-skip-permissions",
        f"--disallowed-tools={','.join(withheld)}",
        f"--append-system-prompt-file={_FRAME}",
        "--system-prompt-snapshot=off",
        *([session] if conversation.session else []),
        *([f"--model={conversation.model}"] if conversation.model else []),
    ]


def _harness_flags(harness: Harness, way: list[str], is_attended: bool) -> list[str]:
    if harness == "full":
        return [] if is_attended else ["--include-hook-events"]
    if harness == "instructions":
        return ["--strict-mcp-config", "--setting-sources=user", *(f"--add-dir={path}" for path in way)]
    return ["--strict-mcp-config", "--setting-sources="]


def _action_flags(url: str | None) -> list[str]:
    server = {"type": "http", "url": url, "timeout": _PATIENCE_MS, "alwaysLoad": True}
    return [f"--mcp-config={json.dumps({'mcpServers': {'covey': server}})}"] if url else []


def _state(harness: Harness, way: list[str], is_attended: bool) -> dict[PurePosixPath, Copy]:
    """Plugins, and an agent's own hooks and MCP servers, load only in a trusted workspace.

    A terminal opens in no other. The bans of the tighter modes hold there too.
    """
    trust = {"projects": {path: {"hasTrustDialogAccepted": True} for path in way}}
    state = json.dumps(answered_dialogs(way) if is_attended else trust)
    return {PurePosixPath(".claude.json"): Copy(state.encode())} if is_attended or harness == "full" else {}


def _managed_settings(harness: Harness, hook_url: str | None, is_attended: bool) -> bytes:
    """These outrank all other settings, and nothing in the container can write them."""
    # The container is the sandbox. Claude Code's own cannot start inside it.
    settings: dict[str, Any] = {"sandbox": {"enabled": False}}
    # WebFetch would first ask Anthropic about the host, which the proxy refuses.
    settings["skipWebFetchPreflight"] = True
    # A repository's `env` may name its company's proxy or cloud, which only the host can reach.
    settings["env"] = (
        _NO_BACKGROUND | _PATIENT | WAYS_OUT | {f"CLAUDE_CODE_USE_{name}": "0" for name in _CLOUDS}
    )
    settings["hooks"] = {"WorktreeCreate": [{"hooks": [_NO_WORKTREE]}]}
    if harness != "full":
        settings |= _NOTHING_EXECUTABLE
    if is_attended:
        settings |= TERMINAL_SETTINGS
    if hook_url:
        settings["hooks"] |= {"Stop": _hook(f"{hook_url}/stop"), "PostToolUse": _hook(f"{hook_url}/tool")}
    return json.dumps(settings).encode()


def _hook(url: str) -> list[dict[str, Any]]:
    """With `args` no shell is involved, and `-q` keeps curl from reading a .curlrc."""
    args = [
        "-q",
        "-fsS",
        "--noproxy",
        "*",
        "-H",
        "Content-Type: application/json",
        "--data-binary",
        "@-",
        url,
    ]
    hook = {"type": "command", "command": "/usr/bin/curl", "args": args, "timeout": _PATIENCE_SECONDS}
    return [{"hooks": [hook]}]


def user_message(prompt: str) -> bytes:
    """Claude Code looks for a /command and for @paths in a message's last block alone."""
    texts = [prompt.encode(errors="replace").decode()]
    if prompt.lstrip("\ufeff").lstrip().startswith("/") or "@" in prompt:
        texts.append("(End of the message.)")
    message = {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}
    return json.dumps({"type": "user", "message": message}).encode() + b"\n"
