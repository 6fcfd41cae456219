"""An install of release 0.1.0 that has shipped work: receipts, users, a snapshot, triggers and three tasks.

v1-shipping/install.tar.xz was written by that release's own commands, with the real Claude Code, a scripted
model and the stand-in for GitHub. Of Claude Code's own files, only the conversations' messages were kept.
Its keys and tokens were made for it. Beside the state lie the remote, the forge's issue and request
(forge.json), the public key, and the tokens that `covey users add` printed.
"""

import json
import subprocess
from base64 import b64decode
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

import pytest

from runner.demo.script import action, bash, say
from tests.support.covey_fixtures import wait_for
from tests.support.forge_github import GitHubServer
from tests.support.forge_server import TOKEN, Item, Note
from tests.support.git import git
from tests.support.sandboxes import eventually
from tests.support.shop_fixtures import commit_lists, delegate
from tests.support.site_fixtures import serving

SHIPPED = "20261230-034222-d1465f"
"""A label started it. It pushed, opened a request, and pushed again after a review."""
BLOCKED = "20261230-034229-917079"
"""Ann started it. Its commit changes a workflow, and waits for approval."""
CODED = "20261230-034233-b5899f"
"""`covey code`, then `covey push`, then a reply whose change is not pushed yet."""

MAIN = "7e57bfc6eb028785d38bf9f779d3a7bc14a0e64d"
FIRST, SECOND = "c21fb2052b9cc94320bc413e176b0c4bc503182d", "61723dee936b0311d91fe43ef5e719a3082079b3"
CART = "f0402741c705c5f43eae566faec678a385ffd999"
PORT = 28417
"""The forge's address is in signed records and in the mirror's name, so it cannot be rewritten."""


@pytest.fixture
def install(tmp_path, monkeypatch):
    (root := tmp_path / "install").mkdir()
    archive = Path(__file__).with_name("v1-shipping") / "install.tar.xz"
    subprocess.run(["tar", "-xf", archive], cwd=root, check=True)
    monkeypatch.setenv("COVEY_CONFIG", str(root / "covey.toml"))
    monkeypatch.setenv("COVEY_STATE_DIR", str(root / "state"))
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    return root


@pytest.fixture
def github(install):
    """The forge as the release left it. Tests that run at the same time take turns at its port."""
    forge = GitHubServer()
    forge.repo = install / "shop.git"
    for item in json.loads((install / "forge.json").read_text()):
        notes = [Note(**note | {"since": datetime.fromisoformat(note["since"])}) for note in item["notes"]]
        forge.items.append(Item(**item | {"notes": notes}))
    with ExitStack() as stack:

        def listen():
            with suppress(OSError):
                return stack.enter_context(forge.serving(port=PORT))

        yield wait_for(listen, seconds=180)


def test_a_triggered_task_reads_as_its_issue_and_its_comments(install, offline_covey):
    shown = offline_covey("show", SHIPPED).out

    assert shown.splitlines()[1] == "  Discounts lose a cent" and "/team/shop/issues/1\n" in shown
    assert " writes on cart.py, line 12:\n  │ Please add a line to the changelog.\n" in shown
    assert "Who wrote which part is not on record" in shown
    assert f"Check   Passed: {SECOND[:7]}" in shown and "untrusted" not in shown
    assert offline_covey("show", CODED).out.count("Check   Passed") == 2


def files_changed(repo, since, branch):
    return git(repo, "diff", "--name-only", since, branch).splitlines()


def test_its_tasks_are_listed_with_their_endings(install, offline_covey):
    tasks = offline_covey("ls", "--json").json

    assert [(one["task"], one["status"], one["result"], one["cost_usd"]) for one in tasks] == [
        (CODED, "done", "Wrote a README.", pytest.approx(0.0551, abs=1e-4)),
        (BLOCKED, "blocked", "Waiting.", 0.1215734),
        (SHIPPED, "done", "Added the note.", 0.1878918),
    ]


def test_its_shipped_task_shows_its_checks_pushes_request_and_reply(install, offline_covey):
    task, text = offline_covey("show", SHIPPED, "--json").json, offline_covey("show", SHIPPED).out

    assert [(check["command"], check["passed"], check["tree"]) for check in task["checks"]] == [
        ("make test", True, git(install / "shop.git", "rev-parse", f"{commit}^{{tree}}"))
        for commit in (FIRST, SECOND)
    ]
    assert task["requests"] == [f"http://127.0.0.1:{PORT}/team/shop/pull/2"]
    (reply,) = task["replies"]
    assert reply["user"] == "github:maintainer" and "add a line to the changelog" in reply["text"]
    assert FIRST[:12] in text and SECOND[:12] in text and "fix/rounding" in text


def test_its_timeline_tells_the_work_before_and_after_the_review(install, offline_covey):
    offline_covey("timeline", SHIPPED, "--html", install / "timeline.html")

    page = (install / "timeline.html").read_text()
    for told in ("Round the discount.", "Ran 3 tests", "Note it in the changelog.", "pull/2", SECOND[:12]):
        assert told in page


def test_its_approval_shows_the_diff_and_the_check(install, offline_covey):
    (approval,) = offline_covey("approvals", "--json").json

    assert (approval["task"], approval["action"], approval["status"]) == (BLOCKED, "git:commit", "pending")
    assert approval["check"]["passed"] and "+on: push" in approval["diff"]


def test_its_chain_of_receipts_is_valid_under_its_key(install, offline_covey):
    chain = offline_covey("verify", "--all", "--key", install / "key.pem", "--json").json

    assert (chain["valid"], chain["receipts"], chain["unsealed"]) == (True, 9, [])
    assert chain["last"] == "sha256:8d63cff0e185d4e3b86dabfd9a07fc5df9621469be11976cda018cb0f1f56be8"
    assert offline_covey("key").out == (install / "key.pem").read_text()


@pytest.mark.parametrize(("commit", "valid"), [(FIRST, True), (SECOND, True), (MAIN, False), (CART, False)])
def test_its_receipt_vouches_for_the_commits_that_it_checked(install, offline_covey, commit, valid):
    (receipt := install / "receipt.json").write_text(offline_covey("receipt", SHIPPED).out)
    against = ("--key", install / "key.pem", "--repo", install / "shop.git", "--checked", commit)

    assert offline_covey("verify", receipt, *against, "--json").json["valid"] is valid
    did = json.loads(b64decode(json.loads(receipt.read_text())["payload"]))["predicate"]["did"]
    assert [push["commit"] for push in did["pushes"]] == [FIRST, SECOND]


async def test_its_users_sign_in_with_their_roles_and_a_removed_one_does_not(install, github):
    tokens = json.loads((install / "tokens.json").read_text())

    async with serving() as client:
        signed_in = {
            name: (await client.post("/signin", data={"token": token}, allow_redirects=False)).status == 303
            for name, token in tokens.items()
        }
        started = {}
        for name, token in tokens.items():
            bearer = {"Authorization": f"Bearer {token}"}
            started[name] = (await client.post("/api/tasks", json={"task": "Work"}, headers=bearer)).status

    assert signed_in == {"ann": True, "bob": True, "eve": False}
    assert started == {"ann": 201, "bob": 403, "eve": 401}


async def test_its_label_and_its_review_start_nothing_again_but_a_new_review_does(
    install, github, offline_covey, service_log
):
    github.requests[0].notes.append(Note("maintainer", "One more thing.", "diff", id=1))

    def looks_at_the_issue():
        return sum(call.path.endswith("/issues/1/events") for call in github.calls)

    async with serving():
        # A second look begins only when the first has been acted on.
        await eventually(lambda: looks_at_the_issue() > 1 and "is a follow-up" in "".join(service_log))

    assert len(offline_covey("ls", "--json").json) == 3
    _, new = offline_covey("show", SHIPPED, "--json").json["replies"]
    assert "One more thing." in new["text"] and "changelog" not in new["text"]


def test_its_shipped_task_takes_a_reply_and_pushes_to_the_same_branch(covey, model, install, github):
    earlier = [say("This turn is in the stored conversation.")] * 8
    model.on("Issue #1 of shop", *earlier, delegate("Document it."), commit_lists("fix/rounding"), say("Ok."))
    model.on("Document it.", bash("echo '# shop' > README.md"), say("Documented."))

    ended = covey.json("reply", SHIPPED, "Add a README.")

    assert (ended["status"], ended["result"]) == ("done", "Ok.")
    assert git(github.repo, "rev-parse", "fix/rounding^") == SECOND
    assert files_changed(github.repo, SECOND, "fix/rounding") == ["README.md"]
    assert len(github.requests) == 1 and github.requests[0].body.endswith("Closes #1.")
    assert covey.json("verify", "--all", "--key", install / "key.pem")["valid"]


def test_its_blocked_task_is_approved_and_resumed_to_a_push(covey, model, install, github):
    (approval,) = covey.json("approvals")
    earlier = [say("This turn is in the stored conversation.")] * 4
    model.on("Add CI to shop.", *earlier, action("git:commit", **approval["params"]), say("Pushed."))

    covey("approve", approval["id"])

    assert covey.json("resume", BLOCKED)["status"] == "done"
    assert git(github.repo, "rev-parse", "ci^{tree}", "ci^").split() == [approval["tree"], MAIN]


@pytest.mark.more
def test_its_code_task_pushes_what_its_reply_added_to_the_same_branch(covey, install, github):
    pushed = covey("push", CODED, "--branch", "fix/cart")

    assert pushed.returncode == 0, pushed.stderr
    assert git(github.repo, "rev-parse", "fix/cart^") == CART
    assert files_changed(github.repo, CART, "fix/cart") == ["README.md"]


@pytest.mark.more
def test_a_new_checkout_is_set_up_once_whether_its_snapshot_is_used_or_made_again(covey, install, github):
    done = covey("exec", "--repo", "shop", "--", "sh", "-c", "cat ~/setups; git status --short; ls shop")

    assert done.stdout.split() == ["run", "__init__.py", "cart.py", "floats.py"], done.stderr
