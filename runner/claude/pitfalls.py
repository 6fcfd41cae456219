"""Finds what Claude Code would pass over in silence in a repository, or would do wrong in a checkout."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from runner.base.text import one_line
from runner.claude.frontmatter import fields
from runner.claude.tree import Tree

_MAX_AGENTS = 100


@dataclass
class Pitfalls:
    notes: list[str] = field(default_factory=list)
    servers: set[str] = field(default_factory=set)
    """The names in .mcp.json."""
    agents: list[bytes] = field(default_factory=list)
    """Those that ask for a worktree, without that line."""


def find_pitfalls(checkout: Path, folder: str) -> Pitfalls:
    """`folder` is where the run starts."""
    tree, found, start = Tree(checkout), Pitfalls(), PurePosixPath(folder)
    for place in (start, *start.parents):
        with suppress(OSError):
            _read_servers(found, place / ".mcp.json", tree.text(place / ".mcp.json"))
        with suppress(OSError):
            for entry in tree.walk(place / ".claude/agents"):
                if entry.path.suffix == ".md" and not entry.problem:
                    _read_agent(found, entry.path, tree.read(entry.path))
        with suppress(OSError):
            if place != start and tree.read(settings := place / ".claude/settings.json"):
                found.notes.append(
                    f"The run starts in {one_line(folder)}, where Claude Code does not load {settings}, "
                    "so the hooks and rules there do not apply. Start at the top to have them."
                )
    return found


def in_place(agent: bytes) -> bytes:
    """An agent's file without `isolation`. What it did in a worktree would be missing from the changes."""
    lines = agent.splitlines(keepends=True)
    for entry in reversed(fields(agent.decode("utf-8-sig", errors="replace"))):
        if entry.key == "isolation":
            del lines[entry.line - 1]
    return b"".join(lines)


def _read_servers(found: Pitfalls, path: PurePosixPath, text: str) -> None:
    try:
        found.servers |= json.loads(text)["mcpServers"].keys()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        found.notes.append(f'{path} is not JSON with an object "mcpServers", so its servers may be missing.')


def lacking_field(agent: bytes) -> str | None:
    """One without which Claude Code passes over this agent. A file with no front matter is none."""
    keys = {entry.key for entry in fields(agent.decode("utf-8-sig", errors="replace"))}
    return min({"name", "description"} - keys, default=None) if keys else None


def _read_agent(found: Pitfalls, path: PurePosixPath, content: bytes) -> None:
    if lacking := lacking_field(content):
        found.notes.append(f"The agent in {one_line(str(path))} is not loaded: it has no `{lacking}`.")
    elif (changed := in_place(content)) != content and len(found.agents) < _MAX_AGENTS:
        found.agents.append(changed)
