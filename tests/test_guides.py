"""Each guide's commands, run in order as they are printed, with a scripted model."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from runner.demo import job
from runner.demo.sample import make_remote
from runner.demo.script import action, bash, say
from tests.support.covey_fixtures import COMMAND, wait_for
from tests.support.git import git
from tests.support.service_fixtures import Service
from tests.support.shop_fixtures import CHECK_OUT, SHOP, commit_lists, delegate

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

    def follow(name, forge=None, while_serving=None):
        printed, cwd, text = {}, covey.home, (GUIDES / name).read_text()
        if forge:
            text = text.replace("https://github.com/acme/shop", forge)
        for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if language == "toml":
                add_to_settings(block)
            # A CI job's recipe is marked as bash, and has a test of its own.
            for line in block.splitlines() if language == "sh" else ():
                if line.startswith("cd "):
                    cwd = Path(line[3:]).expanduser()
                elif line == "covey serve":
                    with monkeypatch.context() as patch:
                        if forge:
                            patch.setenv("COVEY_PROJECTS__SHOP__TRIGGERS__POLL", "1s")
                        Service(covey)
                    if while_serving:
                        while_serving()
                else:
                    command = f"{line} --offline" if line == "covey init" else line
                    command = (
                        command.replace("TASK_ID", wait_for(ended_task)) if "TASK_ID" in line else command
                    )
                    done = subprocess.run(command, shell=True, cwd=cwd, capture_output=True, text=True)
                    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
                    printed[line] = done.stdout
        return printed

    return follow


@pytest.mark.more
def test_label_to_pull_request(follow, model, covey, gitea, remote, monkeypatch):
    path = gitea.add_repository("shop", remote)
    monkeypatch.setenv("GITEA_TOKEN", gitea.tokens["bot"])
    title = "Discounted totals are a cent too high"
    description = (
        "The discount went through a float and was cut off, so 10% of 1995 cents came to 199 and not 200. "
        "It is now computed in whole cents and rounded half up, as CLAUDE.md asks. "
        "`shop/floats.py` had no other user, and is removed."
    )
    commit = {"checkout_path": SHOP, "branch": "fix-rounding"}
    request = {"project": "shop", "source_branch": "fix-rounding", "description": description}
    model.on(
        title,
        *(CHECK_OUT, delegate(job.ASSIGNMENT)),
        action("git:commit", message="Round discounts half up", **commit),
        action("gitea:create_pull_request", title="Round discounts half up, in whole cents", **request),
        say("Discounts now round half up, in whole cents."),
        *(delegate("Add the note"), action("git:commit", message="Add a note", **commit), say("Noted.")),
    )
    job.script_fix(model)
    model.on("Add the note", bash("echo '# In cents.' >> shop/cart.py"), say("Added."))

    def shop(method, route, **body):
        return gitea("writer", method, path + route, **body)

    def says(*words):
        wait_for(
            lambda: any(all(w in one["body"] for w in words) for one in shop("GET", "/issues/1/comments"))
        )

    def checked_head(old=None):
        head = wait_for(
            lambda: [one["head"]["sha"] for one in shop("GET", "/pulls") if one["head"]["sha"] != old]
        )
        says("**Done.**", f"passed on commit `{head[0][:12]}`", "of $5.00")
        (status,) = shop("GET", f"/commits/{head[0]}/status")["statuses"]
        assert (status["context"], status["status"]) == ("covey/check", "success")
        return head[0]

    def from_the_label_to_the_merge():
        (label,) = shop("GET", "/labels")
        shop("POST", "/issues", title=title, body="10% off 19.95 should be 17.95, but we charge 17.96.")
        shop("POST", "/issues/1/labels", labels=[label["id"]])
        head = checked_head()
        remark = {"path": "shop/cart.py", "new_position": 4, "body": "Name the unit"}
        shop("POST", "/pulls/2/reviews", event="REQUEST_CHANGES", body="Nearly", comments=[remark])
        checked_head(head)
        wait_for(lambda: shop("GET", "/pulls/2")["mergeable"])
        shop("POST", "/pulls/2/merge", Do="squash")
        says("**Merged.**")

    printed = follow("label-to-pull-request.md", f"{gitea.url}/owner/shop", from_the_label_to_the_merge)

    assert wait_for(lambda: shop("GET", "/issues/1")["state"] == "closed")
    assert "Discounted" in printed["covey report"] and "Nothing waits" in printed["covey report"]
    assert model.seen(title)[0].body["model"].startswith("claude-opus")
    assert covey.json("audit")["agents"][0]["daily_usd"] == 20


def test_fix_a_bug(follow, model, covey):
    job.script_fix(model, "The discount test fails.")

    printed = follow("fix-a-bug.md")

    assert "It fails, as expected." in printed['covey check . || echo "It fails, as expected."']
    assert any("The check passed." in text for text in printed.values())
    assert "shop/cart.py" in printed["git diff --stat"]
    assert subprocess.run(["make", "test"], cwd=covey.home / "src/shop", capture_output=True).returncode == 0


@pytest.mark.more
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
