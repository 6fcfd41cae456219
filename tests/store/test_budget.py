import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.base.errors import RefusedError, UsageError
from runner.store.budget import Budget, DailyLimit, Reservation, Shortfall
from runner.store.events.log import EventLog
from tests.support import stored_events

PRELUDE = """
import sys
from pathlib import Path
from runner.store.budget import *
from runner.store.events.log import EventLog
root, task = Path(sys.argv[1]), sys.argv[2]
budget = Budget(EventLog(root / f"{task}.jsonl"), task, DailyLimit(root / "agent", 3))
"""
SPEND_ALL = """
sys.stdin.read()
while isinstance(got := budget.reserve("task", 0.07, 0.01), Reservation) or got.worth_waiting:
    if isinstance(got, Reservation):
        budget.settle(got, got.usd)
"""
RESERVE_AND_HANG = """
held = budget.reserve("task", 1.5)
print(held.usd, flush=True)
sys.stdin.read()
"""


def budget_of(root, task="t1", usd=10, daily=None):
    limit = DailyLimit(root / "agent", daily) if daily else None
    budget = Budget(EventLog(root / f"{task}.jsonl"), task, limit)
    budget.open("task", None, usd)
    return budget


def spend(budget, account, usd):
    budget.settle(budget.reserve(account, usd), usd)


def process(root, task, code):
    argv = [sys.executable, "-c", PRELUDE + code, root, task]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def settled(root, task="t1"):
    return [
        event.data
        for event in stored_events.stored(EventLog(root / f"{task}.jsonl"))
        if event.type == "spend_settled"
    ]


def test_a_run_spends_from_every_account_above_it(tmp_path):
    budget = budget_of(tmp_path)
    budget.open("outer", "task", None)
    budget.open("sub", "outer", 4)
    spend(budget, "sub", 3)
    spend(budget, "outer", 6.5)
    assert [budget.spent(name) for name in ("sub", "outer", "task")] == [3, 9.5, 9.5]
    assert budget.reserve("sub", 1) == Shortfall(
        0.5, "the $10.00 budget of the task", 10, worth_waiting=False
    )
    assert budget.reserve("sub", 1, least=0.1).usd == 0.5


def test_without_any_limit_spending_is_still_booked(tmp_path):
    budget = budget_of(tmp_path, usd=None)
    spend(budget, "task", 500)
    assert (budget.spent(), budget.limit(), budget.available()) == (500, None, None)


def test_what_a_request_does_not_use_comes_back(tmp_path):
    budget = budget_of(tmp_path)
    held = budget.reserve("task", 8, model="m")
    assert budget.reserve("task", 3).worth_waiting
    budget.settle(held, 0.25, {"output": 7})
    assert budget.available() == 9.75
    assert settled(tmp_path) == [
        {
            "id": held.id,
            "account": "task",
            "usd": 0.25,
            "model": "m",
            "tokens": {"output": 7},
            "estimated": False,
        }
    ]


def test_tenths_add_up_exactly(tmp_path):
    budget = budget_of(tmp_path, usd=0.3)
    for _ in range(3):
        spend(budget, "task", 0.1)
    assert budget.spent() == 0.3
    assert isinstance(budget.reserve("task", 1e-9), Shortfall)


def test_a_grant_leaves_the_supervisor_at_once_and_its_rest_returns(tmp_path):
    budget = budget_of(tmp_path)
    budget.open("manager", "task", 6, set_aside=True, keep=0.2)
    budget.open("staff", "manager", 4, set_aside=True, keep=0.2)
    spend(budget, "task", 4)
    assert [budget.available(name) for name in ("task", "manager", "staff")] == [0, 2, 4]
    spend(budget, "staff", 1)
    budget.close("staff")
    assert [budget.available(name) for name in ("task", "manager", "staff")] == [0, 5, 0]
    budget.close("manager")
    assert (budget.available(), budget.spent()) == (5, 5)


def test_a_supervisor_cannot_hand_on_its_reserve(tmp_path):
    budget = budget_of(tmp_path)
    spend(budget, "task", 0.12345)
    with pytest.raises(RefusedError, match=r"At most \$7.8765 can be granted.*\$2.00 stays in reserve"):
        budget.open("a", "task", 8, set_aside=True, keep=0.2)
    with pytest.raises(RefusedError):
        budget.open("a", "task", None, set_aside=True, keep=0.2)
    budget.open("a", "task", 7.8765, set_aside=True, keep=0.2)
    budget.open("a", "task", 7.8765, set_aside=True, keep=0.2)
    assert budget.available() == 2.00005


def test_nobody_waits_for_money_that_will_return_to_another_grant(tmp_path):
    budget = budget_of(tmp_path)
    budget.open("member", "task", 8, set_aside=True)
    held = budget.reserve("member", 8)
    assert not budget.reserve("task", 3).worth_waiting
    assert budget.reserve("member", 3).worth_waiting
    budget.settle(held, 0)


def test_a_new_limit_keeps_what_was_spent_and_binds_earlier_grants(tmp_path):
    budget = budget_of(tmp_path)
    budget.open("member", "task", 8, set_aside=True)
    spend(budget, "member", 2)
    assert budget_of(tmp_path, usd=3).available("member") == 1
    assert budget_of(tmp_path, usd=20).available() == 12


@pytest.mark.parametrize("usd", [-1, float("nan"), float("inf"), 1e300])
def test_an_impossible_limit_is_refused(tmp_path, usd):
    with pytest.raises(UsageError, match="Give dollars"):
        budget_of(tmp_path, usd=usd)


def test_closing_books_open_reservations_in_full_and_only_once(tmp_path):
    budget = budget_of(tmp_path, daily=9)
    budget.open("run", "task", None)
    cheaper, dearer, other = budget.reserve("run", 2), budget.reserve("run", 1), budget.reserve("task", 4)
    budget.close("run")
    budget.close("run")
    assert budget.spent() == 3
    budget.settle(cheaper, 0.5)
    budget.settle(dearer, 1.25)
    budget.settle(other, 0)
    assert (
        budget.spent()
        == sum(line["usd"] for line in settled(tmp_path))
        == 9 - budget.daily.remaining()
        == 3.25
    )


def test_the_daily_limit_spans_tasks_and_starts_anew_each_utc_day(tmp_path):
    now = [86_399]
    daily = DailyLimit(tmp_path, 5, clock=lambda: now[0])
    first, second = (Budget(EventLog(tmp_path / f"{name}.jsonl"), name, daily) for name in "ab")
    spend(first, "task", 3)
    overnight = second.reserve("task", 9, least=1)
    assert (overnight.usd, first.reserve("task", 1).limit) == (2, "the agent's $5.00 a day")
    now[0] += 1
    second.settle(overnight, 1.5)
    assert daily.remaining() == 5
    now[0] -= 1
    assert daily.remaining() == 0.5


def test_processes_of_two_tasks_pass_neither_a_cap_nor_the_daily_limit(tmp_path):
    small, large = budget_of(tmp_path, "small", 1, daily=3), budget_of(tmp_path, "large", 10, daily=3)
    spenders = [process(tmp_path, task, SPEND_ALL) for task in ("small", "large") * 3]
    for spender in spenders:
        spender.stdin.close()
    assert [spender.wait(120) for spender in spenders] == [0] * 6
    assert small.spent() <= 1
    assert 2.99 <= round(small.spent() + large.spent(), 9) <= 3
    assert small.daily.remaining() == pytest.approx(3 - small.spent() - large.spent())


def test_threads_share_one_budget(tmp_path):
    budget = budget_of(tmp_path, usd=1)
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda _: budget.reserve("task", 0.01), range(150)))
    assert sum(isinstance(outcome, Reservation) for outcome in outcomes) == 100


@pytest.mark.parametrize("finder", ["same task", "other task", "recovery"])
def test_a_killed_process_pays_its_reservation_in_full_and_holds_nobody_up(tmp_path, finder):
    crashed, other = budget_of(tmp_path, "t1", 2, daily=3), budget_of(tmp_path, "t2", daily=3)
    asker = other if finder == "other task" else crashed
    with process(tmp_path, "t1", RESERVE_AND_HANG) as holder:
        assert holder.stdout.readline() == b"1.5\n"
        assert asker.reserve("task", 2).worth_waiting
        holder.kill()
    if finder == "recovery":
        crashed.book_open_reservations()
        assert crashed.spent() == 1.5
    assert not asker.reserve("task", 2).worth_waiting
    crashed.book_open_reservations()
    assert [(line["usd"], line["estimated"]) for line in settled(tmp_path)] == [(1.5, True)]
    assert other.daily.remaining() == 1.5


@pytest.mark.parametrize("seed", range(5))
def test_no_order_of_hiring_spending_and_closing_passes_any_limit(tmp_path, seed):
    rng, budget = random.Random(seed), budget_of(tmp_path)
    names, held, refused = ["task"], [], 0
    for step in range(300):
        name, usd = rng.choice(names), rng.uniform(0, 3)
        match rng.randrange(8):
            case 0:
                try:
                    budget.open(f"a{step}", name, usd, set_aside=rng.random() < 0.6, keep=0.2)
                    names.append(f"a{step}")
                except RefusedError:
                    refused += 1
            case 1 if name != "task" and rng.random() < 0.3:
                budget.close(name)
            case 2 | 3 | 4 if held:
                budget.settle(one := held.pop(), one.usd * rng.choice([0, 0.1, 1]))
            case _ if isinstance(got := budget.reserve(name, usd / 3, 0.001), Reservation):
                held.append(got)
    budget.book_open_reservations()
    reread = Budget(EventLog(tmp_path / "t1.jsonl"), "t1")
    assert refused
    assert all(budget.spent(name) == reread.spent(name) <= budget.limit(name) for name in names)
    for name in names[1:]:
        budget.close(name)
    assert budget.available() == pytest.approx(10 - budget.spent())
