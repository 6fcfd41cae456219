"""What passes the gateway, in each direction."""

import asyncio
import base64
import json
import socket
from http.server import BaseHTTPRequestHandler

import pytest
import trustme
from aiohttp import web

from runner.policy.tables import Models, Price
from runner.wall.model import gateway as gateway_module
from tests.support.gateway import KEY, STREAM, ask, block, event, finish, gateway, open_stream, sse, start
from tests.support.origin import company_proxy, serving


@pytest.mark.parametrize(
    ("kind", "header", "value"),
    [
        ("api_key", "x-api-key", KEY),
        *[(kind, "authorization", f"Bearer {KEY}") for kind in ("auth_token", "oauth_token")],
    ],
)
async def test_the_hosts_credential_replaces_all_that_the_container_sent(tmp_path, kind, header, value):
    smuggled = [
        "x-api-key",
        "Authorization",
        "Cookie",
        "Proxy-Authorization",
        "anthropic-workspace-id",
        "Host",
    ]
    headers = dict.fromkeys(smuggled, "theirs") | {"anthropic-beta": "some-beta"}
    async with gateway(tmp_path, prefix="/llm/", **{"api_key": None, kind: KEY}) as rig:
        answer = await rig.post(path="/v1/messages?beta=true&key=theirs", headers=headers)
    (seen,) = rig.seen
    assert (answer.body, seen.path, seen.body) == (STREAM, "/llm/v1/messages?beta=true", ask())
    assert seen.headers[header] == value
    assert "theirs" not in str(seen.headers)
    assert seen.headers["anthropic-beta"] == "some-beta"


async def test_only_two_paths_are_served(tmp_path):
    others = ["/v1/messages/batches", "/v1/files", "/v1/messages/", "/v1/messages%2F..%2Ffiles", "/"]
    async with gateway(tmp_path) as rig:
        answers = [await rig.post(path=path) for path in others] + [await rig.post(method="GET")]
    assert {(answer.status, answer.final) for answer in answers} == {(404, True)}
    assert rig.seen == []


async def test_counting_tokens_is_free_and_screened_too(tmp_path):
    async def count(_):
        return web.json_response({"input_tokens": 9})

    async with gateway(tmp_path, count=count, usd=0) as rig:
        counted = await rig.post(path="/v1/messages/count_tokens")
        refused = await rig.post(ask(mcp_servers=[{}]), path="/v1/messages/count_tokens")
    assert (json.loads(counted.body), refused.status, len(rig.seen)) == ({"input_tokens": 9}, 403, 1)
    assert (rig.budget.spent(), rig.gateway.refusal) == (0, None)


async def test_each_event_reaches_the_caller_before_the_next_is_written(tmp_path):
    received = asyncio.Event()

    async def answer(request):
        stream = await open_stream(request, start())
        await received.wait()
        await stream.write(finish())
        return stream

    async with gateway(tmp_path, answer) as rig, rig.client.post("/v1/messages", json=ask()) as reply:
        assert await reply.content.readexactly(len(start())) == start()
        received.set()
        assert await reply.content.read() == finish()


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_credential_that_the_upstream_echoes_never_reaches_the_container(tmp_path, streamed):
    async def answer(request):
        key = request.headers["x-api-key"]
        if not streamed:
            text = f"Bad key {key} " + key.replace("/", "\\/")
            return web.Response(status=401, text=text, headers={"request-id": key, "x-echo": key})
        error = event("error", error={"message": key})
        stream = await open_stream(request, error[:-15])
        await asyncio.sleep(0.05)
        await stream.write(error[-15:])
        return stream

    async with gateway(tmp_path, answer) as rig:
        answer = await rig.post()
    assert b"[redacted]" in answer.body
    assert KEY[:20] not in f"{answer.body} {answer.headers} {rig.log.path.read_text()}"
    assert streamed or answer.final


async def test_a_local_servers_plain_word_of_a_key_stays_in_the_models_text(tmp_path):
    stream = start() + block() + event("content_block_delta", delta={"text": "ollama"}) + finish()

    async def answer(_):
        return sse(stream)

    async with gateway(tmp_path, answer, api_key="ollama") as rig:
        assert (await rig.post()).body == stream


async def test_a_redirect_is_neither_followed_nor_passed_on(tmp_path):
    async def answer(_):
        return web.Response(status=307, headers={"location": "/elsewhere"})

    async with gateway(tmp_path, answer) as rig:
        answer = await rig.post()
    assert (answer.status, answer.final, len(rig.seen), rig.budget.spent()) == (502, True, 1, 0)


@pytest.mark.parametrize(
    ("settings", "body", "words"),
    [
        ({"api_key": None}, ask(), "No model credential"),
        ({"prices": "/nonexistent/prices.toml"}, ask(), "Cannot read /nonexistent/prices.toml"),
        ({"ca_file": "/nonexistent/ca.pem"}, ask(), "ca_file"),
        ({}, ask(model="home-made"), "has no price"),
        ({}, ask(model="claude-haiku-4-5", speed="fast"), "Fast mode"),
    ],
)
async def test_what_cannot_be_served_is_refused_for_good_with_its_reason(tmp_path, settings, body, words):
    async with gateway(tmp_path, **settings) as rig:
        answer = await rig.post(body)
    assert (answer.status, answer.final, rig.seen, rig.gateway.exhausted) == (403, True, [], False)
    assert words in answer.reason
    assert rig.gateway.refusal == answer.reason
    assert rig.events("model_refused") == [{"run": "r1", "reason": answer.reason}]


async def test_the_policy_can_price_a_model(tmp_path):
    async with gateway(tmp_path, models=Models(prices={"home-made": Price(input=1, output=0)}), usd=1) as rig:
        await rig.post(ask(model="home-made"))
    assert rig.budget.spent() == 0.001


async def test_a_flood_of_refusals_does_not_flood_the_log(tmp_path):
    async with gateway(tmp_path) as rig:
        for _ in range(120):
            await rig.post(b"{")
        assert (await rig.post()).status == 200
    logged = rig.events("model_refused")
    assert len(logged) == 100
    assert "Further refusals" in logged[-1]["reason"]
    assert rig.gateway.refusal is None


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_large_requests_pass_up_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(gateway_module, "MAX_BODY", 2 << 20)
    async with gateway(tmp_path) as rig:
        answers = await asyncio.gather(*(rig.post(ask(system="x" * 1_100_000)) for _ in range(6)))
        assert [answer.status for answer in answers] == [200] * 6
        assert (await rig.post(ask(system="x" * 2_200_000))).status == 413


async def test_an_upstream_that_is_not_there_costs_nothing(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with gateway(tmp_path, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}") as rig:
            answer = await rig.post()
    assert (answer.status, answer.final, rig.budget.spent()) == (502, False, 0)
    assert "Connection refused" in answer.reason


class TlsModel(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(self.headers)
        self.rfile.read(int(self.headers["content-length"]))
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n" % len(
            STREAM
        )
        self.wfile.write(head + STREAM)


@pytest.mark.parametrize(
    ("password", "trusted", "words"),
    [("hush", True, None), ("hush", False, "TLS"), ("wrong", True, "HTTP 407")],
)
async def test_the_upstream_is_reached_through_a_company_proxy_and_ca(tmp_path, password, trusted, words):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    with (
        serving(TlsModel, ca.issue_cert("model.test")) as origin,
        company_proxy({"model.test:443": origin.port}, base64.b64encode(b"me:hush").decode()) as proxy,
    ):
        async with gateway(
            tmp_path,
            base_url="https://model.test",
            proxy=f"http://me:{password}@127.0.0.1:{proxy.port}",
            ca_file=tmp_path / "ca.pem" if trusted else None,
        ) as rig:
            answer = await rig.post()
    assert KEY not in str(proxy.requests)
    if words:
        assert words in answer.reason
        assert password not in answer.reason
        assert (origin.requests, rig.budget.spent()) == ([], 0)
    else:
        assert (answer.body, origin.requests[0]["x-api-key"]) == (STREAM, KEY)
