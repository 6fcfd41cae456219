"""Detects a repository's Go modules. `./...` stops at a module's border, so each gets its own command."""

import posixpath
import re

from runner.environments.baseline import BaselineFiles
from runner.environments.guess import Guess, Part, in_folder, is_sample
from runner.environments.versions import stated_version

_IGNORED_BY_GO = re.compile(r"(^|/)(testdata/|vendor/|node_modules/|[._])")
_FIRST_TO_SWITCH = (1, 21)
"""From this release on, Go fetches the toolchain that a module or GOTOOLCHAIN names."""
_NEWEST_PACKAGED = (1, 26)
"""A later release comes from the module proxy, since conda-forge may not have it yet."""
_BUILD_FLAGS = re.compile(r"""(?<!\S)-?(-(?:race|trimpath|cover|tags[= ]["']?[\w,.]+["']?))(?!\S)""")
_BUILD_VARIABLES = re.compile(
    r"(?<!\S)(?:CGO_ENABLED|GOEXPERIMENT|GOAMD64|GOFLAGS)=[\w,=-]+(?= .*\bgo ?test)"
)

_Version = tuple[int, ...]


def guess_go(part: Part) -> list[Guess]:
    files = part.files
    top, modules = files.first("go.work", "go.mod"), _modules(files)
    if top:
        # Go fails on a module with no package, as where tools.go only pins the versions of tools.
        folders = [folder for folder, names in modules.items() if names - {"tools.go"}]
        folders = folders or ([""] if "go.mod" in files else [])
    else:
        folders = [folder for folder, names in modules.items() if _has_tests(names)]
    used = _used(files.text("go.work")) if "go.work" in files else set(folders)
    folders = [one for one in folders if not is_sample(f"{one}/") or (top and _has_tests(modules[one]))]
    if not folders:
        return []
    manifests = [posixpath.join(folder, "go.mod") for folder in folders]
    package, env = _toolchain(part, "\n".join(map(files.text, ["go.work", *manifests])))
    go = {folder: "go" if folder in used else "GOWORK=off go" for folder in folders}
    variables, build = _build(part)

    def setup(folder: str) -> str:
        vendor = posixpath.join("" if "go.work" in files and folder in used else folder, "vendor/modules.txt")
        download = "" if vendor in files else f"{go[folder]} mod download && "
        # A baseline that does not compile is for the run to mend.
        return in_folder(folder, f"{download}({variables}{go[folder]} {build} || true)")

    return [
        Guess(
            top or manifests[0],
            (package,),
            " && ".join(map(setup, folders)),
            # Go remembers a pass, and does not know all that a test reads.
            tuple(in_folder(folder, f"{go[folder]} test -count=1 ./...") for folder in folders),
            env,
            locked="go.sum" in files,
            minor=not top,
            members=("*",),
        )
    ]


def _toolchain(part: Part, manifests: str) -> tuple[str, dict[str, str]]:
    """The package and the variables. Go itself moves on to a newer release that a module asks for."""
    least = max(map(_version, re.findall(r"(?m)^(?:go\s+|toolchain\s+go)(\S+)", manifests)), default=())
    text = stated_version(part, "go")
    stated = _version(text)
    if not stated and (re.search("stable|latest", text) or least < _FIRST_TO_SWITCH):
        return "go", {}  # Before 1.21 the `go` line was only advice, and dependencies may need more.
    is_exact = len(stated) == 3 and stated >= least and not re.search("[>^~]", text)
    wanted = max(stated, least)
    release = ".".join(map(str, (*wanted, 0)[:3]))
    switch = {"GOTOOLCHAIN": f"go{release}+auto"}
    if wanted[:2] > _NEWEST_PACKAGED or (is_exact and wanted >= _FIRST_TO_SWITCH):
        return "go", switch
    return f"go={wanted[0]}.{wanted[1]}", {}


def _version(text: str) -> _Version:
    found = re.search(r"\b(?:go|v)?(1\.\d{1,3}(?:\.\d{1,3})?)", text)
    return tuple(map(int, found[1].split("."))) if found else ()


def _build(part: Part) -> tuple[str, str]:
    """What fills Go's cache: the variables and flags of CI that make it compile anew. It runs no test."""
    lines = (*part.lines, *part.test_calls)
    tests = " ".join(line for line in lines if re.search(r"\bgo test\b|gotestsum", line))
    flags = _BUILD_FLAGS.findall(tests) + ["-cover"] * ("-coverprofile" in tests)
    flags = [re.sub("[\"']", "", flag) for flag in dict.fromkeys(flags)]
    variables = "".join(f"{one} " for one in dict.fromkeys(_BUILD_VARIABLES.findall(tests[:2000])))
    # The cache does not notice a change to C files outside a package's folder.
    packages = {posixpath.dirname(path) for path in part.files.anywhere("*.go")}
    elsewhere = any(posixpath.dirname(path) not in packages for path in part.files.anywhere("*.h", "*.c"))
    if elsewhere and part.files.mention('^import "C"', "*.go"):
        return variables, " ".join(["build", *(flag for flag in flags if flag != "-cover"), "std"])
    return variables, " ".join(["test", *flags, "-exec=true", "./..."])


def _has_tests(names: set[str]) -> bool:
    return any(name.endswith("_test.go") for name in names)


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
