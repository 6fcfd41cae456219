"""`covey env --learn`: a sub-run proposes an environment, and the host believes only its own run of it."""

import shlex

import pytest

from runner.demo.script import bash, say
from tests.support.environment_fixtures import FILE
from tests.support.git import push_files

ASKED = f"Write the file {FILE}"
SUITE = {
    "suite.py": "import pathlib, unittest\n"
    "class Data(unittest.TestCase):\n"
    "    def test_it(self): assert pathlib.Path('data').read_text() == 'fetched\\n'\n"
}
CHECK = 'check = "python3 -m unittest suite"\n'
SOUND = f'setup = "echo fetched >data"\n{CHECK}'


def writes(text, more="true"):
    return bash(f"mkdir -p .covey; printf %s {shlex.quote(text)} >{FILE}; {more}"), say("Written")


def test_a_failure_goes_back_and_the_verified_file_works_once_committed(covey, model, project):
    remote = project('check = "make everything"', SUITE)
    model.on(ASKED, *writes(CHECK, "echo fetched >data"), *writes(SOUND))

    done = covey("env", "app", "--learn", "--budget", "1")

    assert (done.returncode, done.stdout) == (0, SOUND), done.stderr
    assert "1 test ran." in done.stderr
    assert "No rule to make target 'everything'" in model.requests[0].prompt
    assert "FileNotFoundError" in model.requests[-1].last_prompt
    push_files(remote, {FILE: done.stdout})
    assert covey.json("check", "app")["verdict"] == "passed"


@pytest.mark.more
def test_a_file_in_the_report_is_verified_with_its_count_of_tests(covey, model, project):
    project(files=SUITE)
    model.on(ASKED, say(f"Use this:\n```toml\n{SOUND}```"))

    found = covey.json("env", "app", "--learn")

    assert (found["verified"], found["environment"], found["check"]["tests"]["ran"]) == (True, SOUND, 1)


@pytest.mark.more
@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('check = "echo 5 passed"\n', "the host counted no test"),
        (f'image = "other"\n{SOUND}', "Only the settings can name this"),
        ("", "wrote no"),
    ],
)
def test_a_file_that_runs_no_test_or_names_too_much_is_not_verified(covey, model, project, text, why):
    project(files=SUITE)
    model.on(ASKED, *writes(text))

    found = covey.json("env", "app", "--learn")

    assert (found["verified"], found["status"]) == (False, "failed")
    assert why in found["error"] and why in model.requests[-1].last_prompt


@pytest.mark.more
def test_it_ends_with_its_budget_and_prints_no_file(covey, model, project):
    project(files=SUITE)
    model.on(ASKED, *writes(SOUND))

    done = covey("env", "app", "--learn", "--budget", "0.000001")

    assert (done.returncode, done.stdout) == (1, "")
    assert covey.json("ls")[0]["status"] == "budget_exhausted"


@pytest.mark.more
def test_a_proposed_setup_gets_no_setup_egress_until_it_is_committed(covey, model, project):
    remote, text = project(files=SUITE), SOUND.replace("echo fetched", "curl -fsS packages.test/dependency")
    model.on(ASKED, *writes(text))

    found = covey.json("env", "app", "--learn")

    assert (found["verified"], found["environment"]) == (False, text)
    assert "packages.test:80, which the policy has under [setup]" in found["error"]
    assert not any(event["allowed"] for event in covey.events(found["task"], "egress"))
    push_files(remote, {FILE: text})
    assert covey.json("check", "app")["verdict"] == "passed"


def test_a_budget_without_learn_is_wrong_usage(offline_covey):
    done = offline_covey("env", ".", "--budget", "1")

    assert done.status == 2 and "are for --learn" in done.err
