"""Checking a project from its page."""

import html
import re

import pytest

from runner.config.forges import Triggers
from runner.demo.script import bash, say
from runner.forges.probe import probe_label
from runner.service.checkup import follow_requests
from runner.views import project_notes
from runner.views.index import TaskIndex
from tests.support import waiting
from tests.support.covey_fixtures import wait_for
from tests.support.service_fixtures import Service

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
