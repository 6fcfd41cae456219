"""Which of a change's paths matter to a check."""

import posixpath
import re
from fnmatch import fnmatchcase

_DEPENDENCY_FILES = (
    *("*.lock", "*.lockfile", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "package.json"),
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "*requirements*.txt", "constraints*.txt"),
    *("Cargo.toml", "go.mod", "go.sum", "go.work", "Gemfile", "*.gemspec", "composer.json"),
    *("pom.xml", "*.gradle", "*.gradle.kts", "libs.versions.toml"),
)
_COMPILED_BY_PIP = ("*.c", "*.cc", "*.cpp", "*.h", "*.hpp", "*.pyx", "*.pxd", "*.rs")
_TEST = re.compile(
    r"(^|/)(tests?|testing|specs?|__tests__|testdata)/"
    r"|(^|/)(test[-_][^/]*|tests?\.\w+|conftest\.py|pytest\.ini|tox\.ini)$"
    r"|([-_.](tests?|spec)|[a-z]Tests?)\.\w+$"
)


def needs_setup(path: str, setup: str) -> bool:
    """Whether a change to this file can change what `setup` installs."""
    patterns = (*_DEPENDENCY_FILES, *(_COMPILED_BY_PIP if re.search(r"\b(pip3?|uv) ", setup) else ()))
    named = path in {word.removeprefix("./") for word in re.findall(r"[\w./-]+", setup)}
    by_name = any(fnmatchcase(posixpath.basename(path), pattern) for pattern in patterns)
    return named or by_name or fnmatchcase(path, "requirements/*")


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))
