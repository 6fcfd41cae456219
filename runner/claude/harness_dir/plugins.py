"""A harness's plugins: where they lie, and the hooks and servers that they bring."""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from shlex import quote
from typing import Any

from runner.claude.shapes import Line, as_list, as_object, as_text

MANIFEST = ".claude-plugin/plugin.json"
_SIGNS = (MANIFEST, "skills", "commands", "agents", "hooks", ".mcp.json")


def json_object(content: bytes) -> Line:
    try:
        return as_object(json.loads(content))
    except (ValueError, RecursionError):
        return {}


def enabled_plugins(settings: bytes) -> list[str]:
    """Each as NAME@MARKETPLACE."""
    return [name for name, is_on in as_object(json_object(settings).get("enabledPlugins")).items() if is_on]


def plugins_in(folder: Path, settings: Path) -> dict[str, Path | None]:
    """By name: its folders that are plugins, and those that Claude Code has installed there and enabled."""
    found: dict[str, Path | None] = {}
    if (listing := folder / "installed_plugins.json").is_file() and settings.is_file():
        installed = as_object(json_object(listing.read_bytes()).get("plugins"))
        for key in enabled_plugins(settings.read_bytes()):
            places = (as_text(as_object(one).get("installPath")) for one in as_list(installed.get(key)))
            copies = filter(None, (_cached(folder, place) for place in places))
            found[re.sub(r"\W", "-", key.partition("@")[0]) or "-"] = next(copies, None)
    for path in sorted(folder.iterdir()):
        is_broken = path.is_symlink() and not os.path.exists(path)
        if not path.name.startswith(".") and (is_broken or any(os.path.exists(path / one) for one in _SIGNS)):
            found[path.name] = path
    return found


def _cached(folder: Path, install_path: str) -> Path | None:
    """The folder may have been copied from another machine, so only the path's end counts."""
    below = re.search(r"/plugins/(cache(/\w[^/\0]*){3})/?$", install_path)
    return folder / below[1] if below and (folder / below[1]).is_dir() else None


def plugin_name(folder_name: str, files: Mapping[str, bytes]) -> str:
    return as_text(json_object(files.get(MANIFEST, b"")).get("name")) or folder_name


def hooks_of(root: str, files: Mapping[str, bytes]) -> Iterator[tuple[str, Line]]:
    """Each event and group, as settings would state it. `root` is the plugin's path in the sandbox."""
    for table in _tables(root, files, "hooks", "hooks/hooks.json"):
        for event, groups in table.items():
            for group in map(as_object, as_list(groups)):
                hooks = [_with_variables(root, as_object(hook)) for hook in as_list(group.get("hooks"))]
                yield event, {**group, "hooks": hooks}


def servers_of(root: str, name: str, files: Mapping[str, bytes]) -> dict[str, Line]:
    """Named so that their tools keep the names that Claude Code gives those of a plugin."""
    servers = {}
    for table in _tables(root, files, "mcpServers", ".mcp.json"):
        for key, value in table.items():
            server = as_object(value)
            env = {"env": _variables(root) | as_object(server.get("env"))} if "command" in server else {}
            servers[re.sub(r"[^\w-]", "_", f"plugin_{name}_{key}")] = server | env
    return servers


def _tables(root: str, files: Mapping[str, bytes], key: str, usual: str) -> Iterator[Line]:
    """A manifest can hold such a table, or name more files that do."""
    stated = json_object(files.get(MANIFEST, b"")).get(key)
    sources: list[Any] = stated if isinstance(stated, list) else [stated]
    names = dict.fromkeys([usual, *(posixpath.normpath(one) for one in sources if isinstance(one, str))])
    for table in (*(json_object(files.get(name, b"")) for name in names), *map(as_object, sources)):
        text = json.dumps(table.get(key, table))
        for variable, value in _variables(root).items():
            text = text.replace(f"${{{variable}}}", json.dumps(value)[1:-1])
        yield as_object(json.loads(text))


def _variables(root: str) -> dict[str, str]:
    return {"CLAUDE_PLUGIN_ROOT": root, "CLAUDE_PLUGIN_DATA": "/tmp"}


def _with_variables(root: str, hook: Line) -> Line:
    if hook.get("type") != "command":
        return hook
    variables, command = [f"{name}={value}" for name, value in _variables(root).items()], hook.get("command")
    if "args" in hook:
        return hook | {"command": "/usr/bin/env", "args": [*variables, command, *as_list(hook["args"])]}
    return hook | {"command": f"export {' '.join(map(quote, variables))}; {command}"}
