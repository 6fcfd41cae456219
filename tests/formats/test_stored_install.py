"""A whole install as version 1 left it: settings, a remote, a team that ended, and a task that is blocked.

v1-install.tar.xz was written by that release's own commands, with a scripted model. Only Claude Code's
own files were taken out of the homes.
"""

import subprocess
from pathlib import Path

import pytest

from runner.demo.script import action, say
from runner.policy.load import load_policy
from runner.store.ledger import DailyLimit, to_usd
from tests.support.git import git

HERE = Path(__file__).parent
BLOCKED, TEAM = "20261227-111530-e6991c", "20261227-111534-188ba2"


@pytest.fixture
def install(tmp_path, monkeypatch):
    (root := tmp_path / "install").mkdir()
    subprocess.run(["tar", "-xf", HERE / "v1-install.tar.xz"], cwd=root, check=True)
    monkeypatch.setenv("COVEY_CONFIG", str(root / "covey.toml"))
    monkeypatch.setenv("COVEY_STATE_DIR", str(root / "state"))
    return root


def test_its_blocked_task_is_approved_and_resumed_to_a_push(covey, model, install):
    (approval,) = covey.json("approvals")
    model.on("Add CI to shop.", action("git:commit", **approval["params"]), say("Pushed."))

    covey("approve", approval["id"])

    assert covey.json("resume", BLOCKED)["status"] == "done"
    assert git(install / "shop.git", "rev-parse", "ci^{tree}") == approval["tree"]


def test_its_task_finds_its_checkout_where_the_install_now_lies(covey, install):
    assert covey.json("show", BLOCKED)["checkouts"] == [f"{install}/state/work/{BLOCKED}/repos/shop-main"]
    assert covey.json("changes", BLOCKED)["changed_files"] == [".gitlab-ci.yml"]


def test_its_checkout_has_its_lists_and_is_not_set_up_again(covey, install):
    checkout = install / "state/work" / BLOCKED / "repos/shop-main"

    assert covey.json("changes", checkout)["changed_files"] == [".gitlab-ci.yml"]
    assert covey("exec", "--repo", checkout, "--", "cat", "/home/agent/setups").stdout == "run\n"
    assert covey.json("check", checkout, env={"COVEY_PROJECTS__SHOP__CHECK": "test -e .gitlab-ci.yml"})[
        "passed"
    ]


def test_its_team_has_its_chart(install, offline_covey):
    members = offline_covey("show", TEAM, "--json").json["members"]

    assert [(member["name"], member["status"]) for member in members] == [
        ("executive", "done"),
        ("counter", "done"),
    ]


def test_its_ledger_holds_what_its_tasks_spent(install, offline_covey):
    with DailyLimit(install / "state/agents/default", 50).claim("2026-12-27") as day:
        spent = to_usd(day.used)

    assert (
        spent == pytest.approx(sum(task["cost_usd"] for task in offline_covey("ls", "--json").json)) and spent
    )


@pytest.mark.parametrize(
    ("policy", "digest"),
    [
        ("default", "68f925fa61494e1aca1f83a74995ff4bac0d59ac547f1ca1cbabd5f111105d4d"),
        ("foreign", "4dd7a32bed4ba7849f96ad204682350830c90c93ed3dffc097aa9c649489ab7d"),
        ("trusted", "db1699155bfe69fcb4511a7af41bab3e708be8a43202791cb91cc53b2aa6980f"),
        ("every-key.toml", "67756342828f128e824774293bc7b9f1ce22f5dad87294afb1b00324c69bb7b0"),
        ("extends-file.toml", "636dfd9dd009422ac8eccabcd2ec20d0d9104a115e911c1e9d12d41ab613624a"),
        ("extends-shipped.toml", "764f0c35100a281f2d4e45db2483962b49e916137e100dd67d9744d2ad5e3753"),
        ("minimal.toml", "047e5fb1b810985753f87281eb1c6d4687c3dbead7d698c8ae8bfd0e23a9b406"),
    ],
)
def test_a_policy_keeps_the_digest_that_version_1_gave_it(monkeypatch, policy, digest):
    monkeypatch.chdir(HERE / "v1-policies")

    assert load_policy(policy).digest == f"sha256:{digest}"
