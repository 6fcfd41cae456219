"""A check made from CI's script fails where one of its tests does. Our own scripts run here in bash."""

import subprocess
from types import SimpleNamespace

import pytest

from runner.checkout.core.git import Git
from runner.environments.baseline import BaselineFiles
from runner.environments.detect import detect
from runner.environments.recipes import all_of
from runner.runs.steps import line_by_line
from tests.environments.test_stated import CI, workflow
from tests.support.git import make_repo

FIRST, SECOND = "bash tests/test_a.sh", "bash tests/b.sh"
FILES = {"tests/test_a.sh": "true\n", "tests/b.sh": "echo good\n", "tests/expected": "good\n"}
FAILS, PRINTS = "exit 3\n", "echo bad\n"


def detected(tmp_path, files):
    repo = make_repo(tmp_path / "app", files)
    checkout = SimpleNamespace(git=Git.at(repo / ".git"), baseline="HEAD")
    return repo, detect(BaselineFiles(checkout), "/app")


@pytest.mark.parametrize(
    ("steps", "broken"),
    [
        ([f"rc=0\n{FIRST} || rc=1\n{SECOND} || rc=1\nexit $rc"], FAILS),
        ([f"{SECOND} || RC=$?\nexit ${{RC:-0}}"], FAILS),
        ([f"{SECOND} || true"], FAILS),
        ([f"(cd . && {SECOND}) ||\n  exit 0"], FAILS),
        ([f"{SECOND} && echo fine || echo 'it || failed'"], FAILS),
        ([f"{SECOND} || {{ echo failed; n=$((n + 1)); }}"], FAILS),
        ([f"set +e\n{SECOND}\nrc=$?\n{FIRST}\nexit $rc"], FAILS),
        ([{"run": SECOND, "continue-on-error": True}, FIRST], FAILS),
        ([f"{SECOND} 2>&1 | tee log"], FAILS),
        ([f"{SECOND} &\np=$!\n{FIRST}\nwait $p"], FAILS),
        ([f"{SECOND} & {FIRST} & wait"], FAILS),
        ([f"if ! {SECOND}; then echo failed=1 >> $GITHUB_ENV; fi"], FAILS),
        ([f"if {SECOND}; then echo fine; else rc=1; fi\nexit $rc"], FAILS),
        (['for t in tests/*.sh; do bash "$t" || echo failed; done'], FAILS),
        (["n=0\nfor t in tests/*.sh; do if ! sh $t; then n=1; fi; done\n[ $n = 1 ] && exit 1\necho"], FAILS),
        ([f"suite() {{\n  {SECOND} || rc=1\n}}\n{FIRST}\nsuite\nexit $rc"], FAILS),
        ([FIRST, f"{SECOND} > out", "diff out tests/expected"], PRINTS),
        ([f"{SECOND} | tee out\ngrep -q good out"], PRINTS),
        ([f"{SECOND} > out\nif grep bad out; then exit 1; fi"], PRINTS),
        ([FIRST, "make test"], FAILS),
    ],
)
def test_no_way_of_writing_a_step_hides_a_failure(tmp_path, steps, broken):
    makefile = {"Makefile": f"test:\n\t{SECOND}\n"} if "make test" in steps else {}
    repo, found = detected(tmp_path, {**FILES, **makefile, CI: workflow(*steps)})
    check = all_of([check for suite in found.suites for check in suite.recipes[0].checks])

    def passes():
        return subprocess.run(line_by_line(check), cwd=repo, capture_output=True).returncode == 0

    assert passes(), check
    (repo / "tests/b.sh").write_text(broken)
    assert not passes(), check


@pytest.mark.parametrize("step", [f"{SECOND} &", f"{SECOND} &\np=$!\nkill $p\nwait", "tox -eflake8"])
def test_a_linter_or_a_test_that_nothing_waits_for_is_no_check(tmp_path, step):
    tox = "[testenv:flake8]\ncommands = flake8\n"

    assert detected(tmp_path, {**FILES, "tox.ini": tox, CI: workflow(step)})[1].suites == ()


def test_an_application_that_tox_does_not_install_gets_only_its_dependencies_and_each_file_once(tmp_path):
    files = {
        "pyproject.toml": '[project]\nname = "shop-api"\ndependencies = ["flask>=3"]\n',
        "tox.ini": "[tox]\nskipsdist = True\n[testenv]\ndeps = -r requirements-dev.txt\ncommands = pytest\n",
        "Makefile": "test:\n\ttox\n",
        **dict.fromkeys(("requirements-dev.txt", "tests/test_a.py"), ""),
    }

    first = detected(tmp_path, {**files, CI: workflow("make test")})[1].suites[0].recipes[0]

    assert first.setup[0].endswith("pip install 'flask>=3' -r requirements-dev.txt pytest")
    assert first.checks == ("python -m pytest",)


def test_vendored_c_does_not_make_a_makefile_run_cis_tests_again(tmp_path):
    files = {"go.mod": "module a\n", "a_test.go": "", "vendor/b/b.c": "", "Makefile": "test: a\n\tgo test\n"}

    found = detected(tmp_path, {**files, CI: workflow("go test ./...")})[1]

    assert [suite.name for suite in found.suites] == ["Go"]
