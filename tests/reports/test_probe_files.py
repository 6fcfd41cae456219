"""What the probes leave in the check's home, whole and damaged."""

import os
import random

import pytest

from runner.reports.files import MAX_FILE_BYTES
from runner.reports.probes import REPORTS
from runner.reports.reading import read_report
from tests.support.git import write_files

GO = {
    "go.1/command": b"built a/a_test.go\nexit 0",
    "go.1/program.1": b"package a\nstarted\npassed TestA\nended\nexit 0",
}
MAVEN = {
    "maven.1/start": b"",
    "maven.1/command": b"word test\nreport 1 .\ttarget/TEST-A.xml\nexit 0",
    "maven.1/1.xml": b'<testsuite><testcase classname="A" name="a"/></testsuite>',
}
RECORDS = b'{"runner": "pytest"}\n{"test": "a", "outcome": "passed"}\n{"end": true}'
LIBTEST = b"libtest\0src/lib.rs\0a: test\0\0000\0\ntest result: ok. 1 passed; 0 failed; 0 ignored"
CTEST = b"/top\0000\0Test project /top/b\n1/1 Test #1: a ...   Passed 0 sec\n100% tests passed out of 1"
# By the file that a test damages: all files of a run with one test, which passed.
RUNS = {
    "a.jsonl": {"a.jsonl": RECORDS},
    "a.libtest": {"a.libtest": LIBTEST},
    "a.ctest": {"a.ctest": CTEST},
    "a.meson": {"a.meson": b'build\n{"name": "a", "result": "OK"}\nexit 0\n'},
    "a.automake": {"a.automake": b"file a\n:test-result: PASS\nexit 0\n"},
    "go.1/command": GO,
    "go.1/program.1": GO,
    "maven.1/command": MAVEN,
    "maven.1/1.xml": MAVEN,
}


@pytest.fixture
def read(project):
    def read(files):
        write_files(project.home / REPORTS, files)
        return read_report(project.home, project.tree, [])

    return read


@pytest.fixture(params=RUNS)
def name(request, read):
    report = read(RUNS[request.param])
    assert (list(report.tests.values()), report.faults) == (["passed"], [])
    return request.param


def test_a_file_that_is_cut_at_any_byte_is_a_fault(read, name):
    whole = RUNS[name][name]
    for length in range(len(whole)):
        report = read({name: whole[:length]})
        # The output of a `make` that started no ctest looks the same.
        is_before_ctest = name == "a.ctest" and b"Test #1: a ...   P" not in whole[:length]
        assert report.faults or (is_before_ctest and not report.tests), whole[:length]


def test_an_oversized_file_is_a_fault(project, read, name):
    os.truncate(project.home / REPORTS / name, MAX_FILE_BYTES + 1)
    assert read({}).faults[0] == f"The test report {name} is larger than 64 MiB."


def test_a_file_of_another_kind_is_a_fault(read, name):
    assert read({name: b"\x89PNG\r\n\x1a\n\xff"}).faults


def test_changed_bytes_raise_no_error_and_add_no_test(read, name):
    whole, chance = RUNS[name][name], random.Random(1)
    for _ in range(100):
        at = chance.randrange(len(whole))
        report = read({name: whole[:at] + chance.randbytes(2) + whole[at + 1 :]})
        assert len(report.named("passed")) <= 1


@pytest.mark.parametrize("name", ["go.1/command", "maven.1/command", "maven.1/1.xml"], indirect=True)
def test_a_missing_file_is_a_fault(project, read, name):
    (project.home / REPORTS / name).unlink()
    assert read({}).faults


@pytest.mark.parametrize("then", ["true", "touch", "ln -s ."])
def test_a_check_that_removes_or_replaces_the_folder_is_a_fault(project, then):
    assert project.check("true").report.faults == []
    assert REPORTS in project.check(f"rm -r ~/{REPORTS}; {then} ~/{REPORTS}").report.faults[0]


def test_a_go_file_whose_name_is_not_text_is_named_in_printable_text(project, read):
    (project.tree / os.fsdecode(b"\xff\x1b_test.go")).touch()
    assert read(GO).left_out == {r"\udcff\x1b_test.go"}


def test_a_go_package_that_failed_is_mended_only_by_its_own_tests(read):
    before = read(GO | {"go.1/program.1": b"package a\nexit 2"})
    assert read(GO).mended(before) == {"a::(the package itself)"}
    below = GO["go.1/program.1"].replace(b"package a", b"package a/below")
    assert read({"go.1/program.1": below}).mended(before) == set()


@pytest.mark.parametrize(("inside", "mended"), [("<error/>", {"A"}), ("", set())])
def test_a_maven_case_with_its_class_name_stands_for_the_class_unless_it_passed(read, inside, mended):
    case = f'<testsuite><testcase classname="A" name="A">{inside}</testcase></testsuite>'
    before = read(MAVEN | {"maven.1/1.xml": case})
    assert read(MAVEN).mended(before) == mended
