"""The pulse of an issue and a pull request on a real Gitea."""

import time

import pytest

from runner.base.text import iso_time
from tests.service.test_gitea import client_for  # noqa: F401
from tests.support.covey_fixtures import wait_for
from tests.support.git import make_repo

pytestmark = pytest.mark.slow


def test_the_pulse_is_steady_and_shows_each_kind_of_change_at_once(gitea, client_for, tmp_path):  # noqa: F811
    repo = gitea.add_repository("pulse", make_repo(tmp_path / "pulse", {"a": "a"}))
    label = gitea("owner", "POST", f"{repo}/labels", name="agent", color="#000000")["id"]
    gitea("reader", "POST", f"{repo}/issues", title="Issue")
    gitea("owner", "POST", f"{repo}/contents/b", content="Yg==", new_branch="fix")
    head = gitea("bot", "POST", f"{repo}/pulls", title="Fix", head="fix", base="main")["head"]["sha"]
    issue, request = ("issue", 1), ("request", 2)
    remark = {"path": "b", "new_position": 1, "body": "Why?"}
    changes = [
        (issue, "POST", "/issues/1/labels", {"labels": [label]}),
        (issue, "POST", "/issues/1/comments", {"body": "Hello"}),
        (issue, "DELETE", f"/issues/1/labels/{label}", {}),
        (issue, "PATCH", "/issues/1", {"state": "closed"}),
        (request, "POST", "/issues/2/comments", {"body": "Hello"}),
        (request, "POST", "/pulls/2/reviews", {"event": "COMMENT", "comments": [remark]}),
        (request, "POST", "/pulls/2/reviews", {"event": "REQUEST_CHANGES", "body": "No"}),
        (request, "POST", f"/statuses/{head}", {"state": "pending", "context": "test"}),
        (request, "POST", f"/statuses/{head}", {"state": "failure", "context": "test"}),
    ]
    with client_for("owner/pulse") as forge:
        for item, method, path, body in changes:
            before = forge.pulse(*item).digest
            assert forge.pulse(*item).digest == before
            gitea("writer", method, repo + path, **body)
            assert forge.pulse(*item).digest != before, path
        before = forge.pulse(*request).digest
        gitea("owner", "POST", f"{repo}/contents/b", content="Yw==", branch="main")
        wait_for(lambda: forge.pulse(*request).digest != before)
        assert forge.open_requests() == {2: forge.request(2).commit}
        assert abs(forge.clock() - time.time()) < 30
        assert {topic.number for _, topic in forge.changed_since(iso_time(time.time() - 600))} >= {2}


def test_the_edit_of_a_comment_lists_its_issue_as_changed(gitea, client_for):  # noqa: F811
    repo = gitea.add_repository("edits")
    gitea("reader", "POST", f"{repo}/issues", title="Issue")
    comment = gitea("writer", "POST", f"{repo}/issues/1/comments", body="Later")["id"]
    time.sleep(2.1)  # Gitea's times have whole seconds.
    moment = iso_time(time.time() - 1)
    with client_for("owner/edits") as forge:
        assert not list(forge.changed_since(moment))
        before = forge.pulse("issue", 1).digest
        gitea("writer", "PATCH", f"{repo}/issues/comments/{comment}", body="@covey Now")
        assert [(kind, topic.number) for kind, topic in forge.changed_since(moment)] == [("issue", 1)]
        assert forge.pulse("issue", 1).digest != before
