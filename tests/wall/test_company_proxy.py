from base64 import b64encode

import pytest

from runner.policy.tables import EgressRule
from runner.wall.egress.tls_hello import ACCESS_DENIED
from tests.support.origin import client_hello, company_proxy, echo, http_origin, live_proxy, raw_origin

TOKEN = b64encode(b"ann:p@ss").decode()
RULES = [EgressRule(host="x.test"), EgressRule(host="down.test")]


@pytest.fixture
def company():
    with (
        http_origin() as plain,
        raw_origin(lambda sock: (sock.sendall(b"hi\n"), echo(sock))) as echoing,
        company_proxy({"x.test:80": plain.port, "x.test:443": echoing.port}, TOKEN) as server,
    ):
        yield server


@pytest.fixture
async def proxy(tmp_path, company):
    async with live_proxy(tmp_path, RULES, proxy=f"http://ann:p%40ss@127.0.0.1:{company.port}/") as live:
        yield live


async def test_plain_http_is_chained_with_the_hosts_credentials_in_place_of_the_runs(proxy, company):
    reply = await (await proxy.client()).get("http://x.test/a", "Proxy-Authorization: Basic eA==\r\n")
    assert reply.body == b"hello"
    assert company.requests[0].startswith("GET http://x.test/a ")
    assert "eA==" not in company.requests[0]


async def test_a_tunnel_is_chained_and_its_hello_still_checked(proxy):
    for name in ("x.test", "y.test"):
        client, hello = await proxy.client(), client_hello(name)
        assert (await client.connect("x.test:443")).status == 200
        assert await client.reader.readline() == b"hi\n"
        client.writer.write(hello)
        expected = hello if name == "x.test" else ACCESS_DENIED
        assert await client.reader.readexactly(len(expected)) == expected


async def test_the_policy_decides_first(proxy, company):
    assert (await (await proxy.client()).connect("y.test:443")).status == 403
    assert company.connections == 0


async def test_an_error_page_that_quotes_the_credentials_stays_on_the_host(proxy):
    plain = await (await proxy.client()).get("http://down.test/")
    tunnel = await (await proxy.client()).connect("down.test:443")
    assert all("company proxy answered 503" in reply.reason for reply in (plain, tunnel))
    assert TOKEN not in repr((plain, tunnel, proxy.events()))


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("ann:secret@127.0.0.1:{port}", "Check the user and password"),
        ("https://ann:secret@127.0.0.1:{port}", "must have the form"),
    ],
)
async def test_a_wrong_setting_is_named_but_not_quoted(tmp_path, company, url, words):
    async with live_proxy(tmp_path, RULES, proxy=url.format(port=company.port)) as proxy:
        replies = [await (await proxy.client()).get("http://x.test/")]
        replies.append(await (await proxy.client()).connect("x.test:443"))
    assert all(reply.status == 502 and words in reply.reason for reply in replies)
    assert "secret" not in repr((replies, proxy.events()))
