import pytest

from runner.config.settings import Agent, Heartbeat, Settings
from runner.service.heartbeats import Skipped, find_beat
from runner.store.task_state import Outcome


@pytest.fixture
def beat(state):
    agent = Agent(heartbeats=(Heartbeat(cron="0 2 * * *", task="Triage"),))
    return find_beat(Settings(agents={"night": agent}), None)


def end(record, status):
    with record.started(lambda state: None):
        record.end(Outcome(status, "Hand-over: half way"))
    return record


def test_it_does_not_pile_up_behind_its_own_task(beat):
    record = beat.fire()
    assert isinstance(beat.fire(), Skipped)
    with record.started(lambda state: None):
        assert isinstance(beat.fire(), Skipped)


def test_it_is_not_held_up_by_a_blocked_task(beat):
    blocked = end(beat.fire(), "blocked")
    assert beat.fire().id != blocked.id


def test_it_backs_off_after_repeated_failures_until_one_succeeds(beat):
    def fire(status):
        fired = beat.fire()
        return "-" if isinstance(fired, Skipped) else end(fired, status) and "x"

    assert "".join(fire("failed") for _ in range(12)) == "xx-x--x----x"
    end(beat.fire(by_hand=True), "done")
    assert fire("done") == "x"


def test_after_the_turn_limit_it_continues_twice_and_then_starts_afresh_with_the_hand_over(beat):
    records = [end(beat.fire(), "turns_exhausted") for _ in range(4)]

    assert [record.id == records[0].id for record in records] == [True, True, True, False]
    assert "Hand-over: half way" in records[3].fold().request.text
