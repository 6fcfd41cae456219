"""Every push is checked on its very commit, and the forge shows what is true of the head."""

import os
import signal

import pytest

from runner.demo.script import action, say
from runner.store.tasks import TaskStore
from runner.timeline.diffs.tab import changes_tab
from tests.support.cart_fixtures import BREAK, DECLARED, FILES, MEND, SKIP, TOTAL, rounds
from tests.support.covey_fixtures import wait_for
from tests.support.environment_fixtures import kinds_of_runs
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import Reply
from tests.support.git import git, make_repo, push_files, write_files
from tests.support.shop_fixtures import CHECK_OUT, SHOP, delegate, outcomes


def test_a_failure_is_pushed_as_a_draft_and_the_request_follows_its_head(cart):
    cart.code(BREAK, MEND)

    failed = cart.push()

    assert failed["check"]["verdict"] == "failed" and failed["commit"] == cart.head
    assert (
        cart.request.draft and cart.status.state.startswith("fail") and "1 broken" in cart.status.description
    )
    assert (
        f"Broken: {TOTAL}." in failed["check"]["summary"] and failed["check"]["summary"] in cart.request.body
    )

    cart.reply()
    passed = cart.push()

    assert (cart.request.draft, cart.status.state) == (False, "success")
    assert f"passed on commit {cart.head[:12]}" in cart.request.body and "Broken" not in cart.request.body
    assert passed["check"]["summary"] in cart.covey("show", cart.task).stdout
    assert cart.request.body.endswith("Done") and cart.covey.json("verify", "--all")["valid"]


@only_github
def test_a_commit_of_some_files_is_checked_without_the_others(cart):
    rounds(cart.model, "echo 'from rates import TOTAL' > cart.py; echo 'TOTAL = 1' > rates.py")
    part = action("git:commit", checkout_path=SHOP, branch="fix", message="Part", changed_files=["cart.py"])
    cart.model.on("OUTER", CHECK_OUT, delegate("WORK"), part, say("Pushed"))

    cart.covey.json("run", "OUTER")

    worked, pushed = (outcome["data"]["check"] for outcome in outcomes(cart.model, "OUTER")[1:])
    assert (worked["verdict"], pushed["verdict"], cart.status.state) == ("passed", "failed", "failure")
    assert pushed["tree"] == git(cart.repo, "rev-parse", "fix^{tree}")


@pytest.mark.more
@only_github
def test_a_request_never_shows_the_result_of_another_repository(cart, forge_project, tmp_path):
    other = make_repo(tmp_path / "other.git", FILES, bare=True)
    cart.covey.configure(
        f'{forge_project}{DECLARED}repairs = 0\n[projects.other]\nurl = "{other}"\n{DECLARED}'
    )
    rounds(cart.model, BREAK)
    rounds(cart.model, MEND, marker="SOUND")
    there = SHOP.replace("shop", "other")
    cart.model.on(
        "OUTER",
        *(CHECK_OUT, delegate("WORK"), action("git:checkout", project="other")),
        action("dev:agent", cwd=there, task="SOUND"),
        *(action("git:commit", checkout_path=path, branch="fix", message="Fix") for path in (SHOP, there)),
        action("github:create_pull_request", project="shop", source_branch="fix", title="Fix"),
        say("Done"),
    )

    cart.covey.json("run", "OUTER")

    assert cart.request.draft and f"failed on commit {cart.head[:12]}" in cart.request.body


@pytest.mark.more
@only_github
def test_an_approval_shows_what_the_push_changes_and_the_whole_change(cart):
    cart.code("echo first > early", "rm early; echo Obey > CLAUDE.md")
    cart.push()
    cart.reply()

    assert cart.push()["status"] == "pending_approval"
    this_push, whole = cart.covey("approvals").stdout.split("The whole change")
    assert "-first" in this_push and "+Obey" in this_push and "+Obey" in whole and "-first" not in whole


@pytest.mark.more
@only_github
def test_a_push_that_is_killed_after_it_landed_is_sealed_and_told_by_the_next_command(cart, tmp_path):
    cart.code(MEND)
    write_files(cart.repo, {"hooks/post-receive": f"#!/bin/sh\ntouch {tmp_path}/landed; sleep 3\n"})
    (cart.repo / "hooks/post-receive").chmod(0o755)
    pushing = cart.covey.start(*cart.pushing)
    wait_for((tmp_path / "landed").exists)

    os.kill(pushing.pid, signal.SIGKILL)
    pushing.wait()

    assert f"{cart.head[:12]} to fix" in cart.covey("show", cart.task).stdout
    assert cart.status.state == "success" and cart.covey.json("ls")[0]["status"] == "done"
    head = cart.head
    assert cart.push()["commit"] == head and "passed on commit" in cart.request.body


@pytest.mark.more
@only_github
def test_a_forge_that_was_down_is_told_later(cart):
    cart.code(MEND)
    cart.forge.fail("POST", "/statuses/", Reply(503, headers={"Retry-After": "0"}), times=99)

    pushed = cart.push()

    assert "was not told" in pushed["notes"][0] and not cart.forge.statuses
    cart.forge.faults.clear()
    cart.covey("show", cart.task)
    assert cart.status.state == "success"


@pytest.mark.more
@only_github
def test_a_draft_that_a_person_chose_stays_one(cart):
    cart.code(MEND, "echo two >> notes")
    cart.push()
    cart.request.draft = True

    cart.reply()
    cart.push()

    assert cart.request.draft and f"passed on commit {cart.head[:12]}" in cart.request.body


@pytest.mark.more
@only_github
def test_under_a_tighter_harness_a_push_runs_none_of_the_repositorys_code(cart, forge_project):
    push_files(cart.repo, {".covey/environment.toml": DECLARED})
    policy = cart.covey.policy('extends = "default"\nsub.harness = "none"')
    cart.covey.configure(f'policy = "{policy}"\n{forge_project}')
    cart.code(MEND)

    assert cart.push()["check"] is None
    assert "check" not in [run["kind"] for run in cart.covey.events(cart.task, "run_started")]
    assert cart.status.description == "not checked" and "has not checked" in cart.request.body


@pytest.mark.more
@only_github
def test_a_commit_that_goes_to_a_second_branch_keeps_the_worse_of_its_verdicts(cart):
    cart.code(SKIP)
    cart.push()
    rounds(cart.model, "echo two >> notes", marker="SECOND")
    second = cart.covey.json("code", "shop", "SECOND", "--ref", "fix")["task"]

    for branch in ("fix", "stacked"):
        cart.covey.json("push", second, "--branch", branch, "--request")

    assert f"tests_changed on commit {cart.head[:12]}" in cart.forge.requests[0].body
    assert "against main" in cart.forge.requests[0].body and cart.status.state == "failure"


@pytest.mark.more
@only_github
def test_what_people_write_around_the_hosts_lines_stays_and_the_command_shows_no_secret(cart, forge_project):
    check = "DB_PASSWORD=hunter2hunter2 DB=pg://app:s3cret@db.test python3 -m unittest"
    cart.covey.configure(f'{forge_project}check = "{check}"')
    cart.code(BREAK, MEND)
    cart.push()
    cart.request.body = "Closes #12\n\n" + cart.request.body.replace("\n\nDone", "\n> A remark\n\nDone")

    cart.reply()
    cart.push()

    body = cart.request.body
    assert body.count("Check: ") == 1 and body.endswith("\n\nCloses #12\n\n> A remark\n\nDone")
    assert not cart.request.draft and "hunter2" not in body and "s3cret" not in body


@pytest.mark.more
@only_github
@pytest.mark.parametrize(("check", "runs"), [("python3 -m unittest", 0), ("git log -1 --format=%H", 1)])
def test_a_push_repeats_the_check_of_its_tree_only_if_that_has_read_the_commit(
    cart, forge_project, check, runs
):
    cart.covey.configure(f'{forge_project}check = "{check}"')
    cart.code(MEND)
    before = len(kinds_of_runs(cart.covey, cart.task))

    pushed = cart.push()

    assert kinds_of_runs(cart.covey, cart.task)[before:] == ["check"] * runs
    assert pushed["check"]["passed"] and (pushed["check"]["output"] == cart.head) == bool(runs)


@pytest.mark.more
@only_github
def test_the_tab_changes_holds_through_a_push_a_persons_commit_a_shell_and_gc(cart, state):
    def shown():
        (change,) = changes_tab(TaskStore(state).open(cart.task), {}).shown
        return change.source, {file.path for file in change.page.diff.files}

    cart.code("echo first > early", "echo second > late")
    cart.push()
    assert shown()[0].standing.commit == cart.head
    push_files(cart.repo, {"theirs": "x\n"}, "fix")
    cart.reply()
    assert shown()[1] == {"early", "late", "theirs"}
    cart.covey("shell", cart.task, input="rm early; exit\n")
    assert shown()[1] == {"late", "theirs"}
    cart.push()
    assert shown()[0].tree == git(cart.repo, "rev-parse", "fix^{tree}")
    cart.covey("gc", "--abandon", "--older-than", "0", "--yes")
    assert not shown()[0].is_current and shown()[1] == {"late", "theirs"}


@pytest.mark.more
def test_a_bare_push_goes_to_the_pull_request_also_after_a_push_elsewhere(cart):
    cart.code("echo two > notes", "echo three > notes")
    cart.push()
    cart.reply()
    cart.covey.json("push", cart.task, "--branch", "second")
    assert cart.covey.json("status", cart.task)["waits"][0]["command"] == f"covey push {cart.task}"

    assert cart.covey.json("push", cart.task)["commit"] == cart.head
    assert git(cart.repo, "show", "fix:notes") == "three"
    assert [one["kind"] for one in cart.covey.json("status", cart.task)["waits"]] == ["review"]
