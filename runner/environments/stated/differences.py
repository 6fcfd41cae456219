"""How one job runs tests in another way than a second does. Other versions of the same tools do not count."""

import re
from collections.abc import Iterable

from runner.base.text import one_line
from runner.environments.stated.job import Command, Job

_VERSION = re.compile(r"\d+(\.[\dx]+)+t?|(?<=[a-z])-?\d+|\+(stable|beta|nightly)\b")
_NO_OTHER_WAY = re.compile(
    r"(?i)^(PATH|OS|CC|CXX|CI|TERM|\w*(VERSION|TOOLCHAIN|PYTHON|NODE|JAVA|JDK|COLORS?|TOKEN))="
    r"|=(\d+\.[\dx.]+|ubuntu.*|stable|beta|nightly|latest)?$"
)
_CHOOSES_CODE = re.compile(r"(?<!\S)(--?(tags|features)[= ]\S+|--(all|no-default)-features|\w+=\S*(?= ))")


def other_way(job: Job, others: Iterable[Job]) -> tuple[str, ...]:
    """Its label, with the services, variables and choices of code that the others lack, if there are any."""
    known = {key for other in others for key in _ways(other)}
    news = ", ".join(text for key, text in _ways(job).items() if key not in known)
    return (f"{job.label} with {one_line(news, 80)}",) if news else ()


def _ways(job: Job) -> dict[str, str]:
    variables = (pair for env in (job.env, *(test.env for test in job.tests)) for pair in env.items())
    found = (
        *(f"the service {service.kind or name}" for name, service in job.services.items()),
        *(f"{name}={value}" for name, value in variables),
        *(choice for test in job.tests for choice in _choices(test)),
    )
    return {_VERSION.sub("", text): text for text in found if not _NO_OTHER_WAY.search(text)}


def _choices(test: Command) -> list[str]:
    return [
        found[0] for text in (test.text, *test.test_calls) for found in _CHOOSES_CODE.finditer(text[:2000])
    ]
