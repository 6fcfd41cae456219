"""Detects how a Node project and the members of its workspace are installed, built and tested."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from runner.environments.baseline import BaselineFiles
from runner.environments.guess import Guess, Part, in_folder
from runner.environments.node_scripts import (
    run_in_all_members,
    run_script,
    scripts_of,
    testing_scripts,
    whole_runner,
)
from runner.environments.node_versions import Manager, manager_of, node_choices
from runner.environments.node_workspace import dependencies, members, to_build

_TEST_FILES = [f"*.{kind}.{suffix}" for kind in ("test", "spec") for suffix in ("*js", "*ts", "jsx", "tsx")]
_OUTPUT_FOLDERS = ("dist", "build", "lib")
# The install scripts of these packages download a browser or another program from a host of their own.
_NO_DOWNLOAD = {
    "puppeteer": {"PUPPETEER_SKIP_DOWNLOAD": "1", "PUPPETEER_SKIP_CHROMIUM_DOWNLOAD": "1"},
    "playwright": {"PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD": "1"},
    "cypress": {"CYPRESS_INSTALL_BINARY": "0"},
    "electron": {"ELECTRON_SKIP_BINARY_DOWNLOAD": "1"},
    "chromedriver": {"CHROMEDRIVER_SKIP_DOWNLOAD": "true"},
    "geckodriver": {"GECKODRIVER_SKIP_DOWNLOAD": "true"},
    "@sentry/cli": {"SENTRYCLI_SKIP_DOWNLOAD": "1"},
    "mongodb-memory-server": {"MONGOMS_DISABLE_POSTINSTALL": "1"},
    "redis-memory-server": {"REDISMS_DISABLE_POSTINSTALL": "1"},
    "onnxruntime-node": {"ONNXRUNTIME_NODE_INSTALL": "skip", "ONNXRUNTIME_NODE_INSTALL_CUDA": "skip"},
}


def guess_node(part: Part) -> list[Guess]:
    files = part.files
    if "package.json" not in files:
        return []
    package = json.loads(files.text("package.json"))
    manager, packages = manager_of(part, package), members(files, package)
    node, *older = node_choices(part, package, manager)
    checks = tuple(_checks(files, manager, package, packages))
    needed = _builds(files, manager, package, packages) if checks else []
    whole = [run_script(manager, package, "build")] if "build" in scripts_of(package) else []
    install = _install(manager)
    plain = Guess(
        manager.lock or "package.json",
        (node, *manager.tools),
        install,
        checks,
        _variables(files, manager, node, [package, *packages.values()]),
        members=tuple(re.sub(r"[*?[]", r"[\g<0>]", folder) for folder in packages),
        locked=bool(manager.lock),
        minor=not checks,
    )
    if not checks:
        return [plain]
    # CI's own build steps follow the first guess's setup.
    builds = [[], needed] if any(re.search(r"\bbuild\b", line) for line in part.lines) else [needed, []]
    setups = [" && ".join([install, *steps]) for steps in (*builds, whole)]
    guesses = [replace(plain, setup=setup) for setup in dict.fromkeys(setups)]
    return [
        *guesses,
        *(replace(guesses[0], tools=(one, *manager.tools)) for one in older),
        replace(plain, setup=" && ".join([*_lenient_install(manager, package), *needed]), locked=False),
    ]


def _install(manager: Manager) -> str:
    if manager.name == "npm":
        return "npm ci" if manager.lock else "npm install --no-package-lock"
    if manager.is_berry:
        return f"yarn install --{'' if manager.lock else 'no-'}immutable"
    unlocked = "--no-save" if manager.name == "bun" else "--no-lockfile"
    return f"{manager.name} install {'--frozen-lockfile' if manager.lock else unlocked}"


def _lenient_install(manager: Manager, package: Any) -> list[str]:
    """For a lock file that is out of date, peers that conflict, or a dependency whose script fails."""
    install = {
        "npm": f"npm install --legacy-peer-deps --no-{'save' if manager.lock else 'package-lock'}",
        "pnpm": "pnpm install --frozen-lockfile" if manager.lock else "pnpm install --no-lockfile",
        "yarn": "yarn install --pure-lockfile --ignore-engines",
        "bun": "bun install --no-save",
    }[manager.name]
    # The project's own scripts still count, or a change could break them unseen.
    own = [
        run_script(manager, package, one) for one in ("postinstall", "prepare") if one in scripts_of(package)
    ]
    if manager.is_berry:
        return [f"{_install(manager)} --mode=skip-build", "(yarn rebuild || true)", *own]
    return [f"({install} || {install} --ignore-scripts)", *own]


def _variables(files: BaselineFiles, manager: Manager, node: str, packages: list[Any]) -> dict[str, str]:
    names = {name for package in packages for name in dependencies(package)}
    if manager.lock:
        entries = f"""(^|node_modules/|^ +['"/]*|^")({"|".join(_NO_DOWNLOAD)})["@/:]"""
        names.update(files.matches(entries, manager.lock))
    listed = " ".join(names)
    env = {
        name: value
        for package, variables in _NO_DOWNLOAD.items()
        if re.search(rf"(?<![\w-]){package}(?![\w-])", listed)
        for name, value in variables.items()
    }
    if "@" in node:
        # The tools may hold only a near release, which `engines` would refuse.
        is_classic = manager.name == "yarn" and not manager.is_berry
        env |= {"YARN_IGNORE_ENGINES": "true"} if is_classic else {"npm_config_engine_strict": "false"}
    return env


def _checks(files: BaselineFiles, manager: Manager, top: Any, packages: Mapping[str, Any]) -> Iterator[str]:
    own = testing_scripts(top)
    covered = run_in_all_members(own)
    # A runner at the top that has no tests outside the members is there for theirs.
    inside = tuple(f"{folder}/" for folder in packages)
    is_shared = all(path.startswith(inside) for path in files.anywhere(*_TEST_FILES))
    shared = {*map(whole_runner, own.values())} - {None} if is_shared else set()
    checks = [run_script(manager, top, name) for name in own] + [
        in_folder(folder, run_script(manager, package, name))
        for folder, package in packages.items()
        for name, text in testing_scripts(package).items()
        if name not in covered and whole_runner(text) not in shared
    ]
    if checks or not files.anywhere(*_TEST_FILES):
        yield from checks
    elif runner := next((one for one in ("vitest run", "jest") if one.split()[0] in dependencies(top)), None):
        yield f"{'yarn' if manager.is_berry else 'npx'} {runner}"
    elif manager.name == "bun":
        yield "bun test"


def _builds(files: BaselineFiles, manager: Manager, top: Any, packages: Mapping[str, Any]) -> list[str]:
    """The commands that build what the tests load."""
    folders = to_build(files, top, packages)
    able = [folder for folder in folders if "build" in scripts_of(packages[folder])]
    absent = "|".join(folder for folder in _OUTPUT_FOLDERS if folder not in files)
    if "build" in scripts_of(top):
        tests = " ".join([scripts_of(top).get("pretest", ""), *testing_scripts(top).values()])
        loads_output = (
            absent and not packages and files.mention(rf"""['"]\.\./({absent})[/'"]""", "test*/*.*s")
        )
        if able != folders or (loads_output and "build" not in tests):
            return [run_script(manager, top, "build")]
    return [in_folder(folder, run_script(manager, packages[folder], "build")) for folder in able]
