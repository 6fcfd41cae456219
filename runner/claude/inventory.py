"""Lists what a repository would have Claude Code run. It reads files and runs nothing.

When in doubt it lists: a setting that it does not know, and a file that it cannot read or parse.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from runner.claude import frontmatter
from runner.claude.located import Node, parse
from runner.claude.tree import Tree

_Found = Iterator[tuple[str, int, str]]
"""Kind, line and command."""
_Reader = Callable[[str], _Found]

MAX_PER_FILE = 1000

_KINDS = {
    **dict.fromkeys(["mcpServers", "mcp-servers", "mcp_servers"], "mcp_server"),
    **dict.fromkeys(
        ["enabledPlugins", "extraKnownMarketplaces", "additionalMarketplaces", "plugins", "modules"], "plugin"
    ),
    **dict.fromkeys(
        ["apiKeyHelper", "otelHeadersHelper", "customHeadersHelper", "proxyAuthHelper"], "helper"
    ),
    **dict.fromkeys(["awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "processWrapper"], "helper"),
    **dict.fromkeys(["statusLine", "subagentStatusLine", "fileSuggestion"], "helper"),
    "hooks": "hook",
    "env": "env",
    "lspServers": "lsp_server",
    "monitors": "monitor",
}
_INERT_KEYS = {
    *("$schema", "permissions", "model", "effortLevel", "alwaysThinkingEnabled", "outputStyle", "language"),
    *("attribution", "includeCoAuthoredBy", "cleanupPeriodDays", "respectGitignore", "disableAllHooks"),
    *("enableAllProjectMcpServers", "enabledMcpjsonServers", "disabledMcpjsonServers"),
    *("name", "version", "description", "author", "owner", "homepage", "repository", "license", "keywords"),
}
_SHELL = re.compile(r"```!\s*+(?P<fenced>.*?)(?:```|\Z)|(?<![\w`])!`(?P<inline>[^`]++)`", re.DOTALL)


@dataclass(frozen=True)
class Executable:
    kind: str
    """hook, mcp_server, lsp_server, monitor, helper, env, shell, plugin, workflow, setting,
    environment or unreadable."""
    file: str
    line: int
    command: str
    """For `unreadable`, the reason."""


def scan_harness(tree: Path) -> list[Executable]:
    source = Tree(tree)
    entries = list(source.walk())
    plugins = {entry.path.parent.parent for entry in entries if entry.path.parent.name == ".claude-plugin"}
    found = []
    for entry in entries:
        if entry.problem:
            found.append(Executable("unreadable", str(entry.path), 1, entry.problem))
        elif reader := _reader(entry.path, plugins):
            found += _scan(source, entry.path, reader)
        elif ".claude" in entry.path.parts or entry.path.name in ("CLAUDE.md", "AGENTS.md", ".claude-plugin"):
            found += _stray_link(source, entry.path)
    return sorted(found, key=lambda item: (item.file, item.line))


def _reader(path: PurePosixPath, plugins: set[PurePosixPath]) -> _Reader | None:
    name, parts = path.name, path.parts
    folder = parts[-2] if len(parts) > 1 else ""
    if name == ".mcp.json":
        return lambda text: _servers("mcp_server", parse(text))
    if name == ".lsp.json":
        return lambda text: _servers("lsp_server", parse(text))
    if folder == ".claude" and name in ("settings.json", "settings.local.json"):
        return _settings
    if folder == ".claude-plugin" and name.endswith(".json"):
        return _manifest
    if (folder, name) == ("hooks", "hooks.json"):
        return _settings
    if (folder, name) == ("monitors", "monitors.json"):
        return lambda text: _setting(parse(f'{{"monitors": {text}}}').children[0])
    if "/.claude/workflows/" in f"/{path}":
        return lambda _: iter([("workflow", 1, "a script that the model can start")])
    holds_prompts = name.lower().endswith(".md") and {"agents", "skills", "commands"}.intersection(parts)
    if name.lower() == "skill.md" or (holds_prompts and (".claude" in parts or plugins & set(path.parents))):
        return _prompt_file
    return None


def _scan(source: Tree, path: PurePosixPath, reader: _Reader) -> Iterator[Executable]:
    try:
        for count, (kind, line, command) in enumerate(reader(source.text(path))):
            if count == MAX_PER_FILE:
                raise ValueError(f"More than {MAX_PER_FILE} entries: the rest is not listed")
            yield Executable(kind, str(path), line, command)
    except OSError as error:
        yield Executable("unreadable", str(path), 1, error.strerror or str(error))
    except ValueError as error:
        yield Executable("unreadable", str(path), getattr(error, "lineno", 1), str(error))


def _stray_link(source: Tree, path: PurePosixPath) -> Iterator[Executable]:
    """In the container, a link that we do not follow may lead to anything."""
    try:
        source.resolve(path)
    except OSError as error:
        yield Executable("unreadable", str(path), 1, error.strerror or str(error))


def _settings(text: str) -> _Found:
    for node in parse(text).children if text.strip() else ():
        yield from _setting(node)


def _manifest(text: str) -> _Found:
    yield "plugin", 1, " ".join(node.text for node in parse(text).children if node.key == "name")
    yield from _settings(text)


def _setting(node: Node) -> _Found:
    kind = _KINDS.get(node.key, "setting")
    if node.key in _INERT_KEYS:
        return
    if kind == "env" and node.children:
        yield from ((kind, child.line, f"{child.key}={_flat(child)}") for child in node.children)
    elif kind == "hook" and node.children:
        yield from (found for event in node.children for found in _hooks(event))
    elif kind in ("mcp_server", "lsp_server") and node.children:
        yield from _servers(kind, node)
    elif kind in ("plugin", "monitor") and node.children:
        yield from ((kind, child.line, _labelled(child.key, _command(child))) for child in node.children)
    elif node.text or node.children:
        yield kind, node.line, _labelled(node.key, _command(node))


def _hooks(event: Node) -> _Found:
    groups = [node for group in event.children for node in group.children if node.key == "hooks"]
    for hook in [hook for group in groups for hook in group.children] or event.children or [event]:
        yield "hook", _line(hook), _labelled(event.key, _command(hook))


def _servers(kind: str, parent: Node) -> _Found:
    for server in parent.children:
        if server.key == "mcpServers":
            yield from _servers(kind, server)
        elif server.key != "$schema":
            yield kind, _line(server), _labelled(server.key, _command(server))


def _line(node: Node) -> int:
    return next((child.line for child in node.children if child.key in ("command", "url")), node.line)


def _command(node: Node) -> str:
    """The command line or URL first, and then all else, since `env` or a helper can change what runs."""
    main = [_flat(child) for child in node.children if child.key in ("command", "url")]
    if not main:
        return _flat(node)
    args = [
        shlex.quote(_flat(arg)) for child in node.children if child.key == "args" for arg in child.children
    ]
    rest = [
        child for child in node.children if child.key not in ("command", "url", "args", "type", "timeout")
    ]
    return " ".join([*main, *args, *(f"[{child.key}: {_flat(child)}]" for child in rest)])


def _flat(node: Node) -> str:
    parts = (f"{child.key}={_flat(child)}" if child.key else _flat(child) for child in node.children)
    return node.text or " ".join(parts)


def _labelled(label: str, command: str) -> str:
    return f"{label}: {command}" if label else command


def _prompt_file(text: str) -> _Found:
    for field in frontmatter.fields(text):
        if field.key is None:
            yield "unreadable", field.line, f"Front matter that is not a plain `key: value`: {field.text}"
        elif field.key in _KINDS:
            yield _KINDS[field.key], field.line, field.text
    for match in _SHELL.finditer(text):
        yield "shell", text.count("\n", 0, match.start()) + 1, (match["inline"] or match["fenced"]).strip()
