"""What stands behind a call such as `make test`, `npm run build` or `./scripts/test.sh`."""

import configparser
import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from runner.base.errors import UsageError
from runner.base.task_files import Assignment, Include, read_justfile, read_makefile, read_taskfile, rules_in
from runner.base.yamlfile import mapping, parse_yaml, scalar
from runner.config.environment import MAX_TEXT
from runner.environments.baseline import BaselineFiles, dig
from runner.environments.stated.scopes import SCOPES, Scope
from runner.environments.stated.shell import ASSIGNMENT, operands, option

Recipes = dict[str, list[str]]
"""By task, its scripts. Each runs in a shell of its own."""

UNREADABLE = (
    UsageError,
    ValueError,
    TypeError,
    AttributeError,
    LookupError,
    RecursionError,
    configparser.Error,
)
NODE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
NODE_OPTIONS = "--prefix -C --dir --cwd --filter -F -w --workspace"
_MAKE_VARIABLE = re.compile(r"\$\$|\$[({]([\w.-]+)[)}]")


@dataclass(frozen=True)
class Called:
    name: str
    folder: str
    scripts: tuple[str, ...] = ()
    """Empty where they could not be found."""
    stands_alone: bool = False
    """Whether the scripts work without the program that is called for them."""
    exports: tuple[str, ...] = ()
    """Statements that give the scripts the variables that they would get from that program."""


def _make(files: BaselineFiles, file: str) -> Recipes:
    entries = read_makefile(files.text(file))
    for included in [entry.paths for entry in entries if isinstance(entry, Include)][:10]:
        entries += read_makefile(files.text(included))
    variables = {"MAKE": "make", "CURDIR": "$PWD", "PWD": "$PWD"}

    def filled(line: str) -> str:
        line = _MAKE_VARIABLE.sub(lambda m: variables.get(m[1], "")[:1000] if m[1] else "$", line[:4000])
        return line.replace("$(shell ", "$(")

    recipes: Recipes = {}
    for entry in entries[:5000]:
        if isinstance(entry, Assignment):
            variables.setdefault(entry.name, filled(entry.value.partition("#")[0].strip()))
        elif not isinstance(entry, Include):
            lines = [*(f"make {one}" for one in entry.needs[:30] if one != ".PHONY"), *entry.recipe[:200]]
            for target in filled(" ".join(entry.targets)).split()[:20]:
                recipes.setdefault(target, []).extend(lines)
    return {
        target: [
            line for line in map(filled, lines[:200]) if line[:5] != "make " or _is_target(line, recipes)
        ]
        for target, lines in list(recipes.items())[:500]
    }


def _is_target(line: str, recipes: Recipes) -> bool:
    """False for a prerequisite that is only a file."""
    return len(words := line.split()) != 2 or words[1] in recipes


def _by_pattern(recipes: Recipes, name: str) -> list[str]:
    """Make's rule `test-%` serves `test-3.13`, with `$*` for the part that differs."""
    for target, lines in recipes.items():
        start, is_pattern, end = target.partition("%")
        if is_pattern and start and name.startswith(start) and name.endswith(end):
            return [line.replace("$*", name.removeprefix(start).removesuffix(end)) for line in lines]
    return []


def _just(files: BaselineFiles, file: str) -> Recipes:
    rules = rules_in(read_justfile(files.text(file)))
    return {rule.targets[0]: [*(f"just {one}" for one in rule.needs), *rule.recipe] for rule in rules}


def _taskfile(files: BaselineFiles, file: str) -> Recipes:
    return {
        rule.targets[0]: [
            *(f"task {one}" for one in rule.needs),
            *(f"cd {rule.folder}\n{line}" if rule.folder else line for line in rule.recipe),
        ]
        for rule in read_taskfile(parse_yaml(files.text(file), file))
    }


def _package(files: BaselineFiles, file: str) -> Recipes:
    scripts = mapping(dig(json.loads(files.text(file)), "scripts"))

    def one_by_one(found: re.Match[str]) -> str:
        patterns = [word.strip("'\"") for word in found[1].split()[:20] if word[0] != "-"]
        names = [name for pattern in patterns for name in scripts if fnmatchcase(name, pattern)]
        return " && ".join(f"npm run {name}" for name in names[:30]) or found[0]

    return {
        name: [
            re.sub(r"\b(?:npm-run-all2?|run-[sp]) ([^&|;]*)", one_by_one, scalar(scripts[key])[:MAX_TEXT])
            for key in (f"pre{name}", name, f"post{name}")
            if key in scripts
        ]
        for name in list(scripts)[:500]
    }


def _in_toml(runner: str, *keys: str) -> Callable[[BaselineFiles, str], Recipes]:
    """The tables of Poe, PDM, Hatch and pixi have much the same shape."""

    def scripts(task: Any, tasks: dict[str, Any]) -> list[str]:
        if isinstance(task, dict):
            parts = ("deps", "depends-on", "sequence", "composite", "ref", "cmd", "shell")
            return [line for part in parts for line in scripts(task.get(part), tasks)]
        if isinstance(task, list):
            return [line for one in task for line in scripts(one, tasks)]
        return [task] if isinstance(task, str) else []

    def read(files: BaselineFiles, file: str) -> Recipes:
        data = files.toml(file).data
        table = mapping(dig(data, "tool", keys[0]) if file == "pyproject.toml" else data)
        tasks = dict(mapping(table.get(keys[1])))
        for group in ("envs", "feature"):
            for name, inner in mapping(table.get(group)).items():
                own = mapping(dig(inner, keys[1]))
                tasks |= (
                    own
                    if name == "default" or group == "feature"
                    else {f"{name}:{k}": v for k, v in own.items()}
                )
        return {
            name: [f"{runner} {one}" if one in tasks and one != name else one for one in scripts(task, tasks)]
            for name, task in tasks.items()
        }

    return read


def _tox(files: BaselineFiles, file: str) -> Recipes:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(files.text(file))
    return {
        section.partition(":")[2] or "py": [
            re.sub(r"(?m)^[\w!,{}-]+: |\{env(bindir\}/|(?=python))|[{}]", "", commands)
        ]
        for section in parser.sections()
        if section.startswith("testenv") and (commands := parser[section].get("commands"))
    }


_Reader = Callable[[BaselineFiles, str], Recipes]
RUNNERS: dict[str, tuple[tuple[str, ...], _Reader]] = {
    "make": (("GNUmakefile", "makefile", "Makefile"), _make),
    "just": (("justfile", "Justfile", ".justfile"), _just),
    "task": (
        ("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml", "Taskfile.dist.yml"),
        _taskfile,
    ),
    "npm": (("package.json",), _package),
    "poe": (("pyproject.toml",), _in_toml("poe", "poe", "tasks")),
    "pdm": (("pyproject.toml",), _in_toml("pdm run", "pdm", "scripts")),
    "hatch": (("hatch.toml", "pyproject.toml"), _in_toml("hatch run", "hatch", "scripts")),
    "pixi": (("pixi.toml", "pyproject.toml"), _in_toml("pixi run", "pixi", "tasks")),
    "tox": (("tox.ini",), _tox),
}


def joined(folder: str, path: str) -> str:
    """A path from the top of the checkout. It begins with `..` or `/` where it leaves the checkout."""
    whole = posixpath.normpath(posixpath.join(folder, path))
    return "" if whole == "." else whole


class Tasks:
    """The tasks of one baseline. Each file is read once."""

    def __init__(self, files: BaselineFiles) -> None:
        self.files = files
        self.recipes = cache(self._recipes)
        self._scope = cache(self._read_scope)

    def _recipes(self, runner: str, folder: str) -> Recipes:
        names, read = RUNNERS[runner]
        files = self.files.seen_from(folder)
        try:
            return read(files, file) if (file := files.first(*names)) else {}
        except UNREADABLE:
            return {}  # The call is then judged by its name.

    def called(self, words: tuple[str, ...], folder: str) -> list[Called]:
        """Empty where the words call no task or script of the repository."""
        program, rest = posixpath.basename(words[0]), words[1:]
        if program in ("make", "gmake", "just", "task"):
            program = program.removeprefix("g")
            folder = joined(folder, "".join(option(rest, "-C", "--directory", "-d", "--dir")[:1]))
            values = option(rest, "-C", "--directory", "-d", "--dir", "-f")
            names = [
                word
                for word in rest
                if re.fullmatch(r"[A-Za-z_][\w:.-]*(/[\w-]+)?|\w+\.\w+", word) and word not in values
            ]
            return [
                self._task(program, name, folder, rest) for name in names[: 1 if program == "just" else 10]
            ]
        if program in NODE_MANAGERS:
            return self._script(program, rest, folder)
        if program == "tox" and self.recipes("tox", folder):
            names = ",".join(option(rest, "-e") or ["py"]).split(",")[:10]
            return [
                self._task("tox", name if name in self.recipes("tox", folder) else "py", folder)
                for name in names
            ]
        if program in ("poe", "pdm", "hatch", "pixi"):
            named = operands(rest[1:] if rest[:1] == ("run",) else rest, "-e --environment")[:1]
            return [
                self._task(program, name, folder) for name in named if name in self.recipes(program, folder)
            ]
        return self._file(
            operands(rest, "-o")[:1] if program in ("bash", "sh", "source", ".") else words[:1], folder
        )

    def _task(self, runner: str, name: str, folder: str, words: tuple[str, ...] = ()) -> Called:
        recipes = self.recipes(runner, folder)
        scripts = tuple(recipes[name] if name in recipes else _by_pattern(recipes, name))
        scope = self._scope(runner, name, folder, words) if scripts and runner in SCOPES else Scope()
        scripts = tuple(map(scope.filled, scripts))
        has_own_syntax = any(
            re.search(r"\{\{|\$[@<^]|\$\((if|foreach|call|wildcard) ", one) for one in scripts
        )
        stands_alone = runner in ("make", "just", "task", "npm") and not has_own_syntax
        return Called(name, folder, scripts, stands_alone, scope.exports())

    def _read_scope(self, runner: str, name: str, folder: str, words: tuple[str, ...]) -> Scope:
        files = self.files.seen_from(folder)
        try:
            return SCOPES[runner](files, files.first(*RUNNERS[runner][0]) or "", name, words)
        except UNREADABLE:
            return Scope()

    def _script(self, manager: str, words: tuple[str, ...], folder: str) -> list[Called]:
        folder = joined(folder, "".join(option(words, "--prefix", "-C", "--dir", "--cwd")[:1]))
        rest = operands(words, NODE_OPTIONS)
        is_wide = bool({"-r", "--recursive", "--workspaces", "-ws", "workspace", "workspaces"} & {*words})
        is_wide |= bool(option(words, "--filter", "-F", "-w", "--workspace"))
        if rest[:1] in (("workspace",), ("workspaces",)):
            rest = operands(rest[1:] if rest[1:2] == ("run",) else rest[2:])
        if is_run := rest[:1] in (("run",), ("run-script",)):
            rest = operands(rest[1:], NODE_OPTIONS)
        name = "test" if rest[:1] == ("t",) else "".join(rest[:1])
        if name in ("", "install", "ci", "i", "add", "exec", "dlx", "x") and not is_run:
            return []
        if is_wide:
            return [Called(name, folder)]
        while folder and folder[0] not in "./" and f"{folder}/package.json" not in self.files:
            folder = posixpath.dirname(folder)
        is_script = is_run or name == "test" or name in self.recipes("npm", folder)
        # `bun test` is the runner itself.
        return (
            [self._task("npm", name, folder)]
            if is_script and (is_run or (manager, name) != ("bun", "test"))
            else []
        )

    def _file(self, words: tuple[str, ...], folder: str) -> list[Called]:
        if not words or ASSIGNMENT.match(words[0]) or not re.search(r"/|\.(ba)?sh$", words[0]):
            return []
        path = joined(folder, words[0])
        if path not in self.files or posixpath.basename(path) in (
            "gradlew",
            "mvnw",
            "configure",
            "manage.py",
        ):
            return []
        try:
            text = self.files.text(path)
        except UsageError:
            text = ""
        is_shell = path.endswith("sh") or re.match(r"#!.{0,40}sh\b", text)
        is_plain = not re.search(r"\$\{?[\d@*]|BASH_SOURCE|\(\) *\{", text)
        name = path if is_shell and re.match(r"tests?/", path) else posixpath.basename(path)
        return [Called(name, folder, (text,) if is_shell else (), is_plain)]
