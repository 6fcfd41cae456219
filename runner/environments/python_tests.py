"""Finds the commands that run a Python project's tests."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from runner.environments.baseline import BaselineFiles
from runner.environments.guess import in_folder, is_sample
from runner.environments.python_needs import FOR_TESTS

NAMES = ("test_*.py", "*_test.py")
_CONFIGURATION = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml")
_TEST_SETTINGS = re.compile(r"(^|/)(settings[/_]test(s|ing)?|test_settings|tests?/settings)\.py$")


def outside(paths: list[str], folders: Sequence[str]) -> list[str]:
    return [path for path in paths if not path.startswith(tuple(f"{folder}/" for folder in folders))]


def named_tests(files: BaselineFiles, others: Sequence[str] = ()) -> list[str]:
    return [path for path in outside(files.anywhere(*NAMES), others) if not is_sample(path)]


def python_checks(
    files: BaselineFiles, others: Sequence[str] = (), *, has_pytest: bool = True
) -> tuple[str, ...]:
    """`others` are the folders below whose tests are run apart."""
    pytest = shlex.join(["python", "-m", "pytest", *(f"--ignore={folder}" for folder in others)])
    loose, named = files.matching("test.py", "tests.py"), named_tests(files, others)
    in_folders = [path for path in outside(files.anywhere("*.py"), others) if path.split("/")[0] in FOR_TESTS]
    if _configures_pytest(files) and (loose or named or in_folders or not others):
        return (pytest,)
    if django := _djangos_runner(files, others):
        return (django,)
    if not (loose or named or in_folders):
        return ()
    if not has_pytest:
        more = [path for path in in_folders if posixpath.basename(path).startswith("test")]
        return discoveries(files, [*loose, *named, *more]) or ("python -m unittest discover",)
    # pytest does not find the loose files by itself, and looks for no others once it is given them.
    usual = [pytest] if named or not loose else []
    return (*usual, *([shlex.join(["python", "-m", "pytest", *loose])] if loose else []))


def discoveries(files: BaselineFiles, tests: list[str], python: str = "python") -> tuple[str, ...]:
    """unittest enters no folder without an __init__.py, so each such folder needs a search of its own."""
    packages, searches = set(map(posixpath.dirname, files.anywhere("__init__.py"))), set()
    for folder, name in map(posixpath.split, tests):
        while folder and folder in packages:
            folder = posixpath.dirname(folder)
        start = ("-s", f"./{folder}") if folder else ()
        searches.add((*start, *(() if name.startswith("test") else ("-p", "*_test.py"))))
    return tuple(shlex.join([python, "-m", "unittest", "discover", *one]) for one in sorted(searches))


def django_variables(files: BaselineFiles) -> dict[str, str]:
    """pytest-django has to be told the settings, which manage.py knows by itself."""
    name = "DJANGO_SETTINGS_MODULE"
    stated = "".join(map(files.text, (*_CONFIGURATION, "conftest.py", "tests/conftest.py")))
    if re.search(rf"{name}|--ds\b|settings\.configure", stated):
        return {}
    usual = re.search(rf"""{name}["'],\s*["']([\w.]+)""", files.text("manage.py"))
    module = _test_settings(files) or (usual and usual[1])
    return {name: module} if module and _has_pytest_django(files) else {}


def _configures_pytest(files: BaselineFiles) -> bool:
    return bool(files.first("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py")) or any(
        re.search(r"(?m)^\[(tool[.:])?pytest", files.text(name)) for name in _CONFIGURATION
    )


def _has_pytest_django(files: BaselineFiles) -> bool:
    return files.mention("pytest[-_]django", "*.txt", "Pipfile", "setup.py", *_CONFIGURATION)


def _djangos_runner(files: BaselineFiles, others: Sequence[str]) -> str | None:
    scripts = outside(files.matching("manage.py") or files.matching("*/manage.py"), others)
    own = (path for path in scripts if not re.match(r"example|demo|sample|docs?/", path))
    script = next(
        (path for path in own if not re.search(r"(?i)flask|click|argparse", files.text(path))), None
    )
    if not (script or _test_settings(files)) or _has_pytest_django(files):
        return None
    if not script:
        if "runtests.py" in files:
            return "python runtests.py"
        is_django = files.mention("django[.]test", "*.py")
        return f"python -m django test --settings={_test_settings(files)}" if is_django else None
    folder = posixpath.dirname(script)
    module = _test_settings(files.seen_from(files.from_top(folder)))
    return in_folder(folder, "python manage.py test" + (f" --settings={module}" if module else ""))


def _test_settings(files: BaselineFiles) -> str | None:
    """The module of Django's settings for tests."""
    paths = (
        path for path in files.below() if _TEST_SETTINGS.search(path) and re.fullmatch(r"[\w/]+\.py", path)
    )
    for path in sorted(paths, key=len)[:5]:
        if re.search(r"(?m)^(INSTALLED_APPS|DATABASES)\b|^from \S+ import \*", files.text(path)):
            return path.removeprefix("src/").removesuffix(".py").replace("/", ".")
    return None
