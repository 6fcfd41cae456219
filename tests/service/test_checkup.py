"""Checking a project from its page."""

import html
import re
from unittest.mock import Mock, patch

import pytest

from runner.app import App
from runner.base.background import alongside
from runner.config.forges import Triggers
from runner.demo.script import bash, say
from runner.forges.probe import probe_label
from runner.service.checkup import follow_requests, follow_unwatched
from runner.timeline.lead import lead_of
from runner.views import project_notes
from runner.views.index import TaskIndex
from tests.support import waiting, week
from tests.support.covey_fixtures import wait_for
from tests.support.forge_server import Reply
from tests.support.sandboxes import eventually
from tests.support.service_fixtures import Service
from tests.support.site_fixtures import ADMIN, serving

_TESTS = """\
import unittest
class Cart(unittest.TestCase):
    def test_sum(self): pass
    def test_tax(self): self.fail()
"""


def checked(service):
    """The page's text, once a check has ended."""

    def text():
        page = service("GET", "/projects/app").text
        return ">checking<" not in page and " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())

    assert service("POST", "/projects/app/check").ok
    return wait_for(text)


def test_a_check_shows_the_environment_and_the_failing_tests_and_then_a_lost_remote(covey, project):
    declared = 'check = "python3 -m unittest"\nenv.API_TOKEN = "made-up-7f3a9c2e5b1d"'
    remote = project(declared, {"test_cart.py": _TESTS})
    service = Service(covey)
    assert "not known yet" in service("GET", "/projects/app").text and covey.json("ls") == []

    page = checked(service)

    assert "Tests on main 1 failing 2 tests ran" in page and "test_tax" in page and "test_sum" not in page
    assert "python3 -m unittest .covey/environment.toml:1" in page and "made-up" not in page
    assert "no problem found" in page and "Nothing waits for you" in service("GET", "/").text
    remote.rename(remote.with_name("gone"))
    assert "Its remote cannot be reached" in checked(service)


@pytest.mark.more
@pytest.mark.parametrize(
    ("declared", "problem"),
    [
        ("", "It has no check"),
        ("check = 1", "Its environment cannot be read"),
        ('check = "true"\nsetup = "exit 3"', "Its setup fails"),
    ],
)
def test_a_check_names_what_is_wrong_with_the_environment(covey, project, declared, problem):
    project(declared)
    page = checked(Service(covey))
    assert problem in page and "1 problem " in page


@pytest.mark.more
def test_an_ordinary_task_leaves_the_default_branchs_tests_and_not_those_of_its_change(covey, model, project):
    project('check = "python3 -m unittest"', {"test_cart.py": _TESTS})
    model.on("MEND", bash("sed -i 's/self.fail()/pass/' test_cart.py"), say("Done"))

    task = covey.json("code", "app", "MEND")["task"]

    tests = project_notes.ProjectNotes(covey.state, "app").read(project_notes.Tests)
    assert (tests.task, tests.ran, tests.failed, tests.passed) == (task, 2, 1, False)
    assert [one["waits"][0]["kind"] for one in covey.json("report")["waiting"]] == ["unshipped"]
    covey.json("push", task, "--branch", "mended")
    assert covey.json("report")["waiting"] == []


def test_a_missing_label_is_named_and_not_made(forge, forge_agent):
    settings = forge_agent.settings
    asked = settings, settings.project("shop").model_copy(update={"triggers": Triggers(label="covey")})
    assert "has no label `covey`" in probe_label(*asked)[2] and not forge.posts
    forge.labels.append({"name": "covey"})
    assert probe_label(*asked)[1]


def test_a_closed_pull_request_stops_waiting_where_no_trigger_watches_it(forge, forge_agent):
    settings = forge_agent.settings
    closed, left = (forge.add("Mend", source=f"fix-{state}", state=state) for state in ("closed", "open"))
    _, task = (waiting.changed(settings.state, request=one.number) for one in (closed, left))
    index = TaskIndex(settings.state)

    follow_requests(settings, settings.project("shop"), index)

    assert [row.id for row in index.waiting(None).rows] == [task.id]


def pushed(forge, state):
    """A task whose checked commit is the head of an open pull request."""
    request = forge.add("Mend", source="fix")
    with patch.object(week.Work, "commit", request.sha):
        return request, waiting.changed(state, request=request.number)


@pytest.mark.parametrize("is_shown", [False, True])
async def test_the_service_sees_a_persons_push_and_the_merge_without_a_trigger(
    forge, forge_agent, monkeypatch, is_shown
):
    settings, index = forge_agent.settings, TaskIndex(forge_agent.settings.state)
    request, task = pushed(forge, settings.state)
    monkeypatch.setattr("runner.service.checkup._ROUND_SECONDS", 0.01)
    monkeypatch.setattr(f"runner.service.checkup._FOLLOW{'_SHOWN' * is_shown}_SECONDS", 0)
    forge.fail("GET", "pulls|merge_requests", Reply(403, {"message": "Not now"}))

    def lead():
        index.outside.note_shown([("shop", request.number)] * is_shown)
        return lead_of(task.record, index, {})

    async with alongside(follow_unwatched(lambda: App(settings), index)):
        await eventually(lambda: lead().requests[0].state == "open")
        assert lead().tone == "good" and index.waiting(None).rows[0].check.passed
        request.commit = "a"
        await eventually(lambda: lead().tone != "good")
        assert lead().standings[0].why_not == "Somebody else has pushed this commit."
        assert index.waiting(None).rows[0].check is None
        for state in ("closed", "open", "merged"):
            request.state = state
            await eventually(lambda state=state: lead().requests[0].state == state)
    assert index.waiting(None).rows == []


def test_a_forge_that_is_slow_to_show_the_tasks_own_push_is_not_taken_for_a_person(forge, forge_agent):
    settings, index = forge_agent.settings, TaskIndex(forge_agent.settings.state)
    request, task = pushed(forge, settings.state)
    task.work.push(f"covey/change-{request.number}", "b" * 40)

    follow_requests(settings, settings.project("shop"), index)

    assert lead_of(task.record, index, {}).standings[0].why_not == "It was pushed without a check."
    assert any("state" in call.query for call in forge.calls)


@pytest.mark.parametrize("in_form", [False, True])
async def test_a_check_with_a_key_is_asked_for_once(settings_file, monkeypatch, in_form):
    settings_file("".join(f'[projects.{name}]\nurl = "https://git.test/{name}.git"\n' for name in "ab"))
    monkeypatch.setattr("runner.service.checkup.Checkups.ask", ask := Mock())

    async def post(key, project="a"):
        sent = {"data": {"key": key}, "headers": ADMIN}
        sent = sent if in_form else {"headers": ADMIN | {"Idempotency-Key": key}}
        reply = await client.post(f"/projects/{project}/check", allow_redirects=False, **sent)
        return reply.status, ask.call_count

    async with serving() as client:
        assert [await post(key) for key in ("one", "one", "two")] == [(303, 1), (303, 1), (303, 2)]
        assert await post("one", "b") == ((303, 3) if in_form else (422, 2))
        page = await (await client.get("/projects/a", headers=ADMIN)).text()
    assert re.search(r'id="check">\s*<input type="hidden" name="key" value="[^"]', page)
