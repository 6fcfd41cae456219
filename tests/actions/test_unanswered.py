"""An approval is kept only where the host knows that its call did not act."""

import pytest

from runner.demo.script import action, bash, say
from tests.support import forge_server
from tests.support.forge_fixtures import only_github
from tests.support.git import git
from tests.support.shop_fixtures import CHECK_OUT, SHOP, delegate


def calls(model, steps):
    model.on("OUTER", lambda _: steps.pop(0) if steps else say("Over"))


def guarded(covey, forge_project, name):
    policy = covey.policy(f'[[guard]]\naction = "{name}"\neffect = "approve"\n')
    covey.configure(f'policy = "{policy}"\n{forge_project}')


@pytest.mark.more
@only_github
@pytest.mark.parametrize(("failing", "asks_again"), [("POST", True), ("GET", False)])
def test_a_push_that_got_no_answer_needs_a_new_approval_and_one_that_was_never_sent_does_not(
    covey, model, forge, forge_project, monkeypatch, failing, asks_again
):
    guarded(covey, forge_project, "git:commit")
    model.on("SUBJOB", bash("echo x > new.py"), say("Written"))
    commit = action("git:commit", checkout_path=SHOP, branch="fix", message="Fix")
    calls(model, steps := [CHECK_OUT, delegate("SUBJOB"), commit])
    task = covey.json("run", "OUTER")["task"]
    covey("approve", f"{task}-a1")
    serve = forge_server._Handler.serve_git

    def fail(handler, url, headers, body):
        if handler.command == failing and "git-receive-pack" in handler.path:
            return handler.send(forge_server.Reply(502, b"Bad gateway"))
        return serve(handler, url, headers, body)

    monkeypatch.setattr(forge_server._Handler, "serve_git", fail)
    steps += [commit]
    covey("resume", task)
    monkeypatch.setattr(forge_server._Handler, "serve_git", serve)
    steps += [commit]
    covey("reply", task, "Go on")

    assert len(covey.json("approvals")) == asks_again
    assert ("fix" in git(forge.repo, "branch")) != asks_again


@pytest.mark.more
@only_github
@pytest.mark.parametrize(("status", "asks_again"), [(502, True), (403, False)])
def test_a_comment_that_got_no_answer_needs_a_new_approval_and_a_refused_one_does_not(
    covey, model, forge, forge_project, status, asks_again
):
    guarded(covey, forge_project, "github:comment")
    issue = forge.add("Cart")
    comment = action("github:comment", project="shop", number=issue.number, body="Hello", on="issue")
    calls(model, steps := [comment])
    task = covey.json("run", "OUTER")["task"]
    covey("approve", f"{task}-a1")
    forge.fail("POST", "comments", forge_server.Reply(status, b"No"))
    steps += [comment, comment]

    covey("resume", task)

    assert (len(covey.json("approvals")), len(issue.notes)) == (asks_again, not asks_again)
