"""Defaults from a repository's lock files, manifests and version files. It never guesses a service."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.checkout.core.layout import SANDBOX_HOME
from runner.config.environment import EnvironmentKeys
from runner.environments.baseline import BaselineFiles, dig
from runner.environments.devcontainer import devcontainer_file, devcontainer_setup, devcontainer_variables
from runner.environments.guess import Guess
from runner.environments.python import guess_python
from runner.environments.versions import LANGUAGES, pinned


@dataclass
class Detected:
    keys: EnvironmentKeys = field(default_factory=EnvironmentKeys)
    files: dict[str, str] = field(default_factory=dict)
    """By key, the files that it rests on."""
    path: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


def detect(files: BaselineFiles, checkout: str) -> Detected:
    """Every language adds its tools, and the first one gives the setup and the check."""
    found, guesses = Detected(), []
    for name, guess in _GUESSERS.items():
        try:
            if one := guess(files, checkout):
                EnvironmentKeys(tools=one.tools, setup=one.setup, check=one.check, env=one.env)
                guesses.append(one)
        except (UsageError, ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            found.notes.append(f"Nothing was detected from the files for {name}: {one_line(str(error), 200)}")
    guesses.sort(key=lambda guess: guess.minor)
    tools: dict[str, tuple[str, str]] = {}
    for one in guesses:
        for tool in one.tools:
            tools.setdefault(re.split(r"[=<>]", tool)[0], (tool, one.file))
    preparing = [guess for guess in guesses if guess.setup]
    # A devcontainer's commands are often out of date, so a lock file is trusted over them.
    stated = next((guess for guess in preparing if guess.file == devcontainer_file(files)), None)
    setup = stated if stated and not preparing[0].locked else next(iter(preparing), None)
    check = next((guess for guess in guesses if guess.check), None)
    with_env = [guess for guess in guesses if guess.env and (guess is setup or not guess.path)]
    values: dict[str, Any] = {
        "tools": [tool for tool, _ in tools.values()] or None,
        "env": {name: value for guess in with_env for name, value in guess.env.items()},
        "setup": setup and setup.setup,
        "check": check and check.check,
    }
    found.keys, found.path = EnvironmentKeys(**values), setup.path if setup else ()
    found.files = {
        "tools": ", ".join(dict.fromkeys(file for _, file in tools.values())),
        "env": ", ".join(guess.file for guess in with_env),
        "setup": setup.file if setup else "",
        "check": check.file if check else "",
    }
    return found


def _tool(files: BaselineFiles, name: str, otherwise: str = "") -> str:
    found = pinned(files, name)
    return found[0] if found else otherwise or name


def _rust(files: BaselineFiles, _: str) -> Guess | None:
    if "Cargo.toml" not in files:
        return None
    locked = " --locked" if "Cargo.lock" in files else ""
    test = f"cargo test{locked}" + (" --workspace" if "workspace" in files.toml("Cargo.toml").data else "")
    env = {} if "target" in files.text(".gitignore") else {"CARGO_TARGET_DIR": f"{SANDBOX_HOME}/target"}
    # Compiling saves each later run that time. A baseline that does not compile is for the run to mend.
    setup = f"cargo fetch{locked} && ({test} --no-run || true)"
    file = "Cargo.lock" if locked else "Cargo.toml"
    return Guess(file, (_tool(files, "rust"),), setup, test, env, locked=bool(locked))


def _go(files: BaselineFiles, _: str) -> Guess | None:
    if "go.mod" not in files:
        return None
    least = re.search(r"(?m)^go (\d+(?:\.\d+)+)", files.text("go.mod"))
    tool = _tool(files, "go", f"go>={least[1]}" if least else "")
    return Guess("go.mod", (tool,), "go mod download", "go test ./...", locked="go.sum" in files)


def _jvm(files: BaselineFiles, _: str) -> Guess | None:
    file = files.first(
        "pom.xml", "build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"
    )
    if not file:
        return None
    java = _tool(files, "openjdk", "openjdk=21")
    if file == "pom.xml":
        return Guess(file, (java, "maven"), "mvn -B dependency:go-offline", "mvn -B test")
    tools, gradle = ((java,), "sh gradlew") if "gradlew" in files else ((java, "gradle"), "gradle")
    return Guess(file, tools, f"{gradle} --no-daemon testClasses", f"{gradle} --no-daemon test")


def _node(files: BaselineFiles, _: str) -> Guess | None:
    if "package.json" not in files:
        return None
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
    has_tests = "no test specified" not in (dig(package, "scripts", "test") or "no test specified")
    return Guess(
        lock or "package.json",
        (_tool(files, "nodejs", wanted), *tools),
        install,
        f"{install.split()[0]} test" if has_tests else None,
        locked=bool(lock),
        minor=not has_tests,
    )


def _c(files: BaselineFiles, _: str) -> Guess | None:
    """The check builds, in its own copy, so there is nothing to set up."""
    makefile = files.first("GNUmakefile", "Makefile", "makefile")
    if makefile and (target := _test_target(files.text(makefile))):
        return Guess(makefile, check=f"make {target}", minor=True)
    if "configure" in files and (target := _test_target(files.text("Makefile.in"))):
        # A checkout's files all have the same age, which would make automake try to write them anew.
        fresh = "touch -c aclocal.m4 configure && find . -name '*.in' -exec touch {} +"
        return Guess("configure", check=f"{fresh} && ./configure && make && make {target}", minor=True)
    if "CMakeLists.txt" in files:
        build = "cmake -B /tmp/build && cmake --build /tmp/build"
        check = f"{build} && ctest --test-dir /tmp/build --output-on-failure --no-tests=error"
        # Without it, CMake 4 refuses every project that was written for one before 3.5.
        env = {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"}
        return Guess("CMakeLists.txt", ("cmake",), check=check, env=env, minor=True)
    if "meson.build" in files:
        check = "meson setup /tmp/build && meson test -C /tmp/build --print-errorlogs"
        return Guess("meson.build", ("meson",), check=check, minor=True)
    if "configure.ac" in files:
        return Guess("configure.ac", check="autoreconf -i && ./configure && make check", minor=True)
    return None


def _test_target(makefile: str) -> str | None:
    return max(re.findall(r"(?m)^(test|check)\s*:(?!=)", makefile), default=None)


def _version_files(files: BaselineFiles, _: str) -> Guess | None:
    """For a language that has a version file and no manifest at the top."""
    found = [pin for language in LANGUAGES if (pin := pinned(files, language))]
    if not found:
        return None
    return Guess(", ".join(dict.fromkeys(file for _, file in found)), tuple(t for t, _ in found), minor=True)


def _devcontainer(files: BaselineFiles, _: str) -> Guess | None:
    if not (file := devcontainer_file(files)):
        return None
    return Guess(file, setup=devcontainer_setup(files), env=devcontainer_variables(files), minor=True)


_GUESSERS: dict[str, Callable[[BaselineFiles, str], Guess | None]] = {
    "Python": guess_python,
    "Rust": _rust,
    "Go": _go,
    "the JVM": _jvm,
    "Node": _node,
    "C": _c,
    "versions": _version_files,
    "a devcontainer": _devcontainer,
}
