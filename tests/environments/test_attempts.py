"""How a try of a candidate is judged."""

from types import SimpleNamespace

import pytest

from runner.checks.attempt import Attempt, Target
from runner.checks.trial import Trial
from runner.environments.causes import unreachable
from runner.environments.detect import Suite
from runner.environments.environment import Environment
from runner.environments.picks import Pick
from runner.environments.recipes import Recipe
from runner.reports.report import Report

RECIPES = (("npm ci", "npm test"), ("npm install", "npm test"), ("npm ci", "npx tap"))
SUITE = Suite("Node", "", "node", tuple(Recipe("", (), (setup,), (check,)) for setup, check in RECIPES))
NO_DOCKER = "Error: Could not find a working container runtime strategy"


def attempt(index, output="not ok 1", code=1, skipped="", failures=()):
    report = Report()
    for number, failure in enumerate(failures):
        report.add(f"test {number}", "failed", failure)
    ready = SimpleNamespace(environment=Environment(), left_out=skipped)
    trials = SimpleNamespace(ready=ready, sets_up=not skipped)
    return Attempt(
        SUITE,
        Pick(index),
        Target(ready, trials, trial=Trial("exited", report, exit_code=code, output=output)),
    )


def test_a_check_without_results_that_ends_alike_after_another_setup_repeats_itself():
    assert attempt(0).repeats(attempt(1))
    assert not attempt(0).repeats(attempt(1, code=2))
    assert not attempt(0).repeats(attempt(2))


@pytest.mark.parametrize("output", ["sh: 1: tap: not found", "Error: Cannot find module 'tap'"])
def test_a_check_that_misses_something_is_tried_after_a_further_setup(output):
    assert not attempt(0, output).repeats(attempt(1, output))


def test_a_part_that_fails_after_its_setup_was_skipped_is_not_prepared():
    pick = attempt(0, skipped="The policy allows no egress.").outcome

    assert (pick.is_prepared, pick.failure) == (
        False,
        "It could not be prepared. The policy allows no egress.",
    )
    assert attempt(0, code=0, skipped="The policy allows no egress.").outcome == Pick()


def test_no_other_setup_is_worth_a_try_where_most_failures_need_docker():
    assert attempt(0, NO_DOCKER).is_out_of_reach
    assert attempt(0, failures=[NO_DOCKER, NO_DOCKER, "got 4"]).is_out_of_reach
    assert not attempt(0, NO_DOCKER, code=0).is_out_of_reach
    assert not attempt(0, f"sh: 1: tsc: not found\n{NO_DOCKER}").is_out_of_reach


def test_where_few_failures_need_docker_one_other_setup_is_tried():
    first, second = (attempt(index, failures=[NO_DOCKER, "no context", "no context"]) for index in (0, 1))

    assert not first.is_out_of_reach
    assert first.repeats(second)
    assert not first.repeats(attempt(1, failures=[NO_DOCKER]))


def test_a_part_that_is_left_out_for_docker_says_what_to_do():
    assert "strategy. A sandbox has no Docker" in attempt(0, NO_DOCKER).outcome.failure


@pytest.mark.parametrize(
    ("output", "refused", "is_shared"),
    [
        ("[ERROR] Could not find artifact shop:core:jar:1", [], True),
        ("error: GET https://files.example/a.tgz failed", ["files.example:443"], True),
        ("curl: (56) CONNECT tunnel failed, response 403", ["files.example:443"], True),
        ("error: the lock file is out of date", ["telemetry.example:443"], False),
    ],
)
def test_two_setups_that_fail_on_one_host_or_artifact_share_a_dead_end(output, refused, is_shared):
    failures = (Trial("unprepared", unreachable=frozenset(unreachable(output, refused))) for _ in range(2))
    first, second = (Attempt(SUITE, Pick(at), Target(None, failure=one)) for at, one in enumerate(failures))

    assert first.shares_a_dead_end(second) is is_shared


def test_a_setup_that_only_adds_steps_to_one_that_failed_is_not_run():
    failed = Target(SimpleNamespace(environment=Environment(setup="npm ci")), failure=Trial("unprepared"))

    assert failed.dooms(Environment(setup="npm ci"))
    assert failed.dooms(Environment(setup="npm ci && npm run build"))
    assert not failed.dooms(Environment(setup="npm ci --ignore-scripts"))
    assert not failed.dooms(Environment(setup="npm ci && npm run build", tools=("nodejs=22",)))
