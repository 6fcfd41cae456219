"""The leads of a task runner's file. Only the targets that are run count: others start the product itself."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from runner.base.task_files import Assignment, Entry, Include, Rule, read_taskfile
from runner.base.yamlfile import mapping, scalar
from runner.permission.leads.lead import VARIABLE, Kind, Lead, enters, without_variables
from runner.permission.leads.shell import command_leads


def taskfile_leads(table: dict[str, Any], targets: tuple[str, ...]) -> Iterator[Lead]:
    rules = read_taskfile(table)
    for rule in rules:
        rule.needs.extend(line.removeprefix("task ") for line in rule.recipe if line.startswith("task "))
        yield enters(rule.folder)
    called = {*targets, *(one for rule in rules for one in rule.needs)}
    for space, included in mapping(table.get("includes")).items():
        path = scalar(included) or scalar(mapping(included).get("taskfile"))
        inner = tuple(sorted(one.removeprefix(f"{space}:") for one in called if one.startswith(f"{space}:")))
        yield Lead(
            "includes", path if path.endswith((".yml", ".yaml")) else f"{path}/Taskfile.yml", "task", inner
        )
    yield from command_leads("\n".join(_reached(targets, rules)))


def recipe_leads(entries: list[Entry], kind: Kind, targets: tuple[str, ...]) -> Iterator[Lead]:
    """Of a Makefile or a justfile."""
    rules: list[Rule] = []
    variables = {"MAKE": "make"}

    def expanded(line: str) -> str:
        return re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], found[0])[:500], line)

    for entry in entries:
        if isinstance(entry, Include) and kind == "just":
            yield Lead("imports", entry.paths, kind, targets)
        elif isinstance(entry, Include):
            paths = re.findall(r"[^\s()]+", without_variables(expanded(entry.paths)))
            yield from (Lead("includes", path, kind, targets) for path in paths)
        elif isinstance(entry, Assignment):
            variables[entry.name] = expanded(entry.value)
            yield from command_leads("\n".join(re.findall(r"\$\(shell (.*)", entry.value)))
        else:
            plain = [target for target in entry.targets[:20] if not target.startswith(".")]
            rules.append(replace(entry, targets=plain, needs=expanded(" ".join(entry.needs)).split()))
    known = dict.fromkeys(target for rule in rules for target in rule.targets)
    named = [name for name in targets if name in known or VARIABLE in name] or list(known)[:1]
    yield from command_leads("\n".join(map(expanded, _reached(named, rules))))


def _reached(targets: Sequence[str], rules: list[Rule]) -> Iterator[str]:
    """The commands of those targets and of all that they need. A variable may name any target."""
    left: dict[str, list[Rule]] = {}
    for rule in rules:
        for target in rule.targets:
            left.setdefault(target, []).append(rule)
    pending = list(left if any(VARIABLE in target for target in targets) else targets)
    while pending:
        for rule in left.pop(pending.pop(), ()):
            pending += rule.needs
            yield from rule.recipe
