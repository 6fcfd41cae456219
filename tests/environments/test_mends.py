"""What is changed in a candidate after a failure, and how a choice is remembered."""

import time

import pytest

from runner.environments.compose import compose
from runner.environments.detect import Suite
from runner.environments.mends import mended
from runner.environments.picks import Memory, Pick
from runner.environments.recipes import Recipe
from runner.environments.snapshots import Snapshot

SUITE = Suite(
    "Python", "", "python", (Recipe("setup.py", ("python=3.13",), ("pip install .",), ("pytest",)),)
)


@pytest.mark.parametrize(
    ("output", "pick"),
    [
        ("ModuleNotFoundError: No module named 'httpx'", Pick(packages=("httpx",))),
        ("ModuleNotFoundError: No module named 'asgi_lifespan'", Pick(packages=("asgi-lifespan>=1.0",))),
        ("pytest: error: unrecognized arguments: --cov=shop", Pick(packages=("pytest-cov",))),
        ("bash: line 1: ffmpeg: command not found", Pick(tools=("ffmpeg",))),
        ("ERROR: Failed building wheel for asyncpg", Pick(tools=("python=3.11",))),
        ("ERROR: Failed to build 'a' when git clone --quiet x /tmp/a", None),
        ("ModuleNotFoundError: No module named 'shop'", None),
        ("AssertionError: assert 'http://127.0.0.1:18701' is None", Pick(has_proxy=False)),
        ("lib.sh: cannot open /dev/tty: No such device or address", Pick(needs_terminal=True)),
        ("ProxyError: 127.0.0.1:18701 answered 403", None),
        ("AssertionError: 1 != 2", None),
    ],
)
def test_only_what_a_failure_plainly_names_is_mended_and_only_once(output, pick):
    needs = 'name = "shop"\ndocs = ["asgi-lifespan>=1.0"]'

    assert mended(SUITE, Pick(), output, needs) == pick
    assert pick is None or mended(SUITE, pick, output, needs) != pick


def test_a_choice_holds_for_its_files_and_policy_and_a_failure_only_for_a_while(tmp_path, monkeypatch):
    memory, works, fails = Memory(Snapshot(tmp_path / "picks")), (Pick(1, ("jq",)),), (Pick(failure="No."),)
    memory.keep(works, "files", "policy", "tree")
    memory.keep(fails, "other files", "policy", "tree")
    later = time.time() + 2 * 3600
    monkeypatch.setattr(time, "time", lambda: later)

    assert memory.holding("files", "policy", "new tree") == works
    assert (
        memory.holding("files", "new policy", "tree") is memory.holding("new files", "policy", "tree") is None
    )
    assert memory.holding("other files", "policy", "tree") == fails
    assert memory.holding("other files", "policy", "new tree") is None


def test_a_project_that_is_no_package_gets_its_dependencies_and_no_older_python():
    recipe = Recipe("pyproject.toml", (), ("pip install -e '.[test]' pytest",), dependencies=("flask>=3",))
    suite = Suite("Python", "", "python", (recipe,))
    failed = (
        "Preparing editable metadata (pyproject.toml) did not run successfully.\nmetadata-generation-failed"
    )

    pick = mended(suite, Pick(), f"Unable to determine which files to ship\n{failed}", "")

    assert pick.recipe(suite).setup == ("pip install 'flask>=3' pytest",)
    assert mended(suite, Pick(), failed, "") is None


def test_an_addon_that_does_not_compile_gets_two_older_versions_of_node():
    suite = Suite("Node", "", "node", (Recipe("package.json", ("nodejs@24.7.0",), ("npm ci",)),))
    output = "npm error node-pre-gyp ERR! not ok"

    first = mended(suite, Pick(), output, "")
    second = mended(suite, first, output, "")

    assert (first.tools, second.tools) == (("nodejs=22",), ("nodejs=18",))
    assert mended(suite, second, output, "") is None
    assert compose([(suite, first.recipe(suite))], (), {}).keys.tools == ("nodejs=22",)


def test_a_stand_in_for_cis_candidate_holds_for_a_day_or_for_one_tree(tmp_path, monkeypatch):
    memory, lasting = Memory(Snapshot(tmp_path / "picks")), (Pick(1, passed_over="No Docker."),)
    brief = (Pick(1, passed_over="A syntax error.", is_for_one_tree=True),)
    memory.keep(lasting, "a", "policy", "tree")
    memory.keep(brief, "b", "policy", "tree")

    assert [memory.holding(files, "policy", "tree") for files in "ab"] == [lasting, brief]
    assert [memory.holding(files, "policy", "new tree") for files in "ab"] == [lasting, None]

    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert memory.holding("a", "policy", "tree") is None


def test_a_program_loads_the_library_that_it_was_linked_with():
    suite = Suite("C", "", "c", (Recipe("Makefile", checks=("make test",)),))

    env = (
        mended(suite, Pick(), "a.c:1:10: fatal error: curses.h: No such file or directory", "")
        .recipe(suite)
        .env
    )

    assert env["LD_RUN_PATH"] == env["LIBRARY_PATH"]
