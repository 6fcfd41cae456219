"""Each guide's commands, run in order as they are printed, with a scripted model."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from runner.demo import job
from runner.demo.sample import make_remote
from runner.demo.script import say
from tests.support.covey_fixtures import COMMAND, wait_for
from tests.support.git import git
from tests.support.shop_fixtures import CHECK_OUT, commit_lists, delegate

GUIDES = Path(__file__).parents[1] / "docs" / "guides"


@pytest.fixture
def remote(tmp_path):
    return make_remote(tmp_path / "shop.git")


@pytest.fixture
def follow(covey, remote, monkeypatch):
    """Follows a guide, and returns what each command printed."""
    monkeypatch.setenv("HOME", str(covey.home))
    monkeypatch.delenv("XDG_CONFIG_HOME")
    monkeypatch.setenv("PATH", f"{Path(COMMAND).parent}:{os.environ['PATH']}")
    git(covey.home, "clone", "-q", remote, "src/shop")

    def add_to_settings(toml):
        # A repository on this host stands in for the forge.
        toml = re.sub(r'url = ".*"\nforge = .*\ntoken_env = .*', f'url = "{remote}"', toml)
        with (covey.home / ".config/covey/covey.toml").open("a") as file:
            file.write(f"\n{toml}")

    def ended_task():
        tasks = covey.json("ls")
        return all(task["status"] not in {"queued", "running"} for task in tasks) and tasks[0]["task"]

    def follow(name):
        printed, cwd = {}, covey.home
        for language, block in re.findall(r"```(\w+)\n(.*?)```", (GUIDES / name).read_text(), re.DOTALL):
            if language == "toml":
                add_to_settings(block)
            # A CI job's recipe is marked as bash, and has a test of its own.
            for line in block.splitlines() if language == "sh" else ():
                if line.startswith("cd "):
                    cwd = Path(line[3:]).expanduser()
                elif line == "covey serve":
                    assert covey.start("serve", "--port", 0).stderr.readline().startswith("Listening")
                else:
                    command = line.replace("covey init", "covey init --offline")
                    command = (
                        command.replace("TASK_ID", wait_for(ended_task)) if "TASK_ID" in line else command
                    )
                    done = subprocess.run(command, shell=True, cwd=cwd, capture_output=True, text=True)
                    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
                    printed[line] = done.stdout
        return printed

    return follow


def test_fix_a_bug(follow, model, covey):
    job.script_fix(model, "The discount test fails.")

    printed = follow("fix-a-bug.md")

    assert "It fails, as expected." in printed['covey check . || echo "It fails, as expected."']
    assert any("The check passed." in text for text in printed.values())
    assert "shop/cart.py" in printed["git diff --stat"]
    assert subprocess.run(["make", "test"], cwd=covey.home / "src/shop", capture_output=True).returncode == 0


def test_night_shift(follow, model, remote):
    model.on(
        "If the tests of shop fail", CHECK_OUT, delegate(job.ASSIGNMENT), commit_lists("fix"), say("Pushed.")
    )
    model.on("Update the dependencies", say("All are current."))
    job.script_fix(model)

    printed = follow("night-shift.md")

    assert "shop/cart.py" in git(remote, "diff", "--name-only", "main", "fix")
    assert "All are current." in printed["covey show TASK_ID"]


def test_review_an_install(follow, covey):
    covey("exec", "--", "true")  # An install without a task has no record to verify.
    printed = follow("review-an-install.md")

    assert printed["covey policy explain default example.com:443"].startswith("deny")
    assert "sha256:" in (covey.home / "proof.md").read_text()
    assert "The second is wider." in "".join(printed.values())
    assert printed["covey verify --all --key covey.pem"].startswith("valid")
