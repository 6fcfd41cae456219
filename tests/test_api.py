"""The public Python API."""

import subprocess
import sys

import pytest

import runner
from runner.demo.script import bash, say


def test_run_code_and_exec_do_what_the_commands_do(covey, model, shop, capfd):
    model.on("OUTER", say("Nothing to do"))
    model.on("SUB", bash("echo x > new; rm Makefile"), say("Changed"))

    outer = runner.run("OUTER", budget_usd=1)
    sub = runner.code("shop", "SUB")
    command = runner.exec(["sh", "-c", "cat - new; exit 3"], repo=sub.checkout, stdin=b"in ")

    assert (outer.status, outer.result, outer.turns) == ("done", "Nothing to do", 1)
    assert (sub.changed_files, sub.deleted) == (("new",), ("Makefile",)) and sub.cost_usd > 0
    assert (command.exit_code, command.stdout, command.changed_files) == (3, b"in x\n", ("new",))
    assert capfd.readouterr() == ("", "")


def test_wrong_usage_raises(covey):
    with pytest.raises(runner.UsageError, match="list of words"):
        runner.exec("make test")


def test_a_mistyped_repository_raises_and_leaves_no_task(state):
    with pytest.raises(runner.UsageError, match="no repository"):
        runner.code("/no/such/place", "Fix it")
    assert not state.tasks.exists()


def test_a_task_may_open_as_many_files_as_the_host_allows(covey):
    script = (
        "import runner; from resource import *; hard = getrlimit(RLIMIT_NOFILE)[1];"
        "setrlimit(RLIMIT_NOFILE, (256, hard)); runner.exec(['true']);"
        "print(getrlimit(RLIMIT_NOFILE)[0] == hard)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"True\n"


def test_importing_the_package_or_the_command_loads_nothing_slow():
    script = (
        "import sys, runner.cli.main; print(*{'docker', 'aiohttp', 'pydantic', 'rich'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b"\n"
