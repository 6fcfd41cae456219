"""Standard streams that are closed, at the start or by their reader."""

import os
import subprocess

import pytest

from tests.support.covey_fixtures import COMMAND


def shell(line):
    command = ["bash", "-o", "pipefail", "-c", f"{COMMAND} {line}"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize(("closed", "seen"), [("<&- >&-", ("", "err\n")), ("2>&-", ("out\n", ""))])
def test_a_closed_stream_is_like_dev_null(covey, closed, seen):
    done = shell(f"exec -- sh -c 'cat; echo out; echo err >&2; exit 3' {closed}")

    assert (done.returncode, (done.stdout, done.stderr)) == (3, seen)


def test_a_task_from_a_closed_stdin_is_an_empty_one(covey):
    done = shell("run - <&-")

    assert done.returncode == 2 and "empty" in done.stderr


def test_exec_ends_silently_with_141_when_its_reader_leaves(covey):
    done = shell("exec -- yes | head -1")

    assert (done.returncode, done.stdout, done.stderr) == (141, "y\n", "")


@pytest.mark.parametrize("args", [["ls", "--json"], ["policy", "show"]])
def test_so_does_any_other_command(args):
    reader, writer = os.pipe()
    os.close(reader)

    with open(writer) as pipe:
        done = subprocess.run([COMMAND, *args], stdout=pipe, stderr=subprocess.PIPE)

    assert (done.returncode, done.stderr) == (141, b"")
