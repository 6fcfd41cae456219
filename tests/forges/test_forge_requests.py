"""A request's conflict, reviewer and title, and the agent's account, as GitHub and GitLab document them."""

import pytest

from runner.forges.connect import connect
from runner.net.outbound import Outbound
from tests.support.forge_fixtures import only_github, only_gitlab
from tests.support.forge_server import Reply


@pytest.fixture
def client(forge_agent):
    with connect(Outbound.of(forge_agent.settings), forge_agent.settings.project("shop")) as client:
        yield client


@only_github
@pytest.mark.parametrize(("mergeable", "has_conflict"), [(True, False), (False, True), (None, None)])
async def test_github_says_whether_there_is_a_conflict(forge, forge_agent, mergeable, has_conflict):
    raw = forge._pull(forge.add("Fix", source="fix")) | {"mergeable": mergeable}
    forge.fail("GET", "/pulls/1$", Reply(200, raw))

    assert (await forge_agent("read_request", number=1))["has_conflict"] is has_conflict


@only_gitlab
@pytest.mark.parametrize(
    ("status", "detailed", "has_conflict"),
    [
        ("can_be_merged", "mergeable", False),
        ("cannot_be_merged", "conflict", True),
        ("cannot_be_merged", "draft_status", True),
        ("checking", "draft_status", None),
    ],
)
def test_gitlab_says_whether_there_is_a_conflict(forge, client, status, detailed, has_conflict):
    says = {"merge_status": status, "detailed_merge_status": detailed}
    raw = forge._single(forge.add("Fix", source="fix")) | {"has_conflicts": status == "cannot_be_merged"}
    forge.fail("GET", "/merge_requests/1$", Reply(200, raw | says))

    assert client.request(1).has_conflict is has_conflict


def test_a_new_title_keeps_the_draft_mark(forge, client):
    item = forge.add("Draft: Old", source="fix")

    client.edit_request(client.request(1), title="New")

    assert item.title == "Draft: New"


@only_github
def test_github_gets_the_reviewers_name_and_knows_the_agent_by_its_private_address(forge, client):
    forge.fail("POST", "/pulls/1/requested_reviewers", Reply(201, {}))
    forge.fail("GET", "/user$", Reply(200, {"id": 7, "login": "bot", "email": None}))

    client.ask_for_review(1, "ann")

    assert forge.posts[-1].body == {"reviewers": ["ann"]}
    assert client.committer() == "bot <7+bot@users.noreply.127.0.0.1>"


@only_gitlab
def test_gitlab_keeps_its_other_reviewers_and_knows_the_agent_by_its_commit_address(forge, client):
    forge.add("Fix", source="fix")
    forge.fail("GET", "/merge_requests/1$", Reply(200, {"reviewers": [{"id": 9}]}))
    forge.fail(
        "GET", "/user$", Reply(200, {"username": "bot", "email": "a@x.test", "commit_email": "b@x.test"})
    )

    client.ask_for_review(1, "maintainer")

    assert forge.calls[-1].body == {"reviewer_ids": [1, 9]}
    assert client.committer() == "bot <b@x.test>"


@only_gitlab
def test_a_status_waits_for_the_pipeline_that_a_merge_request_will_get(forge, client, monkeypatch):
    monkeypatch.setattr("runner.forges.gitlab.pipelines.sleep_unless_stopped", lambda seconds: None)
    item = forge.add("Fix", source="fix", jobs={"test": "running"})
    forge.head = {"ref": "refs/merge-requests/1/head", "source": "merge_request_event"}
    early = [{"id": 8, "sha": item.sha, "ref": "fix", "source": "external"}]
    forge.fail("GET", "shop/pipelines$|shop%2Fpipelines$", Reply(200, [{"source": "merge_request_event"}]))
    forge.fail("GET", "/merge_requests/1/pipelines", Reply(200, early), times=3)

    client.set_status(item.sha, "success", "2 passed", branch="fix")

    assert [(one.ref, one.pipeline) for one in forge.statuses] == [(forge.head["ref"], 1)]
