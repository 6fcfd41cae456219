"""Replies, tries, push and shell, with the real Claude Code."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios
import threading
from pathlib import Path

import pytest

from runner.demo.script import bash, say
from tests.support.covey_fixtures import COMMAND, wait_for
from tests.support.forge_fixtures import only_gitlab
from tests.support.git import git, make_repo, write_files

CHECKED = {".covey/environment.toml": 'check = "grep -q right answer"\n', "answer": "none\n"}


def test_a_reply_goes_on_in_the_conversation_and_apply_brings_only_what_is_new(covey, model, tmp_path):
    repo = make_repo(tmp_path / "shop", {"a": "0\n"})
    edit_ci = bash("echo 2 >> a; mkdir -p .github/workflows; echo x > .github/workflows/ci.yml")
    model.on(
        "WORK", bash("echo 1 > a; echo 1 > b"), say("One"), edit_ci, lambda request: say(request.last_prompt)
    )
    first = covey.json("code", repo, "WORK")
    covey.json("apply", first["task"])
    write_files(repo, {"b": "mine\n"})

    second = covey.json("reply", first["task"], "Now the second")

    assert (second["task"], second["checkout"], second["status"]) == (
        first["task"],
        first["checkout"],
        "done",
    )
    assert "Now the second" in second["result"] and second["cost_usd"] > first["cost_usd"]
    covey("exec", "--repo", first["checkout"], "--", "touch", "later")
    applied = covey.json("apply", first["task"])
    assert applied["new"] == ["a", "later"] and list(applied["held"]) == [".github/workflows/ci.yml"]
    assert ((repo / "a").read_text(), (repo / "b").read_text()) == ("1\n2\n", "mine\n")
    assert (
        ".github/workflows/ci.yml" in applied["warnings"][0]
        and "a later task's work" in applied["warnings"][1]
    )
    assert covey.events(first["task"], "changes_applied")[-1]["to"] == str(repo)


def test_a_running_task_gets_a_reply_at_its_next_turn(covey, model):
    sent = threading.Event()

    def wait_for_it(_request):
        sent.wait(120)
        return bash("sleep 2")

    model.on("OUTER", wait_for_it, lambda request: say(f"Heard: {'Also this' in request.text}"))
    running = covey.start("run", "OUTER")
    task = wait_for(lambda: model.requests and covey.json("ls"))[0]["task"]

    assert covey.json("reply", task, "Also this")["status"] == "running"
    sent.set()

    assert running.wait(120) == 0
    assert (covey.json("ls")[0]["result"], len(covey.events(task, "run_started"))) == ("Heard: True", 1)
    assert covey.events(task, "replies_read")


def test_the_check_picks_the_best_try_then_the_smaller_change_and_push_ships_that(covey, model, tmp_path):
    remote = make_repo(tmp_path / "shop.git", CHECKED, bare=True)
    edits = iter(["echo wrong > answer", "echo right > answer; seq 9 > more", "echo right > answer"])
    model.on("WORK", lambda _: bash(next(edits)), say("Done"), bash("touch polished"), say("Polished"))

    done = covey.json("code", remote, "WORK", "--tries", 3)

    assert sorted(one["check"]["passed"] for one in done["tries"]) == [False, True, True]
    assert (done["changed_files"], done["check"]["passed"]) == (["answer"], True)
    assert round(sum(one["cost_usd"] for one in done["tries"]), 6) == round(done["cost_usd"], 6)
    assert all(Path(one["checkout"], "answer").exists() for one in done["tries"])
    assert "Check: passed on the changes" in covey("show", done["task"]).stdout
    assert covey.json("reply", done["task"], "Polish it")["checkout"] == done["checkout"]
    pushed = covey.json("push", done["task"], "--branch", "fix", "--message", "Answer [skip ci]\n\n/merge")
    assert git(remote, "diff", "--name-only", "main", pushed["commit"]).split() == ["answer", "polished"]
    assert git(remote, "log", "-1", "--format=%B", "fix").startswith("Answer (skip ci)\n\n\\/merge")


def test_tries_without_a_check_are_refused_before_money_is_spent(covey, model, tmp_path):
    done = covey("code", make_repo(tmp_path / "plain", {"a": "a"}), "WORK", "--tries", 2)
    assert done.returncode == 2 and "Only the host's check can pick" in done.stderr and not model.requests


@only_gitlab
def test_push_waits_for_approval_and_then_opens_the_request_with_the_receipt(
    covey, model, forge, forge_project
):
    covey.configure(forge_project)
    model.on("WORK", bash("echo 'test: {}' > .gitlab-ci.yml"), say("Added **CI**."))
    task = covey.json("code", "shop", "WORK")["task"]
    push = ("push", task, "--branch", "ci", "--request")

    assert covey.json(*push)["status"] == "pending_approval" and "ci" not in git(forge.repo, "branch")
    covey("approve", covey.json("approvals")[0]["id"])
    pushed = covey.json(*push)

    (request,) = forge.requests
    assert pushed["commit"] == git(forge.repo, "rev-parse", "ci") and pushed["url"].endswith("/1")
    assert all(
        part in request.body
        for part in (
            "Check: ",
            "Cost: $",
            "Hosts reached: none",
            "Policy: default",
            "Receipt: sha256:",
            "**CI**",
        )
    )
    assert covey.json("ls")[0]["status"] == "done"


@pytest.mark.everywhere
def test_shell_is_a_real_terminal_in_the_tasks_checkout_with_its_environment(covey, model, tmp_path):
    repo = make_repo(tmp_path / "shop", {".covey/environment.toml": 'env = { FLAVOUR = "mint" }\n'})
    model.on("WORK", bash("echo from-the-task > made"), say("Done"))
    task = covey.json("code", repo, "WORK")["task"]
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    shell, seen = (
        subprocess.Popen([COMMAND, "shell", task], stdin=theirs, stdout=theirs, stderr=theirs),
        bytearray(),
    )

    def shows(text, keys=b""):
        os.write(ours, keys)

        def arrived():
            try:
                seen.extend(os.read(ours, 1 << 16))
            except BlockingIOError:
                assert shell.poll() is None, seen
            return text in seen

        wait_for(arrived)

    try:
        shows(b"$ ")
        shows(b"from-the-task mint /dev/pts/", b"echo $(cat made) $FLAVOUR $(tty)\n")
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 33, 111, 0, 0))
        shell.send_signal(signal.SIGWINCH)
        shows(b"33 111", b"while :; do stty size; sleep 0.1; done\n")
        shows(b"^C", b"\x03")
        os.write(ours, b"exit 7\n")
        assert shell.wait(60) == 7 and termios.tcgetattr(theirs)[3] & termios.ICANON
    finally:
        shell.kill()
        os.close(ours)
        os.close(theirs)
