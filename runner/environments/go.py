"""Detects a repository's Go modules. `./...` stops at a module's border, so each gets its own command."""

import posixpath
import re

from runner.environments.baseline import BaselineFiles
from runner.environments.guess import Guess, Part, in_folder, is_sample
from runner.environments.versions import tool

_IGNORED_BY_GO = re.compile(r"(^|/)(testdata/|vendor/|node_modules/|[._])")


def guess_go(part: Part) -> list[Guess]:
    files = part.files
    top, modules = files.first("go.work", "go.mod"), _modules(files)
    if top:
        # Go fails on a module with no package, as where tools.go only pins the versions of tools.
        folders = [folder for folder, names in modules.items() if names - {"tools.go"}]
        folders = folders or ([""] if "go.mod" in files else [])
    else:
        tested = (folder for folder, names in modules.items() if any(n.endswith("_test.go") for n in names))
        folders = [folder for folder in tested if not is_sample(f"{folder}/")]
    if not folders:
        return []
    manifests = [posixpath.join(folder, "go.mod") for folder in folders]
    stated = "\n".join(map(files.text, ["go.work", *manifests]))
    versions = re.findall(r"(?m)^go (\d+(?:\.\d+)+)", stated)
    least = max(versions, key=lambda version: [*map(int, version.split("."))], default=None)
    used = _used(files.text("go.work")) if "go.work" in files else set(folders)
    go = {folder: "go" if folder in used else "GOWORK=off go" for folder in folders}
    return [
        Guess(
            top or manifests[0],
            (tool(part, "go", f"go>={least}" if least else ""),),
            " && ".join(in_folder(folder, f"{go[folder]} mod download") for folder in folders),
            # Go remembers a pass, and does not know all that a test reads.
            tuple(in_folder(folder, f"{go[folder]} test -count=1 ./...") for folder in folders),
            locked="go.sum" in files,
            minor=not top,
            members=("*",),
        )
    ]


def _modules(files: BaselineFiles) -> dict[str, set[str]]:
    """By each module's folder, the names of its source files."""
    paths = [path for path in files.anywhere("go.mod", "*.go") if not _IGNORED_BY_GO.search(path)]
    parts = [*map(posixpath.split, paths)]
    modules = {folder: set[str]() for folder, name in sorted(parts) if name == "go.mod"}
    for folder, name in parts:
        while folder and folder not in modules:
            folder = posixpath.dirname(folder)
        if folder in modules and name != "go.mod":
            modules[folder].add(name)
    return modules


def _used(work: str) -> set[str]:
    """The folders that go.work names. Go refuses to work in any other."""
    directives = re.findall(r"(?m)^[ \t]*use[ \t]*(\([^()]*\)|.*)", re.sub(r"//.*", "", work))
    words = re.findall(r'"[^"]*"|[^\s()]+', "\n".join(directives))
    return {posixpath.normpath("/" + word.strip('"')).lstrip("/") for word in words}
