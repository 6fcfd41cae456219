"""Finding the failure in a log, as each forge's runner writes it."""

import tracemalloc
from itertools import chain, repeat

import pytest

from runner.forges import job_logs

SERVICE = [f"postgres: checkpoint {n} is complete, {'x' * 80}" for n in range(140)]


def github(*lines):
    return ("\ufeff" + "".join(f"2026-03-01T10:00:00.1234567Z {line}\r\n" for line in lines)).encode()


def gitlab(*lines):
    return "".join(f"2026-03-01T10:00:00.123456Z 01O {line}\n" for line in lines).encode()


def chunks(log, size=7):
    return (log[start : start + size] for start in range(0, len(log), size))


def test_githubs_failing_step_comes_without_times_colours_and_what_follows_it():
    log = github(
        *("##[group]Run pip install .", "Installed", "##[group]Run pytest", "10%\r100%"),
        *("\x1b[31mFAILED\x1b[0m test_größe", "##[error]Process completed with exit code 1.", *SERVICE),
    )
    assert job_logs.failing_step(chunks(log)).split("\n") == [
        *("[lines 3 to 6]", "##[group]Run pytest", "100%"),
        *("FAILED test_größe", "##[error]Process completed with exit code 1."),
    ]


def test_a_step_that_was_allowed_to_fail_does_not_hide_the_real_failure():
    log = github(
        *("##[group]Run lint", *SERVICE, "##[error]Process completed with exit code 2."),
        *("##[group]Run pytest", "##[error]An annotation", "FAILED test_total", "##[error]Exit code 1."),
    )
    found = job_logs.failing_step([log])
    assert "exit code 2" in found and "FAILED test_total" in found and len(found) < job_logs.MAX_STEP + 100


def test_gitlabs_script_comes_without_what_ran_after_it():
    log = gitlab(
        *("Pulling", "\x1b[0Ksection_start:1:step_script\r\x1b[0KExecuting", "FAILED test_total"),
        "section_end:2:step_script\r\x1b[0Ksection_start:2:after_script[collapsed=true]\r\x1b[0KAfter",
        *(*SERVICE, "\x1b[31;1mERROR: Job failed: exit code 1"),
    )
    assert job_logs.failing_step(chunks(log)).split("\n") == [
        *("[lines 2 to 4]", "Executing", "FAILED test_total", "After"),
        *("[lines 145 to 145]", "ERROR: Job failed: exit code 1"),
    ]


def test_giteas_failing_step_is_found():
    log = github("⭐ Run Main make", "FAILED test_total", "  ❌  Failure - Main make", *SERVICE)
    assert job_logs.failing_step([log]).endswith("FAILED test_total\n  ❌  Failure - Main make")


@pytest.mark.parametrize(("log", "end"), [(b"", ""), (b"a\n\xff\x07b", "a\n\ufffd\\x07b")])
def test_a_log_without_marks_gives_its_end(log, end):
    assert job_logs.failing_step([log]).partition("\n")[2] == end


def test_a_line_of_many_megabytes_takes_little_memory():
    tracemalloc.start()
    found = job_logs.failing_step(chain(repeat(b"x" * 65536, 800), [b"\nFAILED\n##[error]Exit\n"]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found.endswith("x\nFAILED\n##[error]Exit") and peak < 2 << 20


def test_the_pages_add_up_to_the_whole_log():
    lines, pages, offset = SERVICE * 4, [], 0
    while offset is not None:
        page = job_logs.page([github(*lines)], offset)
        pages.append(page["log"])
        offset = page["next_offset"]
    assert ("\n".join(pages).split("\n"), len(pages)) == (lines, 4)
    assert job_logs.ending([github("one", "two", "three")], 10) == b"two\nthree\n"
