"""Which scripts of which package.json a package manager or a monorepo's task runner runs."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from runner.base.yamlfile import mapping, scalar, sequence
from runner.environments.node_calls import MONOREPO_TOOLS, read_call
from runner.permission.leads.lead import VARIABLE, Lead

ON_INSTALL = ("install", "prepare")

_ON_PUBLISH = ("pack", "prepare", "publishOnly")


def in_workspaces(names: tuple[str, ...], only: tuple[str, ...] = ()) -> Lead:
    """Any package may be one of the workspace's, since a change can add it to them."""
    return Lead("runs the scripts of", f"{VARIABLE}/**/package.json", "package", names, only)


def script_leads(tool: str, arguments: Sequence[str], folder: str) -> Iterator[Lead]:
    call = read_call(tool, arguments)
    names, chosen = call.names, call.chosen
    installs = not names or names[0] in ("ci", "install", "i")
    names += ON_INSTALL * installs + _ON_PUBLISH * ("publish" in names or "pack" in names)
    if tool in MONOREPO_TOOLS:
        # They run a task in the packages that the chosen ones need too.
        names += tuple(part for name in names for part in (*name.split(","), re.sub("^.*?[#:]", "", name)))
        yield in_workspaces(names := tuple(dict.fromkeys(names)))
        if tool == "turbo":
            yield Lead("runs the tasks of", f"{folder}turbo.json", "turbo", names)
        return
    yield Lead("runs the scripts of", f"{folder}package.json", "package", names)
    if call.may_reach_members or (installs and tool == "pnpm"):
        are_plain = all(re.fullmatch(r"[\w@./-]+", one) and "..." not in one for one in chosen)
        yield in_workspaces(names, chosen if are_plain else ())


def is_chosen(path: str, table: dict[str, Any], only: Sequence[str]) -> bool:
    """By its name, with or without the scope, or by a folder that it lies in."""
    name = scalar(table.get("name"))
    return not only or any(
        one in (name, name.rpartition("/")[2]) or f"/{posixpath.normpath(one).strip('./')}/" in f"//{path}"
        for one in only
    )


def turbo_leads(table: dict[str, Any], names: tuple[str, ...]) -> Iterator[Lead]:
    """The tasks that those depend on. One is written as `task`, `^task` or `package#task`."""
    tasks = mapping(table.get("tasks") or table.get("pipeline"))
    reached, pending = set(names), list(names)
    while pending:
        pattern = pending.pop().replace(VARIABLE, "*")
        for task in [task for task in tasks if fnmatchcase(task.rpartition("#")[2], pattern)]:
            needs = sequence(mapping(tasks[task]).get("dependsOn"))
            new = {scalar(one).lstrip("^").rpartition("#")[2] for one in needs} - reached
            reached |= new
            pending += new
    if more := reached - set(names):
        yield in_workspaces(tuple(sorted(more)))
