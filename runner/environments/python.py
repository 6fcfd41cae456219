"""Detects how a Python project is installed and tested."""

import configparser
import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any

from runner.checkout.core.layout import SANDBOX_HOME
from runner.environments.baseline import BaselineFiles, dig
from runner.environments.guess import Guess, Part, is_sample
from runner.environments.versions import pinned

_IMAGES_PYTHON = "3.11"
_BY_PREFERENCE = ("3.13", "3.12", "3.14", "3.11", "3.10", "3.9", "3.8")
_FOR_TESTS = ("test", "tests", "testing")
# In the home, so that it is not listed as a change where the project has no rule that ignores it.
_VENV = f"{SANDBOX_HOME}/.venv"
_INSTALLERS = {
    "poetry.lock": ("poetry", "poetry install --no-interaction"),
    "pdm.lock": ("pdm", "pdm sync"),
    "Pipfile.lock": ("pipenv", "pipenv sync --dev"),
}


def guess_python(part: Part) -> list[Guess]:
    files = part.files
    project = files.toml("pyproject.toml").data
    is_package = bool(project.keys() & {"project", "build-system"}) or "setup.py" in files
    requirements = _requirement_files(files)
    # Without an ignore rule for them, each import would add to the list of changes.
    ignored = re.search(r"__pycache__|\.py[c\[*?]", files.text(".gitignore"))
    env = {} if ignored else {"PYTHONDONTWRITEBYTECODE": "1"}
    if not (is_package or requirements or files.first("uv.lock", *_INSTALLERS)):
        return [guess] if (guess := _without_a_manifest(files, env)) else []
    if "uv.lock" in files:
        options = [f"--group {name}" for name in _FOR_TESTS if dig(project, "dependency-groups", name)]
        options += [f"--extra {name}" for name in _extras(files, project, bool(options))]
        options += ["--all-packages"] if dig(project, "tool", "uv", "workspace") else []
        # `uv run` takes a copied project for a changed one, and would build it again, perhaps with no egress.
        env["UV_NO_SYNC"] = "1"
        return [
            Guess(
                "uv.lock",
                (*_interpreter(files, project, _BY_PREFERENCE), "uv"),
                " ".join(["uv sync --frozen", *options]),
                _checks(files),
                env,
                (f"{part.path}/.venv/bin",),
                locked=True,
            )
        ]
    env["VIRTUAL_ENV"] = _VENV
    venv, path = f"python3 -m venv {_VENV}", (f"{_VENV}/bin",)
    if lock := files.first(*_INSTALLERS):
        tool, install = _INSTALLERS[lock]
        tools = (*_interpreter(files, project, _BY_PREFERENCE), tool)
        return [Guess(lock, tools, f"{venv} && {install}", _checks(files), env, path, locked=True)]
    checks = _checks(files)
    wanted = [*_pip_arguments(files, project, is_package, requirements)]
    wanted += ["pytest"] if any("pytest" in check for check in checks) else []
    return [
        Guess(
            files.first("pyproject.toml", "setup.py") or requirements[0],
            _interpreter(files, project, (_IMAGES_PYTHON, *_BY_PREFERENCE), unless=_IMAGES_PYTHON),
            f"{venv} && pip install {shlex.join(wanted)}",
            checks,
            env,
            path,
            minor=not (is_package or "manage.py" in files),
        )
    ]


def _without_a_manifest(files: BaselineFiles, env: dict[str, str]) -> Guess | None:
    """Tests that need only the standard library get no setup, and so need no index."""
    names = ("test_*.py", "*_test.py")
    if not (tests := [path for path in files.anywhere(*names) if not is_sample(path)]):
        return None
    if not files.mention("pytest|^(async )?def test|^class Test[a-z0-9_]*:", *names, "conftest.py"):
        checks = _discoveries(files, tests, "python3")
        return Guess(tests[0], checks=checks, env=env, minor=True, last_resort=True)
    setup, env = f"python3 -m venv {_VENV} && pip install pytest", env | {"VIRTUAL_ENV": _VENV}
    return Guess(tests[0], (), setup, _checks(files), env, (f"{_VENV}/bin",), minor=True, last_resort=True)


def _interpreter(
    files: BaselineFiles, project: dict[str, Any], choices: tuple[str, ...], unless: str = ""
) -> tuple[str, ...]:
    from packaging.specifiers import SpecifierSet

    if found := pinned(files, "python"):
        return (found[0],)
    required = SpecifierSet(dig(project, "project", "requires-python") or "")
    fits = (version for version in choices if any(f"{version}.{patch}" in required for patch in range(30)))
    version = next(fits, None)
    return () if version == unless else (f"python={version}" if version else "python",)


def _checks(files: BaselineFiles) -> tuple[str, ...]:
    configured = files.first("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py") or any(
        re.search(r"(?m)^\[(tool[.:])?pytest", files.text(name))
        for name in ("pyproject.toml", "setup.cfg", "tox.ini")
    )
    if configured:
        return ("python -m pytest",)
    if "manage.py" in files:
        return ("python manage.py test",)
    loose = files.matching("test.py", "tests.py")
    named = [path for path in files.anywhere("test_*.py", "*_test.py") if not is_sample(path)]
    in_folders = [path for path in files.anywhere("*.py") if path.partition("/")[0] in _FOR_TESTS]
    if not (loose or named or in_folders):
        return ()
    lock = files.first("uv.lock", *_INSTALLERS)
    if lock and "pytest" not in files.text("pyproject.toml") + files.text("Pipfile"):
        others = [path for path in in_folders if posixpath.basename(path).startswith("test")]
        return _discoveries(files, [*loose, *named, *others]) or ("python -m unittest discover",)
    # pytest does not find the loose files by itself, and looks for no others once it is given them.
    usual = ["python -m pytest"] if named or not loose else []
    return (*usual, *([shlex.join(["python", "-m", "pytest", *loose])] if loose else []))


def _discoveries(files: BaselineFiles, tests: list[str], python: str = "python") -> tuple[str, ...]:
    """unittest enters no folder without an __init__.py, so each such folder needs a search of its own."""
    packages, searches = set(map(posixpath.dirname, files.anywhere("__init__.py"))), set()
    for folder, name in map(posixpath.split, tests):
        while folder and folder in packages:
            folder = posixpath.dirname(folder)
        start = ("-s", f"./{folder}") if folder else ()
        searches.add((*start, *(() if name.startswith("test") else ("-p", "*_test.py"))))
    return tuple(shlex.join([python, "-m", "unittest", "discover", *one]) for one in sorted(searches))


def _requirement_files(files: BaselineFiles) -> list[str]:
    """The project's own, and those for its tests, or else those for development."""
    main = files.matching("requirements.txt", "requirements/base.txt")
    for word in ("test", "dev"):
        patterns = (f"requirements[-_./]{word}*.txt", f"{word}*[-_/]requirements.txt")
        if found := files.matching(*patterns):
            return [*main, min(found, key=len)]
    return main


def _extras(files: BaselineFiles, project: dict[str, Any], has_others: bool) -> list[str]:
    """The extras for tests, or else the one for development."""
    declared = set(dig(project, "project", "optional-dependencies") or ())
    declared |= set(_ini(files, "setup.cfg").get("options.extras_require", ()))
    setup = files.text("setup.py").partition("extras_require")[2]
    declared |= set(re.findall(r"""(\w+)["']\s*:""", setup))
    for_tests = [name for name in _FOR_TESTS if name in declared]
    return for_tests or (["dev"] if "dev" in declared and not has_others else [])


def _pip_arguments(
    files: BaselineFiles, project: dict[str, Any], is_package: bool, requirements: list[str]
) -> Iterator[str]:
    groups = project.get("dependency-groups", {})
    stated = [line for name in _FOR_TESTS for line in _group(groups, name)] or _tox_needs(files)
    extras = _extras(files, project, bool(stated) or any("test" in name for name in requirements))
    if is_package:
        yield from ("-e", f".[{','.join(extras)}]" if extras else ".")
    for file in requirements:
        yield from ("-r", file)
    yield from stated or ([] if extras else _group(groups, "dev"))


def _group(groups: dict[str, Any], name: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Spelt out here, since the image's pip is older than `--group`."""
    for entry in groups.get(name, ()) if name not in above and len(above) < 3 else ():
        if isinstance(entry, str):
            yield entry
        else:
            yield from _group(groups, entry["include-group"], (*above, name))


def _tox_needs(files: BaselineFiles) -> list[str]:
    """The plain requirements of tox's default environment: no option, substitution or condition."""
    lines = _ini(files, "tox.ini").get("testenv", {}).get("deps", "").splitlines()
    return [line.strip() for line in lines if re.fullmatch(r"\s*\w[^:{#]*", line)]


def _ini(files: BaselineFiles, name: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(files.text(name))
    except configparser.Error:
        return {}
    return {section: dict(parser[section]) for section in parser.sections()}
