"""A `code` task from an issue keeps its request alive, with the real Claude Code and a real Gitea."""

import asyncio

import pytest

from runner.app import App
from runner.demo.script import bash, say
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo

pytestmark = pytest.mark.more


@pytest.fixture
def start(covey, team):
    covey.configure("[projects.shop]\n" + "".join(f'{key} = "{it}"\n' for key, it in team.project.items()))

    def start(marker, ref=None, **fields):
        fields = {"topic": "shop#1", "branch": "covey/1", "title": "Fixes #2 (#1)", **fields}
        new = NewTask("code", marker, repo=Repo("shop", ref), projects=("shop",), **fields)
        state = asyncio.run(App().start(new))
        assert state.status == "done", state.outcome
        return state.id

    return start


def subject(commit):
    return commit["commit"]["message"].partition("\n")[0]


def test_a_request_is_opened_merged_up_reworded_taken_over_and_followed_by_another(covey, model, team, start):
    team.push({".github/pull_request_template.md": "## Why\n"})
    model.on(
        "WORK",
        *(bash("echo mine > notes"), say("It fixes #2 too.")),
        *(bash("git merge origin/main; echo both > notes"), say("Resolved.\nRequest title: Round")),
    )
    model.on(
        "AGAIN",
        *(bash("cp notes seen"), say("Copy the notes")),
        *(bash("cp later more"), say("Done.\nCommit subject: Add more")),
        *(bash("cp later last"), say("Add the last file")),
    )

    task = start("WORK")
    request = team("GET", "/pulls/3")
    assert "## Why" in model.seen("WORK")[0].text and request["title"] == "Refs #2 (#1)"
    assert request["body"].endswith("\n\nCloses #1\n\nIt refs #2 too.\n\n## Why")

    main = team.push({"notes": "theirs\n"})
    covey.json("reply", task, "Resolve the conflict")
    head = team.head("covey/1")
    assert [one["sha"] for one in head["parents"]] == [request["head"]["sha"], main]
    assert (subject(head), team("GET", "/pulls/3")["title"]) == ("Merge main into covey/1", "Round")

    task = start("AGAIN", replaces=task, branch="covey/2")
    assert subject(team.head("covey/1")) == "Copy the notes" and len(team("GET", "/pulls")) == 1

    team.merge(3, "squash", delete_branch_after_merge=True)
    main = team.push({"later": "new\n"})
    covey.json("reply", task, "One more thing")
    (request,) = team("GET", "/pulls?state=open")
    head = team.head(request["head"]["ref"])
    assert (request["title"], head["parents"][0]["sha"]) == ("Add more", main)
    assert [one["filename"] for one in head["files"]] == ["more"]

    team.merge(request["number"], "squash")
    covey.json("reply", task, "And a last one")
    assert [one["title"] for one in team("GET", "/pulls?state=open")] == ["Add the last file"]


def test_a_persons_request_is_mended_and_keeps_its_words(model, team, start):
    theirs = team.branch("cart", {"notes": "cart\n"})
    team("POST", "/pulls", head="cart", base="main", title="Cart", body="My words")
    main = team.push({"notes": "other\n"})
    model.on("MEND", bash("git merge origin/main; echo both > notes"), say("Request title: Mine"))

    start("MEND", "cart", topic="shop!3", branch="cart", mends=3)

    assert [one["sha"] for one in team.head("cart")["parents"]] == [theirs, main]
    assert [(one["title"], one["body"]) for one in team("GET", "/pulls")] == [("Cart", "My words")]
