"""A hold for the provider's trouble lasts as long as its cause, and no longer."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from runner.config.load import load_settings
from runner.demo.script import say
from runner.service.outage import Outage
from runner.store.tasks import TaskStore
from runner.views.listing import TaskRow
from tests.support.covey_fixtures import wait_for
from tests.support.gateway import OPUS
from tests.support.service_fixtures import Service
from tests.support.weather import Provider

pytestmark = pytest.mark.more

MISSING = (404, {"error": {"type": "not_found_error", "message": "No such model"}})
TOO_OLD = (400, {"error": {"code": "claude_code_version_too_old", "message": "Update"}})


@pytest.fixture
def provider(covey, model, monkeypatch):
    model.on("", say("Done"))
    with Provider(model) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        yield provider


def is_held(service):
    return service("GET", "/healthz").status_code == 503


def test_a_run_that_goes_on_with_an_older_model_says_so(covey, provider):
    provider.trouble = lambda request, _: MISSING if request.body["model"] == OPUS else None

    task = covey.json("run", "WORK")

    (notice,) = (text for text in task["notices"] if "went on with claude-opus-5" in text)
    assert task["status"] == "done" and f"no model or deployment {OPUS}" in notice


def test_a_missing_models_hold_ends_with_a_stop_and_with_another_model(covey, provider):
    provider.trouble = lambda request, _: MISSING if "haiku" in request.body["model"] else None
    covey.configure('provider.model = "haiku"')
    first, service = covey.json("submit", "WORK")["task"], Service(covey)
    wait_for(lambda: is_held(service))
    doctor = covey("doctor")
    assert doctor.returncode == 1 and "No such model" in doctor.stdout

    covey("stop", first)
    wait_for(lambda: "has not passed" not in service("GET", "/healthz").text)
    second = covey.json("submit", "WORK")["task"]
    wait_for(lambda: is_held(service))
    covey.configure('provider.model = "sonnet"')

    wait_for(lambda: service.status(second) == "done" and not is_held(service))


def test_another_subscription_token_does_not_wait_for_the_old_ones_reset(covey, provider, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-subscription-token")
    reset = {"anthropic-ratelimit-unified-reset": int(time.time()) + 400_000}
    provider.trouble = lambda *_: (429, {"error": {"message": "Used up"}}, reset)
    task, service = covey.json("submit", "WORK")["task"], Service(covey)
    wait_for(lambda: is_held(service))
    service.kill()

    provider.trouble = lambda *_: None
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "another-subscription-token")
    service = Service(covey)

    wait_for(lambda: service.status(task) == "done")


def test_too_old_a_claude_code_holds_its_models_tasks_until_the_image_changes(covey, provider):
    provider.trouble = lambda request, _: TOO_OLD if request.body["max_tokens"] > 1 else None
    failed = covey.json("run", "WORK", "--model", "haiku")["task"]
    queued = [covey.json("submit", "WORK", "--model", name)["task"] for name in ("haiku", "sonnet")]
    rows = [TaskRow.of(TaskStore(covey.state).open(task).state(), 0) for task in (failed, *queued)]
    outage = Outage(settings := load_settings())

    def held_with(image):
        asyncio.run(outage.ask(SimpleNamespace(image=lambda _: SimpleNamespace(id=image))))
        outage.observe(settings, rows, {failed})
        return [hold and "too old" in hold.reason for hold in map(outage.hold_of, rows[1:])]

    assert [held_with("old") for _ in range(3)] == [[True, None]] * 3
    assert held_with("new") == [None, None]
