"""The figure that a person names holds for all that a task queues, and a stop reaches all of it."""

import json
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.actions.create_task import CREATE_TASK
from runner.app import App
from runner.base.errors import ForbiddenError, RefusedError, UsageError
from runner.cli.summary import _next_steps
from runner.config.settings import Retention
from runner.permission.call import Caller
from runner.service.web.asks import Money
from runner.store.budget import Reservation, Shortfall
from runner.store.events.scope import BudgetNamed
from runner.store.people import Person
from runner.store.receipts.sealing import stored_receipt
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.tasks.follow_up import FollowUp
from runner.tasks.kin import stop_queued
from runner.tasks.lifecycle import Driver
from runner.tasks.new import NewTask
from runner.upkeep.garbage import Collector
from runner.views.rows import task_row
from tests.support.forge_agent import perform, settings_with

ANN = Person("ann", "ann")


class Tasks:
    """Drives tasks whose work is a function, with no container."""

    def __init__(self, settings):
        self.app = App(settings)

    def image(self, name):
        return "unused"

    async def start(self, work, served=False, **request):
        state = await Driver(self.app.settings, self, served=served).start(
            TaskRequest("run", "Go", **request), work
        )
        return self.app.tasks.open(state.id)

    async def resume(self, record, work, more=None):
        await Driver(self.app.settings, self).resume(record, work, lambda _: more and more.write(record))
        return record.fold()

    def below(self, record):
        found = (state for state in self.app.tasks.states() if state.request.parent == record.id)
        return [self.app.tasks.open(state.id) for state in found]


def working(usd=0.0, queues=0):
    """Spends up to `usd` in dimes."""

    async def work(task, before, stop):
        for _ in range(queues):
            await perform([CREATE_TASK], Caller(task, None), "covey:create_task", task="More")
        for _ in range(round(usd * 10)):
            if isinstance(held := task.budget.reserve("task", 0.1), Shortfall):
                return Outcome("budget_exhausted", error=held.limit)
            task.budget.settle(held, 0.1)
        return Outcome("done")

    return work


@pytest.fixture
def tasks(tmp_path, policy_file):
    policy = policy_file("budget = { usd = 1, max_usd = 5 }")
    return Tasks(settings_with(tmp_path, policy=policy, api_key="sk-ant-made-up"))


async def test_queued_tasks_draw_on_the_named_figure_and_the_first_tasks_receipt_has_the_total(tasks):
    root = await tasks.start(working(0.2, queues=2), budget_usd=0.5)
    first, second = tasks.below(root)
    assert (await tasks.resume(first, working(0.1, queues=1))).status == "done"
    ended = [await tasks.resume(one, working(0.5)) for one in (*tasks.below(first), second)]

    assert [(one.status, one.cost_usd) for one in ended] == [
        ("budget_exhausted", 0.2),
        ("budget_exhausted", 0),
    ]
    assert ended[0].outcome.error == "the $0.50 budget of the 4 tasks that share it"
    receipt = json.loads(b64decode(json.loads(stored_receipt(tasks.app.state, root.log).envelope)["payload"]))
    assert receipt["predicate"]["spent"]["total_usd"] == task_row(root.state())["total_usd"] == 0.5


async def test_a_figure_above_max_usd_is_refused_on_every_route_and_nothing_is_recorded(tasks):
    record, app = await tasks.start(working(0.2), budget_usd=0.1), tasks.app
    new, before = NewTask("run", "Go", budget_usd=6), record.log.path.read_bytes()
    resume, reply = FollowUp(ANN, budget_usd=6), FollowUp(ANN, "More", budget_usd=6)

    for route in (
        lambda: app.start(new),
        lambda: app.submit(new),
        lambda: app.drive(record.id, resume),
        lambda: app.follow_up(record.id, resume),
        lambda: app.follow_up(record.id, reply),
    ):
        with pytest.raises(ForbiddenError, match=r"at most \$5"):
            await route()

    assert app.tasks.ids() == [record.id] and record.log.path.read_bytes() == before


def test_true_is_no_figure():
    with pytest.raises(UsageError, match="must be a number"):
        Money.read(b'{"budget_usd": true}')


@pytest.mark.parametrize(("cause", "advice"), [(None, "--budget USD"), ("daily_limit", "daily_usd")])
async def test_the_advice_names_the_limit_that_was_reached(tasks, cause, advice):
    async def run_out(task, before, stop):
        return Outcome("budget_exhausted", cause=cause)

    steps = str(_next_steps((await tasks.start(run_out)).fold(), {}))

    assert [one for one in ("--budget USD", "daily_usd") if one in steps] == [advice]


async def test_tasks_that_reserve_at_once_never_pass_the_figure_together(tasks):
    root = await tasks.start(working(queues=6), budget_usd=1)

    def take(record):
        budget = record.budget()
        return [budget.reserve("task", 0.1) for _ in range(10)]

    with ThreadPoolExecutor(6) as pool:
        results = [one for some in pool.map(take, tasks.below(root)) for one in some]
    held = [one for one in results if isinstance(one, Reservation)]
    assert len(held) == 10 and all(one.worth_waiting for one in results if one not in held)
    for one in held:
        one.holds.close()


@pytest.mark.parametrize(("named", "limit"), [(None, 1), (3, 3), (9, 5)])
async def test_a_person_may_name_more_than_the_usual_budget_up_to_max_usd(tasks, named, limit):
    assert (await tasks.start(working(), budget_usd=named)).fold().budget_usd == limit


async def test_added_money_is_recorded_with_who_and_wakes_the_tasks_that_had_run_out(tasks):
    root = await tasks.start(working(0.2, queues=1), budget_usd=0.3)
    await tasks.resume(child := tasks.below(root)[0], working(1))

    with pytest.raises(ForbiddenError, match=r"at most \$5"):
        tasks.app.set_budget(root, 6, ANN)
    assert tasks.app.set_budget(root, 0.6, ANN) == [child.id] and child.state().ready
    assert [(one.usd, one.who.user) for one in root.log.read(BudgetNamed)] == [(0.6, "ann")]
    assert (await tasks.resume(child, working(1))).total_usd == 0.6
    assert (await tasks.resume(child, working(1), FollowUp(ANN, budget_usd=0.8))).total_usd == 0.8
    assert (await tasks.resume(root, working(1), FollowUp(ANN, "More"))).total_usd == 0.8


async def test_a_running_task_has_a_new_total_at_once(tasks):
    async def work(task, before, stop):
        tasks.app.set_budget(tasks.app.tasks.open(task.record.id), 0.4, ANN)
        return await working(1)(task, before, stop)

    state = (await tasks.start(work, budget_usd=0.1)).fold()
    assert (state.cost_usd, state.budget_usd) == (0.4, 0.4)


async def test_a_stop_of_a_task_that_is_done_reaches_all_that_it_queued(tasks):
    root, other = await tasks.start(working(queues=2)), await tasks.start(working(queues=1))
    first, second = tasks.below(root)

    async def stopped_meanwhile(task, before, stop):
        await working(queues=1)(task, before, stop)
        tasks.app.stop(root.id, ANN)
        with pytest.raises(RefusedError, match="told to stop"):
            await working(queues=1)(task, before, stop)
        await stop.wait()
        return Outcome("stopped")

    await tasks.resume(first, stopped_meanwhile)
    assert [one.state().status for one in (first, second, *tasks.below(first))] == ["stopped"] * 3
    assert tasks.below(other)[0].state().status == "queued"
    with pytest.raises(RefusedError, match="already ended"):
        tasks.app.stop(root.id, ANN)


async def test_a_stop_of_a_member_reaches_only_what_that_member_queued(tasks):
    async def work(task, before, stop):
        for member in "m-1", "m-2":
            await perform([CREATE_TASK], Caller(task, None, member), "covey:create_task", task=member)
        return Outcome("done")

    stop_queued(root := await tasks.start(work), ANN, {"m-1"})
    found = {one.fold().request.text: one.state().status for one in tasks.below(root)}
    assert found == {"m-1": "stopped", "m-2": "queued"}


@pytest.mark.parametrize(("served", "status", "daily"), [(False, "stopped", None), (True, "queued", 100)])
async def test_ctrl_c_stops_what_was_queued_and_the_end_of_the_service_does_not(tasks, served, status, daily):
    async def cut_off(task, before, stop):
        await working(queues=1)(task, before, stop)
        return Outcome("stopped")

    root = await tasks.start(cut_off, served)
    assert (tasks.below(root)[0].state().status, root.fold().daily_usd) == (status, daily)


async def test_gc_keeps_the_records_that_say_what_a_waiting_task_may_spend(tasks):
    root = await tasks.start(working(0.2, queues=1))

    def old_records():
        found = Collector(tasks.app.state, Retention(checkouts=0, records=0), lambda _: None).find()
        return [one for one in found if one.kind == "record"]

    assert not old_records()
    await tasks.resume(tasks.below(root)[0], working())
    assert len(old_records()) == 2


async def test_a_sub_run_leaves_what_the_outer_run_needs_and_can_always_use_half(tasks):
    def left_for_a_sub_run(budget, to_finish):
        budget.settle(budget.reserve("outer", 0), 0, to_finish=to_finish)
        held = budget.reserve("sub", 9, 0, spare=True)
        budget.settle(held, 0)
        return held.usd

    budget = (await tasks.start(working())).budget()
    for run in "outer", "sub":
        budget.open(run, "task", None)
    assert [left_for_a_sub_run(budget, usd) for usd in (0.2, 0.9)] == [0.8, 0.5]
    assert budget.available("outer") == 1
    budget.close("outer")
    assert budget.reserve("sub", 9, 0, spare=True).usd == 1
