"""A closing stops the work even where the item is open again before the service looks."""

import pytest

from runner.store.events.task import RepliesRead
from tests.service.test_steering import shop, shop_with  # noqa: F401
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import Note

# ruff: noqa: F811


def close_and_reopen(item):
    item.change("closed")
    item.change("reopened")


@pytest.mark.parametrize("on", [0, 1], ids=["issue", "request"])
def test_it_stops_a_running_task(shop, on):
    items = shop.with_request()
    shop.say(items[1], "@covey round it")
    with (record := shop.record).started(lambda state: None):
        record.log.append(RepliesRead(ids=tuple(shop.task.replies)))
        close_and_reopen(items[on])
        shop.look(items[on])
        assert shop.task.stop_requested


@only_github
@pytest.mark.parametrize("first", [0, 1], ids=["issue", "request"])
def test_it_withdraws_an_earlier_review_and_a_later_mention_goes_on(shop, first):
    items = issue, request = shop.with_request()
    request.notes.append(Note("maintainer", "Off by one", "diff"))
    close_and_reopen(issue)
    shop.look(items[first])
    assert not shop.task.ready and "I was stopped" in shop.remarks[0]

    close_and_reopen(issue)
    shop.say(issue, "@covey round it")
    for item in items:
        shop.look(item)
    assert shop.task.ready and len(shop.replies) == 1


@only_github
def test_a_review_counts_after_the_request_was_reopened(shop):
    _, request = shop.with_request()
    close_and_reopen(request)
    shop.say(request, "Off by one", kind="diff")
    assert shop.task.ready and not shop.remarks


@only_github
def test_a_closing_from_before_the_label_stops_nothing(shop):
    close_and_reopen(issue := shop.forge.add("Wrong total"))
    issue.label("agent", "maintainer")
    shop.look(issue)
    shop.look(issue)
    assert shop.task.ready and not shop.remarks
