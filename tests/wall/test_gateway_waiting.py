"""What the gateway waits out for Claude Code, and what it does not."""

import pytest
from aiohttp import ClientError, web

from runner.policy.tables import Models
from tests.support.clock import skipping_until_done
from tests.support.gateway import STREAM, STREAM_USD, ask, block, event, gateway, sse, start


def first(*answers):
    """These statuses, each with its headers and message, and then a reply."""
    left = list(answers)

    async def answer(_):
        if not left:
            return sse()
        status, headers, message = left.pop(0)
        return web.json_response({"error": {"message": message}}, status=status, headers=headers)

    return answer


@pytest.mark.parametrize(
    "troubles", [[(529, {}, "Overloaded")] * 8, [(429, {"retry-after": "90"}, "Slow")], [(500, {}, "Oops")]]
)
async def test_passing_trouble_is_waited_out_and_costs_nothing(tmp_path, troubles):
    async with gateway(tmp_path, first(*troubles), waits=True) as rig:
        answer = await skipping_until_done(rig.post(ask(stream=True), timeout=None), 5)

    waits = rig.events("model_awaited")
    assert (answer.body, rig.budget.spent(), len(waits)) == (STREAM, STREAM_USD, len(troubles))
    assert waits[0]["pause"] >= float(troubles[0][1].get("retry-after", 0))
    assert f"HTTP {troubles[0][0]}" in waits[0]["reason"] and rig.gateway.trouble is None


@pytest.mark.parametrize(
    ("trouble", "cause", "words"),
    [
        ((401, {}, "invalid x-api-key"), "install", "ANTHROPIC_API_KEY"),
        ((404, {}, "Not found"), "install", "base URL"),
        ((400, {}, "Your credit balance is too low"), "install", "out of credit"),
        ((429, {}, "You have reached your usage limits"), "install", "out of credit"),
        ((429, {"retry-after": "86400"}, "Slow"), "provider", "outage_wait"),
    ],
)
async def test_what_waiting_cannot_mend_fails_at_once(tmp_path, trouble, cause, words):
    async with gateway(tmp_path, first(trouble), waits=True) as rig:
        answer = await rig.post()

    assert answer.final and words in answer.reason and len(rig.messages) == 1
    assert (rig.gateway.trouble[0], rig.budget.spent(), rig.events("model_awaited")) == (cause, 0, [])


async def test_the_policy_bounds_the_wait(tmp_path):
    endless = first(*[(529, {}, "Overloaded")] * 100)
    async with gateway(tmp_path, endless, waits=True, models=Models(outage_wait=30)) as rig:
        answer = await skipping_until_done(rig.post(timeout=None), 2)

    assert answer.final and "30s" in answer.reason and rig.gateway.trouble[0] == "provider"
    assert sum(wait["pause"] for wait in rig.events("model_awaited")) <= 30.5


async def test_a_request_that_is_itself_at_fault_is_passed_back(tmp_path):
    async with gateway(tmp_path, first((400, {}, "prompt is too long")), waits=True) as rig:
        answer = await rig.post()

    assert (answer.status, answer.reason, rig.gateway.trouble) == (400, "prompt is too long", None)


@pytest.mark.parametrize("last", [b"", event("error", error={"type": "overloaded_error"})])
async def test_a_stream_that_fails_is_dropped_so_that_claude_code_asks_again(tmp_path, last):
    async def answer(_):
        return sse(start() + block() + last)

    async with gateway(tmp_path, answer, waits=True) as rig:
        with pytest.raises(ClientError):
            await rig.post(ask(stream=True))

    assert rig.gateway.trouble[0] == "provider" and rig.budget.spent() > 0
