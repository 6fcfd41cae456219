"""The real Claude Code meets a provider in trouble."""

import re
import socket

import pytest

from runner.demo.script import bash, say
from runner.store.tasks import TaskStore
from tests.support.covey_fixtures import wait_for
from tests.support.service_fixtures import Service
from tests.support.shop_fixtures import CHECK_OUT, delegate
from tests.support.weather import Provider


@pytest.fixture
def provider(covey, model, monkeypatch):
    model.on("WORK", bash("echo one"), bash("echo two"), say("Done"))
    model.on("Say OK.", say("OK"))
    with Provider(model) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        yield provider


def in_turn(turn, *troubles):
    return lambda request, attempt: troubles[attempt] if request.turn == turn and troubles[attempt:] else None


@pytest.mark.more
def test_a_run_waits_out_an_overload_and_shows_why(covey, provider):
    provider.trouble = in_turn(1, "529", "529", "429")

    done = covey("run", "WORK")

    assert done.returncode == 0 and re.search(r"is overloaded \(HTTP 529.* Waiting (0\.\d|1)s", done.stderr)
    (task,) = covey.json("ls")
    assert (task["cost_usd"], task["estimated_usd"]) == (pytest.approx(provider.bill), 0)


@pytest.mark.long
@pytest.mark.parametrize("troubles", [["529"] * 8, ["429"]], ids=["eight overloads", "a pause of 90 s"])
def test_a_run_outlasts_long_waits(covey, provider, troubles):
    provider.trouble, provider.retry_after = in_turn(1, *troubles), 90
    assert covey.json("run", "WORK")["status"] == "done"
    assert provider.met[troubles[0]] == len(troubles)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_six_minutes_of_silence_are_one_request_and_one_booking(covey, model):
    model.on("WORK", say("Done").after(360))
    covey.seconds = 500

    task = covey.json("run", "WORK")

    assert (task["status"], len(model.requests), task["estimated_usd"]) == ("done", 1, 0)
    assert len(covey.events(task["task"], "spend_settled")) == 1


@pytest.mark.more
def test_resets_and_cut_streams_are_repeated_and_booked_near_the_bill(covey, provider):
    provider.trouble = in_turn(1, "reset", "cut", "cut while thinking", "error event")

    task = covey.json("run", "WORK")

    assert task["status"] == "done" and sum(provider.met.values()) == 7
    assert provider.bill <= task["cost_usd"] <= provider.bill + 0.05
    assert 0 < task["estimated_usd"] < task["cost_usd"]


@pytest.mark.more
def test_a_mistyped_address_is_not_waited_for_like_an_outage(covey):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        task = covey.json("run", "WORK", env={"ANTHROPIC_BASE_URL": url})

    assert (task["status"], task["cost_usd"]) == ("failed", 0) and "ANTHROPIC_BASE_URL" in task["error"]


@pytest.mark.more
def test_a_refused_key_ends_one_task_and_holds_the_rest_until_it_works(covey, provider):
    covey.configure("[service]\nmax_running = 1")
    provider.trouble = lambda *_: "401"
    first, second = (covey.json("submit", f"WORK {number}")["task"] for number in (1, 2))
    service = Service(covey)

    wait_for(lambda: "refused the credential" in service("GET", "/healthz").json().get("reason", ""))

    assert (service.status(first), service.status(second)) == ("failed", "queued")
    provider.trouble = lambda *_: None
    wait_for(lambda: (service.status(first), service.status(second)) == ("done", "done"))


@pytest.mark.more
def test_the_service_resumes_what_an_outage_ended_with_its_work(covey, model, shop, provider):
    policy = covey.policy("[models]\noutage_wait = 1")
    covey.configure(f'policy = "{policy}"\n[projects.shop]\nurl = "{shop}"')
    model.on("NIGHT", CHECK_OUT, delegate("FIX"), say("Done"))
    model.on("FIX", bash("echo kept > kept.txt"), say("Fixed"))
    provider.trouble = lambda request, _: "529" if "NIGHT" in request.prompt and request.turn == 2 else None
    task = covey.json("submit", "NIGHT")["task"]
    record, service = TaskStore(covey.state).open(task), Service(covey)

    wait_for(lambda: covey.events(task, "task_ended"))
    provider.trouble = lambda *_: None
    wait_for(lambda: service.status(task) == "done")

    assert covey.events(task, "task_ended")[0]["cause"] == "provider"
    assert covey.json("changes", task)["changed_files"] == ["kept.txt"]
    assert record.state().cost_usd == pytest.approx(provider.bill)
