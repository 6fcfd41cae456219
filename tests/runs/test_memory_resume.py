"""A conversation whose whole sandbox is killed for memory, as a cluster does it, goes on in a new one."""

import json

import pytest

from runner.demo.script import bash, say
from runner.runs.shortage import MEMORY_RESUMES

pytestmark = pytest.mark.more

GREEDY = bash("echo kept > notes; tail /dev/zero; kill -KILL -1")


@pytest.fixture
def code(covey, shop):
    policy = covey.policy('[sub]\nlimits = { memory = "600m" }')
    return lambda: covey.json("code", shop, "WORK", "--policy", policy)


def test_the_model_is_told_and_finishes_with_its_files(code, model):
    model.on("WORK", GREEDY, *[bash("cat notes")] * 2, say("Finished."))
    done = code()
    assert (done["status"], done["changed_files"]) == ("done", ["notes"])
    assert model.requests[-1].last_result.strip() == "kept"
    assert "past its memory limit of 600" in json.dumps(model.requests[-1].body)


def test_one_that_keeps_being_killed_fails_with_the_limits_name(code, model):
    model.on("WORK", GREEDY)
    done = code()
    assert done["status"] == "failed" and "limits.memory" in done["error"]
    assert len(model.requests) == 1 + MEMORY_RESUMES
