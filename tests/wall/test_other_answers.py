"""A firewall, a gateway that echoes headers, and another model than was asked for."""

import json

import pytest
from aiohttp import web

from runner.config.provider import ProviderSettings
from runner.policy.tables import Models
from tests.support.gateway import KEY, OPUS, ask, block, event, finish, gateway, sse

HAIKU = "claude-haiku-4-5"
USAGE = {"input_tokens": 1000, "output_tokens": 100}
PAGE = "<html><style>p {}</style><p>Blocked by rule LFI&#95;BODY {}</p><a>Usage policy</a></html>"


def page(status):
    text = PAGE.replace("{}</p>", KEY.replace("+", "&#43;") + "</p>")
    return web.Response(status=status, text=text, content_type="text/html")


REFUSALS = {
    "a 403 page": lambda: page(403),
    "a 405 page": lambda: page(405),
    "a 200 page": lambda: page(200),
    "plain words": lambda: web.Response(status=403, text="Blocked by rule LFI_BODY"),
    "JSON": lambda: web.json_response({"message": "No model for rule LFI_BODY"}, status=403),
}


@pytest.mark.parametrize("way", REFUSALS)
@pytest.mark.parametrize("meets_all", [False, True])
async def test_a_refusal_is_everyones_only_if_another_request_meets_it(tmp_path, way, meets_all):
    async def answer(request):
        is_refused = meets_all or b"Hi" in await request.read()
        return REFUSALS[way]() if is_refused else web.json_response({"usage": USAGE})

    async with gateway(tmp_path, answer, waits=True) as rig:
        refused = await rig.post()

    assert "rule LFI_BODY" in refused.reason and KEY[:12] not in refused.reason and "{}" not in refused.reason
    assert (refused.status, bool(rig.gateway.trouble)) == ((403, True) if meets_all else (409, False))
    assert rig.budget.spent() == (0 if meets_all else 0.006)


async def test_a_firewalls_page_is_one_tasks_alone_without_a_request_with_a_subscription(tmp_path):
    async def answer(_):
        return page(403)

    async with gateway(tmp_path, answer, waits=True, api_key=None, oauth_token=KEY) as rig:
        assert "LFI_BODY" in (await rig.post()).reason

    assert (rig.gateway.trouble, len(rig.seen)) == (None, 1)


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("value", ['{"api_key":"hunter22"}', "Bearer hunter22", "a=1;b=hunter22", "hunter22"])
async def test_no_error_echoes_a_headers_value_or_a_part_of_it(tmp_path, status, value):
    async def answer(request):
        said = f"Bad call: {dict(request.headers)} with hunter22"
        return web.json_response({"type": "error", "error": {"code": 400, "message": said}}, status=status)

    async with gateway(tmp_path, answer, provider={"headers": {"x-gate": value}}) as rig:
        refused = await rig.post()

    assert b"Bad call" in refused.body and b"hunter22" not in refused.body


async def test_a_reply_keeps_a_headers_plain_words_and_loses_the_key_in_it(tmp_path):
    headers = {"x-project": "the-shops-own-backend", "x-config": json.dumps({"api_key": "z" * 20})}

    async def answer(_):
        return web.json_response({"content": f"the-shops-own-backend {'z' * 20}", "usage": USAGE})

    async with gateway(tmp_path, answer, provider={"headers": headers}) as rig:
        assert b"the-shops-own-backend [redacted]" in (await rig.post()).body
    assert set(ProviderSettings(headers=headers).secrets()) == {"z" * 20}


def answered_by(model, streams=True):
    async def answer(_):
        message = {"model": model, "usage": USAGE}
        stream = event("message_start", message=message) + block() + finish()
        return sse(stream) if streams else web.json_response(message)

    return answer


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize(
    ("asked", "answered", "named", "usd"),
    [
        (HAIKU, OPUS, OPUS, 0.006),
        (OPUS, HAIKU, HAIKU, 0.006),
        (HAIKU, f"{HAIKU}-20251001", HAIKU, 0.0015),
        (HAIKU, "no-price", HAIKU, 0.0015),
    ],
)
async def test_the_model_that_answers_is_named_at_the_dearer_price(
    tmp_path, streams, asked, answered, named, usd
):
    async with gateway(tmp_path, answered_by(answered, streams)) as rig:
        await rig.post(ask(model=asked, stream=streams))

    assert [(one["model"], one["usd"]) for one in rig.events("spend_settled")] == [(named, usd)]
    assert len(rig.gateway.notices) == (named != asked)


async def test_after_a_dearer_model_has_answered_its_price_is_reserved(tmp_path):
    async with gateway(tmp_path, answered_by(OPUS)) as rig:
        for model in (HAIKU, HAIKU, OPUS):
            await rig.post(ask(model=model))

    first, second, dear = (one["usd"] for one in rig.events("spend_reserved"))
    assert first < second == pytest.approx(dear, rel=0.01)


async def test_the_first_model_that_the_policy_refused_is_the_one_that_is_named(tmp_path):
    async with gateway(tmp_path, waits=True, models=Models(allow=(HAIKU,))) as rig:
        await rig.post()
        await rig.post(ask(model="claude-opus-5"))
        assert OPUS in rig.gateway.rejection.reason
        await rig.post(ask(model=HAIKU))

    (notice,) = rig.gateway.notices
    assert f"went on with {HAIKU}" in notice and OPUS in notice
