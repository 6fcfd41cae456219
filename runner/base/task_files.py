"""Reads Makefiles, justfiles and Taskfiles. Nothing here runs a command, or fills in a variable."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from runner.base.yamlfile import mapping, scalar, sequence

_ASSIGNMENT = re.compile(r"(?:(?:export|override) +)?([\w.-]+)\s*[:?+!]*=\s*(.*)")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?![:=])((?:\\#|[^#;])*)(?:;(.*))?")


@dataclass(frozen=True)
class Rule:
    targets: list[str]
    needs: list[str]
    recipe: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """The numbers of its first line and of those that are indented below it, from 0."""
    folder: str = ""


@dataclass(frozen=True)
class Assignment:
    name: str
    value: str


@dataclass(frozen=True)
class Include:
    paths: str


Entry = Rule | Assignment | Include


def read_makefile(text: str) -> list[Entry]:
    """In the file's order, with both branches of each condition."""
    entries: list[Entry] = []
    rule = Rule([], [])
    block = rule.lines
    for numbers, line in _unfolded(text):
        if line[:1].strip():
            block = []
        block += numbers
        if line.startswith("\t"):
            rule.recipe.append(line.lstrip("\t @+-").rstrip())
        elif found := re.match(r"[-s]?include\s(.*)", line):
            entries.append(Include(found[1].strip()))
        elif found := _ASSIGNMENT.match(line):
            entries.append(Assignment(found[1], found[2].strip()))
        elif found := _RULE.match(line):
            # `test: MODE = quick` sets a variable for that target.
            needs = [] if _ASSIGNMENT.match(found[2].strip()) else found[2].split()
            recipe = [found[3].lstrip("\t @+-")] if found[3] else []
            entries.append(rule := Rule(found[1].split(), needs, recipe, block))
    return entries


def rules_in(entries: list[Entry]) -> list[Rule]:
    return [entry for entry in entries if isinstance(entry, Rule)]


def read_justfile(text: str) -> list[Entry]:
    """It is a Makefile, but for its indentation, its imports, and the arguments of recipes."""

    def header(found: re.Match[str]) -> str:
        return " ".join([f"{found[1]}:", *re.findall(r"(?<!\S)\(?(\w[\w-]*)", found[2])])

    text = re.sub(r"(?m)^ +", "\t", re.sub(r"\\\r?\n", " ", text))
    text = re.sub(r"(?m)^import\?? +.(.*\w).*", r"include \1", text)
    return read_makefile(re.sub(r"(?m)^@?([\w-]++)[^:\n]*:(?!=)([^#\n]*)", header, text))


def read_taskfile(table: Any) -> list[Rule]:
    """A step that calls another task becomes the command `task NAME`."""

    def command(step: Any) -> str:
        called = scalar(mapping(step).get("task"))
        return f"task {called}" if called else scalar(step) or scalar(mapping(step).get("cmd"))

    rules = []
    for name, task in mapping(mapping(table).get("tasks")).items():
        body = task if isinstance(task, dict) else {"cmds": task}
        needs = [scalar(one) or scalar(mapping(one).get("task")) for one in sequence(body.get("deps"))]
        recipe = [command(step) for key in ("cmd", "cmds") for step in sequence(body.get(key))]
        rules.append(Rule([name], needs, recipe, folder=scalar(body.get("dir"))))
    return rules


def _unfolded(text: str) -> Iterator[tuple[range, str]]:
    """Each line with those that a backslash joins to it, and their numbers."""
    start = 0
    for line in re.split(r"(?<!\\)\n", text.replace("\r\n", "\n")):
        numbers = range(start, start + line.count("\n") + 1)
        yield numbers, line.replace("\\\n", " ")
        start = numbers.stop
