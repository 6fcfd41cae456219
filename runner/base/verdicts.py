"""What the host's check can say of a commit."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeVar, get_args

T = TypeVar("T")

Verdict = Literal["passed", "no_worse", "tests_changed", "no_tests", "not_run", "failed"]

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""The best first."""


def standing(
    checks: Iterable[T], facts: Callable[[T], tuple[str | None, str, Verdict, str | None]]
) -> T | None:
    """The check that counts for a commit. `facts` gives one's target, baseline, verdict and former target.

    For each target it is the latest, but one that did not run takes back no result against the same baseline.
    Among targets it is the worst, since all requests with that commit share its status.
    A target that a request has left no longer counts.
    """
    latest: dict[str | None, T] = {}
    for check in checks:
        target, baseline, verdict, former = facts(check)
        if former:
            latest.pop(former, None)
        _, known_baseline, known, _ = facts(latest.get(target, check))
        if verdict != "not_run" or known == "not_run" or known_baseline != baseline:
            latest[target] = check
    return max(reversed(latest.values()), key=lambda check: VERDICTS.index(facts(check)[2]), default=None)
