"""The power is cut: the state lies on an ext4 image, and the test goes on with a copy of that."""

import os
import time

import pytest

from runner.base.state import StateDir
from runner.demo.script import bash, say
from runner.upkeep.damage import find_damage
from tests.support.covey_fixtures import wait_for
from tests.support.git import git, make_repo, push_files
from tests.support.power import mounted_disk

pytestmark = pytest.mark.more

# More than are synced beside the first run.
FILES = {"a.txt": "a\n", **{f"deep/er/{number}.txt": f"{number}\n" for number in range(300)}}
JOURNAL_SECONDS = 6
"""By then ext4 has written the names and sizes of new files, and not yet their content."""


@pytest.fixture
def disk(covey, tmp_path, monkeypatch):
    with mounted_disk(tmp_path) as disk:
        monkeypatch.setenv("COVEY_STATE_DIR", str(disk.path / "state"))
        covey.state = StateDir.create(disk.path / "state")
        yield disk
        covey.close()
        covey("ls")  # Removes the containers that a kill has left.


@pytest.fixture
def remote(covey, tmp_path):
    remote = make_repo(tmp_path / "shop.git", FILES, bare=True)
    covey.configure(f'[agents.default]\ndaily_usd = 50\n[projects.shop]\nurl = "{remote}"\n')
    return remote


def test_an_ended_task_outlasts_a_cut_with_its_work_and_its_conversation(covey, model, disk, remote):
    work = bash("echo one > one.txt; git add -A; git commit -qm One; echo b > a.txt")
    more = bash("git log -g --format=%s | grep -m1 One; cat deep/er/* | wc -l; echo two > two.txt")
    model.on("WORK", work, say("Done"), more, say("Done"))
    task = covey.json("code", "shop", "WORK")
    pushed = covey("push", task["task"], "--branch", "one")
    queued = covey.json("submit", "LATER")["task"]
    assert pushed.returncode == 0, pushed.stderr

    disk.cut()

    assert covey("verify", "--all").returncode == 0
    after = covey.json("show", task["task"])
    assert (after["status"], after["cost_usd"]) == ("done", task["cost_usd"])
    assert not find_damage(covey.state, thorough=True)
    assert covey.json("show", queued)["status"] == "queued"
    assert covey.json("changes", task["task"])["changed_files"] == ["a.txt", "one.txt"]
    assert covey.json("reply", task["task"], "MORE")["status"] == "done"
    last = model.seen("WORK")[-1]
    assert last.results[-1].split() == ["One", "300"] and len(last.results) == 2
    assert covey("push", task["task"], "--branch", "one").returncode == 0
    assert git(remote, "diff", "--name-only", "main", "one").split() == ["a.txt", "one.txt", "two.txt"]


@pytest.mark.parametrize("seconds", [0, JOURNAL_SECONDS])
def test_a_task_that_was_cut_off_is_resumed_and_has_lost_no_money(covey, model, disk, remote, seconds):
    model.on("WORK", bash("echo one > one.txt; sleep 100"), say("Done"))
    process = covey.start("code", "shop", "WORK")
    wait_for(lambda: list(covey.state.work.glob("*/repos/*/one.txt")))
    (before,) = covey.json("ls")
    time.sleep(seconds)

    disk.cut(process)

    assert covey("verify", "--all").returncode == 0
    (task,) = covey.json("ls")
    assert task["status"] == "lost" and task["cost_usd"] == before["cost_usd"] > 0
    again = bash("echo one > one.txt")
    model.on("WORK", again, again, again, say("Done"))
    resumed = covey.json("resume", task["task"])
    assert (resumed["status"], resumed["changed_files"], resumed["deleted"]) == ("done", ["one.txt"], [])
    assert covey("verify", "--all").returncode == 0


def test_a_cut_after_a_fetch_leaves_the_project_and_its_checkouts_whole(covey, disk, remote):
    first = covey.json("checkout", "shop")["path"]
    push_files(remote, {"b.txt": "b\n"})
    second = covey.json("checkout", "shop")["path"]
    os.fsync(descriptor := os.open(disk.path / "other", os.O_CREAT))  # This writes the journal.
    os.close(descriptor)

    disk.cut()

    for path in (first, second):
        changes = covey.json("changes", path)
        assert (changes["changed_files"], changes["deleted"]) == ([], [])
        assert git(path, "status", "--short") == ""
    assert covey("exec", "--repo", "shop", "--", "cat", "b.txt").stdout == "b\n"
