"""compose.yaml as it is shipped, on an engine of the test's own."""

import json
import os
import shutil
from contextlib import suppress

import pytest
import requests

from runner.demo.sample import make_remote
from runner.demo.script import bash, say
from tests.hosts.images import OFFLINE
from tests.hosts.isolation import CLONE, call
from tests.support.covey_fixtures import API_KEY, wait_for
from tests.support.git import git
from tests.support.shop_fixtures import CHECK_OUT, commit_lists, delegate

TOKEN = "service-token-7d20c9b4a1"


def api(method, path, **body):
    with suppress(requests.ConnectionError):
        url, headers = f"http://localhost:8642/api/{path}", {"Authorization": f"Bearer {TOKEN}"}
        return requests.request(method, url, json=body or None, headers=headers, timeout=30).json()


@pytest.mark.short
@pytest.mark.timeout(600)
def test_the_service_comes_up_does_the_main_job_and_keeps_its_state(tmp_path, model, exposed):
    bridge = call("docker", "network", "inspect", "bridge", "-f", "{{(index .IPAM.Config 0).Subnet}}")
    remote = make_remote(tmp_path / "shop.git")
    (tmp_path / "covey.toml").write_text('[projects.shop]\nurl = "/etc/covey/shop.git"')
    env = {name: value for name, value in os.environ.items() if not name.startswith("COVEY_")}
    env |= {
        **OFFLINE,
        "COVEY_ENGINE_SOCKET": env["DOCKER_HOST"].removeprefix("unix://"),
        "COVEY_SETTINGS_DIR": str(tmp_path),
        "COVEY_DAEMON_TOKEN": TOKEN,
        "ANTHROPIC_API_KEY": API_KEY,
        "ANTHROPIC_BASE_URL": exposed(model.url, bridge.replace(".0/16\n", ".1")),
    }

    def compose(*words):
        command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
        return call(*command, *words, cwd=CLONE, env=env)

    model.on("SUB", bash("id -u > work.txt"), say("Done"))
    model.on("OUTER", CHECK_OUT, delegate("SUB"), commit_lists("fix"), say("Pushed"))

    compose("up", "--detach")
    task = wait_for(lambda: api("POST", "tasks", task="OUTER"))["task"]
    wait_for(lambda: api("GET", f"tasks/{task}")["status"] not in ("queued", "running"))
    print(compose("logs"), compose("down"))

    assert git(remote, "show", "fix:work.txt") == "61000"
    assert json.loads(compose("run", "--rm", "-T", "covey", "policy", "prove", "default", "--json"))["ok"]
    (kept,) = json.loads(compose("run", "--rm", "-T", "covey", "ls", "--json"))
    assert (kept["task"], kept["status"]) == (task, "done")
