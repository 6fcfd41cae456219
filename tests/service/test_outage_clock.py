"""A hold for the provider's trouble does not go by the host's clock, which can be set."""

import time
from dataclasses import replace

import pytest

from runner.config.settings import Settings
from runner.providers.probe import Answer
from runner.service import outage, probing
from runner.store.events.decisions import ModelGivenUp
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from runner.views.listing import TaskRow
from tests.support.gateway import OPUS


@pytest.fixture
def held_while_ahead(state, monkeypatch):
    """An outage that was met while the clock was a day ahead, and the task that it has ended."""

    def meet(**credential):
        settings = Settings(state_dir=state.root, agents={"default": {}}, **credential)
        monkeypatch.setattr(outage, "FIRST_PAUSE", 0)
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda real=time.time: real() + 86_400)
            record = TaskStore(state).enqueue(TaskRequest("run", "Work"))
            record.log.append(ModelGivenUp(run="r-1", pause=0, model=OPUS))
            row = replace(TaskRow.of(record.state(), 0), status="failed", cause="provider", wake="comeback")
            (held := outage.Outage(settings)).observe(settings, [row], {row.id})
        assert held.holds
        return settings, held, row

    return meet


async def test_the_provider_is_asked_although_the_clock_was_set_back(held_while_ahead, monkeypatch):
    async def answers(*_):
        return Answer()

    monkeypatch.setattr(probing, "_ask", answers)
    _, held, _ = held_while_ahead(api_key="made-up")
    await held.ask(None)
    assert not held.holds


def test_a_task_that_gets_through_ends_the_hold_although_the_clock_was_set_back(held_while_ahead):
    settings, held, victim = held_while_ahead(oauth_token="made-up")
    assert held.hold_of(victim) is None
    paying = replace(victim, status="running", cause=None, started=time.time(), cost_usd=0.01)
    held.observe(settings, [paying], {victim.id})
    assert not held.holds
