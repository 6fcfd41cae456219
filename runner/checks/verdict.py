"""From what the runs showed to a verdict. Nothing here runs or reads anything."""

import re
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runner.base.verdicts import Verdict
from runner.checks.lookups import LOOKUP_HINT
from runner.checks.trial import Trial
from runner.reports.report import Report

# Only the outermost make counts: one that it starts says `make[1]`.
_IDLE_MAKE = re.compile(r"(?m)^g?make: (?:Nothing to be done for [`'](.+)'|[`'](.+)' is up to date)\.$")
_IDLE_MESON = re.compile(r"(?m)^No (suitable )?tests defined\.$")
_FOUND_NONE = re.compile(r"(?i)no tests? (files? )?(were )?(found|ran|to run)|Ran 0 tests")
_FOUND_NONE_STATUS = 5
"""Of pytest, and of unittest from Python 3.12 on."""


@dataclass(frozen=True)
class Outcomes:
    """What one commit showed: in one run, or in two where the first left a doubt."""

    first: Trial
    second: Trial | None = None

    @property
    def last(self) -> Trial:
        """A second run goes on after a failed test, and so shows whether anything else fails."""
        return self.second if self.second and self.second.ending == "exited" else self.first

    @cached_property
    def report(self) -> Report:
        """A test that passed in either run has passed."""
        first, last = self.first.report, self.last.report
        tests = first.tests | last.tests | {name: first.tests[name] for name in first.named("passed")}
        failures, stand_ins = last.failures | first.failures, first.stand_ins | last.stand_ins
        return replace(last, tests=tests, failures=failures, stand_ins=stand_ins)

    @cached_property
    def passing(self) -> set[str]:
        return self.report.named("passed")

    @cached_property
    def failing(self) -> set[str]:
        return self.report.named("failed")

    @cached_property
    def ran(self) -> set[str]:
        return self.passing | self.failing

    @property
    def steady(self) -> set[str]:
        """Those that ran each time. A name that holds a time or a random number is not among them."""
        return self.first.ran & self.last.ran

    def repeats(self, name: str) -> list[int]:
        return [trial.report.repeats.get(name, 0) for trial in (self.first, self.last)]

    @property
    def flaky(self) -> set[str]:
        return self.passing & (self.first.failing | self.last.failing)

    @property
    def is_green(self) -> bool:
        return self.last.exit_code == 0 and not self.failing and not self.report.faults


@dataclass(frozen=True)
class Findings:
    command: str
    change: Outcomes
    target: Outcomes
    """The very same as `change` where there is no change."""
    old_tests: Outcomes | None = None
    """The target's tests over the changed code, where the change edits tests."""
    old_code: Outcomes | None = None
    """The changed tests over the target's code."""
    edits_testing: bool = False
    """Whether the change touches tests, or a file that can say how they are run."""
    drops_a_test: bool = False
    """Whether its files show that, where no runner tells which tests ran."""
    not_reached: Sequence[str] = ()
    """The test files that no longer run at all, though no edit to the tests is the cause."""

    @property
    def has_change(self) -> bool:
        return self.change is not self.target

    @property
    def hint(self) -> str:
        first = self.change.first
        # Of what keeps the check's own run from starting, only a service has a run.
        if first.ending == "unprepared" and first.run and self.target.first.ending == "exited":
            return "The service starts on the target branch, so the change keeps it from starting."
        # Tests that pass make look-ups too, so one explains only what fails without the change as well.
        is_old = bool(self.still_failing and not self.broken) or not (self.has_change or self.change.is_green)
        return first.hint or (LOOKUP_HINT if first.looked_up and is_old else "")

    @cached_property
    def failing(self) -> set[str]:
        """As the change has them, or as the target has them."""
        return self.change.failing | (self.old_tests.failing - self.change.flaky if self.old_tests else set())

    @cached_property
    def still_failing(self) -> set[str]:
        """A file that the target cannot even load fails there with all its tests."""
        unloaded = self.target.failing - self.change.ran
        inside = _Nested(self.failing - self.target.ran)
        return self.failing & self.target.failing | {name for part in unloaded for name in inside.below(part)}

    @property
    def broken(self) -> set[str]:
        return self.failing - self.still_failing

    @property
    def flaky(self) -> set[str]:
        return self.change.flaky

    @cached_property
    def gone(self) -> set[str]:
        """A failure that stood for a whole file, or for one case of a test, ends when that runs again."""
        if not self.has_change or self.change.report.faults or self.change.first.ending != "exited":
            return set()
        missing = self.target.steady - self.change.ran - self.change.report.mended(self.target.report)
        if self.old_tests:
            # These the target has, but could not get to. One that the change adds is not among its tests.
            unreached = not self.target.is_green and self.target.first.ran == self.target.steady
            missing |= self.old_tests.steady - self.change.ran if unreached else set()
        ran, broken_files = _Nested(self.change.ran), _Nested(self.change.failing - self.target.ran)
        return self._run_less_often() | {
            name
            for name in missing
            if not broken_files.above(name)
            and not (name in self.target.failing and (ran.below(name) or ran.above(name)))
        }

    def _run_less_often(self) -> set[str]:
        both = self.target.first.report.repeats.keys() & self.target.passing & self.change.passing
        return {name for name in both if max(self.change.repeats(name)) < min(self.target.repeats(name))}

    @cached_property
    def fixed(self) -> set[str]:
        passing = self.change.passing - self.failing - self.change.flaky
        fixed = passing & self.target.failing
        for without in filter(None, (self.target, self.old_code)):
            unknown = passing - without.report.tests.keys() - self.target.passing
            # A test that does not load or compile without the change fails without it.
            files = _Nested(without.failing)
            does_not_build = bool(without.report.faults) or without.first.ending == "unprepared"
            if without is self.old_code or not self.old_tests:
                fixed |= passing & without.failing
                fixed |= {name for name in unknown if does_not_build or files.above(name)}
        return fixed if self.has_change else set()

    @property
    def proving(self) -> set[str]:
        """The new ones among the fixed."""
        if not self.old_tests:
            return set()
        return self.fixed - self.target.report.tests.keys() - self.old_tests.report.tests.keys()

    def listed(self, which: str) -> list[str]:
        """One of the sets above as a reader needs it: without the cases of a test that is in it too."""
        names: set[str] = getattr(self, which) - (self.gone if which == "still_failing" else set())
        owners = self.target.report.stand_ins | self.change.report.stand_ins
        return sorted(name for name in names if owners.get(name, name) == name or owners[name] not in names)

    @cached_property
    def verdict(self) -> Verdict:
        change, target, first = self.change, self.target, self.change.first
        if first.ending == "out_of_memory" or first.ending == target.first.ending == "unprepared":
            return "not_run"
        if first.ending != "exited":
            return "failed"
        if self._ran_nothing():
            return "no_tests"
        is_unreadable = target.last.exit_code == 0 and bool(target.report.faults)
        if change.report.faults:
            return "not_run" if is_unreadable and first.exit_code == 0 else "failed"
        if not change.is_green and (verdict := self._of_a_failure()):
            return verdict
        if self.old_tests and self.old_tests.first.ending == "out_of_memory":
            return "not_run"
        if self.not_reached:
            return "failed"
        if self.gone or self.drops_a_test or self.failing != change.failing or self._old_tests_do_not_run():
            return "tests_changed"
        if change.failing:
            # Where only the change's own edits make the command succeed, it hides these failures.
            return "tests_changed" if first.exit_code == 0 and self.old_tests else "no_worse"
        if change.report.runners and not change.ran:
            return "no_tests"
        is_unknown = is_unreadable or target.first.ending == "out_of_memory"
        return "not_run" if is_unknown else "passed"

    def _of_a_failure(self) -> Verdict | None:
        """None where it fails only in tests that fail on the target too."""
        change, target = self.change, self.target
        if not self.has_change or not change.failing:
            return "failed"
        if broken := change.failing - self.still_failing:
            is_hidden = self.edits_testing and change.first.exit_code == 0 and broken <= target.passing
            return "tests_changed" if is_hidden else "failed"
        # A runner that is known only by its report cannot be told to go on, and so fails as on the target.
        usual = target.last.exit_code if "junit" in change.report.runners else 0
        return None if change.second is change.last and change.last.exit_code in (0, usual) else "failed"

    def _old_tests_do_not_run(self) -> bool:
        """Over the changed code, for another reason than a test that fails."""
        old = self.old_tests
        if old is None or (
            old.first.ending == "exited" and _found_no_test(old.first) and not self.target.ran
        ):
            return False
        if (
            old.first.ending != "exited"
            or old.report.faults
            or self.target.steady & self.target.passing - old.ran
        ):
            return True
        return old.last.exit_code not in (0, self.change.last.exit_code)

    def _ran_nothing(self) -> bool:
        first = self.change.first
        goals = [found[1] or found[2] for found in _IDLE_MAKE.finditer(first.output)]
        is_only_make = bool(re.fullmatch(r"g?make[\w =.-]*", self.command.strip()))
        if first.exit_code == 0 and any(re.search("test|check", goal) for goal in goals):
            return True
        if first.exit_code == 0 and is_only_make and goals and len(goals) == len(first.output.splitlines()):
            return True
        is_idle = first.exit_code == 0 and not first.report.tests and bool(_IDLE_MESON.search(first.output))
        return is_idle or _found_no_test(first)


def _found_no_test(trial: Trial) -> bool:
    if not trial.report.runners or trial.report.tests or trial.report.faults:
        return False
    return trial.exit_code in (0, _FOUND_NONE_STATUS) or bool(_FOUND_NONE.search(trial.output))


class _Nested:
    """Names, where that of a file or a class is the beginning of those of its tests."""

    def __init__(self, names: Collection[str]) -> None:
        self._names, self._sorted = names, sorted(names)

    def below(self, name: str) -> list[str]:
        start, end = (bisect_left(self._sorted, name + last) for last in ("", "\U0010ffff"))
        return [other for other in self._sorted[start:end] if re.match(r"\W", other[len(name) :])]

    def above(self, name: str) -> bool:
        return any(name[: gap.start()] in self._names for gap in re.finditer(r"\W", name))
