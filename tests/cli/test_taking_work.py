"""From `covey code` or `covey run` to the change in a branch or a working copy, without typing a path."""

import re

import pytest

from runner.demo.script import action, bash, say
from tests.support.git import git, make_repo
from tests.support.shop_fixtures import CHECK_OUT, commit_lists, delegate

pytestmark = pytest.mark.slow


def test_tries_with_an_agent_and_a_file_are_told_apart_compared_and_pushed(covey, model, tmp_path):
    remote = make_repo(tmp_path / "shop.git", {"cart.py": "TOTAL = 1\n"}, bare=True)
    covey.configure(f'[projects.shop]\nurl = "{remote}"\ncheck = "true"\n[agents.night]\ndaily_usd = 7\n')
    (notes := tmp_path / "notes.txt").write_text("# Round half up\n")
    model.on("WORK", bash("cat /attachments/task/*notes.txt >> cart.py"), say("Done"))

    done = covey("code", "shop", "WORK", "--tries", 2, "--agent", "night", "--attach", notes)

    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"[try {n}] {step}" in done.stderr for n in (1, 2) for step in ("Bash", "check:"))
    assert re.search(r"WORK\s+Attached: /attachments/task/\w+-notes.txt", model.seen("WORK")[0].last_prompt)
    assert len(covey.json("ls", "notes.txt")) == 1
    covey("exec", "--", "true")
    task = covey.json("status")
    assert task["agent"] == "night" and "+# Round half up" in covey("diff").stdout
    assert "now uses try 2" in covey("pick", task["task"], 2).stdout
    pushed = covey("push", task["task"]).stdout
    branch = f"covey/work-{task['task'][-6:]}"
    assert f"{git(remote, 'rev-parse', branch)[:12]} to the branch {branch} of {remote}" in pushed


@pytest.mark.more
def test_an_id_serves_after_a_follow_up_has_checked_the_pushed_branch_out(covey, model, shop, tmp_path):
    on_branch = "/home/agent/repos/shop-fix"
    model.on("FIRST", bash("echo one > first"), say("Done"))
    model.on("SECOND", bash("echo two | tee -a first > second"), say("Done"))
    model.on(
        "Ship it",
        *(CHECK_OUT, delegate("FIRST"), commit_lists("fix"), say("Pushed")),
        action("git:checkout", project="shop", ref="fix"),
        *(action("dev:agent", cwd=on_branch, task="SECOND"), say("Added")),
    )
    task = covey.json("run", "Ship it")["task"]
    assert covey.json("reply", task, "More")["status"] == "done"
    git(tmp_path, "clone", "-q", shop, mine := tmp_path / "mine")

    applied = covey.json("apply", task, "--to", mine)

    assert applied["new"] == ["first", "second"] and (mine / "first").read_text() == "one\ntwo\n"
    assert covey.json("apply", task, "--to", mine)["new"] == []
    assert on_branch in covey("shell", task, input="pwd; exit\n").stdout
    assert [line for line in covey("diff", task).stdout.split() if line in ("+one", "+two")] == [
        "+one",
        "+two",
        "+two",
    ]


@pytest.mark.more
def test_a_second_try_is_applied_only_once_the_first_is_out_of_the_working_copy(covey, model, tmp_path):
    mine = make_repo(tmp_path / "mine", {"price": "1\n", ".covey/environment.toml": 'check = "true"\n'})
    model.on("WORK", bash("echo $RANDOM$RANDOM | tee price > $(mktemp -u own-XXXXXXXX)"), say("Done"))
    task = covey.json("code", mine, "WORK", "--tries", 2)["task"]
    covey.json("pick", task, 1)
    covey.json("apply", task)
    covey.json("pick", task, 2)
    before = git(mine, "status", "--short")

    refused = covey("apply", task)

    assert "Try 1 was applied" in refused.stderr and git(mine, "status", "--short") == before
    assert "take that out of the working copy first" in covey("status", task).stdout
    git(mine, "checkout", "price")
    git(mine, "clean", "-f")
    assert len(covey.json("apply", task)["written"]) == 2 == len(git(mine, "status", "--short").splitlines())
    assert covey.json("apply", task)["written"] == []
