"""Which of the variables that a file states are taken over."""

import io
import re
from collections.abc import Mapping

from dotenv.parser import parse_stream

from runner.base.errors import UsageError
from runner.config.environment import MAX_TEXT
from runner.config.reserved import is_reserved
from runner.environments.baseline import BaselineFiles
from runner.environments.stated.expressions import SECRET, UNKNOWN
from runner.environments.stated.shell import expanded

# These describe CI's machine: where it downloads from and caches to, its terminal, and its way to load code.
_OF_THE_MACHINE = re.compile(
    r"(?i)CI|PATH|PWD|SHELL|TMPDIR|BASH_ENV|LD_PRELOAD|VIRTUAL_ENV|(GITHUB|GH|GITLAB|GIT|RUNNER|DOCKER|COMPOSE|ACTIONS)_\w+"
    r"|(CODECOV|COVERALLS|SONAR|SCCACHE|CCACHE|FF)_\w+|RUSTC_WRAPPER|RUSTUP_\w+|CMAKE_\w+_LAUNCHER|\w*COLORS?|CLICOLOR\w*"
    r"|(PIP|UV|POETRY|YARN|NPM_CONFIG|PNPM|CARGO|XDG|GRADLE_USER|PRE_COMMIT)_(\w*_)?(CACHE|HOME|INDEX|REGISTRY)\w*"
    r"|UV_(\w+_)?PYTHON\w*|UV_PROJECT_ENVIRONMENT|POETRY_VIRTUALENVS_\w+|JAVA_HOME|GO(PATH|ROOT|PROXY|\w*CACHE|TOOLCHAIN)"
)
_PLACES = re.compile(r"maven\.repo\.local|/home/runner\b")


def dotenv(files: BaselineFiles, path: str) -> dict[str, str]:
    """The library's own loader is not used, as it would fill in the variables of the host."""
    values: dict[str, str] = {}
    try:
        text = files.text(path)
    except UsageError:
        return {}  # Often it is a link to a file that each developer writes.
    for line in parse_stream(io.StringIO(text[:50_000])):
        if line.key and line.value is not None:
            values[line.key] = expanded(line.value, values)[:2000]
    return values


def usable(variables: Mapping[str, str]) -> dict[str, str]:
    """Without the runner's own, the machine's, and those whose value only a real run knows."""
    found, size = {}, 0
    for name, value in variables.items():
        is_foreign = is_reserved(name) or _OF_THE_MACHINE.fullmatch(name[:200]) or _PLACES.search(value)
        is_plain = re.fullmatch(r"[A-Za-z_]\w{0,199}", name, re.ASCII) and not re.search(
            f"[\0{UNKNOWN}{SECRET}]", value
        )
        if is_plain and not is_foreign and size + (more := len(repr((name, value)))) < MAX_TEXT // 2:
            found[name], size = value, size + more
    return found
