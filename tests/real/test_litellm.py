"""The main job through a real LiteLLM proxy, which is installed apart for its many dependencies."""

import os
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
import requests

from runner.demo import job
from runner.demo.script import say
from tests.support.covey_fixtures import wait_for
from tests.support.git import git
from tests.support.shop_fixtures import CHECK_OUT, commit_lists, delegate

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]

VERSION = "1.108.0"
MASTER_KEY = "sk-made-up-master-key-0123456789"


@pytest.fixture
def litellm(model, tmp_path):
    venv = tmp_path / "litellm"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = ["--python", venv, "install", "--quiet", "--no-compile", f"litellm[proxy]=={VERSION}"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (tmp_path / "litellm.yaml").write_text(
        "model_list:\n"
        "  - model_name: team-opus\n"
        f"    litellm_params: {{model: anthropic/claude-opus-5, api_base: '{model.url}', api_key: made-up}}\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Unless it is told otherwise, it fetches its lists of prices and headers at its start.
    local = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES")
    env = {"PATH": os.defpath, "LITELLM_MASTER_KEY": MASTER_KEY, "HTTPS_PROXY": "http://127.0.0.1:9"}
    env |= {f"LITELLM_LOCAL_{name}": "True" for name in local}
    options = ["--config", tmp_path / "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]

    def is_up():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health/liveliness", timeout=10).ok

    with subprocess.Popen([venv / "bin/litellm", *options], env=env, cwd=tmp_path) as server:
        try:
            wait_for(is_up, 240)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def test_the_main_job_runs_through_litellm_under_an_alias(covey, model, shop, litellm, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", MASTER_KEY)
    covey.configure(
        f'[projects.shop]\nurl = "{shop}"\n[provider]\nurl = "{litellm}"\naliases = {{ opus = "team-opus" }}'
    )
    model.on("NIGHT", CHECK_OUT, delegate(job.ASSIGNMENT), commit_lists("fix"), say("Done"))
    model.on("Say OK.", say("OK"))
    job.script_fix(model)

    task = covey.json("run", "NIGHT")

    assert task["status"] == "done" and git(shop, "rev-parse", "fix") != git(shop, "rev-parse", "main")
    assert task["cost_usd"] > 0 and task["estimated_usd"] == 0
    assert {spend["model"] for spend in covey.events(task["task"], "spend_settled")} == {"team-opus"}
    assert {request.body["model"] for request in model.requests} == {"claude-opus-5"}
    assert covey.json("doctor", "--live")["ok"]
