"""The result of the host's check, and the one sentence for it that every view shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from runner.base.text import one_line
from runner.base.verdicts import VERDICTS, Verdict

HostPath = Annotated[str, "host path"]
"""The path of a checkout. In an event, it is read as below the state directory as that lies now."""

LISTS = ("fixed", "broken", "still_failing", "gone", "flaky")
MOST_NAMES = 1000
"""In each list. `totals` has the length of one that was cut."""

_SHOWN = 3
_PUBLIC_CAUSES = {
    "target branch was changed": "Its target branch was changed after the last check.",
    "setup command did not succeed": "Its setup did not succeed.",
    "did not end within": "It did not end in time.",
    "memory limit": "It ran out of memory.",
    "did not reach": "Its tests did not reach their end.",
    "do not compile": "Its code or its tests do not compile.",
    "cannot be committed": "The changes cannot be committed.",
}
"""By words of the error."""
_OPENINGS: dict[Verdict, str] = {
    "passed": "The check passed.",
    "no_worse": "The check fails, but only in tests that fail on the target branch too.",
    "tests_changed": "The tests have changed: not all of the target branch's run and pass as it has them.",
    "no_tests": "The check ran no test.",
    "not_run": "The check did not run, so nothing is known.",
    "failed": "The check failed.",
}


@dataclass(frozen=True)
class Edit:
    """How somebody other than the task's own runs has left its checkout."""

    checkout: HostPath
    by: str
    """The other task. Empty for an edit on the host."""
    tree: str = ""
    """Empty while that task's run works there, and if it was cut off."""
    offered: str = ""
    """The tree that a check would be of. Empty where the changes cannot be committed."""


@dataclass(frozen=True)
class Check:
    checkout: HostPath
    baseline: str
    """The commit of the target branch that it was compared with."""
    command: str
    tree: str
    run: str | None = None
    """None where the command never started."""
    passed: bool = False
    exit_code: int | None = None
    output: str = ""
    seconds: float = 0.0
    error: str | None = None
    baseline_passed: bool | None = None
    """Only given where the check did not pass."""
    changed_tests: tuple[str, ...] = ()
    verdict: Verdict = "failed"
    tests: Mapping[str, Any] | None = None
    """The counts `ran` and `skipped`, and the LISTS. None where no test runner was recognised."""
    proving: tuple[str, ...] = ()
    """The new ones among the fixed tests."""
    unchecked: tuple[str, ...] = ()
    totals: Mapping[str, int] = field(default_factory=dict)
    commit: str = ""
    target: str | None = None
    """The target branch's name."""
    moved_branch: str = ""
    """Where this only records that a request has got `target` as its new target, that request's branch."""
    former_target: str | None = None
    """The one that it has left, unless another branch with this commit still has it."""
    cut_off: bool = False
    """Whether a stop, a full disk or a fault of the install ended it."""
    is_projects_own: bool = False
    """Whether the command comes from the repository, and not from the settings."""
    hint: str = ""
    """A likely cause of a failure, with the next step. It may quote the output."""

    def __post_init__(self) -> None:
        # Version 0.1.0 stored `passed` alone.
        if self.passed:
            object.__setattr__(self, "verdict", "passed")
        elif not self.commit and (self.run is None or self.exit_code is None):
            object.__setattr__(self, "verdict", "not_run")

    @property
    def rank(self) -> int:
        """0 for the best verdict."""
        return VERDICTS.index(self.verdict)

    def count(self, name: str) -> int:
        """The true length of one of the LISTS, of `proving` or of `unchecked`."""
        return self.totals.get(name, len(self._listed(name)))

    @property
    def counts(self) -> str:
        """The verdict and the numbers alone, where there is little room."""
        parts = [f"{self.tests['ran']} ran", f"{self.tests['skipped']} skipped"] if self.tests else []
        named = (*LISTS, "unchecked")
        parts += [f"{self.count(name)} {name.replace('_', ' ')}" for name in named if self.count(name)]
        if self.passed and not self.tests:
            parts.insert(0, "the command succeeded")
        return f"{self.verdict}: {', '.join(parts)}" if parts else self.verdict

    @property
    def summary(self) -> str:
        return self._said(self._of_tests(), self._naming("Not covered by any test run", "unchecked"))

    @property
    def overview(self) -> str:
        """The summary without its names, for a view that lists them all."""
        return self._said(self._of_tests()[:1], "")

    def _said(self, of_tests: list[str], uncovered: str) -> str:
        opening = _OPENINGS[self.verdict]
        if self.verdict == "failed" and self.exit_code:
            opening = f"The check failed with status {self.exit_code}."
        parts = [opening, one_line((self.error or "").partition("\n")[0], 400), *of_tests]
        if self.verdict == "failed" and self.commit == self.baseline:
            parts.append("There is no change, so this is the baseline's own result.")
        elif self.verdict == "failed" and self.baseline_passed is not None and not self.count("broken"):
            parts.append(self._of_the_baseline())
        if self.commit == self.baseline and self.passed:
            parts.append("There is no change, so nothing was compared.")
        if self.changed_tests and not (self.passed and self.tests):
            parts.append(
                f"The change adds or edits tests: {_some(self.changed_tests, len(self.changed_tests))}."
            )
        return " ".join(filter(None, [*parts, uncovered, one_line(self.hint, 600)]))

    @property
    def public_summary(self) -> str:
        """For a forge or a receipt. An error's own words may tell of the host or its settings."""
        error = (self.error or "").partition("\n")[0]
        cause = next((cause for words, cause in _PUBLIC_CAUSES.items() if words in error), None)
        return replace(self, error=cause, hint="").summary

    def _of_the_baseline(self) -> str:
        if self.count("still_failing") and not self.error:
            return "Something other than these tests fails too."
        return "The baseline passes it." if self.baseline_passed else "The baseline fails it too."

    def _of_tests(self) -> list[str]:
        if self.tests is None:
            succeeded = self.passed and self.commit
            return ["Its command succeeded; the host recognised no test runner in it."] if succeeded else []
        ran, skipped = self.tests["ran"], self.tests["skipped"]
        older = [name for name in self.tests["fixed"] if name not in self.proving]
        more = self.count("fixed") - self.count("proving")
        return [
            f"{ran} test{'s' * (ran != 1)} ran" + (f", and {skipped} skipped." if skipped else "."),
            self._naming(
                "Failing as the target has them" if self.verdict == "tests_changed" else "Broken", "broken"
            ),
            self._naming("Gone or skipped", "gone"),
            f"Fixed: {_some(older, more)}." if older else "",
            self._naming("New, and failing without the change", "proving"),
            self._naming("Still failing", "still_failing"),
            self._naming("Flaky", "flaky"),
        ]

    def _naming(self, heading: str, name: str) -> str:
        return f"{heading}: {_some(self._listed(name), self.count(name))}." if self.count(name) else ""

    def _listed(self, name: str) -> Sequence[str]:
        listed: Sequence[str] = (self.tests or {}).get(name, ()) if name in LISTS else getattr(self, name)
        return listed


def _some(names: Sequence[str], total: int) -> str:
    shown = [one_line(name, 120) for name in names[:_SHOWN]]
    return ", ".join(shown) + (f" and {total - len(shown)} more" if total > len(shown) else "")
