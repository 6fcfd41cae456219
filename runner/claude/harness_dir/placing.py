"""Gives one run a team's harness, as Claude Code's managed files: those load in every harness mode.

They also win over a project's, so a part whose name the project uses is left out.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from runner.claude.frontmatter import fields
from runner.claude.harness_dir.contents import Contents
from runner.claude.harness_dir.plugins import MANIFEST, hooks_of, json_object, plugin_name, servers_of
from runner.claude.instructions import Copy
from runner.claude.launch import Launch
from runner.claude.shapes import Line, as_object
from runner.claude.tree import Tree
from runner.wall.spec import MANAGED_DIR

_PREFACE = "These are the team's rules for all projects. Where a project's own rules differ, follow those."
_PARTS = f"{MANAGED_DIR}/.claude"
_SETTINGS = f"{MANAGED_DIR}/managed-settings.d/plugins.json"
_SERVERS = f"{MANAGED_DIR}/plugin-servers.json"

Name = tuple[str, str]
"""A kind of part, and what it is called."""


def with_harness(start: Launch, contents: Contents, checkout: Path | None, folder: str) -> tuple[Launch, str]:
    """Also gives the digest of what was added. `folder` is where in the checkout the run starts."""
    theirs = set(_projects_names(checkout, folder, start)) if checkout and contents.parts else set()
    parts = {
        place: files
        for place, files in contents.parts.items()
        if theirs.isdisjoint(_names(place, _bytes(files)))
    }
    copies = {_inside(place, name): copy for place, files in parts.items() for name, copy in files.items()}
    if contents.memory or any(place.parts[0] == "rules" for place in parts):
        copies[f"{MANAGED_DIR}/CLAUDE.md"] = Copy(f"{_PREFACE}\n\n{contents.memory}\n".encode())
    copies = {path: _with_new_paths(path, copy, parts) for path, copy in copies.items()}
    plugins = {_inside(place): _bytes(files) for place, files in parts.items() if place.parts[0] == "plugins"}
    start = replace(
        start,
        files={path: copy.content for path, copy in copies.items()} | start.files,
        executables=(*start.executables, *(path for path, copy in copies.items() if copy.executable)),
    )
    if checkout and plugins and start.harness == "full":
        notes = [*start.pitfalls.notes, *_switched_off(_projects_settings(checkout, folder), plugins)]
        start = replace(start, pitfalls=replace(start.pitfalls, notes=notes))
    return _with_plugins(start, plugins) if plugins else start, _digest(copies)


def _inside(place: PurePosixPath, name: str = "") -> str:
    if place.parts[0] == "plugins":  # Their paths go into a list, and into commands.
        place = place.with_name(re.sub(r"[^\w.-]", "-", place.name))
    elif place.parts[0] == "agents":  # Apart from the project's agents that the runner has rewritten.
        place = PurePosixPath("agents/team", *place.parts[1:])
    return str(_PARTS / place / name)


def _bytes(files: Mapping[str, Copy]) -> dict[str, bytes]:
    return {name: copy.content for name, copy in files.items()}


def _with_new_paths(path: str, copy: Copy, parts: Mapping[PurePosixPath, object]) -> Copy:
    """A skill from ~/.claude often names its scripts by their path there."""

    def moved(found: re.Match[bytes]) -> bytes:
        place = PurePosixPath(found[1].decode())
        return _inside(place).encode() if place in parts else found[0]

    if not path.endswith(".md"):
        return copy
    return replace(copy, content=re.sub(rb"(?:~|\$HOME)/\.claude/(skills/[\w-]+)", moved, copy.content))


def _digest(copies: Mapping[str, Copy]) -> str:
    rows = [[path, one.executable, hashlib.sha256(one.content).hexdigest()] for path, one in copies.items()]
    return "sha256:" + hashlib.sha256(json.dumps(sorted(rows)).encode()).hexdigest()


def _with_plugins(start: Launch, plugins: Mapping[str, Mapping[str, bytes]]) -> Launch:
    """A mode that bans a repository's hooks and servers bans every plugin's, so these are stated again."""
    hooks: dict[str, list[Line]] = {}
    servers: dict[str, Line] = {}
    for root, files in plugins.items() if start.harness != "full" else ():
        for event, group in hooks_of(root, files):
            hooks.setdefault(event, []).append(group)
        servers |= servers_of(root, plugin_name(os.path.basename(root), files), files)
    settings = {"env": {"CLAUDE_CODE_PLUGIN_DIRS": ":".join(plugins)}, "hooks": hooks}
    start = replace(start, files=start.files | {_SETTINGS: json.dumps(settings).encode()})
    if servers:
        files = start.files | {_SERVERS: json.dumps({"mcpServers": servers}).encode()}
        start = replace(start, files=files, argv=(*start.argv, f"--mcp-config={_SERVERS}"))
    return start


def _projects_settings(checkout: Path, folder: str) -> Line:
    """The local file wins, key by key and plugin by plugin."""
    merged: Line = {}
    for name in ("settings.json", "settings.local.json"):
        with suppress(OSError):
            stated = json_object(Tree(checkout).read(PurePosixPath(folder, ".claude", name)))
            switches = as_object(merged.get("enabledPlugins")) | as_object(stated.get("enabledPlugins"))
            merged |= stated | {"enabledPlugins": switches}
    return merged


def _switched_off(settings: Line, plugins: Mapping[str, Mapping[str, bytes]]) -> Iterator[str]:
    """The project's rules win, and Claude Code obeys these without a word."""
    for root, files in plugins.items():
        name = plugin_name(os.path.basename(root), files)
        plugin = f"the plugin {name} of the harness_dir"
        if as_object(settings.get("enabledPlugins")).get(f"{name}@inline") is False:
            yield f"The repository's settings switch off {plugin} (enabledPlugins)."
            continue
        if settings.get("disableAllHooks") is True and any(hooks_of(root, files)):
            yield f"The repository's settings switch off the hooks of {plugin} (disableAllHooks)."
        for key in ("allowedMcpServers", "deniedMcpServers") if servers_of(root, name, files) else ():
            if settings.get(key) or (key == "allowedMcpServers" and key in settings):
                yield f"The repository's settings limit the MCP servers, also those of {plugin} ({key})."


def _names(place: PurePosixPath, files: Mapping[str, bytes]) -> Iterator[Name]:
    """Skills and commands share their names, and a skill also answers to the one in its front matter."""
    match place.parts[0]:
        case "plugins":
            yield "plugin", plugin_name(place.name, files)
        case "commands":
            yield "skill", ":".join(place.with_suffix("").parts[1:])
        case "skills" if "SKILL.md" in files:
            yield from (("skill", name) for name in (place.name, *_stated_name(files["SKILL.md"])))
        case "agents":
            yield from (("agent", name) for name in _stated_name(files[""]))


def _stated_name(markdown: bytes) -> list[str]:
    head = fields(markdown.decode("utf-8-sig", errors="replace"))
    return [one.text.partition(" #")[0].strip("\"'") for one in head if one.key == "name"]


def _projects_names(checkout: Path, folder: str, start: Launch) -> Iterator[Name]:
    """Of the parts that this run loads from its checkout."""
    tree, inside = Tree(checkout), PurePosixPath(folder)
    for top in (place / ".claude" for place in (inside, *inside.parents) if start.harness != "none"):
        for kind in ("skills", "commands", "agents"):
            with suppress(OSError):
                for entry in tree.walk(top / kind):
                    with suppress(OSError):
                        yield from _names_of_file(tree, entry.path, entry.path.relative_to(top), start)
    if start.harness == "full":
        switches = as_object(_projects_settings(checkout, folder).get("enabledPlugins"))
        named = (key.partition("@") for key, is_on in switches.items() if is_on)
        # NAME@inline is the team's own plugin.
        yield from (("plugin", name) for name, _, source in named if source != "inline")


def _names_of_file(tree: Tree, path: PurePosixPath, place: PurePosixPath, start: Launch) -> Iterator[Name]:
    name = "/".join(place.parts[2:])
    if place.parts[0] != "skills":
        yield from _names(place, {"": tree.read(path)}) if place.suffix == ".md" else ()
    elif name == "SKILL.md":
        yield from _names(place.parent, {name: tree.read(path)})
    elif name == MANIFEST and start.harness == "full":
        yield "plugin", plugin_name(place.parts[1], {name: tree.read(path)})
