import asyncio

import pytest
from pydantic import ValidationError

from runner.actions.forge import forge_actions
from runner.base.errors import OutageError, RefusedError, TargetError, UsageError
from runner.forges.writing import inert
from tests.support.forge_agent import caller_of
from tests.support.forge_fixtures import only_github, only_gitlab
from tests.support.forge_server import ACCOUNT, HANG_UP, Note, Reply

pytestmark = pytest.mark.slow

FIX = {"source_branch": "fix/cart", "title": "Fix the cart"}
COMMANDS = "/merge\nDone.\r\n/label ~urgent\r/CLOSE\n```\n/approve\n```\n\0/assign @ann\n\r/cl\rose"


async def test_a_request_goes_to_the_default_branch_unless_told_otherwise(forge, forge_agent):
    data = await forge_agent("create_request", description="Closes #1", **FIX)
    await forge_agent("create_request", source_branch="b", title="B", target_branch="stable", draft=True)
    first, second = forge.requests
    assert (data["number"], data["created"]) == (first.number, True)
    assert (first.title, first.body.partition("\n\n")[2], first.target, first.draft) == (
        "Fix the cart",
        "Closes #1",
        "main",
        False,
    )
    assert (second.target, second.draft) == ("stable", True)


async def test_guards_see_the_target_branch_that_the_call_left_out(forge, forge_agent):
    caller = caller_of(forge_agent.settings)
    [create] = [action for action in forge_actions(caller.projects) if ":create_" in action.name]
    async with create.prepare(caller, {"project": "shop", **FIX}) as plan:
        assert (plan.params["target_branch"], plan.project) == ("main", "shop")
    assert forge.posts == []


async def test_a_merged_request_or_a_forks_does_not_stand_in_for_a_new_one(forge, forge_agent):
    forge.add(FIX["title"], source="fix/cart", state="merged", updated="2020-01-01T00:00:00Z")
    forge.add("A stranger's", source="fix/cart", fork=True)
    assert (await forge_agent("create_request", **FIX))["number"] == 3


async def test_a_repeat_does_not_replace_a_request_that_was_closed_at_once(forge, forge_agent):
    await forge_agent("create_request", draft=True, **FIX)
    forge.requests[0].state = "closed"
    again = await forge_agent("create_request", draft=True, **FIX)
    assert (again["state"], again["created"], len(forge.requests)) == ("closed", False, 1)


async def test_bad_requests_are_refused_before_anything_is_sent(forge, forge_agent):
    for wrong in ({"source_branch": "stranger:fix"}, {"title": " "}, {"title": "a\n/merge"}):
        with pytest.raises(ValidationError):
            await forge_agent("create_request", **FIX | wrong)
    with pytest.raises(UsageError, match="both source and target"):
        await forge_agent("create_request", source_branch="main", title="Fix")
    assert forge.posts == []


@only_gitlab
async def test_quick_actions_stay_text(forge, forge_agent):
    await forge_agent("create_request", description=COMMANDS, **FIX)
    await forge_agent("comment", on="request", number=1, body=COMMANDS)
    [request] = forge.requests
    assert forge.commands == []
    assert "\\/label ~urgent" in request.body
    assert request.body.endswith(f"no receipt for it.\n\n{request.notes[0].body}")


def test_paths_and_code_comments_are_not_escaped():
    text = "/usr/bin/env fails\n// why\n/* so */\nUse /merge later"
    assert inert(text) == text


async def test_a_comment_reaches_the_issue_or_the_request(forge, forge_agent):
    issue, request = forge.add("Cart", notes=[Note("ann", "Same")]), forge.add("Fix", source="fix")
    await forge_agent("comment", number=issue.number, body="Same")
    await forge_agent("comment", on="request", number=request.number, body="Same")
    assert [note.author for note in issue.notes] == ["ann", ACCOUNT]
    assert [note.body for note in request.notes] == ["Same"]


@pytest.fixture(params=["comment", "create_request"])
def write(request, forge, forge_agent):
    """A write, and a count of how often it has taken effect."""
    issue = forge.add("Cart")
    params = FIX if request.param == "create_request" else {"number": 1, "body": "Done.\r\n/close \n"}
    return lambda: forge_agent(request.param, **params), lambda: len(issue.notes) + len(forge.requests)


async def test_repeated_and_simultaneous_calls_write_once(forge, write):
    call, written = write
    results = await asyncio.gather(call(), call(), call())
    assert sorted(result["created"] for result in results) == [False, False, True]
    assert written() == len(forge.posts) == 1


@pytest.mark.parametrize("lost", [HANG_UP, Reply(504, b"<html>")], ids=["hang-up", "504"])
async def test_a_write_whose_reply_was_lost_is_found_and_not_sent_again(forge, write, lost):
    call, written = write
    forge.fail("POST", "", lost, after_work=True)
    assert [(await call())["created"], (await call())["created"]] == [True, False]
    assert written() == len(forge.posts) == 1


async def test_a_write_that_the_server_finishes_late_is_not_sent_again(forge, write):
    call, written = write
    forge.fail("POST", "", HANG_UP)
    with pytest.raises(OutageError, match="may still arrive"):
        await call()
    with pytest.raises(RefusedError, match="may still arrive") as refusal:
        await call()
    assert isinstance(refusal.value, OutageError)  # So a task that has no model to repeat it comes back.
    forge.answer(forge.posts[0])
    assert (await call())["created"] is False
    assert written() == 1


async def test_a_write_that_never_arrived_can_be_repeated_later(forge, write, monkeypatch):
    call, written = write
    forge.fail("POST", "", Reply(502, b"<html>"))
    with pytest.raises(TargetError, match="502"):
        await call()
    monkeypatch.setattr("runner.forges.writing.SETTLE_SECONDS", 0)
    assert (await call())["created"] is True
    assert written() == 1


async def test_a_refused_write_gives_the_forges_reason_and_can_be_repeated_at_once(forge, write):
    call, written = write
    forge.fail(
        "POST", "", Reply(422, {"message": "Failed", "errors": [{"field": "head", "code": "invalid"}]})
    )
    with pytest.raises(TargetError, match="422: Failed; head is invalid"):
        await call()
    forge.fail("POST", "", Reply(429, {"message": "Slow down"}, {"Retry-After": 0}))
    assert (await call())["created"] is True
    assert written() == 1


async def test_a_redirect_never_turns_a_write_into_a_read(forge, write):
    call, _ = write
    forge.fail("POST", "", Reply(301, headers={"Location": f"{forge.api_path}/user"}))
    with pytest.raises(TargetError, match="has moved"):
        await call()


@only_github
async def test_an_apps_token_which_has_no_user_also_comments_once(forge, forge_agent):
    issue = forge.add("Cart")
    forge.fail("GET", "/user$", Reply(403, {"message": "Resource not accessible by integration"}), times=2)
    for _ in range(2):
        await forge_agent("comment", number=1, body="Done")
    assert len(issue.notes) == 1
