"""The sample as the configured project `shop`, and steps that script the main job on it."""

import json
import shlex

import pytest

from runner.demo.sample import make_remote
from runner.demo.script import action, bash

SHOP = "/home/agent/repos/shop-main"
CHECK_OUT = action("git:checkout", project="shop")


def delegate(task, **params):
    return action("dev:agent", cwd=SHOP, task=task, **params)


def commit_lists(branch, name="git:commit"):
    """A step that commits what the `dev:agent` call before it listed."""

    def step(request):
        lists = {key: request.outcome["data"][key] for key in ("changed_files", "deleted")}
        return action(name, checkout_path=SHOP, branch=branch, message=f"Work on {branch}", **lists)

    return step


def curl(name, body, options=""):
    """The shell command that calls an action over plain HTTP."""
    data = shlex.quote(body if isinstance(body, str) else json.dumps(body))
    return (
        f"curl -sS {options} -d {data} http://localhost:$COVEY_ACTION_PORT/actions/{name.replace(':', '/')}"
    )


def post(name, **params):
    return bash(curl(name, params))


def outcomes(model, marker):
    """Each tool result of that conversation, parsed."""
    results = model.seen(marker)[-1].results
    assert all("{" in result for result in results), results
    return [json.loads(result[result.index("{") :]) for result in results]


@pytest.fixture
def shop(tmp_path, covey):
    """The project's bare remote."""
    remote = make_remote(tmp_path / "shop.git")
    covey.configure(f'[projects.shop]\nurl = "{remote}"\n')
    return remote
