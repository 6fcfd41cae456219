"""Conditional requests, the token's pause and its reserve."""

import asyncio
import socket
import time

import pytest

from runner.base.threads import in_thread
from runner.forges import replies
from runner.forges.connect import connect
from runner.forges.session import RateLimitError
from runner.net.outbound import Outbound
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import ACCOUNT, Note, Reply


@pytest.fixture
def connected(forge_agent):
    def connected(name="shop", **options):
        return connect(Outbound.of(forge_agent.settings), forge_agent.settings.project(name), **options)

    return connected


def titles(connected, name="shop", **options):
    with connected(name, **options) as client:
        return [issue.title for issue in client.issues("open", None)]


@only_github
def test_an_unchanged_list_is_free_and_a_changed_one_is_never_stale(forge, connected):
    issues = [forge.add(f"Issue {number}") for number in range(150)]
    assert titles(connected) == titles(connected, "other")
    assert [call.is_counted for call in forge.calls] == [True, True, False, False]
    issues[0].title = "Renamed"
    assert titles(connected)[-1] == "Renamed"


@only_github
def test_a_comment_beyond_a_full_last_page_is_seen(forge, connected):
    issue = forge.add("Issue", notes=[Note("ann", "Old") for _ in range(100)])
    for count in (100, 101):
        with connected() as client:
            assert len(client.comments("issue", issue.number)) == count
        issue.notes.append(Note("ann", "New"))


def test_the_account_is_read_once_and_nothing_stored_serves_another_token(forge, connected, monkeypatch):
    forge.add("Issue")
    for token in ("first-token", "first-token", "second-token"):
        forge.token = token
        monkeypatch.setenv("SHOP_TOKEN", token)
        with connected() as client:
            assert client.account() == ACCOUNT
        titles(connected)
    asked = [(call.path.rpartition("/")[2], "if-none-match" in call.headers) for call in forge.calls]
    assert asked == [("user", False), ("issues", False), ("issues", True), ("user", False), ("issues", False)]


def test_stored_replies_are_unreadable_bounded_and_may_be_damaged(forge, forge_agent, connected, monkeypatch):
    monkeypatch.setattr(replies, "MAX_BYTES", 3 * 4096)
    monkeypatch.setattr(replies, "_PRUNE_SECONDS", 0)
    for _ in range(2):
        with connected() as client:
            for number in range(1, 6):
                forge.add("Payroll")
                assert client.issue(number).title == "Payroll"
        files = list((forge_agent.settings.state_dir / "forges" / "replies").iterdir())
        assert len(files) == 3 and not any(b"Payroll" in path.read_bytes() for path in files)
        for path in files:
            path.write_bytes(path.read_bytes()[:20])


@pytest.mark.parametrize("how", ["refused", "secondary", "last call"])
def test_a_used_up_token_asks_nothing_in_any_project_until_the_reset(forge, connected, monkeypatch, how):
    if how == "secondary":
        forge.fail("GET", "/issues$", Reply(429, {}, {"Retry-After": 1800}))
    else:
        forge.use_up(1800, left=how == "last call")
    if how == "last call":
        titles(connected)
    for name in ("shop", "other", "shop"):
        with pytest.raises(RateLimitError, match=r"Try again in 1[78]\d\d s"):
            titles(connected, name)
    assert len(forge.calls) == 1

    later = time.time() + 1803
    monkeypatch.setattr(time, "time", lambda: later)
    assert titles(connected) == []


def test_another_token_is_not_paused(forge, connected, monkeypatch):
    forge.fail("GET", "/issues$", Reply(429, {}, {"Retry-After": 1800}))
    with pytest.raises(RateLimitError):
        titles(connected)
    forge.token = "second-token"
    monkeypatch.setenv("SHOP_TOKEN", forge.token)
    assert titles(connected) == []


def test_the_end_of_the_allowance_is_kept_for_writes(forge, connected):
    issue = forge.add("Issue")
    forge.use_up(1800, left=400)
    titles(connected, reserve=0.1)
    with pytest.raises(RateLimitError, match="kept for writes"):
        titles(connected, reserve=0.1)
    with connected() as client:
        client.post_comment("issue", issue.number, "Done")
    assert [call.method for call in forge.calls] == ["GET", "POST"]


@only_github
def test_graphql_has_a_limit_of_its_own_and_refuses_with_200(forge, connected):
    issue = forge.add("Issue", notes=[Note("ann", "Hello")])
    forge.used["graphql"] = forge.limit
    for _ in range(2):
        with pytest.raises(RateLimitError), connected() as client:
            client.comments("issue", issue.number)
    assert sum("graphql" in call.path for call in forge.calls) == 1


@only_github
def test_background_work_that_went_on_without_an_answer_does_not_count_as_done(forge, connected):
    request = forge.add("Fix", source="fix", jobs={"test": "failed"})
    forge.fail("GET", "/check-runs$", Reply(429, {}, {"Retry-After": 1800}))
    with pytest.raises(RateLimitError), connected(reserve=0.1) as client:
        client.pipeline(client.request(request.number))


@only_github
async def test_a_stop_ends_the_wait_for_a_silent_forge(forge_agent, connected, monkeypatch):
    monkeypatch.setattr("runner.base.stop._GRACE_SECONDS", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        forge_agent.configure(url=f"http://127.0.0.1:{silent.getsockname()[1]}/team/shop.git")
        asking = asyncio.create_task(in_thread(titles, connected))
        with (await in_thread(silent.accept))[0]:
            asking.cancel()
            assert (await asyncio.wait([asking], timeout=30))[0]


def test_a_paused_token_downloads_no_log(forge, connected):
    request = forge.add("Fix", source="fix", jobs={"test": "failed"})
    with connected() as client:
        job = next(client.jobs(client.request(request.number)))
        forge.use_up(1800)
        with pytest.raises(RateLimitError):
            client.request(request.number)
        with pytest.raises(RateLimitError):
            list(client.log(job))
