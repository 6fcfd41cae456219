"""How a try of a candidate is judged."""

from types import SimpleNamespace

import pytest

from runner.checks.attempt import Attempt, Target
from runner.checks.trial import Trial
from runner.environments.detect import Suite
from runner.environments.environment import Environment
from runner.environments.picks import Pick
from runner.environments.recipes import Recipe

RECIPES = (("npm ci", "npm test"), ("npm install", "npm test"), ("npm ci", "npx tap"))
SUITE = Suite("Node", "", "node", tuple(Recipe("", (), (setup,), (check,)) for setup, check in RECIPES))


def attempt(index, output="not ok 1", code=1, skipped=""):
    ready = SimpleNamespace(environment=Environment(), left_out=skipped)
    trials = SimpleNamespace(ready=ready, sets_up=not skipped)
    return Attempt(
        SUITE, Pick(index), Target(ready, trials, trial=Trial("exited", exit_code=code, output=output))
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
