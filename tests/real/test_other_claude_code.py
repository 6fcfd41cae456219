"""Real releases of Claude Code, from the host's npm registry."""

import base64
import json
import re

import pytest

from runner.claude.release import PINNED
from runner.demo import job
from runner.demo.sample import make_remote
from tests.support.covey_fixtures import wait_for
from tests.support.service_fixtures import Service

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]

OLDER, TOO_OLD = "2.1.283", "2.1.200"


@pytest.fixture(autouse=True)
def _no_image_is_left(engine):
    yield
    for made in engine.daemon.api.images(filters={"label": f"covey.claude-code={OLDER}"}):
        for tag in made["RepoTags"] or ():
            engine.remove_image(tag)


def test_a_running_service_follows_the_choice_and_each_receipt_names_what_ran(covey, model):
    remote = make_remote(covey.home / "shop.git")
    covey.configure(f'[projects.shop]\nurl = "{remote}"\ncheck = "make test"\npackages = ["sl"]')
    service = Service(covey)

    def ran():
        task = service("POST", "/api/tasks", task=job.TASK).json()["task"]
        wait_for(lambda: service.status(task) not in ("queued", "running"), 300)
        assert service.status(task) == "done"
        statement = json.loads(base64.b64decode(covey.json("receipt", task)["payload"]))
        return set(re.findall(r'"claude_code": (\[.*?\])', json.dumps(statement)))

    job.script_job(model)
    assert covey("image", "build", "--claude-code", OLDER).returncode == 0
    failed = covey("image", "build", "--claude-code", TOO_OLD)
    assert failed.returncode and "the runner's flags" in failed.stderr
    assert ran() == {f'["{OLDER}"]'}
    assert f"{OLDER}, chosen" in covey("doctor").stdout

    assert covey("image", "build", "--claude-code", "pinned").returncode == 0
    assert PINNED in covey("exec", "--", "claude", "--version").stdout
