"""Candidates are tried in real sandboxes. The projects need only the image, and no index."""

import json

import pytest

from tests.environments.test_parts import workflow
from tests.environments.test_whole_ci import jobs
from tests.support.environment_fixtures import conda_package, kinds_of_runs, sh
from tests.support.git import push_files, write_files

pytestmark = [pytest.mark.slow, pytest.mark.more]

UNIT = "import unittest\nclass Test(unittest.TestCase):\n    def test(self): pass\n"


def check(covey, repo="app"):
    result = json.loads(covey("check", repo, "--json").stdout)
    return result, kinds_of_runs(covey, result["task"])


def changed(covey, files):
    path = covey.json("checkout", "app")["path"]
    write_files(path, files)
    return check(covey, path)


def test_the_first_candidate_whose_tests_run_is_kept_and_not_tried_again(covey, project):
    project(
        files={"tests/test_a.py": UNIT, "a.py": ""} | workflow("run: python3 -m unittest discover -s gone")
    )

    result, runs = check(covey)
    assert (result["verdict"], result["tests"]["ran"], runs) == ("passed", 1, ["check", "check"])
    (part,) = covey.json("env", "app")["parts"]
    assert part["candidates"][part["chosen"]]["check"] == "python3 -m unittest discover -s ./tests"

    # The change runs once, and cannot bring its own candidate.
    result, runs = changed(covey, {"a.py": "#"} | workflow("run: python3 -m unittest --help"))
    assert (result["verdict"], result["tests"]["ran"], runs) == ("passed", 1, ["check"])
    assert result["unchecked"] == [".github/workflows/ci.yml"]


def test_the_tests_that_the_job_of_ci_leaves_out_are_named(covey, project):
    files = {"tests/unit/test_a.py": UNIT, "tests/slow/test_b.py": UNIT, "tests/test_c.sh": ""}
    project(files=files | workflow("run: python3 -m unittest discover -s tests/unit"))

    result, runs = check(covey)

    assert (result["verdict"], runs) == ("passed", ["check"])
    assert result["unchecked"] == ["tests/slow/test_b.py", "tests/test_c.sh"]


def test_a_part_that_cannot_be_prepared_is_named_and_a_change_to_it_does_not_pass(covey, project):
    broken = {"api/requirements.txt": "./gone", "api/test_b.py": UNIT, "api/b.py": ""}
    project(files={"tests/test_a.py": UNIT, "a.py": "", **broken})

    result, _ = changed(covey, {"a.py": "#"})
    assert (result["verdict"], result["unchecked"]) == ("passed", ["api/test_b.py"])

    result, _ = changed(covey, {"api/b.py": "#"})
    assert (result["verdict"], result["unchecked"]) == ("not_run", ["api/b.py", "api/test_b.py"])
    assert "Python in api, which is left out" in result["error"]


def test_what_setup_exports_or_activates_reaches_the_run_and_the_check(covey, project):
    script = '[ "$A $B $USER $(command -v python)" = "1 2 agent $VIRTUAL_ENV/bin/python" ]'
    setup = "python3 -m venv --without-pip ~/v && . ~/v/bin/activate\nexport A=1 USER=x\n"
    project(f"setup = {json.dumps(setup + 'echo export B=2 >>~/.bashrc')}\ncheck = {json.dumps(script)}")

    assert sh(covey, "app", f"{script} && echo kept") == "kept\n"
    assert changed(covey, {"a.txt": "b"})[0]["verdict"] == "passed"


def test_a_program_that_the_failure_names_is_added_to_the_tools(covey, project, tmp_path):
    folder = tmp_path / "channel/conda-forge/noarch"
    content, record = conda_package("ffmpeg", "1", {"bin/ffmpeg": "#!/bin/sh\n"})
    index = json.dumps({"packages": {"ffmpeg-1-0.tar.bz2": record}})
    write_files(folder, {"ffmpeg-1-0.tar.bz2": content, "repodata.json": index})
    project(files={"Makefile": "test:\n\tffmpeg\n"})

    result, runs = check(covey)

    assert (result["verdict"], runs) == ("passed", ["check", "tools", "check"])
    assert covey.json("env", "app")["tools"] == ["ffmpeg"]


def test_tests_that_need_docker_are_told_so_and_not_run_after_another_setup(covey, project):
    test = UNIT.replace("pass", "raise OSError('Cannot connect to the Docker daemon')")
    steps = ("run: touch ready", "run: python3 -m unittest discover -s ./tests")
    project(files={"tests/test_a.py": test} | workflow(*steps))

    result, runs = check(covey)

    assert (result["verdict"], runs) == ("failed", ["setup", "check", "check"])
    assert "A sandbox has no Docker" in result["summary"]
    assert len(covey.json("env", "app")["parts"][0]["candidates"]) > 1


def test_tests_that_want_a_terminal_get_one_and_can_still_fail(covey, project):
    test = "import a\n" + UNIT.replace("pass", "open('/dev/tty').close(); assert a.A")
    project(files={"tests/test_a.py": test, "a.py": "A = 1"})

    result, _ = check(covey)
    assert (result["verdict"], result["tests"]["ran"]) == ("passed", 1)

    result, _ = changed(covey, {"a.py": "A = 0"})
    assert (result["verdict"], result["tests"]["broken"]) == ("failed", ["tests/test_a.py::Test::test"])


@pytest.mark.parametrize("skips", [True, False])
def test_a_package_of_ci_that_the_sandbox_lacks_is_named_where_tests_are_skipped(covey, project, skips):
    tests = UNIT + f"    @unittest.skipIf({skips}, 'no plotter')\n    def test_plot(self): pass\n"
    steps = ("run: sudo apt-get install -y plotter", "run: python3 -m unittest discover -s tests")
    project(files={"tests/test_a.py": tests} | workflow(*steps))

    result, _ = check(covey)

    assert result["unchecked"] == ["skipped tests, perhaps for lack of the system package plotter"] * skips


SCRIPTED = {"tests/test_a.py": UNIT, "a.txt": "good\n", "scripts/cli.sh": "diff a.txt scripts/wanted\n"}
TWO_STEPS = workflow("run: python3 -m unittest discover -s tests", "run: sh scripts/cli.sh")


def test_a_script_that_ci_runs_after_the_tests_is_part_of_the_check(covey, project):
    project(files=SCRIPTED | TWO_STEPS | {"scripts/wanted": "good\n"})

    result, runs = check(covey)
    assert (result["verdict"], result["unchecked"], runs) == ("passed", [], ["check"])
    assert changed(covey, {"a.txt": "bad\n"})[0]["verdict"] == "failed"


def test_such_a_script_is_named_where_it_cannot_pass(covey, project):
    project(files=SCRIPTED | TWO_STEPS)

    result, _ = check(covey)

    assert result["verdict"] == "passed"
    assert result["unchecked"] == ["the step `sh scripts/cli.sh` of .github/workflows/ci.yml"]


def test_scripts_of_ci_in_which_no_runner_reports_do_not_stand_in_for_the_suite(covey, project):
    files = {"tests/test_a.py": f"import a\n{UNIT}", "a.py": "", "test_version.py": "open('VERSION')"}
    project(files=files | {"VERSION": ""} | workflow("run: python3 test_version.py"))

    result, runs = check(covey)

    assert (result["verdict"], result["tests"]["ran"], runs) == ("passed", 1, ["check", "check"])
    assert "python3 test_version.py" in result["command"]
    assert changed(covey, {"a.py": "1 / 0"})[0]["verdict"] == "failed"


def test_a_script_of_ci_that_starts_the_runner_is_all_of_the_check(covey, project):
    script = "import unittest\nunittest.main(None, argv=['', 'discover', '-s', 'tests'])"
    project(files={"tests/test_a.py": UNIT, "all_tests.py": script} | workflow("run: python3 all_tests.py"))

    result, runs = check(covey)

    assert (result["command"], result["tests"]["ran"], runs) == ("python3 all_tests.py", 1, ["check"])


def test_a_further_job_whose_tests_need_the_network_is_named_and_does_not_fail_the_check(covey, project):
    passing = "import unittest\nclass Test(unittest.TestCase):\n"
    passing += "".join(f"    def test_{number}(self): pass\n" for number in range(9))
    online = passing + "    def test_mail(self): __import__('socket').gethostbyname('mail.test')\n"
    both = jobs("python3 -m unittest discover -s tests", "python3 -m unittest integration")
    project(files={"tests/test_a.py": UNIT, "integration.py": online} | both)

    result, _ = check(covey)

    assert (result["verdict"], result["tests"]["ran"]) == ("passed", 1)
    assert result["unchecked"] == [
        "the job .github/workflows/ci.yml (test1) with `python3 -m unittest integration`"
    ]


def test_a_step_of_cis_setup_that_fails_is_told_with_its_cause(covey, project):
    project(
        files={"tests/test_a.py": UNIT}
        | workflow("run: cp gone here", "run: python3 -m unittest discover -s tests")
    )

    said = covey("check", "app").stderr

    assert (
        "The setup from .github/workflows/ci.yml (test) does not succeed" in said
        and "cannot stat 'gone'" in said
    )
    assert "cannot stat 'gone'" in "".join(covey.json("env", "app")["notes"])


def test_a_script_that_was_left_out_comes_back_with_the_commit_that_mends_it(covey, project):
    repo = project(files=SCRIPTED | TWO_STEPS | {"scripts/wanted": "better\n"})
    assert check(covey)[0]["unchecked"]

    push_files(repo, {"a.txt": "better\n"})

    assert changed(covey, {"a.txt": "bad\n"})[0]["verdict"] == "failed"


def test_a_test_script_that_fails_on_the_target_stays_in_the_check_so_that_its_fix_is_seen(covey, project):
    steps = workflow("run: python3 -m unittest discover -s tests", "run: sh scripts/test-cli.sh")
    project(files={"tests/test_a.py": UNIT, "a.py": "1 / 0", "scripts/test-cli.sh": "python3 a.py\n"} | steps)

    assert check(covey)[0]["verdict"] == "failed"
    assert changed(covey, {"a.py": "1 / 1"})[0]["verdict"] == "passed"


def test_a_broken_build_is_named_as_the_cause_and_is_tried_again_on_the_next_commit(covey, project):
    files = {"tests/test_a.py": UNIT, "tests/test_b.py": f"import built\n{UNIT}", ".gitignore": "built.py"}
    repo = project(
        files=files | workflow("run: cp source built.py", "run: python3 -m unittest discover -s tests")
    )

    summary = check(covey)[0]["summary"]
    assert "cannot stat 'source'" in summary and "install the package" not in summary

    push_files(repo, {"source": ""})

    result, _ = check(covey)
    assert (result["verdict"], result["tests"]["ran"]) == ("passed", 2)


def test_a_test_script_that_needs_the_network_is_left_out_and_named_after_one_try(covey, project):
    steps = ("run: touch ready", "run: python3 -m unittest discover -v -s tests", "run: sh test-mail.sh")
    project(files={"tests/test_a.py": UNIT, "test-mail.sh": "getent hosts mail.test\n"} | workflow(*steps))

    result, runs = check(covey)

    assert (result["verdict"], runs) == ("passed", ["setup", "check", "check"])
    assert result["command"] == "python3 -m unittest discover -v -s tests"
    assert result["unchecked"] == ["the step `sh test-mail.sh` of .github/workflows/ci.yml"]
