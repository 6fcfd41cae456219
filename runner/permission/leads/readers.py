"""The leads of one file, by its format."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from runner.base.errors import UsageError
from runner.base.task_files import read_justfile, read_makefile
from runner.base.yamlfile import Tagged, mapping, parse_yaml, parse_yaml_documents, scalar, sequence
from runner.permission.leads.lead import (
    VARIABLE,
    Kind,
    Lead,
    checks_out,
    enters,
    packages_above,
    without_variables,
)
from runner.permission.leads.packages import ON_INSTALL, in_workspaces, is_chosen, turbo_leads
from runner.permission.leads.recipes import recipe_leads, taskfile_leads
from runner.permission.leads.shell import command_leads

HOOK_KEYS = ("husky", "simple-git-hooks", "lint-staged", "nano-staged", "pre-commit", "gitHooks")
"""Where a package.json configures git hooks."""

_COMMAND_KEY = re.compile(
    r"run|cmds?|entry|entrypoint|bash|sh|pwsh|powershell|exec|install|(before|after)_\w+|setup|check|tasks"
    r"|.*(scripts?|commands?(_pre|_post)?|helper)|hooks|init_hook",
    re.IGNORECASE,
)
_DATA_KEY = re.compile(
    r"paths?(-ignore)?|changes|exists|artifacts|cache|files|exclude|filters|name|description|if|key|body"
    r"|permissions|restore-keys|types|matcher"
)
_FILE_KEY = re.compile(
    r"include|local|template|extends|configuration[_-]path|config[_-]?(file|path)|buildspec|pipeline_file"
    r"|run|pre-run|post-run"
)
_PROGRAM_KEYS = (
    "main",
    "pre",
    "post",
    "image",
    "dockerfile",
    "yarnPath",
    "yarn-path",
    "filePath",
    "BASH_ENV",
)
_FOLDER_KEYS = ("working-directory", "working_directory", "workingDirectory", "cwd", "dir", "root", "base")
_CONFIGURATION = re.compile(r"\S+\.(ya?ml|json5?|toml)")
_STRING = re.compile(r""""((?:[^"\\\n]|\\.){1,2000})"|'([^'\n]{1,2000})'|`([^`\n]{1,2000})`""")
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".rb", ".groovy", ".kts", ".go", ".pl", ".php")
_SHELL = ("", ".sh", ".bash", ".zsh", ".ps1", ".bat", ".cmd", ".local")
_STARTS_PROGRAM = re.compile(r"\b(?:sh|bat|load|system|exec\w*|spawn\w*|run|call|check_\w+|Popen|Command)\b")
_JS_IMPORT = re.compile(r"""\b(?:from|import|require(?:_relative)?)[\s(]{1,20}["']([^"'\n]{1,300})["']""")
_PYTHON_IMPORT = re.compile(
    r"^[ \t]*(?:from +([\w.]+) +import +(\([^()]*\)|.*)|import +([\w., ]+))", re.MULTILINE
)
_JS_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", ".rb", "/index.js", "/index.ts")


def leads_of(
    name: str, text: str, kind: Kind = "", names: tuple[str, ...] = (), only: tuple[str, ...] = ()
) -> Iterator[Lead]:
    file = posixpath.basename(name).lower()
    suffix, first_line = posixpath.splitext(file)[1], text.partition("\n")[0]
    if kind == "make":
        return recipe_leads(read_makefile(text), kind, names)
    if kind == "just":
        return recipe_leads(read_justfile(text), kind, names)
    if kind == "task":
        with suppress(UsageError):
            return taskfile_leads(mapping(parse_yaml(text, name)), names)
    if kind == "package":
        table = json_table(text)
        return _package(table, names) if is_chosen(name, table, only) else iter(())
    if kind == "turbo":
        return turbo_leads(json_table(re.sub(r"(?m)^\s*//.*", "", text)), names)
    if kind == "instructions" or suffix in (".md", ".mdc"):
        return _instructions(text)
    if suffix in (".yml", ".yaml", ".json", ".jsonc", ".json5", ".toml"):
        return _configuration(name, suffix, text)
    if (
        suffix in _CODE
        or re.search("(jenkins|rake|fast)file", file)
        or re.match("#!.*(python|node)", first_line)
    ):
        return _program(text)
    if (file.endswith("rc") and file != ".envrc") or suffix == ".ini":
        return _lines(text)
    return (
        command_leads(text) if (suffix in _SHELL and "owners" not in file) or text[:2] == "#!" else iter(())
    )


def json_table(text: str) -> dict[str, Any]:
    try:
        return mapping(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _instructions(text: str) -> Iterator[Lead]:
    """Claude Code expands no import in code, and runs what a command or a skill writes as !`this`."""
    prose = re.sub(r"`[^`\n]*`", "", "".join(re.split(r"(?m)^[ \t]*```", text)[::2]))
    for written in re.findall(r"(?<![\w@/])@((?:\\ |[^\s*])+)", prose):
        path = written.replace("\\ ", " ").partition("#")[0]
        yield from (Lead("imports", one, "instructions") for one in {path, path.rstrip(".,;:!?)_")})
    for quoted, of_hook in re.findall(r"!`([^`\n]+)`|^[ \t-]*command:(.*)", text, re.MULTILINE):
        yield from command_leads(quoted or of_hook.strip().strip("\"'"))


def _configuration(name: str, suffix: str, text: str) -> Iterator[Lead]:
    data: Any
    try:
        if suffix in (".yml", ".yaml"):
            data = parse_yaml_documents(text, name)
        else:
            data = tomllib.loads(text) if suffix == ".toml" else json.loads(text)
        return iter(list(_walk(data, ())))
    except (UsageError, ValueError, RecursionError):
        # Its own tool may well read it, as with comments in JSON.
        return _lines(text)


def _walk(node: Any, keys: tuple[str, ...]) -> Iterator[Lead]:
    if isinstance(node, Tagged):
        yield from _walk(node.value, keys)
    elif isinstance(node, dict):
        if "args" in node:
            program = next((node[key] for key in ("command", "entry", "entrypoint") if key in node), None)
            yield from command_leads(_joined([*sequence(program), *sequence(node["args"])]))
        if "checkout@" in scalar(node.get("uses")) and (path := mapping(node.get("with")).get("path")):
            yield checks_out(without_variables(scalar(path)))
        for key, value in node.items():
            # A job or a server may have any name, so only what holds plain values is passed over.
            is_data = _DATA_KEY.fullmatch(key) and not isinstance(value, dict) and keys[-1:] != ("plugins",)
            if not (is_data or key in ("args", "permissions", "matrix")):
                yield from _walk(value, (*keys, key))
            elif key == "matrix":
                yield from _walk(value, ("matrix",))
    elif isinstance(node, list):
        if keys and keys[-1].lower().endswith(("command", "entrypoint")):
            yield from command_leads(_joined(node))
        for item in node:
            yield from _walk(item, keys)
    elif isinstance(node, str) and keys:
        yield from _value(node, keys)


def _joined(words: list[Any]) -> str:
    return " ".join(f'"{word}"' if " " in word and at else word for at, word in enumerate(map(scalar, words)))


def _value(text: str, keys: tuple[str, ...]) -> Iterator[Lead]:
    key, path = keys[-1], without_variables(text.strip())
    if key == "uses" and path.startswith("./"):
        yield Lead("uses", path, "folder")
        yield from (Lead("uses", f"{path}/action.{ending}") for ending in ("yml", "yaml"))
    elif key in _FOLDER_KEYS:
        yield enters(path)
    elif key in ("source_dir", "source_dir_local"):
        yield Lead("takes git hooks from", path, "folder")
    elif _FILE_KEY.fullmatch(key) and _CONFIGURATION.fullmatch(path.removesuffix("@self")):
        yield Lead("includes", path.removesuffix("@self").lstrip("/"))
    elif key == "local" and "include" in keys:
        yield Lead("includes", path.lstrip("/"))
    elif key in _PROGRAM_KEYS or keys[-2:] == ("plugins", "path"):
        if re.fullmatch(r"[^\s:]*(\.\w+|Dockerfile)", path):
            yield Lead("runs", path)
    else:
        yield from command_leads(text, surely=any(map(_COMMAND_KEY.fullmatch, keys[-2:])))


def _lines(text: str) -> Iterator[Lead]:
    """For a format that is not parsed: any value may be a command, or a file that is included."""
    for line in text.splitlines():
        value = re.sub(r"""^[\s-]*(?:["']?[\w.-]+["']?\s*[:=]\s*)?""", "", line)
        for command in {value.strip(" \"',"), re.sub(r"""["',\[\]{}]""", " ", value)}:
            yield from command_leads(command, surely=bool(re.match(r"\./|\w+ ", command)))
        if re.fullmatch(r"[\w./*-]+\.ya?ml", included := value.strip(" \"'")):
            yield Lead("includes", included.lstrip("/"))
    for listed in re.findall(r'"args"\s*:\s*\[([^\[\]]*)\]', text):
        yield from command_leads("node " + re.sub(r'[\s",]+', " ", listed))


def _program(text: str) -> Iterator[Lead]:
    for path in _JS_IMPORT.findall(text):
        stem = path.removesuffix(".js")
        yield from (Lead("imports", stem + ending, "module") for ending in _JS_ENDINGS)
    for origin, members, modules in _PYTHON_IMPORT.findall(text):
        dots = len(origin) - len(origin.lstrip("."))
        package = "../" * (dots - 1) + origin.lstrip(".").replace(".", "/")
        below = (name.replace(".", "/") for name in re.findall(r"[\w.]+", members or modules))
        for stem in filter(None, (package, *(posixpath.join(package, name) for name in below))):
            yield from (Lead("imports", path, "module") for path in (f"{stem}.py", *packages_above(stem)))
    for block in re.findall(
        r"""(?s)\bsh[\s(]+(?:script: *)?(?:'''|\"\"\")(.{0,20000}?)(?:'''|\"\"\")""", text
    ):
        yield from command_leads(block)
    for line in text.splitlines():
        if _STARTS_PROGRAM.search(line) and (strings := ["".join(one) for one in _STRING.findall(line)]):
            yield from command_leads(" ".join(strings))
            if "sys.executable" in line:
                yield from command_leads(" ".join(["python", *strings]))


def _package(table: dict[str, Any], names: tuple[str, ...]) -> Iterator[Lead]:
    """Without names, its git hooks. npm runs `preX` and `postX` around each script X."""
    if not names:
        yield from _walk({"hooks": [table.get(key) for key in HOOK_KEYS]}, ())
    elif "workspaces" in table and set(ON_INSTALL) <= set(names):
        yield in_workspaces(ON_INSTALL)
    for script, command in mapping(table.get("scripts")).items():
        spellings = {script, re.sub("^(pre|post)", "", script)}
        if any(fnmatchcase(one, name.replace(VARIABLE, "*")) for one in spellings for name in names):
            yield from command_leads(scalar(command))
