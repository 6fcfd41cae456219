"""A failed step or check says what to do about it."""

import pytest

pytestmark = pytest.mark.more


def test_a_failed_setup_gives_the_cause_from_far_above_its_last_line_and_the_package(covey, project):
    project('setup = "bun install || { seq 3000; echo hint: try again; exit 1; }"\ncheck = "true"')

    error = covey.json("check", "app")["error"].partition("\n")[0]

    assert "bun: command not found" in error and 'Add "bun" to `tools`' in error


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (
            "python3 -c 'import threading as t, time; [t.Timer(3, int).start() for _ in range(200)]'",
            "limits.pids",
        ),
        ("echo Waiting for file changes...; sleep 60", "runs once"),
    ],
)
def test_a_check_that_hits_a_limit_names_it(covey, project, command, advice):
    project(f'check = "{command}"\ncheck_timeout = "8s"', policy="sub.limits.pids = 64")

    assert advice in covey.json("check", "app")["summary"]


@pytest.mark.parametrize(("name", "is_told"), [("localhost", False), ("mail.invalid", True)])
def test_a_check_that_hides_its_failed_look_up_is_told_of_it(covey, project, name, is_told):
    lookup = f"import socket; socket.getaddrinfo('{name}', 80)"
    project('check = "python3 lookup.py 2>/dev/null || true; exit 3"', {"lookup.py": lookup})

    result = covey.json("check", "app")

    assert (result["exit_code"], "DNS look-up" in result["summary"]) == (3, is_told)
