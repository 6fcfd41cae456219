"""A night through `covey serve`, with all that goes wrong in one. `make soak` runs the whole of it."""

import json
import random
import re
import time
from collections import Counter
from itertools import chain, cycle, islice

import pytest

from runner.demo.script import action, bash, say
from runner.store.task_state import TaskRequest
from runner.store.tasks import TaskStore
from tests.support.covey_fixtures import wait_for
from tests.support.faults import SEED, SOAK
from tests.support.git import git
from tests.support.service_fixtures import Service
from tests.support.shop_fixtures import CHECK_OUT, SHOP, delegate
from tests.support.teams import WAIT, hire
from tests.support.weather import TROUBLES, Provider

TASKS, KILLS, OUTAGE_SECONDS, OUTAGE_WAIT = (200, 3, 120, 45) if SOAK else (6, 1, 0, 4)
BUDGET_USD = 3


def number_of(request):
    return re.search(r"#(\d+)", request.prompt)[1]


def main_job(request):
    """By what has succeeded so far, since a kill can come between any two steps."""
    number, results = number_of(request), "\n".join(request.results)
    if '"commit"' in results:
        return say("Pushed")
    if f'"work-{number}.txt"' in results:
        files = [f"work-{number}.txt"]
        return action(
            "git:commit", checkout_path=SHOP, branch=f"b{number}", message="Work", changed_files=files
        )
    return delegate(f"PROGRAM #{number}") if SHOP in results else CHECK_OUT


def program(request):
    return bash(f"echo {number_of(request)} > work-{number_of(request)}.txt")


def take_a_note(request):
    if '"ok"' in "".join(request.results):
        return say("Noted")
    return action("covey:wiki_write", page=f"note-{number_of(request)}", content="Seen")


def lead(request):
    if "HELPER-REPORTS" in request.text:
        return say("The team is done")
    return WAIT if request.results else hire("helper")


def submit(store, number):
    kind, text = ("team", "LEAD") if number % 10 == 3 else ("run", "NOTE" if number % 2 else "JOB")
    return store.enqueue(TaskRequest(kind, f"{text} #{number}", budget_usd=BUDGET_USD))


def under_way(covey, tasks):
    """The ids of the requests that are reserved and not settled."""
    reserved, settled = (
        {spend["id"] for task in tasks for spend in covey.events(task.id, kind)}
        for kind in ("spend_reserved", "spend_settled")
    )
    return reserved - settled


@pytest.mark.timeout(3600 if SOAK else 400)
def test_a_night(covey, model, shop, monkeypatch):
    dice = random.Random(SEED)
    tens = (dice.sample([kind, *[None] * 9], 10) for kind in cycle(dice.sample(TROUBLES, len(TROUBLES))))
    troubles = list(chain.from_iterable(islice(tens, 2 * TASKS)))

    def progress(share):
        """Waits until that share of the tasks has been started, and one is at work."""

        def reached():
            states = [task.fold() for task in tasks]
            return sum(map(bool, (state.starts for state in states))) >= share * TASKS and any(
                state.status == "running" for state in states
            )

        wait_for(reached, 3000)

    model.on("JOB", main_job)
    model.on("PROGRAM", program, say("Written"))
    model.on("NOTE", take_a_note)
    model.on("LEAD", lead)
    model.on("HELPER-TASK", say("HELPER-REPORTS"))
    model.on("Say OK.", say("OK"))
    policy = covey.policy(f"[models]\noutage_wait = {OUTAGE_WAIT}")
    settings = (
        f'policy = "{policy}"\n[projects.shop]\nurl = "{shop}"\n[service]\nmax_running = {3 if SOAK else 2}'
    )
    covey.configure(settings)
    tasks, began = [submit(TaskStore(covey.state), number) for number in range(TASKS)], time.monotonic()
    hit, in_doubt = [], set()

    with Provider(model, lambda *_: troubles.pop(0)) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        service = Service(covey)

        progress(0.2)
        wait_for(lambda: provider.billed[1:])
        provider.go_down()
        back = time.monotonic() + OUTAGE_SECONDS
        wait_for(lambda: time.monotonic() > back and any(task.fold().outcome.cause for task in tasks), 300)
        provider.come_back()

        progress(0.4)
        covey.configure(settings + "\n[servce]")
        wait_for(lambda: "servce" in service("GET", "/healthz").text)
        covey.configure(settings)

        for kill in range(KILLS):
            progress(0.6 + 0.1 * kill)
            service.kill()
            hit += [task for task in tasks if task.fold().status in {"running", "waiting"}]
            in_doubt |= under_way(covey, tasks)
            service = Service(covey)

        def at_rest():
            return not any(task.fold().ready or task.state().phase == "live" for task in tasks)

        wait_for(at_rest, 3000)
        assert {task.state().status for task in tasks if task not in hit} == {"done"}, service.log[-20:]
        for task in hit:
            assert service("POST", f"/api/tasks/{task.id}/resume").status_code == 202
        wait_for(at_rest, 600)

    assert [task.state().status for task in tasks] == ["done"] * TASKS
    for number, task in enumerate(tasks):
        if "JOB" in task.fold().request.text:
            assert git(shop, "show", f"b{number}:work-{number}.txt") == str(number)
        elif "NOTE" in task.fold().request.text:
            assert (covey.state.agent("default") / f"wiki/note-{number}.md").exists()
        assert task.fold().cost_usd <= BUDGET_USD
    spends = [spend for task in tasks for spend in covey.events(task.id, "spend_settled")]
    booked = sum(spend["usd"] for spend in spends)
    at_kills = sum(spend["usd"] for spend in spends if spend["id"] in in_doubt)
    figures = {
        "tasks": Counter(task.fold().request.kind for task in tasks),
        "minutes": round((time.monotonic() - began) / 60, 1),
        "requests": {trouble or "answered": count for trouble, count in provider.met.items()},
        "resumed after the outage": sum(
            start.get("wake") == "comeback"
            for task in tasks
            for start in covey.events(task.id, "task_started")
        ),
        "hit by a kill": len(hit),
        "billed": round(provider.bill, 4),
        "booked": round(booked, 4),
        "booked for requests under way at a kill": round(at_kills, 4),
    }
    print(json.dumps(figures, indent=1))
    assert sum(spend["usd"] for spend in spends if not spend["estimated"]) - 1e-6 <= provider.bill
    assert provider.bill <= booked + 1e-6
    # Among a few requests, a single estimate is more than a tenth.
    assert booked - at_kills <= 1.1 * provider.bill or not SOAK
    assert hit and figures["resumed after the outage"] and set(provider.met) & set(TROUBLES)
