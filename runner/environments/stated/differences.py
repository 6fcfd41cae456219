"""How one job runs tests in another way than others do. Other versions of the same tools do not count."""

import re
from collections.abc import Iterable

from runner.base.text import one_line
from runner.environments.stated.job import Command, Job

_VERSION = re.compile(r"\d+(\.[\dx]+)+t?|(?<=[a-z])-?\d+|\+(stable|beta|nightly)\b")
_NO_OTHER_WAY = re.compile(
    r"(?i)(PATH|OS|CC|CXX|CI|TERM|\w*(VERSION|TOOLCHAIN|PYTHON|NODE|JAVA|JDK|COLORS?|TOKEN))=.*"
    r"|\w+=(\d+\.[\dx.]+|ubuntu.*|stable|beta|nightly|latest)?"
)
_ASSIGNED = re.compile(r"(?<!\S)\w+=\S*(?= )")
_STRICTER_PYTHON = re.compile(r"\bpython[\d.]*((?: +-(?:O+|b+|[WX] ?\S+))+)")
# What only changes how tests are measured, shown or spread over processes.
_NO_OTHER_TESTS = re.compile(
    r"(?<!\S)(?:"
    r"(?:--?(?:cov(?:-\w+|erprofile|ermode|erpkg)?|junit-?xml|colou?r|reporters?|durations|tb|maxfail|dist"
    r"|format|max-?[wW]orkers|numprocesses|parallel|timeout|count|verbosity|output\w*|jobs)|-[nj])"
    r"(?:=\S*| +[^-\s]\S*)?"
    r"|-(?:v+|q+|[xsB]|r[aAfEsxXpPN]+|n\d+|nauto|j\d+|ntp|json|cover)"
    r"|--(?:verbose|quiet|silent|ci|coverage\S*|no-cov|runInBand|run|locked|frozen|batch-mode|no-transfer-progress"
    r"|no-daemon|info|stacktrace|no-fail-fast|output-on-failure|all|workspace)?"
    r")(?!\S)"
)
_SAME_RUNNER = re.compile(r"^(?:\S*/)?(mvn|gradle)w?\b|^\S*/")


def other_way(job: Job, others: Iterable[Job]) -> tuple[str, ...]:
    """Its label, with the services, variables and calls of runners that the others lack, if it has any."""
    known = {key for other in others for key in _ways(other)}
    news = ", ".join(dict.fromkeys(text for key, text in _ways(job).items() if key not in known))
    return (f"{job.label} with {one_line(news, 80)}",) if news else ()


def selections(test: Command) -> set[str]:
    """What its calls of runners come to, without the options that choose no tests."""
    stricter = "".join(_STRICTER_PYTHON.findall(test.gist[:2000]))
    calls = (
        _SAME_RUNNER.sub(r"\1", call[:2000]) + stricter for call in test.test_calls if test.calls_a_runner
    )
    return {" ".join(_VERSION.sub("", _NO_OTHER_TESTS.sub("", call)).split()) for call in calls}


def _ways(job: Job) -> dict[str, str]:
    variables = (
        *(
            f"{name}={value}"
            for env in (job.env, *(one.env for one in job.tests))
            for name, value in env.items()
        ),
        *(
            found
            for test in job.tests
            if test.calls_a_runner
            for found in _ASSIGNED.findall(test.gist[:2000])
        ),
    )
    return {
        **{one.kind or name: f"the service {one.kind or name}" for name, one in job.services.items()},
        **{_VERSION.sub("", text): text for text in variables if not _NO_OTHER_WAY.fullmatch(text)},
        **{f"{test.folder} {key}": f"`{test.gist}`" for test in job.tests for key in selections(test)},
    }
