"""Detects how a Python project is installed."""

import posixpath
import re
import shlex
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from runner.base.stored import digest, slug
from runner.checkout.core.layout import SANDBOX_HOME
from runner.environments.baseline import BaselineFiles, above, dig
from runner.environments.conda_files import CondaFile, read_conda_file
from runner.environments.guess import Guess, Part, in_folder, may_be_a_part
from runner.environments.python_needs import (
    dependencies,
    extras,
    groups,
    is_application,
    pip_arguments,
    requirement_files,
    tox_variables,
)
from runner.environments.python_tests import NAMES, discoveries, django_variables, named_tests, python_checks
from runner.environments.python_version import interpreter
from runner.environments.versions import package_name, tool

MANIFESTS = ("pyproject.toml", "setup.py", "requirements*.txt", "Pipfile", "manage.py", "environment.y*ml")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
# These make environments of their own as they start, and a check has no index for that.
_MAKES_ENVIRONMENTS = re.compile(
    r"(?m)(^|run |-m |uvx )(tox|nox|hatch (run|test)|(pixi|conda|micromamba) run)\b"
)


def guess_python(part: Part) -> list[Guess]:
    project = _Project(part, part.files.toml("pyproject.toml").data)
    # Without an ignore rule for them, each import would add to the list of changes.
    env = {} if part.files.ignores(r"__pycache__|\.py[c\[*?]") else {"PYTHONDONTWRITEBYTECODE": "1"}
    guesses = project.guesses()
    if any("pytest" in check for guess in guesses for check in guess.checks):
        env |= django_variables(part.files)
    if any(re.search(r"\btox\b", line) for line in part.tests):
        env |= tox_variables(part.files)
    else:
        env |= {
            name: value for name, value in tox_variables(part.files).items() if name.startswith("DJANGO_")
        }
    # maturin and setuptools-rust call cargo.
    builds_rust = re.search("maturin|setuptools.rust", str(dig(project.table, "build-system", "requires")))
    return [
        replace(
            guess,
            tools=(*guess.tools, *([tool(part, "rust")] if builds_rust else ())),
            env=env | guess.env,
            members=project.members,
            follows_ci=bool(guess.checks) and any(map(_MAKES_ENVIRONMENTS.search, part.tests)),
        )
        for guess in guesses
    ]


@dataclass(frozen=True)
class _Project:
    part: Part
    table: dict[str, Any]

    def guesses(self) -> list[Guess]:
        found = self._by_its_installer() or self._by_pip()
        if conda := read_conda_file(self.files, self.table):
            is_used = conda.file == "pyproject.toml" or "pixi.lock" in self.files
            is_used |= any(re.search(r"\b(conda|mamba|micromamba|pixi) ", line) for line in self.part.lines)
            found.insert(0 if is_used else len(found), self._by_conda(conda))
        return found or self._without_a_manifest()

    @property
    def files(self) -> BaselineFiles:
        return self.part.files

    @property
    def is_package(self) -> bool:
        return bool(self.table.keys() & {"project", "build-system"}) or "setup.py" in self.files

    @cached_property
    def members(self) -> tuple[str, ...]:
        """The folders below with a manifest, other than the projects that stand on their own."""
        return tuple(folder for folder in self._with_manifests if folder not in self._projects_below)

    @cached_property
    def _with_manifests(self) -> list[str]:
        folders = map(posixpath.dirname, self.files.anywhere(*MANIFESTS))
        return [folder for folder in dict.fromkeys(folders) if folder and may_be_a_part(folder)]

    @cached_property
    def _workspace(self) -> list[str]:
        def named(folder: str, key: str) -> bool:
            patterns = dig(self.table, "tool", "uv", "workspace", key) or ()
            return any(fnmatchcase(folder, posixpath.normpath(pattern)) for pattern in patterns)

        folders = map(posixpath.dirname, self.files.anywhere("pyproject.toml"))
        return [one for one in folders if one and named(one, "members") and not named(one, "exclude")]

    @cached_property
    def _projects_below(self) -> list[str]:
        """A list of requirements alone makes no project inside another, as it may be only for an image."""
        has_manifest = (
            self.is_package or requirement_files(self.files) or self.files.first("Pipfile", *_LOCKS)
        )
        names = ("pyproject.toml", "setup.py", "Pipfile") if has_manifest else MANIFESTS
        tested = {folder for path in self.files.anywhere(*NAMES, "tests.py") for folder in above(path)}
        own = set(map(posixpath.dirname, self.files.anywhere(*names))) & tested - set(self._workspace)
        return [folder for folder in self._with_manifests if folder in own]

    def _checks(self, has_pytest: bool = True) -> tuple[str, ...]:
        """A member's tests run from its folder, where its own configuration counts."""
        apart = {
            folder: python_checks(view, has_pytest=has_pytest)
            for folder in self._workspace
            if named_tests(view := self.files.seen_from(self.files.from_top(folder)))
        }
        own = python_checks(self.files, [*self._projects_below, *apart], has_pytest=has_pytest)
        return (*own, *(in_folder(folder, check) for folder, checks in apart.items() for check in checks))

    def _in_venv(self, file: str, tools: tuple[str, ...], install: str, checks: tuple[str, ...]) -> Guess:
        """In the home, so that it is not listed as a change where the project has no rule that ignores it."""
        folder = self.files.folder
        venv = f"{SANDBOX_HOME}/.venv" + (f"-{slug(folder, 30)}-{digest(folder)[:4]}" if folder else "")
        start = f"python3 -m venv {venv}"
        return Guess(
            file, tools, f"{start} && {install}", checks, {"VIRTUAL_ENV": venv}, (f"{venv}/bin",), start=start
        )

    def _by_its_installer(self) -> list[Guess]:
        files, lock = self.files, self.files.first(*_LOCKS)
        is_poetry = lock == "poetry.lock" or (not lock and dig(self.table, "tool", "poetry", "dependencies"))
        if not (lock or is_poetry or ("Pipfile" in files and not self.is_package)):
            return []
        python = interpreter(
            self.part, self.table, file := lock or ("pyproject.toml" if is_poetry else "Pipfile")
        )
        checks = self._checks(files.mention("pytest", file, "pyproject.toml", "Pipfile"))
        if lock == "uv.lock":
            return [self._by_uv(python, checks)]
        if is_poetry:
            name, installs = "poetry", self._poetry_installs()
        elif lock == "pdm.lock":
            name, installs = "pdm", ["pdm sync"]
        else:
            name, installs = (
                "pipenv",
                ["pipenv sync --dev"] * bool(lock) + ["pipenv install --dev --skip-lock"],
            )
        guesses = (self._in_venv(file, (*python, name), install, checks) for install in installs)
        return [replace(guess, locked=bool(lock)) for guess in guesses]

    def _by_uv(self, python: tuple[str, ...], checks: tuple[str, ...]) -> Guess:
        wanted = groups(self.part, self.table, self.table.get("dependency-groups", {}))
        words = [word for name in wanted for word in ("--group", name)]
        words += [word for name in extras(self.part, self.table, bool(wanted)) for word in ("--extra", name)]
        words += ["--all-packages"] if dig(self.table, "tool", "uv", "workspace") else []
        setup, path = shlex.join(["uv", "sync", "--frozen", *words]), (f"{self.part.path}/.venv/bin",)
        # `uv run` takes a copied project for a changed one, and would build it again, perhaps with no egress.
        return Guess("uv.lock", (*python, "uv"), setup, checks, {"UV_NO_SYNC": "1"}, path, locked=True)

    def _poetry_installs(self) -> list[str]:
        poetry = dig(self.table, "tool", "poetry") or {}
        optional = {name: group for name, group in poetry.get("group", {}).items() if dig(group, "optional")}
        words = [f"--with={name}" for name in groups(self.part, self.table, optional)]
        words += [f"--extras={name}" for name in extras(self.part, self.table, True)]
        module = re.sub(r"[-.]", "_", str(poetry.get("name") or dig(self.table, "project", "name"))).lower()
        # Poetry fails on an application that is no package, after it has installed all else.
        if not ("packages" in poetry or self.files.first(module, f"{module}.py", f"src/{module}")):
            words.append("--no-root")
        install = shlex.join(["poetry", "install", "--no-interaction", *words])
        if "poetry.lock" not in self.files:
            return [f"{install} && rm -f poetry.lock"]
        # Poetry refuses a lock file that is out of date or of an old form. Locking again keeps its versions.
        return [install, f"poetry lock --no-interaction && {install} && git checkout -q poetry.lock"]

    def _by_pip(self) -> list[Guess]:
        requirements = requirement_files(self.files)
        if not (self.is_package or requirements):
            return []
        checks = self._checks()
        wanted = pip_arguments(self.part, self.table, self.is_package, requirements)
        wanted += ["pytest"] if any("pytest" in check for check in checks) else []
        needed = dependencies(self.table, wanted) if self.is_package else []
        if (needed or requirements) and self.is_package and is_application(self.files, self.table):
            wanted[:2] = needed
        file = (self.is_package and self.files.first("pyproject.toml", "setup.py")) or requirements[0]
        guess = self._in_venv(
            file, interpreter(self.part, self.table), f"pip install {shlex.join(wanted)}", checks
        )
        is_minor = not (self.is_package or "manage.py" in self.files)
        return [replace(guess, minor=is_minor, dependencies=tuple(needed))]

    def _by_conda(self, conda: CondaFile) -> Guess:
        """The tools are read-only, so pip installs into the home, where their Python looks too."""
        checks, names = self._checks(), set(map(package_name, conda.tools))
        wanted = [*conda.for_pip, *(["-e", "."] if self.is_package else [])]
        more = ["pip"] * bool(wanted) + ["pytest"] * any("pytest" in check for check in checks)
        return Guess(
            conda.file,
            (*conda.tools, *(name for name in more if name not in names)),
            f"python -m pip install --user {shlex.join(wanted)}" if wanted else None,
            checks,
            path=(f"{SANDBOX_HOME}/.local/bin",),
        )

    def _without_a_manifest(self) -> list[Guess]:
        """Tests that need only the standard library get no setup, and so need no index."""
        files = self.files
        if not (tests := named_tests(files, self._projects_below)):
            return []
        below = [f"{folder}/requirements.txt" for folder in self.members]
        wanted = [word for file in below if file in files for word in ("-r", file)]
        if wanted or files.mention("pytest|^(async )?def test|^class Test[a-z0-9_]*:", *NAMES, "conftest.py"):
            install = shlex.join(["pip", "install", *wanted, "pytest"])
            guess = self._in_venv(tests[0], interpreter(self.part, self.table), install, self._checks())
        else:
            guess = Guess(tests[0], checks=discoveries(files, tests, "python3"))
        return [replace(guess, minor=True, last_resort=True)]
