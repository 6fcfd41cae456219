"""The variables that make, just and Task give to a task's commands."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from runner.base.yamlfile import mapping, parse_yaml, scalar, sequence
from runner.config.environment import MAX_TEXT
from runner.environments.baseline import BaselineFiles, dig
from runner.environments.stated.shell import ASSIGNMENT, expanded, unquoted
from runner.environments.stated.variables import dotenv

_MOST = 100
_LONGEST = 2000
_MAKE_SETS = re.compile(r"(?m)^(?:([^\s:=#][^:=#\n]*): *)?(export +)?(\w+) *([:?+]*)= *([^#\n]*)")
_JUST_SETS = re.compile(r"(?m)^(export +)?([\w-]+) *:= *(.*)")
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_JUST_TERM = re.compile(
    rf"env(?:_var_or_default)?\({_QUOTED}, *({_QUOTED})\)|({_QUOTED})|([\w-]+)|#.*|[^\s+]"
)


@dataclass(frozen=True)
class Scope:
    values: dict[str, str] = field(default_factory=dict)
    """For `{{name}}` in a command."""
    env: dict[str, str] = field(default_factory=dict)
    defaults: set[str] = field(default_factory=set)
    """Those of `env` that give way to a value from outside."""

    def filled(self, text: str) -> str:
        """What is not known stays."""
        place = r"\{\{ *\.?([\w-]+) *\}\}"
        return re.sub(place, lambda found: self.values.get(found[1], found[0])[:_LONGEST], text, count=_MOST)

    def exports(self) -> tuple[str, ...]:
        """Without those whose value only a run of the program knows."""
        found = []
        for name, value in list(self.env.items())[:_MOST]:
            if (
                ASSIGNMENT.match(f"{name}=")
                and len(value) < _LONGEST
                and not re.search(r"\{\{|\$\(|`", value)
            ):
                text = f"${{{name}:-{value}}}" if name in self.defaults and "}" not in value else value
                escaped = re.sub(r'["\\]', r"\\\g<0>", text)
                found.append(f'export {name}="{escaped}"')
        return tuple(found)


def _make(files: BaselineFiles, file: str, task: str, words: tuple[str, ...]) -> Scope:
    def included(found: re.Match[str]) -> str:
        return "\n".join(files.text(path)[:MAX_TEXT] for path in found[1].split()[:5])

    text = re.sub(r"(?m)^[-s]?include (.*)", included, files.text(file), count=10)
    text = re.sub(r"\\\r?\n\s*", " ", text)
    given = {found[1]: found[2] for word in words if (found := ASSIGNMENT.match(word))}
    exported = {name for line in re.findall(r"(?m)^export ([\w ]+?)\s*$", text) for name in line.split()}
    values, defaults = {"CURDIR": "${PWD}", "PWD": "${PWD}"}, set()
    # What is set for one target counts over what is set for all.
    for targets, export, name, how, value in sorted(_MAKE_SETS.findall(text)[:1000], key=lambda one: one[0]):
        if not targets or task in targets.split():
            exported |= {name} if export else set()
            defaults |= {name} if how == "?" and name not in values else set()
            if how != "?" or name not in values:
                values[name] = f"{values.get(name, '') if how == '+' else ''} {value}".strip()
    values = {name: re.sub(r"\$\((\w+)\)", r"${\1}", value) for name, value in (values | given).items()}
    for _ in range(3):
        values = {
            name: expanded(value, values | {name: f"${{{name}}}"})[:_LONGEST]
            for name, value in values.items()
        }
    exports_all = re.search(r"(?m)^(export\s*$|export \$\(shell |\.EXPORT_ALL_VARIABLES)", text)
    names = values.keys() - {"CURDIR", "PWD"} if exports_all else exported
    return Scope({}, {name: value for name, value in values.items() if name in names}, defaults)


def _just(files: BaselineFiles, file: str, task: str, words: tuple[str, ...]) -> Scope:
    text = files.text(file)
    scope = Scope(
        env=dotenv(files, ".env") if re.search(r"(?m)^set dotenv-load(?! *:= *false)", text) else {}
    )
    scope.defaults.update(scope.env)
    exports_all = re.search(r"(?m)^set export(?! *:= *false)", text)

    def keep(name: str, value: str, is_exported: object) -> None:
        scope.values[name] = value[:_LONGEST]
        scope.env.update({name: scope.values[name]} if is_exported or exports_all else {})

    def evaluated(expression: str) -> str:
        """Strings and variables, joined by `+`. Anything else leaves a `{{`, as what is not known does."""
        terms = (one for one in _JUST_TERM.finditer(expression[:_LONGEST]) if one[0][0] != "#")
        return "".join(
            unquoted(quoted) if (quoted := one[1] or one[2]) else scope.values.get(one[0], "{{")
            for one in terms
        )

    for export, name, expression in _JUST_SETS.findall(text)[:_MOST]:
        keep(name, evaluated(expression), export)
    header = re.search(rf"(?m)^@?{re.escape(task)} ((?:{_QUOTED}|[^:\n\"'])*):(?!=)", text)
    given = list(words[words.index(task) + 1 :])
    for many, export, name, default in re.findall(
        rf"([*+]?)(\$?)([\w-]+)(?:=({_QUOTED}|\S+))?", header[1] if header else ""
    ):
        taken, given = (given, []) if many else (given[:1], given[1:])
        if taken or default or many == "*":
            keep(name, " ".join(taken) if taken else evaluated(default), export)
    return scope


def _taskfile(files: BaselineFiles, file: str, task: str, words: tuple[str, ...]) -> Scope:
    top = mapping(parse_yaml(files.text(file), file))
    scope = Scope({"CLI_ARGS": shlex.join(words[words.index("--") + 1 :]) if "--" in words else ""})
    for table in (top, mapping(dig(top, "tasks", task))):
        for path in reversed(sequence(table.get("dotenv"))[:5]):
            scope.env.update(dotenv(files, scalar(path)))
        for key, into in (("vars", scope.values), ("env", scope.env)):
            for name, value in list(mapping(table.get(key)).items())[:_MOST]:
                into.update({} if isinstance(value, dict | list) else {name: scope.filled(scalar(value))})
    scope.defaults.update(scope.env)
    return scope


SCOPES: dict[str, Callable[[BaselineFiles, str, str, tuple[str, ...]], Scope]] = {
    "make": _make,
    "just": _just,
    "task": _taskfile,
}
