"""Where `covey attach` may sit down, and what a visit leaves of a task's state. No sandbox starts."""

import pytest

from runner.app import App
from runner.base.errors import CoveyError
from runner.base.stop import Stop
from runner.service.triggers.voice.answers import endings_in
from runner.store.events.task import CheckoutOpened, RunStarted
from runner.store.people import Person
from runner.store.task_state import Outcome
from runner.tasks.attach import Attach
from runner.tasks.follow_up import FollowUp
from runner.tasks.lifecycle import Observer
from tests.support import timelines, week
from tests.support.changes import Worked

ANN = Person("ann")


async def refusal(task, **choices):
    before = task.record.log.path.read_bytes()
    with pytest.raises(CoveyError) as raised:
        await App().attach(task.id, Attach(None, ANN, **choices), Stop(), Observer())
    assert task.record.log.path.read_bytes() == before
    return str(raised.value)


def with_checkouts(state, *names, **ending):
    with timelines.running(state) as task:
        for name in names:
            task.record.log.append(CheckoutOpened(path=str(state.work / task.id / "repos" / name)))
        task.end(**ending)
    return task


async def test_a_task_that_runs_or_is_about_to_is_left_to_its_driver(state):
    with timelines.running(state) as task:
        assert f"covey stop {task.id}" in await refusal(task)
        task.end()
    FollowUp(ANN, "More").leave(task.record)

    assert "about to go on" in await refusal(task)


async def test_each_refusal_for_want_of_one_checkout_names_the_way_on(state):
    several = with_checkouts(state, "shop-main", "docs-main")

    assert "has no checkout" in await refusal(with_checkouts(state))
    assert "--checkout N: 1 (shop-main), 2 (docs-main)" in await refusal(several)
    assert "--checkout N" in await refusal(several, checkout="3")
    assert "was removed" in await refusal(several, checkout="docs-main")
    assert "covey pick" in await refusal(week.tries(state), checkout="1")


async def test_a_total_that_is_too_low_is_refused_with_one_that_would_do(state, tmp_path):
    with timelines.running(state, kind="code", budget_usd=3) as task:
        run = (work := Worked(task, tmp_path, {"a": "a"})).start()
        run.spend(2.5)
        work.finish(run)
        task.end()

    said = await refusal(task, budget_usd=2)

    assert "is the new total" in said and "has spent $2.50" in said and "`--budget 5`" in said


def test_a_visit_keeps_the_question_answers_nobody_and_counts_for_four_eyes(state):
    record = with_checkouts(state, "shop-main", status="blocked", question="Which one?").record

    with record.started(lambda _: None, attached_by="ann"):
        record.log.append(RunStarted(run="r-1", kind="sub", session="s", attached_by="ann"))
        assert (record.state().status, record.fold().attached_by) == ("running", "ann")

    task = record.state()
    assert (task.status, task.outcome.question, task.questions) == ("blocked", "Which one?", 1)
    assert (task.attached_by, task.runs["r-1"].status, task.wake) == ("", "lost", None)
    assert "ann" in task.instructors and len(endings_in(record.log)) == 1


def test_a_stop_during_a_visit_holds_afterwards(state):
    record = with_checkouts(state, "shop-main", status="blocked", question="Which one?").record

    with record.started(lambda _: None, attached_by="ann"):
        record.request_stop(Person("bob"))
        record.end(Outcome("stopped"))

    assert (record.state().status, record.state().wake) == ("stopped", None)
