"""What the gateway reserves and books."""

import asyncio
import gzip
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from runner.providers import metering, upstream
from runner.store.budget import Budget
from runner.wall.model import gateway as gateway_module
from tests.support.clock import skip_ahead, skipping_until_done
from tests.support.gateway import (
    STREAM,
    STREAM_USD,
    ask,
    block,
    counting,
    event,
    finish,
    gateway,
    open_stream,
    sse,
    start,
    until,
)

MESSAGE = json.dumps(
    {"stop_reason": "end_turn", "usage": {"input_tokens": 1000, "output_tokens": 100}}
).encode()
OVERLOADED = event("error", error={"type": "overloaded_error"})
PROMPT_USD, TOKEN_USD = 0.004, 20e-6
# The prompt as the stream's start gave it, and what can be written in the one second that is always added.
CUT_USD = 0.009


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The meter's, which moves only when a test sets `now`."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(metering, "time", clock)
    return clock


def answering(body, content_type="text/event-stream", **options):
    async def answer(_):
        return web.Response(body=body, content_type=content_type, **options)

    return answer


def reserved(rig):
    return rig.events("spend_reserved")[0]["usd"]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("body", "kind"),
    [(STREAM, "text/event-stream"), (MESSAGE, "application/json")],
    ids=["streamed", "whole"],
)
async def test_a_reply_is_booked_by_the_time_its_caller_has_it(tmp_path, body, kind, packed):
    headers = {"content-encoding": "gzip"} if packed else {}
    async with gateway(
        tmp_path, answering(gzip.compress(body) if packed else body, kind, headers=headers)
    ) as rig:
        assert (await rig.post()).body == body
        (settled,) = rig.events("spend_settled")
    assert (settled["usd"], settled["estimated"], settled["account"]) == (STREAM_USD, False, "r1")
    assert (settled["tokens"]["input"], settled["tokens"]["output"]) == (1000, 100)


@pytest.mark.parametrize(
    "answer",
    [
        answering(b"{}", "application/json"),
        answering(b'{"usage": {"input_tokens": 0, "output_tokens": 0}}', "application/json"),
        answering(finish()),
    ],
    ids=["no usage", "zeros", "no start"],
)
async def test_usage_that_cannot_be_read_costs_the_whole_reservation(tmp_path, answer):
    async with gateway(tmp_path, answer) as rig:
        await rig.post()
    assert rig.budget.spent() == reserved(rig) > CUT_USD
    assert rig.events("spend_settled")[0]["estimated"]


@pytest.mark.parametrize("status", [400, 402, 429, 500, 529])
async def test_an_upstream_error_is_passed_on_and_costs_nothing(tmp_path, status):
    answer = answering(b'{"type":"error"}', "application/json", status=status, headers={"retry-after": "7"})
    async with gateway(tmp_path, answer, usd=1) as rig:
        got = await rig.post()
    assert (got.status, got.body, got.headers["retry-after"]) == (status, b'{"type":"error"}', "7")
    assert (rig.budget.available(), rig.gateway.exhausted) == (1, False)


@pytest.mark.parametrize(
    ("stream", "usd"),
    [
        (OVERLOADED, 0),
        (start() + block() + OVERLOADED, PROMPT_USD + len("{'type': 'text'}") * TOKEN_USD),
        (start() + block("thinking") + OVERLOADED, CUT_USD),
    ],
    ids=["at once", "in text", "in thinking"],
)
async def test_a_stream_that_the_upstream_gives_up_costs_what_it_can_have_used(tmp_path, stream, usd):
    async with gateway(tmp_path, answering(stream)) as rig:
        assert (await rig.post()).body == stream
    assert rig.budget.spent() == pytest.approx(usd)


@pytest.mark.parametrize("fault", ["reset", "hang", "end"])
async def test_a_stream_that_breaks_off_ends_in_an_error_event_and_is_not_free(tmp_path, monkeypatch, fault):
    async def answer(request):
        stream = await open_stream(request, start() + finish()[:40])
        await received.wait()
        if fault == "reset":
            request.transport.abort()
        elif fault == "hang":
            await asyncio.Event().wait()
        return stream

    received = asyncio.Event()
    monkeypatch.setattr(upstream, "SILENCE_SECONDS", 60)
    async with gateway(tmp_path, answer) as rig, rig.client.post("/v1/messages", json=ask()) as reply:
        await reply.content.readexactly(len(start()))
        received.set()
        if fault == "hang":
            skip_ahead(60)
        name, data = (await reply.content.read()).split(b"\ndata: ")
        assert rig.budget.spent() == CUT_USD
    assert name == b"event: error"
    assert "Try again" in json.loads(data)["error"]["message"]


@pytest.mark.parametrize(("seconds", "tokens"), [(0, 250), (2, 750), (60, 1000)])
async def test_hidden_thinking_is_bounded_by_the_time_that_it_had(tmp_path, clock, seconds, tokens):
    async def answer(request):
        clock.now = seconds
        return await open_stream(request, start() + block("thinking"))

    async with gateway(tmp_path, answer) as rig:
        await rig.post(ask(stream=True))
    assert rig.budget.spent() == pytest.approx(PROMPT_USD + tokens * TOKEN_USD)


async def test_resets_are_booked_at_the_prompt_that_the_answered_attempt_reports(tmp_path):
    async def answer(request):
        if len(rig.messages) <= 3:
            request.transport.abort()
        return sse()

    async with gateway(tmp_path, answer, usd=10, waits=True) as rig:
        await skipping_until_done(rig.post(ask(stream=True, system="x" * 99_000, max_tokens=128_000)), 1)
    assert rig.budget.spent() == pytest.approx(3 * CUT_USD + STREAM_USD)


async def test_a_web_page_in_place_of_the_api_costs_nothing(tmp_path):
    async with gateway(tmp_path, answering(b"<html>", "text/html")) as rig:
        assert "base URL" in (await rig.post()).reason
    assert rig.budget.spent() == 0


@pytest.mark.parametrize(
    ("category", "free"), [("cyber", True), (None, True), ("bio", False), ("new", False)]
)
async def test_only_the_refusals_that_are_documented_as_free_cost_nothing(tmp_path, category, free):
    delta = {"stop_reason": "refusal", "stop_details": {"category": category}}
    stream = start() + event("message_delta", delta=delta, usage={"output_tokens": 0}) + event("message_stop")
    async with gateway(tmp_path, answering(stream)) as rig:
        await rig.post()
    assert rig.budget.spent() == (0 if free else PROMPT_USD)


async def test_a_pdf_is_counted_before_anything_is_reserved(tmp_path):
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AA=="}}
    async with gateway(tmp_path, count=counting(3000), usd=10) as rig:
        await rig.post(ask(messages=[{"role": "user", "content": [pdf]}], context_management={"edits": []}))
    assert reserved(rig) < 0.1 and "context_management" in rig.seen[0].body


@pytest.mark.parametrize(("fault", "status", "tokens"), [("reset", 502, 250), ("hang", 504, 1000)])
async def test_a_request_that_is_never_answered_costs_its_counted_prompt_and_what_can_follow(
    tmp_path, monkeypatch, fault, status, tokens
):
    async def answer(request):
        if fault == "reset":
            request.transport.abort()
        else:
            await asyncio.sleep(0)  # The gateway starts to count once the last byte is out.
            skip_ahead(60)
        await asyncio.Event().wait()

    monkeypatch.setattr(upstream, "SILENCE_SECONDS", 60)
    async with gateway(tmp_path, answer, count=counting(1000)) as rig:
        got = await rig.post()
    assert (got.status, got.final, len(rig.messages)) == (status, False, 1)
    assert 1 <= rig.budget.spent() / (PROMPT_USD + tokens * TOKEN_USD) <= 1.2


@pytest.mark.parametrize(("upstream_ends", "usd"), [(True, STREAM_USD), (False, CUT_USD)])
async def test_hanging_up_before_the_usage_saves_nothing(tmp_path, monkeypatch, upstream_ends, usd):
    gone = asyncio.Event()

    async def answer(request):
        stream = await open_stream(request, start())
        await gone.wait()
        await stream.write(finish())
        return stream

    monkeypatch.setattr(gateway_module, "READ_ON_SECONDS", 60 if upstream_ends else 0.05)
    async with gateway(tmp_path, answer) as rig:
        async with rig.client.post("/v1/messages", json=ask()) as reply:
            await reply.content.readexactly(len(start()))
        await asyncio.sleep(0.1)
        if upstream_ends:
            gone.set()
        await until(lambda: rig.events("spend_settled"))
    assert rig.budget.spent() == usd


async def test_leaving_the_gateway_settles_what_is_under_way_and_drops_what_waits(tmp_path):
    async def answer(request):
        await open_stream(request, start())
        await asyncio.Event().wait()

    async with gateway(tmp_path, answer, usd=0.04) as rig:
        reply = await rig.client.post("/v1/messages", json=ask())
        await reply.content.readexactly(len(start()))
        waiting = asyncio.create_task(rig.post())
        await until(lambda: len(rig.seen) == 2)
    await asyncio.gather(waiting, return_exceptions=True)
    assert [line["usd"] for line in rig.events("spend_settled")] == [CUT_USD]
    assert len(rig.events("spend_reserved")) == len(rig.messages) == 1


async def test_max_tokens_and_the_thinking_budget_are_lowered_to_what_is_left(tmp_path):
    thinking = {"type": "enabled", "budget_tokens": 31_999, "display": "omitted"}
    async with gateway(tmp_path, count=counting(1000), usd=0.2) as rig:
        await rig.post(ask(max_tokens=32_000, thinking=thinking))
    sent = rig.messages[0].body
    assert 8500 < sent["max_tokens"] <= (0.2 / 1.1 - 0.004) / 20e-6
    assert sent["thinking"] == {**thinking, "budget_tokens": 4096}
    assert not rig.gateway.exhausted


async def test_tokens_are_counted_upstream_only_when_the_cheap_bound_does_not_fit(tmp_path):
    async with gateway(tmp_path, count=counting(50_000), usd=0.5) as rig:
        await rig.post()
        assert len(rig.seen) == 1
        assert (await rig.post(ask(system="x" * 200_000, stream=True, metadata={}))).status == 200
    assert rig.seen[1].body.keys() == {"model", "messages", "system"}


@pytest.mark.parametrize(("status", "expected"), [(404, 402), (529, 503)])
async def test_without_a_count_the_cheap_bound_holds_and_an_outage_is_not_called_exhaustion(
    tmp_path, status, expected
):
    async with gateway(tmp_path, count=answering(b"", status=status), usd=0.5) as rig:
        got = await rig.post(ask(system="x" * 200_000))
    assert (got.status, rig.messages) == (expected, [])
    assert got.final == rig.gateway.exhausted == (expected == 402)


async def test_a_request_waits_for_another_process_to_settle_before_it_is_refused(tmp_path):
    async with gateway(tmp_path, usd=1) as rig:
        other = Budget(rig.log, "t1")
        for cost, status in ((0, 200), (0.99, 402)):
            held, asked = other.reserve("task", 0.99), len(rig.seen)
            waiting = asyncio.create_task(rig.post())
            await until(lambda asked=asked: len(rig.seen) > asked)
            assert not (await asyncio.wait([waiting], timeout=0.25))[0]
            other.settle(held, cost)
            assert (await waiting).status == status
    assert rig.gateway.exhausted
    assert "$0.004 is left of the $1.00 budget of the task" in rig.gateway.refusal


@pytest.mark.parametrize(("usd", "exhausted"), [(0.1, True), (10, False)])
async def test_a_reply_cut_short_by_the_budget_is_not_a_quiet_success(tmp_path, usd, exhausted):
    async with gateway(tmp_path, answering(start() + finish(stop_reason="max_tokens")), usd=usd) as rig:
        await rig.post(ask(max_tokens=64_000))
        assert rig.gateway.exhausted == exhausted


@pytest.mark.parametrize(
    ("usd", "spent", "sent"),
    [
        (1, 0, {"type": "ephemeral", "ttl": "1h"}),
        (0.7, 0, {"type": "ephemeral"}),
        (0.5, 0, None),
        (10, 9.5, "nothing"),
        (0.4, 0, "nothing"),
    ],
)
async def test_near_the_limit_caching_is_cut_back_until_the_worst_case_fits(tmp_path, usd, spent, sent):
    text = {"type": "text", "text": "x" * 400_000, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    async with gateway(tmp_path, count=counting(100_000), usd=usd) as rig:
        rig.budget.settle(rig.budget.reserve("task", spent), spent)
        await rig.post(ask(system=[text]))
    asked = [seen.body["system"][0].get("cache_control") for seen in rig.messages]
    assert (asked, rig.gateway.exhausted) == (([], True) if sent == "nothing" else ([sent], False))


async def test_a_reply_that_cannot_be_booked_is_delivered_and_later_costs_its_reservation(tmp_path):
    lock = tmp_path / "events.lock"

    async def answer(_):
        lock.unlink()
        lock.mkdir()
        return sse()

    async with gateway(tmp_path, answer) as rig:
        assert (await rig.post()).body == STREAM
    lock.rmdir()
    rig.budget.close("r1")
    assert rig.budget.spent() == reserved(rig)


async def test_a_request_that_cannot_be_recorded_does_not_go_out(tmp_path):
    async with gateway(tmp_path) as rig:
        (tmp_path / "events.held").mkdir()
        got = await rig.post()
    assert (got.status, got.final, rig.seen) == (500, True, [])
    assert "cannot record spending" in got.reason


@pytest.mark.parametrize(
    ("fields", "kind", "extras"),
    [
        ({}, "input_tokens", {}),
        ({"cache_control": {"type": "ephemeral"}}, "cache_creation_input_tokens", {}),
        ({"cache_control": {"type": "ephemeral", "ttl": "1h"}}, "1h", {}),
        ({}, "1h", {}),
        ({"speed": "fast"}, "input_tokens", {"speed": "fast"}),
        ({"model": "claude-haiku-5-5", "system": "x" * 101_000}, "input_tokens", {}),
    ],
    ids=["plain", "cached", "cached for an hour", "cached by a proxy", "fast", "long prompt"],
)
async def test_parallel_callers_stay_within_the_cap_whatever_the_upstream_bills(
    tmp_path, fields, kind, extras
):
    body = ask(**{"max_tokens": 128_000, "system": "x" * 30_000, **fields})
    tokens = len(body["system"])

    async def answer(request):
        prompt = {kind: tokens}
        if kind == "1h":
            lifetime = "5m" if "cache_control" in body and b"1h" not in await request.read() else "1h"
            prompt = {"cache_creation": {f"ephemeral_{lifetime}_input_tokens": tokens}}
        opening = start(**{"input_tokens": 0, **prompt}, inference_geo="us", **extras)
        return sse(opening + finish((await request.json())["max_tokens"]))

    async with gateway(tmp_path, answer, count=counting(tokens), usd=4) as rig:
        answers = await asyncio.gather(*(rig.post(body) for _ in range(20)))
    assert {answer.status for answer in answers} == {200, 402}
    assert 3.6 < rig.budget.spent() <= 4
    assert not any(line["estimated"] for line in rig.events("spend_settled"))
