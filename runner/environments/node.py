"""Detects how a Node project and the members of its workspace are installed and tested."""

import json
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from runner.environments.baseline import BaselineFiles, dig
from runner.environments.guess import Guess, Part, in_folder
from runner.environments.versions import tool

_TESTS_NOTHING = re.compile(r"""(echo\b("[^"]*"|'[^']*'|[^"'|])*|exit \d+|true|:)?""")
_RUNS_MEMBERS = re.compile(
    r"--workspaces|\s-ws\b|^pnpm\b.*\s(-r|--recursive)\b|\bworkspaces (run|foreach)|\b(turbo|lerna) |run-many"
)
_PICKS_MEMBERS = re.compile(r"--(filter|scope|ignore|since|affected|include|exclude|projects|from)\b|\s-F\b")


def guess_node(part: Part) -> list[Guess]:
    files = part.files
    if "package.json" not in files:
        return []
    package = json.loads(files.text("package.json"))
    lock = files.first("pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json")
    manager = str(dig(package, "packageManager") or "")
    if lock == "pnpm-lock.yaml":
        major = re.match(r"pnpm@(\d+)", manager)
        tools, install = [f"pnpm={major[1]}" if major else "pnpm"], "pnpm install --frozen-lockfile"
    elif lock == "yarn.lock" and (".yarnrc.yml" in files or re.match(r"yarn@[2-9]", manager)):
        tools, install = ["yarn"], "yarn install --immutable"
    elif lock == "yarn.lock":
        tools, install = ["yarn=1"], "yarn install --frozen-lockfile"
    else:
        tools, install = [], "npm ci" if lock else "npm install --no-package-lock"
    engine = re.fullmatch(r"\s*(>=|[~^=v]?)\s*(\d+)[.\dx*]*\s*", str(dig(package, "engines", "node")))
    wanted = f"nodejs{'>=' if engine[1] == '>=' else '='}{engine[2]}" if engine else ""
    checks = tuple(_checks(files, package, install.split()[0]))
    return [
        Guess(
            lock or "package.json",
            (tool(part, "nodejs", wanted), *tools),
            install,
            checks,
            locked=bool(lock),
            minor=not checks,
            members=tuple(_members(files, package)),
        )
    ]


def _checks(files: BaselineFiles, package: Any, manager: str) -> Iterator[str]:
    def run(script: str) -> str:
        return f"{manager} test" if script == "test" else f"{manager} run {script}"

    own = _test_scripts(package)
    yield from map(run, own)
    # What the top runs in every member need not run there again.
    covered = {
        word
        for script in own.values()
        for command in _commands(script)
        if _RUNS_MEMBERS.search(command) and not _PICKS_MEMBERS.search(command)
        for word in command.split()
    }
    for folder in _members(files, package):
        scripts = _test_scripts(json.loads(files.text(f"{folder}/package.json")))
        yield from (in_folder(folder, run(name)) for name in scripts if name not in covered)


def _test_scripts(package: Any) -> dict[str, str]:
    """`test:ci` or else `test`, and `test:unit` unless that one runs it."""
    stated = {name: str(dig(package, "scripts", name) or "") for name in ("test:ci", "test", "test:unit")}
    real = {
        name: text for name, text in stated.items() if not all(map(_TESTS_NOTHING.fullmatch, _commands(text)))
    }
    if "test:ci" in real:
        real.pop("test", None)
    main = real.get("test:ci") or real.get("test")
    if main and (
        main == real.get("test:unit") or {"test:unit", "test:*"} & set(re.split(r"""[\s"';]""", main))
    ):
        real.pop("test:unit", None)
    return real


def _commands(script: str) -> list[str]:
    return [command.strip() for command in re.split(r"&&?|\|\||[;\n]", script)]


def _members(files: BaselineFiles, package: Any) -> list[str]:
    listed = dig(package, "workspaces", "packages") or dig(package, "workspaces")
    patterns = [*(listed if isinstance(listed, list) else ()), *_pnpm_patterns(files)]
    if not patterns:
        return []

    def named(folder: str, *, excluded: bool) -> bool:
        globs = (posixpath.normpath(one.lstrip("!")) for one in patterns if one.startswith("!") == excluded)
        return any(_matches(folder.split("/"), glob.split("/")) for glob in globs)

    folders = (
        posixpath.dirname(path) for path in files.anywhere("package.json") if "node_modules/" not in path
    )
    return [one for one in folders if one and named(one, excluded=False) and not named(one, excluded=True)]


def _pnpm_patterns(files: BaselineFiles) -> list[str]:
    text = re.sub(r"(?m)(^|\s)#.*", "", files.text("pnpm-workspace.yaml"))
    block = re.search(r"(?ms)^packages:(.*?)(?=^\w|\Z)", text)
    words = re.findall(r"""'[^']*'|"[^"]*"|[^\s,\[\]]+""", block[1] if block else "")
    return [word.strip("'\"") for word in words if word != "-"]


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
