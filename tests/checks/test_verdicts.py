"""From the outcomes of the runs to a verdict and its sentence. Nothing is run."""

from dataclasses import replace

import pytest

from runner.checks.trial import Trial
from runner.checks.verdict import Findings, Outcomes
from runner.reports.report import Report
from runner.store.check import Check

_MARKS = {"+": "passed", "-": "failed", "~": "skipped"}


def ran(tests, status=None, *, runner="pytest", output="", **report):
    """`tests` is like "+passes -fails ~skipped". A red run is made again, and then told to end well."""
    outcomes = {word[1:]: _MARKS[word[0]] for word in tests.split()}
    status = int("failed" in outcomes.values()) if status is None else status
    first, second = (
        Trial("exited", Report({runner} - {None}, outcomes, **report), end, output) for end in (status, 0)
    )
    return Outcomes(first, second if first.failing else None)


def ended(how):
    return Outcomes(Trial(how))


def findings(target, change, old_tests=None, old_code=None, command="pytest"):
    runs = [ran(one) if isinstance(one, str) else one for one in (change, target, old_tests, old_code)]
    return Findings(command, *runs)


CUT = {"faults": ["The report is cut."]}


@pytest.mark.parametrize(
    ("runs", "verdict", "lists"),
    [
        (("+a +b", "+a +b"), "passed", {}),
        (("+a -b", "+a +b"), "passed", {"fixed": "b"}),
        (("+a", "+a +new", "+a", "+a -new"), "passed", {"fixed": "new", "proving": "new"}),
        (("+a", "+a +new", "+a", "+a +new"), "passed", {}),
        (("+a ~b", "+a ~b"), "passed", {}),
        (("-f.py +g", "+f.py::a +g"), "passed", {"fixed": "f.py::a"}),
        (("+a +b", "+a -b"), "failed", {"broken": "b"}),
        (("+a", "+a -new"), "failed", {"broken": "new"}),
        (("+a -b", "-a -b"), "failed", {"broken": "a", "still_failing": "b"}),
        (("+a -b", "-a +b"), "failed", {"broken": "a", "fixed": "b"}),
        (("+f.py::a +g", "-f.py +g"), "failed", {"broken": "f.py"}),
        (("+a -b -c", "+a +b -c"), "no_worse", {"fixed": "b", "still_failing": "c"}),
        (("+a +b", "+a ~b", "+a -b"), "tests_changed", {"gone": "b", "broken": "b"}),
        (("+a +b", "+a", "+a +b"), "tests_changed", {"gone": "b"}),
        (("+a +b", "+a"), "tests_changed", {"gone": "b"}),
        (("+a +b", "+a +b", "+a -b"), "tests_changed", {"broken": "b"}),
        (("+a -b", "+a ~b", "+a -b"), "tests_changed", {"gone": "b", "still_failing": "b"}),
        (("+a -b", "+a +b", "+a -b"), "tests_changed", {"still_failing": "b"}),
        (("+a", ran("+a", 3)), "failed", {}),
        (("+a", ran("-a", 0)), "failed", {"broken": "a"}),
        (("+a", ran("", 0)), "no_tests", {"gone": "a"}),
        (("+a", ran("", 5)), "no_tests", {"gone": "a"}),
        (("~a", "~a"), "no_tests", {}),
        (("+a", ran("+a", **CUT)), "failed", {}),
        ((ran("+a", **CUT), ran("+a", **CUT)), "not_run", {}),
        ((ran("+a", **CUT), "+a"), "not_run", {}),
        (("+a", ended("timeout")), "failed", {}),
        (("+a", ended("unprepared")), "failed", {}),
        ((ended("unprepared"), ended("unprepared")), "not_run", {}),
        ((ended("unprepared"), "+a"), "passed", {"fixed": "a"}),
        (("+a", ended("out_of_memory")), "not_run", {}),
        ((ended("out_of_memory"), "+a"), "not_run", {}),
    ],
)
def test_each_set_of_outcomes_has_its_verdict_and_names_its_tests(runs, verdict, lists):
    found = findings(*runs)

    named = {name: getattr(found, name) for name in ("fixed", "proving", "broken", "still_failing", "gone")}
    assert found.verdict == verdict
    assert {name: " ".join(sorted(tests)) for name, tests in named.items() if tests} == lists


def test_a_test_that_passes_when_run_once_more_is_flaky_and_not_fixed():
    found = findings("+a -b", Outcomes(ran("+a -b").first, ran("+a +b").first))

    assert (found.verdict, found.flaky, found.fixed) == ("passed", {"b"}, set())


def test_a_failure_that_the_changes_own_settings_hide_is_a_change_of_tests():
    assert replace(findings("+a", ran("-a", 0)), edits_testing=True).verdict == "tests_changed"


def test_a_test_that_runs_in_fewer_of_its_settings_is_gone():
    def suite(*outcomes):
        report = Report({"unittest"})
        for outcome in outcomes:
            report.add("a", outcome)
        return Outcomes(Trial("exited", report, 0))

    assert findings(suite("passed", "passed"), suite("skipped", "passed")).gone == {"a"}
    assert findings(suite("passed", "skipped"), suite("passed", "passed")).verdict == "passed"


def test_a_failing_linter_does_not_hide_behind_tests_that_fail_on_the_target():
    tests_alone, with_linter = (Outcomes(ran("+a -b").first, ran("+a -b", end).first) for end in (0, 1))

    assert [findings("+a -b", one).verdict for one in (tests_alone, with_linter)] == ["no_worse", "failed"]


def test_a_failure_that_has_a_name_only_while_it_fails_is_not_gone_once_it_is_mended():
    target = ran("+f.py::A::a -f.py::A::tearDownClass", stand_ins={"f.py::A::tearDownClass": "f.py::A"})

    assert findings(target, "+f.py::A::a").verdict == "passed"


@pytest.mark.parametrize(
    ("command", "output", "verdict"),
    [
        ("make test", "make: Nothing to be done for 'test'.", "no_tests"),
        ("make check", "make: 'check' is up to date.", "no_tests"),
        ("make test", "make[1]: Nothing to be done for 'test'.\nok", "passed"),
        ("meson test -C build", "Found ninja\nNo tests defined.", "no_tests"),
        ("make && ./run", "make: Nothing to be done for 'all'.\nok", "passed"),
    ],
)
def test_a_build_tool_that_had_nothing_to_do_ran_no_test(command, output, verdict):
    target, change = (ran("", runner=None, output=output) for _ in range(2))

    assert findings(target, change, command=command).verdict == verdict


def test_the_summary_is_one_line_whatever_the_tests_are_called():
    lists = {"fixed": [], "broken": ["a\nb\x1b[2J", *"cdef"], "still_failing": [], "gone": [], "flaky": []}
    tests = {"ran": 9, "skipped": 1, **lists}

    check = Check("", "", "pytest", "", "run", exit_code=1, tests=tests, commit="c", unchecked=("ui.ts",))

    assert check.summary.isprintable() and "9 tests ran, and 1 skipped. Broken: a" in check.summary
    assert check.summary.endswith("c, d and 2 more. Not covered by any test run: ui.ts.")
    assert check.counts == "failed: 9 ran, 1 skipped, 5 broken, 1 unchecked"


def test_a_command_with_no_known_runner_is_not_described_as_tests_that_passed():
    check = Check("", "", "true", "", "run", passed=True, exit_code=0, commit="c")

    assert "recognised no test runner" in check.summary and check.counts == "passed: the command succeeded"
