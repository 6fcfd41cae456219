"""What one poll finds on an issue and on its request counts in the order of time, whichever is read first."""

import pytest

from runner.store.events.task import RepliesRead
from tests.service.test_steering import shop, shop_with  # noqa: F401
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import Note

# ruff: noqa: F811
pytestmark = only_github


def poll(shop, issue, request, first):
    for item in (issue, request) if first == "issue" else (request, issue):
        shop.look(item)


@pytest.mark.parametrize("first", ["issue", "request"])
@pytest.mark.parametrize("how", ["say", "close", "unlabel"])
def test_a_stop_on_the_issue_withdraws_an_earlier_demand_on_the_request(shop, how, first):
    issue, request = shop.with_request()
    request.notes.append(Note("maintainer", "@covey round it"))
    issue.notes.append(Note("maintainer", "@covey stop" if how == "say" else "Never mind"))
    issue.state, issue.labels = "closed" if how == "close" else "open", ("agent",) * (how != "unlabel")
    poll(shop, issue, request, first)

    assert (shop.task.ready, shop.replies, len(shop.tasks), len(shop.remarks)) == (False, [], 1, 1)


@pytest.mark.parametrize("first", ["issue", "request"])
def test_a_demand_after_a_stop_goes_on_with_the_last_figure(shop, first):
    issue, request = shop.with_request()
    for item, text in ((issue, "budget 7"), (request, "budget 9"), (request, "stop"), (issue, "round it")):
        item.notes.append(Note("maintainer", f"@covey {text}"))
    poll(shop, issue, request, first)

    assert (shop.task.ready, shop.task.request.budget_usd, len(shop.replies)) == (True, 9, 1)


def test_closing_the_request_withdraws_an_earlier_demand_on_the_issue(shop):
    issue, request = shop.with_request()
    issue.notes.append(Note("maintainer", "@covey round it"))
    request.state, request.updated = "closed", Note("", "").time
    poll(shop, issue, request, "request")
    assert len(shop.tasks) == 1 and "I was stopped" in shop.remarks[0]

    shop.say(issue, "@covey try another way")
    assert len(shop.tasks) == 2


def test_a_slow_swap_on_a_finished_task_only_sets_the_figure(shop):
    issue, request = shop.with_request("agent:$1")
    issue.labels = ()
    shop.look(issue)
    issue.label("agent:$6", "maintainer")
    shop.look(issue)
    assert (shop.task.ready, shop.task.request.budget_usd) == (False, 6) and "new total" in shop.remarks[0]

    shop.say(request, "Off by one", kind="diff")
    assert shop.task.ready


def test_a_merge_that_cuts_a_follow_up_short_says_so(shop):
    _, request = shop.with_request()
    shop.say(request, "@covey round it")
    with (record := shop.record).started(lambda state: None):
        record.log.append(RepliesRead(ids=tuple(shop.task.replies)))
        request.state = "merged"
        shop.look(request)
        assert shop.task.stop_requested and "that is not in it" in shop.remarks[0]


@pytest.mark.parametrize("looks_between", [False, True])
def test_a_mention_that_vouches_for_an_edited_issue_keeps_the_labels_figure(shop, looks_between):
    issue = shop.forge.add("Wrong total", author="stranger")
    issue.label("agent:$1", "maintainer")
    issue.label("agent:$40", "stranger")
    issue.change("edited", body="More detail")
    if looks_between:
        shop.look(issue)
    shop.say(issue, "@covey keep it small")

    assert shop.task.request.budget_usd == 1
    assert any("put it on again" in text for text in shop.remarks) == looks_between
