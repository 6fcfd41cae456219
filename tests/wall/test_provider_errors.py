"""A provider's error is judged by what it says, however it arrives."""

import json
import time
from email.utils import formatdate

import pytest
from aiohttp import ClientError, web

from runner.config.provider import ProviderSettings
from runner.policy.tables import Models
from runner.providers.judging import judge
from runner.providers.prices import load_prices, tariff_of
from tests.support.gateway import KEY, OPUS, ask, block, counting, gateway, sse, start

FILTER = "Output blocked by content filtering policy"
LIMIT = "anthropic-ratelimit-unified-"


def error(kind, message, **more):
    return {"type": "error", "error": {"type": kind, "message": message, **more}}


def in_stream(body, before=b"", name="error"):
    return sse(before + f"event: {name}\ndata: {json.dumps(body)}\n\n".encode())


WAYS = {
    "a 400": lambda body: web.json_response(body, status=400),
    "a 500": lambda body: web.json_response(body, status=500),
    "a 200": lambda body: web.json_response(body),
    "the first event": in_stream,
    "an event before content": lambda body: in_stream(body, start()),
    "an event after content": lambda body: in_stream(body, start() + block()),
    "a last line that is no event": lambda body: sse(start() + json.dumps(body).encode()),
}


def always(way, body):
    async def answer(_):
        return WAYS[way](body)

    return answer


@pytest.mark.parametrize("way", WAYS)
async def test_a_content_filter_ends_one_request_in_its_own_words(tmp_path, way):
    said = error("invalid_request_error", f"{FILTER} \x1b[2J{KEY} {'x' * 5000}")
    async with gateway(tmp_path, always(way, said), waits=True) as rig:
        answers = [await rig.post(ask(stream=True))]
        if answers[0].status == 200:
            answers.append(await rig.post(ask(stream=True)))

    assert (answers[-1].status, len(rig.messages), rig.gateway.trouble) == (409, 1, None)
    reason = rig.events("model_refused")[0]["reason"]
    assert FILTER in reason and KEY not in reason and "\x1b" not in reason and len(reason) < 600
    assert all(FILTER.encode() in one.body and KEY.encode() not in one.body for one in answers)
    assert (rig.budget.spent() == 0) == (len(answers) == 1)


@pytest.mark.parametrize("way", WAYS)
async def test_an_overload_is_that_models_trouble(tmp_path, way):
    said, models = error("overloaded_error", "Busy today"), Models(outage_wait=0.01)
    async with gateway(tmp_path, always(way, said), waits=True, models=models) as rig:
        try:
            assert (await rig.post(ask(stream=True))).status == 503
        except ClientError:
            assert "content" in way or "last line" in way

    assert rig.gateway.trouble[0] == "provider" and "Busy today" in rig.gateway.trouble[1]
    assert {one["model"] for one in rig.events("model_awaited") + rig.events("model_given_up")} == {OPUS}


async def test_a_stream_that_says_the_credit_is_gone_is_not_paid_for_twice(tmp_path):
    said = error("invalid_request_error", "Your credit balance is too low")
    async with gateway(tmp_path, always("an event after content", said), waits=True) as rig:
        with pytest.raises(ClientError):
            await rig.post(ask(stream=True))
        again = await rig.post(ask(stream=True))

    assert again.final and len(rig.messages) == 1 and rig.gateway.trouble[0] == "install"


@pytest.mark.parametrize(
    ("name", "body", "fault"),
    [
        ("validationException", {"message": "Malformed input"}, "request"),
        ("message", {"validationException": {"message": "Malformed input"}}, "request"),
        ("message", {"error": {"message": "Malformed input", "type": "None", "code": "400"}}, "request"),
    ],
)
async def test_an_error_event_in_a_clouds_own_shape_is_understood(tmp_path, name, body, fault):
    async def answer(_):
        return in_stream(body, name=name)

    async with gateway(tmp_path, answer, waits=True) as rig:
        answer = await rig.post(ask(stream=True))

    assert (answer.status, rig.gateway.rejection.fault) == (400, fault) and "Malformed input" in answer.reason


@pytest.mark.parametrize(
    ("status", "body", "verdict", "words"),
    [
        (429, {"message": "Too many tokens, please wait"}, ("busy", OPUS, None), "please wait"),
        (200, {"throttlingException": {"message": "Too many tokens"}}, ("busy", OPUS, None), "rate"),
        (
            200,
            b'\0\0:exception-type\7\0\23throttlingException\r{"message":"Slow"}\1',
            ("busy", OPUS, None),
            "Slow",
        ),
        (403, {"Message": "You don't have access to the model"}, ("install", OPUS, None), "have access"),
        (403, {"message": "The security token is expired"}, ("install", "", None), "credential"),
        (
            200,
            [{"error": {"code": 429, "message": "Quota", "status": "RESOURCE_EXHAUSTED"}}],
            ("busy", OPUS, None),
            "Quota",
        ),
        (
            404,
            {"error": {"code": "DeploymentNotFound", "message": "None here"}},
            ("install", OPUS, None),
            "provider.aliases",
        ),
        (
            400,
            {"error": {"code": "content_filter", "message": "Filtered"}},
            (None, "", "content"),
            "Filtered",
        ),
        (500, {"error": {"message": "litellm.ContextWindowExceededError: big"}}, (None, "", "length"), "big"),
        (500, {"error": {"message": "litellm.BadRequestError: odd"}}, (None, "", "request"), "odd"),
        (400, {"detail": {"error": "Invalid model name passed in"}}, ("install", OPUS, None), OPUS),
        (401, error("invalid_request_error", "Wrong key"), ("install", "", None), "Wrong key"),
        (400, error("invalid_request_error", "prompt is too long"), (None, "", "request"), "too long"),
        (
            400,
            error("x", "Run 'claude update'", details={"error_code": "claude_code_version_too_old"}),
            ("install", OPUS, None),
            "--claude-code latest",
        ),
        (400, {"message": "Unknown beta context-window-2027"}, (None, "", "request"), "beta"),
        (502, b"upstream is away", ("busy", OPUS, None), "upstream is away"),
        (502, b"<html><script>", ("busy", OPUS, None), "(HTTP 502)"),
    ],
)
def test_each_providers_errors_get_their_scope(status, body, verdict, words):
    judged = judge(status, {}, body if isinstance(body, bytes) else json.dumps(body).encode(), "KEY", OPUS)

    assert (judged.trouble, judged.model, judged.fault) == verdict and words in judged.reason


def test_a_pause_lasts_until_each_time_that_the_provider_names():
    def pause(headers):
        return judge(429, headers, b"{}", "KEY", OPUS).pause

    reset = {f"{LIMIT}reset": str(int(time.time()) + 90_000), "retry-after": "5"}

    assert pause(reset) == pytest.approx(90_000, abs=60)
    assert pause({**reset, f"{LIMIT}status": "allowed"}) == 5
    assert pause({"retry-after": formatdate(time.time() + 7200, usegmt=True)}) == pytest.approx(7200, abs=60)
    assert pause({"retry-after": "soon", f"{LIMIT}reset": "nan"}) == 0


async def test_the_host_counts_no_tokens_with_a_subscription(tmp_path):
    long = ask(messages=[{"role": "user", "content": "word " * 100_000}])
    for name, credential in {"key": {}, "subscription": {"api_key": None, "oauth_token": KEY}}.items():
        (tmp_path / name).mkdir()
        async with gateway(tmp_path / name, count=counting(7), usd=0.5, **credential) as rig:
            await rig.post(long)

        assert any("count_tokens" in seen.path for seen in rig.seen) == (name == "key")


async def test_a_new_model_is_priced_only_for_those_who_ask_for_that(tmp_path):
    async with gateway(tmp_path) as rig:
        answer = await rig.post(ask(model="claude-opus-6"))
    prices = load_prices(None, {}, ProviderSettings(price_unknown_models=True))

    assert "price_unknown_models" in answer.reason and "--claude-code latest" in answer.reason
    assert tariff_of(prices, "claude-opus-6").output == 25 and tariff_of(prices, OPUS).output == 20
    assert tariff_of(prices, "claude-other-1") is None
