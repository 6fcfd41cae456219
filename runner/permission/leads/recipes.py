"""The leads of a task runner's file. Only the targets that are run count: others start the product itself."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from runner.base.yamlfile import mapping, scalar, sequence
from runner.permission.leads.lead import VARIABLE, Lead, enters, without_variables
from runner.permission.leads.shell import command_leads

_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?![:=])([^;]*);?(.*)")


def taskfile_leads(table: dict[str, Any], targets: tuple[str, ...]) -> Iterator[Lead]:
    needs: dict[str, list[str]] = {}
    recipes: dict[str, list[str]] = {}
    for name, task in mapping(table.get("tasks")).items():
        body = task if isinstance(task, dict) else {"cmds": task}
        steps = [step for key in ("cmd", "cmds") for step in sequence(body.get(key))]
        needs[name] = [scalar(one) or scalar(mapping(one).get("task")) for one in sequence(body.get("deps"))]
        needs[name] += [scalar(mapping(step).get("task")) for step in steps]
        recipes[name] = [scalar(step) or scalar(mapping(step).get("cmd")) for step in steps]
        yield enters(scalar(body.get("dir")))
    for space, included in mapping(table.get("includes")).items():
        path = scalar(included) or scalar(mapping(included).get("taskfile"))
        called = {*targets, *(one for its in needs.values() for one in its)}
        inner = tuple(sorted(one.removeprefix(f"{space}:") for one in called if one.startswith(f"{space}:")))
        yield Lead(
            "includes", path if path.endswith((".yml", ".yaml")) else f"{path}/Taskfile.yml", "task", inner
        )
    yield from command_leads("\n".join(_reached(targets, needs, recipes)))


def justfile_leads(text: str, targets: tuple[str, ...]) -> Iterator[Lead]:
    """It is a Makefile, but for its indentation and its recipes' parameters."""
    yield from (
        Lead("imports", path, "just", targets) for path in re.findall(r"(?m)^import\?? +.(.*\w)", text)
    )
    plain = re.sub(r"(?m)^@?([\w-]+)[^:\n]*:(?!=)", r"\1:", re.sub(r"(?m)^ +", "\t", text))
    yield from makefile_leads(plain, targets)


def makefile_leads(text: str, targets: tuple[str, ...]) -> Iterator[Lead]:
    needs: dict[str, list[str]] = {}
    recipes: dict[str, list[str]] = {}
    variables = {"MAKE": "make"}
    current: list[str] = []

    def expanded(line: str) -> str:
        return re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], found[0])[:500], line)

    for line in text.replace("\r\n", "\n").replace("\\\n", " ").split("\n"):
        if line.startswith("\t"):
            for target in current:
                recipes[target].append(line.lstrip("\t @+-"))
        elif included := re.match(r"[-s]?include\s(.*)", line):
            paths = re.findall(r"[^\s()]+", without_variables(expanded(included[1])))
            yield from (Lead("includes", path, "make", targets) for path in paths)
        elif assigned := re.match(r"(?:export +)?(\w+) *[:?+!]*= *(.*)", line):
            variables[assigned[1]] = expanded(assigned[2])
            yield from command_leads("\n".join(re.findall(r"\$\(shell ([^\n]*)", line)))
        elif rule := _RULE.fullmatch(line):
            current = [target for target in rule[1].split()[:20] if not target.startswith(".")]
            for target in current:
                needs.setdefault(target, []).extend(expanded(rule[2]).split())
                recipes.setdefault(target, []).append(rule[3])
    named = [name for name in targets if name in needs or VARIABLE in name] or list(needs)[:1]
    yield from command_leads("\n".join(map(expanded, _reached(named, needs, recipes))))


def _reached(
    targets: Sequence[str], needs: Mapping[str, list[str]], recipes: Mapping[str, list[str]]
) -> Iterator[str]:
    """The commands of those targets and of all that they need. A variable may name any target."""
    pending = list(needs if any(VARIABLE in target for target in targets) else targets)
    left = dict(needs)
    while pending:
        if (target := pending.pop()) in left:
            pending += left.pop(target)
            yield from recipes[target]
