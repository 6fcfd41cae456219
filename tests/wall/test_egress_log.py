import pytest

from runner.policy.tables import EgressRule
from runner.store.events.log import EventLog
from runner.wall.egress.egress_log import MAX_DISTINCT, OTHERS, EgressLog
from runner.wall.egress.route import Route
from tests.support import stored_events


@pytest.fixture
def log(tmp_path):
    return EventLog(tmp_path / "events.jsonl")


def refused(host):
    return Route(host, 443, None, "Not listed.", "unlisted")


def total(log):
    return sum(event.data.get("count", 1) for event in stored_events.stored(log))


def test_a_flood_of_one_decision_is_counted_in_few_events(log):
    egress = EgressLog(log, "r1")
    for _ in range(20_000):
        egress.record(refused("x.test"))
    assert total(log) >= 10_000, "a runner that is killed now has recorded at least half"
    egress.flush()
    assert total(log) == 20_000
    assert len(stored_events.stored(log)) < 25


def test_a_flood_of_different_refusals_is_bounded_and_hides_no_allowed_host(log):
    egress = EgressLog(log, "r1")
    for index in range(5000):
        egress.record(refused(f"{index}.test"))
    egress.record(Route("x.test", 443, EgressRule(host="x.test"), "Listed."), "203.0.113.1")
    egress.flush()
    hosts = [event.data["host"] for event in stored_events.stored(log)]
    assert total(log) == 5001
    assert len(hosts) < MAX_DISTINCT + 25
    assert {OTHERS, "x.test"} <= set(hosts)
