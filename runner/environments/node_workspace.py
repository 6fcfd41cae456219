"""The members of a Node workspace, and which of them must be built before tests can load them."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from typing import Any

from runner.base.yamlfile import mapping, parse_yaml, sequence
from runner.environments.baseline import BaselineFiles, dig

_KINDS = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")


def dependencies(package: Any) -> dict[str, Any]:
    return {name: wanted for kind in _KINDS for name, wanted in mapping(dig(package, kind)).items()}


def members(files: BaselineFiles, package: Any) -> dict[str, Any]:
    """By each member's folder, its package.json."""
    listed = dig(package, "workspaces", "packages") or dig(package, "workspaces")
    of_pnpm = dig(parse_yaml(files.text("pnpm-workspace.yaml"), "pnpm-workspace.yaml"), "packages")
    patterns = [one for one in (*sequence(listed), *sequence(of_pnpm)) if isinstance(one, str)]
    if not patterns:
        return {}

    def named(folder: str, *, excluded: bool) -> bool:
        globs = (posixpath.normpath(one.lstrip("!")) for one in patterns if one.startswith("!") == excluded)
        return any(_matches(folder.split("/"), glob.split("/")) for glob in globs)

    folders = (
        posixpath.dirname(path) for path in files.anywhere("package.json") if "node_modules/" not in path
    )
    return {
        folder: json.loads(files.text(f"{folder}/package.json"))
        for folder in folders
        if folder and named(folder, excluded=False) and not named(folder, excluded=True)
    }


def to_build(files: BaselineFiles, top: Any, packages: Mapping[str, Any]) -> list[str]:
    """The members that others load from files which are not in the repository, each after those it needs."""
    folders = {str(dig(package, "name")): folder for folder, package in packages.items()}
    needs = {
        folder: [folders[name] for name in dependencies(package) if folders.get(name, folder) != folder]
        for folder, package in {"": top, **packages}.items()
    }
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError:
        order = list(needs)
    loaded = {folder for needed in needs.values() for folder in needed}
    return [folder for folder in order if folder in loaded and _is_built(files, folder, packages[folder])]


def _is_built(files: BaselineFiles, folder: str, package: Any) -> bool:
    entries = _leaves([dig(package, key) for key in ("main", "exports", "bin")])
    tops = {posixpath.normpath(entry).partition("/")[0] for entry in entries if "/" in entry.lstrip("./")}
    return any("*" not in top and f"{folder}/{top}" not in files for top in tops)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _leaves(one)


def _matches(path: list[str], glob: list[str]) -> bool:
    """`**` is any number of folders, and `{a,b}` either name."""
    reached = {0}
    for part in glob:
        if part == "**":
            reached = set(range(min(reached, default=len(path) + 1), len(path) + 1))
        else:
            braces = re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", part)
            forms = [f"{braces[1]}{one}{braces[3]}" for one in braces[2].split(",")] if braces else [part]
            reached = {
                at + 1
                for at in reached
                if at < len(path) and any(fnmatchcase(path[at], one) for one in forms)
            }
    return len(path) in reached
