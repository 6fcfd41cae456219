"""What a poll costs and finds, and what a bad forge can reach. No task is run."""

import socket
import time
from datetime import UTC, datetime, timedelta

import pytest

from runner.app import App
from runner.base.text import iso_time
from runner.config.settings import Project
from runner.forges.connect import client_of
from runner.forges.interface import Delivery
from runner.service.triggers.watch import ProjectWatch
from runner.store.events.task import RequestOpened
from runner.views.index import TaskIndex
from tests.service.test_triggers import shop_with  # noqa: F401
from tests.support import timelines
from tests.support.forge_agent import settings_with
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import ACCOUNT, Note, Reply
from tests.support.sandboxes import eventually
from tests.support.site_fixtures import serving


def in_days(days):
    return iso_time((datetime.now(UTC) + timedelta(days=days)).timestamp())


class Watched:
    def __init__(self, agent):
        triggers = {"label": "agent", "mention": "@covey"}
        shop = agent.settings.project("shop").model_dump(exclude_unset=True) | {"triggers": triggers}
        self.forge, self.app = agent.server, App(settings_with(agent.tmp_path, projects={"shop": shop}))
        self.log = timelines.ended(self.app.state).record.log
        self.restart()

    def restart(self):
        self.watch = ProjectWatch(self.app.state, "shop", TaskIndex(self.app.state))

    def own(self, **fields):
        request = self.forge.add("Fix", source="fix", author=ACCOUNT, updated=in_days(-3), **fields)
        self.log.append(RequestOpened(project="shop", number=request.number, url="https://forge.test"))
        return request

    def poll(self, every=0):
        """The numbers that were looked at. By default it is every item's turn."""
        self.forge.calls.clear()
        changed, due = self.watch.poll(self.app, every)
        return [item[1] for item in changed + due if self.watch.look_if_changed(self.app, item) is not None]


@pytest.fixture
def watched(forge_agent):
    return Watched(forge_agent)


def test_an_idle_request_is_free_on_github_and_cheap_elsewhere_also_after_a_restart(watched):
    request = watched.own(notes=[Note("reader", "Nice")], jobs={"test": "success"})
    for _ in range(30):
        watched.own(state="merged")

    assert watched.poll() == [request.number] and len(watched.forge.calls) < 20
    for _ in range(2):
        assert watched.poll() == []
        assert (
            sum(call.is_counted for call in watched.forge.calls)
            == {"github": 0, "gitlab": 5}[watched.forge.name]
        )
        watched.restart()


def test_what_does_not_mark_a_request_as_changed_is_still_found(watched):
    request = watched.own(jobs={"test": "running"})
    watched.poll()
    request.notes.append(Note("reader", "Why?", "diff"))
    assert watched.poll() == [request.number]
    request.jobs = {"test": "success"}
    assert watched.poll() == [request.number]
    request.state = "merged"
    assert watched.poll() == [request.number]
    assert watched.poll() == [] and not any(
        f"/{request.number}" in call.path[-3:] for call in watched.forge.calls
    )


@only_github
def test_a_quiet_request_is_asked_less_often(watched, monkeypatch):
    watched.own()
    start, asked = time.time(), []
    for minute in (0, 1, 2, 30, 31, 34, 600, 609, 611):
        monkeypatch.setattr(time, "time", lambda now=start + 60 * minute: now)
        watched.poll(every=60)
        asked += [minute] * any(call.path.endswith("/reviews") for call in watched.forge.calls)
    assert asked == [0, 1, 2, 30, 34, 600, 611]


@only_github
def test_an_edit_of_a_comment_on_a_quiet_issue_is_found_but_not_one_of_our_own(watched):
    theirs, ours = (
        watched.forge.add("Issue", updated=in_days(-3), notes=[Note(author, "Later")])
        for author in ("maintainer", ACCOUNT)
    )
    assert watched.poll() == []
    for issue in theirs, ours:
        vars(issue.notes[0]).update(body="@covey Now", edited=in_days(0))
    assert watched.poll() == [theirs.number]
    assert watched.poll() == []


def test_an_issue_dated_tomorrow_hides_no_label(watched):
    watched.forge.add("From the future", updated=in_days(1))
    watched.poll()
    watched.restart()
    (issue := watched.forge.add("Issue")).label("agent", "maintainer")
    assert watched.poll() == [issue.number]


def test_a_change_that_was_listed_but_not_looked_at_outlasts_a_restart(watched):
    issue = watched.forge.add("Issue", updated=in_days(-0.02))
    watched.watch.poll(watched.app, 60)
    watched.restart()
    assert watched.poll() == [issue.number]


def test_a_push_reaches_only_the_requests_of_its_branch(watched):
    on_main, _ = watched.own(), watched.own(target="release")
    watched.poll()
    watched.poll()
    assert watched.watch.affected(watched.app, Delivery(branch="main")) == [("request", on_main.number)]


@only_github
async def test_a_lost_delivery_is_made_up_for_by_default(shop_with, monkeypatch):  # noqa: F811
    monkeypatch.setattr("runner.config.forges._SLOW_POLL_SECONDS", 0.05)
    shop = shop_with()
    async with serving():
        await eventually(lambda: shop.forge.calls)
        shop.forge.add("Issue").label("agent", "maintainer")
        await shop.logs("has queued task")


@only_github
async def test_a_webhook_and_a_new_label_go_before_the_sweep(shop_with):  # noqa: F811
    shop = shop_with('secret_env = "HOOK_SECRET", poll = "1h"')
    for _ in range(10):
        shop.own_request()
    shop.forge.delay = 0.01
    shop.forge.add("Missed").label("agent", "maintainer")
    async with serving() as client:
        await shop.logs("has queued task")
        (issue := shop.forge.add("Told")).label("agent", "maintainer")
        await shop.ring(client, "maintainer", issue, "has queued task")
        assert len({call.path for call in shop.forge.calls if call.path.endswith("/reviews")}) < 10


@only_github
@pytest.mark.parametrize("trouble", ["silent", "nested", "no date", "a fault of ours"])
async def test_a_bad_forge_stays_in_its_project_and_shows_in_the_health(
    forge, forge_project, settings_file, service_log, monkeypatch, trouble
):
    monkeypatch.setattr("runner.service.triggers.schedule._ROUND_SECONDS", 0.02)
    monkeypatch.setattr(
        "runner.service.triggers.schedule._SILENT_SECONDS", 0.3 if trouble == "silent" else 60
    )
    monkeypatch.setattr("runner.base.stop._GRACE_SECONDS", 0.01)
    with type(forge)().serving() as bad, socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/a/b.git" if trouble == "silent" else bad.clone_url
        bad.add("Issue", updated="tomorrow" if trouble == "no date" else in_days(0))
        bad.fail("GET", "/issues$", Reply(200, b"[" * 100_000), times=999 * (trouble == "nested"))
        look = ProjectWatch.look_if_changed
        monkeypatch.setattr(
            ProjectWatch,
            "look_if_changed",
            lambda self, *args: look(self, *args) if self._name == "shop" else 1 / 0,
        )
        triggers = 'triggers = { label = "agent", poll = "50ms" }\n'
        other = forge_project.replace("projects.shop", "projects.bad").replace(forge.clone_url, url)
        settings_file(forge_project + triggers + other + triggers)

        async with serving() as client:
            while "bad" not in (health := await (reply := await client.get("/healthz")).json()).get(
                "projects", ()
            ):
                pass
            forge.add("Issue").label("agent", "maintainer")
            await eventually(lambda: any("has queued task" in line for line in service_log))

    assert (reply.status, health["status"]) == (200, "degraded")


SENDER = {"sender": {"login": "ann"}, "user": {"username": "ann"}}
MERGED = {"number": 4, "merged": True, "base": {"ref": "main"}}


@pytest.mark.parametrize(
    ("name", "payload", "expected"),
    [
        ("github", {"action": "unlabeled", "issue": {"number": 3}}, {"sender": "ann", "item": ("issue", 3)}),
        (
            "gitea",
            {"action": "closed", "pull_request": MERGED},
            {"sender": "ann", "item": ("request", 4), "branch": "main"},
        ),
        ("github", {"ref": "refs/heads/release/1", "after": "abc"}, {"branch": "release/1"}),
        ("github", {"ref": "refs/tags/v1", "after": "abc"}, None),
        ("github", {"check_run": {"conclusion": "success", "head_sha": "abc"}}, {"commit": "abc"}),
        ("github", {"workflow_run": {"conclusion": None, "head_sha": "abc"}}, None),
        ("gitea", {"context": "lint", "state": "success", "sha": "abc"}, {"commit": "abc"}),
        ("gitea", {"context": "lint", "state": "pending", "sha": "abc"}, None),
        ("gitea", {"context": "covey/check", "state": "failure", "sha": "abc"}, None),
        ("gitlab", {"object_kind": "push", "ref": "refs/heads/main"}, {"branch": "main"}),
        (
            "gitlab",
            {"object_kind": "pipeline", "object_attributes": {"status": "canceled", "sha": "abc"}},
            {"commit": "abc"},
        ),
        (
            "gitlab",
            {"object_kind": "pipeline", "object_attributes": {"status": "running", "sha": "abc"}},
            None,
        ),
    ],
)
def test_a_webhook_points_at_all_that_can_be_a_cue(name, payload, expected):
    forge = client_of(Project(url="https://forge.test/team/shop.git", forge=name))
    assert forge.delivery({}, SENDER | payload) == (expected and Delivery(**expected))
