"""The state directory is moved, restored or damaged."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from runner.demo.script import bash, say
from tests.support.git import git, make_repo
from tests.support.service_fixtures import Service

MANUAL = Path(__file__).parents[2] / "docs" / "self-hosting.md"
DAMAGE = {
    "empty": lambda _: b"",
    "cut short": lambda data: data[: len(data) * 2 // 3].rstrip(b"\n")[:-1],
    "garbage": lambda data: bytes(range(256)) * 3,
}


@pytest.fixture
def unfinished(covey, model, tmp_path):
    """A working copy, and a task on it that has written a file and can be resumed."""
    repo = make_repo(tmp_path / "mine", {"a.txt": "a\n"})
    covey.configure("[agents.default]\ndaily_usd = 50")
    model.on("WORK", bash("echo one > one.txt"), bash("echo two > two.txt"), say("Done"))
    task = covey.json("code", repo, "WORK", "--max-turns", 1)
    assert task["status"] == "turns_exhausted"
    return repo, task["task"]


def test_a_backup_made_as_the_manual_says_works_at_another_path(covey, unfinished, tmp_path):
    repo, task = unfinished
    section = MANUAL.read_text().partition("## Backup")[2]
    back_up, restore = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    elsewhere = {"COVEY_STATE_DIR": str(tmp_path / "another place")}

    subprocess.run(["sh", "-ec", back_up], cwd=tmp_path, check=True)
    shutil.rmtree(covey.state.root)
    path = f"{Path(covey.command).parent}:{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-ec", restore], cwd=tmp_path, env={**os.environ, **elsewhere, "PATH": path}, check=True
    )

    assert covey.json("changes", task, env=elsewhere)["changed_files"] == ["one.txt"]
    assert covey.json("resume", task, "--max-turns", 5, env=elsewhere)["status"] == "done"
    assert covey("apply", task, env=elsewhere).returncode == 0
    assert git(repo, "status", "--short").split() == ["??", "one.txt", "??", "two.txt"]
    assert not covey.state.root.exists()


def test_one_damaged_file_is_named_and_costs_no_work(covey, unfinished, offline_covey):
    root = covey.state.root
    patterns = ("tasks/*/events.jsonl", "agents/*/ledger/*.jsonl", "work/*/checkouts/*/checkout.json")
    for path in (next(root.glob(pattern)) for pattern in patterns):
        sound = path.read_bytes()
        for how, damage in DAMAGE.items():
            path.write_bytes(damage(sound))
            for command in (["ls"], ["gc", "--older-than", "0s", "--yes"]):
                done = offline_covey(*command)
                assert done.status == 0 and str(path) in done.err, (how, path, done)
            assert list(root.glob("work/*/repos/*/one.txt")), (how, path)
        if path.name == "events.jsonl":
            service = Service(covey)
            assert service("GET", "/api/tasks").ok and service("GET", "/").ok
            service.process.terminate()
            assert service.process.wait(60) == 0 and str(path) in "".join(service.log)
            (found,) = (check for check in covey.json("doctor")["checks"] if check["status"] == "failed")
            assert str(path) in found["detail"] and "keeps its work" in found["detail"]
        path.write_bytes(sound)


def test_gc_keeps_work_that_a_damaged_line_or_a_guests_damaged_log_hides(
    covey, model, unfinished, offline_covey
):
    def survives(log, damaged):
        sound = log.read_bytes()
        log.write_bytes(damaged(sound))
        done = offline_covey("gc", "--older-than", "0s", "--yes")
        log.write_bytes(sound)
        return str(log) in done.err and list(covey.state.work.glob("*/repos/*/one.txt"))

    logs, owner = covey.state.tasks, unfinished[1]
    assert survives(logs / owner / "events.jsonl", lambda data: re.sub(rb".*checkout_opened.*", b"\0", data))

    covey("resume", owner, "--max-turns", 5)
    guest = covey.json("code", covey.json("ls")[0]["checkouts"][0], "WORK", "--max-turns", 1)["task"]
    assert survives(logs / guest / "events.jsonl", DAMAGE["garbage"])


def test_a_clone_of_a_checkout_can_be_worked_in(covey, tmp_path):
    checkout = covey.json("checkout", make_repo(tmp_path / "mine", {"a.txt": "a\n"}))["path"]
    (tmp_path / "gitconfig").write_text("[safe]\ndirectory = *\n")
    env = {**os.environ, "GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig")}
    subprocess.run(["git", "clone", "--quiet", checkout, tmp_path / "clone"], env=env, check=True)

    assert covey("exec", "--repo", tmp_path / "clone", "--", "cat", "a.txt").stdout == "a\n"


def test_gc_leaves_no_scratch_directory_of_an_ended_task(covey, model):
    model.on("WORK", bash("echo note > note.txt"), say("Done"))
    assert covey.json("run", "WORK")["status"] == "done"
    assert list(covey.state.work.glob("*/home/scratch/*/note.txt"))

    covey("gc", "--yes")

    assert not list(covey.state.root.rglob("scratch*")) and not list(covey.state.sandboxes.glob("*"))
