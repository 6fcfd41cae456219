import asyncio
import os
import random
import socket
import ssl

import pytest
import trustme

from runner.policy.tables import EgressRule
from runner.wall.egress.proxy import ProxyLimits
from runner.wall.egress.tls_hello import ACCESS_DENIED
from tests.support.origin import (
    Names,
    client_hello,
    echo,
    http_origin,
    in_records,
    live_proxy,
    pinned,
    raw_origin,
)

POST = "POST http://x.test/ HTTP/1.1\r\nHost: x.test\r\n"


@pytest.fixture
def origin():
    with http_origin() as server:
        yield server


@pytest.fixture
async def proxy(tmp_path, origin):
    with raw_origin(echo) as echoing:
        async with live_proxy(tmp_path, [pinned("x.test", origin), pinned("echo.test", echoing)]) as live:
            yield live


@pytest.fixture
async def client(proxy):
    return await proxy.client()


async def test_an_allowed_request_is_recorded_with_its_rule_and_address(proxy, client):
    assert (await client.get("http://X.Test./a?b")).body == b"hello"
    assert proxy.events() == [
        {
            "run": "r1",
            "host": "x.test",
            "port": 80,
            "allowed": True,
            "rule": "policy.toml:3",
            "reason": 'x.test:80 is allowed by "x.test".',
            "address": "127.0.0.1",
            "cause": None,
        }
    ]


async def test_a_refusal_names_the_host_the_near_miss_and_the_line_to_add(proxy, client):
    reply = await client.connect("www.x.test:443")
    assert reply.status == 403
    assert reply.body.decode() == reply.reason + "\n"
    assert 'The nearest rule, "x.test"' in reply.reason
    assert reply.reason.endswith('add to egress in the policy: "www.x.test"')
    assert [(e["host"], e["allowed"], e["rule"]) for e in proxy.events()] == [("www.x.test", False, None)]


async def test_each_request_on_a_kept_alive_connection_is_judged(origin, client):
    urls = ["http://x.test/1", "http://other.test/2", "http://x.test:81/3", "http://x.test?4"]
    assert [(await client.get(url)).status for url in urls] == [200, 403, 403, 200]
    assert [path for path, _ in origin.requests] == ["/1", "/?4"]


async def test_hop_by_hop_headers_do_not_reach_the_origin_and_host_is_the_judged_one(origin, client):
    hops = "Proxy-Authorization: Basic eA==\r\nProxy-Connection: a\r\nKeep-Alive: 1\r\nTE: trailers\r\n"
    await client.get(
        "http://x.test/", hops + "Upgrade: h2c\r\nConnection: X-Hop, Host\r\nX-Hop: 1\r\nX-End: 2\r\n"
    )
    assert origin.requests[0][1].items() == [("Host", "x.test"), ("X-End", "2"), ("Connection", "close")]


@pytest.mark.parametrize(
    "rest",
    [
        "Content-Length: 5\r\n\r\nabcde",
        "Connection: Content-Length\r\nContent-Length: 5\r\n\r\nabcde",
        "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n3\r\ncde\r\n0\r\nHost: other.test\r\n\r\n",
    ],
)
async def test_a_body_arrives_whole(client, rest):
    assert (await client.ask(POST + rest)).body == b"abcde"


async def test_a_client_that_expects_100_continue_gets_it(client):
    assert (await client.ask(POST + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")).status == 100
    assert (await client.ask("ok")).body == b"ok"


async def test_the_body_of_a_refused_request_is_not_read_as_a_request(origin, client):
    inner = "GET http://x.test/ HTTP/1.1\r\nHost: x.test\r\n\r\n"
    reply = await client.ask(POST.replace("x.", "y.") + f"Content-Length: {len(inner)}\r\n\r\n{inner}")
    assert (reply.status, await client.reader.read(), origin.connections) == (403, b"", 0)


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        ("GET / HTTP/1.1\r\nHost: x.test\r\n\r\n", 400),
        ("GET https://x.test/ HTTP/1.0\r\n\r\n", 400),
        ("GET http://x.test@other.test/ HTTP/1.0\r\n\r\n", 400),
        ("GET http://other.test\\.x.test/ HTTP/1.0\r\n\r\n", 400),
        ("CONNECT x.test HTTP/1.0\r\n\r\n", 400),
        ("CONNECT x.test:443 HTTP/1.0\r\nContent-Length: 1\r\n\r\na", 400),
        ("TRACE http://x.test/ HTTP/1.0\r\n\r\n", 405),
        (POST + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (POST + "Host: other.test\r\n\r\n", 400),
        ("\x16\x03\x01\x02", 400),
        pytest.param(POST + "A: " + "a" * 70_000 + "\r\n\r\n", 431, id="large head"),
        pytest.param(POST + "A: " + "a" * 700_000, 431, id="endless head"),
    ],
)
async def test_a_bad_request_is_refused_before_any_connection(origin, client, request_text, status):
    reply = await client.ask(request_text)
    assert (reply.status, origin.connections) == (status, 0)
    assert reply.reason.startswith("covey: ")


async def test_a_malformed_body_is_the_clients_fault(client):
    assert (await client.ask(POST + "Transfer-Encoding: chunked\r\n\r\nzz\r\n")).status == 400


async def test_a_name_is_resolved_once_and_that_address_is_dialled(tmp_path, origin):
    names = Names({"x.test": ["127.0.0.1"]})
    rule = EgressRule(host="x.test", ports=(origin.port,), private=True)
    async with live_proxy(tmp_path, [rule], names) as proxy:
        client = await proxy.client()
        assert (await client.get(f"http://x.test:{origin.port}/")).body == b"hello"
        assert (await client.get("http://unlisted.test/")).status == 403
    assert names.asked == ["x.test"]


async def test_a_name_that_resolves_to_loopback_is_not_dialled(tmp_path, origin):
    rule = EgressRule(host="x.test", ports=(origin.port,))
    async with live_proxy(tmp_path, [rule], Names({"x.test": ["127.0.0.1"]})) as proxy:
        reply = await (await proxy.client()).connect(f"x.test:{origin.port}")
    assert (reply.status, origin.connections) == (403, 0)
    assert "127.0.0.0/8" in reply.reason
    assert "private = true" in reply.reason


async def test_a_listener_that_the_service_opens_in_mid_run_is_out_of_reach(tmp_path, origin, client):
    assert (await client.get("http://x.test/")).status == 200
    (tmp_path / "state/listeners").mkdir()
    (tmp_path / "state/listeners" / str(origin.port)).touch()
    reply = await client.get("http://x.test/")
    assert (reply.status, origin.connections) == (403, 1)
    assert "covey serve" in reply.reason


async def test_an_origin_that_cannot_be_reached_is_a_502_with_the_cause(tmp_path):
    with socket.socket() as closed, raw_origin(lambda sock: sock.sendall(b"nonsense\r\n\r\n")) as odd:
        closed.bind(("127.0.0.1", 0))
        down = EgressRule(host="down.test", to=f"127.0.0.1:{closed.getsockname()[1]}")
        async with live_proxy(
            tmp_path, [down, EgressRule(host="gone.test"), pinned("odd.test", odd)]
        ) as proxy:
            for host, cause in [("down", "refused"), ("gone", "no address"), ("odd", "no valid HTTP")]:
                reply = await (await proxy.client()).get(f"http://{host}.test/")
                assert reply.status == 502
                assert cause in reply.reason
    assert [event["allowed"] for event in proxy.events()] == [True] * 3


def answering(answer):
    """An origin that says this whatever it is asked."""
    return raw_origin(lambda sock: (sock.recv(1000), sock.sendall(answer)))


@pytest.mark.parametrize(
    "rest", [b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", b"Content-Length: 3\r\n\r\nab"]
)
async def test_an_answer_that_is_cut_off_is_not_passed_off_as_whole(tmp_path, rest):
    with answering(b"HTTP/1.1 200 OK\r\n" + rest) as origin:
        async with live_proxy(tmp_path, [pinned("x.test", origin)]) as proxy:
            client = await proxy.client()
            client.writer.write(b"GET http://x.test/ HTTP/1.1\r\nHost: x.test\r\n\r\n")
            assert (await client.reader.read()).endswith(rest)


@pytest.mark.parametrize(
    ("method", "status", "size"),
    [("GET", 200, 5), ("GET", 200, 5_000_000), ("HEAD", 200, 5), ("GET", 304, 5)],
)
async def test_an_answer_ends_where_its_framing_says_and_the_connection_goes_on(
    tmp_path, method, status, size
):
    body = random.Random(1).randbytes(size)
    with answering(b"HTTP/1.1 %d A\r\nContent-Length: %d\r\n\r\n%sextra" % (status, size, body)) as origin:
        async with live_proxy(tmp_path, [pinned("x.test", origin)]) as proxy:
            client = await proxy.client()
            for _ in range(2):
                client.writer.write(f"{method} http://x.test/ HTTP/1.1\r\nHost: x.test\r\n\r\n".encode())
                reply = await client.reply(method)
                assert reply.status == status
                assert reply.body == (body if (method, status) == ("GET", 200) else b"")


async def test_nothing_is_sent_where_the_decision_cannot_be_recorded(proxy, origin, client):
    proxy.log.path.mkdir()
    client.writer.write(b"GET http://x.test/ HTTP/1.0\r\n\r\n")
    assert (await client.reader.read(), origin.requests) == (b"", [])
    proxy.log.path.rmdir()


async def test_a_tunnel_carries_megabytes_both_ways_and_a_half_close(client):
    data = b"x" + random.Random(1).randbytes(8 << 20)
    await client.connect("echo.test:443", early=data[:10])
    client.writer.write(data[10:])
    client.writer.write_eof()
    assert await client.reader.read() == data


async def test_a_server_that_speaks_first_is_heard(tmp_path):
    with raw_origin(lambda sock: (sock.sendall(b"SSH-2.0-a\r\n"), echo(sock))) as origin:
        async with live_proxy(tmp_path, [pinned("x.test", origin, ports=(22,))]) as proxy:
            client = await proxy.client()
            await client.connect("x.test:22")
            assert await client.reader.readline() == b"SSH-2.0-a\r\n"
            client.writer.write(b"SSH-2.0-b\r\n")
            assert await client.reader.readline() == b"SSH-2.0-b\r\n"


async def test_tls_passes_untouched(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    with http_origin(certificate=authority.issue_cert("x.test")) as origin:
        async with live_proxy(tmp_path, [pinned("x.test", origin)]) as proxy:
            client = await proxy.client()
            await client.connect("x.test:443")
            await client.writer.start_tls(context, server_hostname="x.test")
            assert (await client.get("/")).body == b"hello"


@pytest.mark.parametrize("record_size", [1, 50, 16384])
@pytest.mark.parametrize(("name", "passes"), [("ECHO.test", True), (None, True), ("x.test", False)])
async def test_a_tls_hello_for_another_server_is_refused(proxy, client, name, passes, record_size):
    hello = in_records(client_hello(name), record_size)
    await client.connect("echo.test:443", early=hello[:1])
    client.writer.write(hello[1:])
    client.writer.write_eof()
    assert await client.reader.read() == (hello if passes else ACCESS_DENIED)
    assert [event["cause"] for event in proxy.events()] == ([None] if passes else [None, "server_name"])


@pytest.mark.parametrize(("prefix", "end"), [(bytes([21, 3, 1, 0, 2, 1, 90]), None), (b"", -1)])
async def test_a_hello_that_cannot_be_read_is_refused(client, prefix, end):
    await client.connect("echo.test:443", early=prefix + client_hello("echo.test")[:end])
    client.writer.write_eof()
    assert await client.reader.read() == ACCESS_DENIED


async def test_connections_past_the_limit_get_a_503_until_one_closes(tmp_path, origin):
    async with live_proxy(tmp_path, [pinned("x.test", origin)], limits=ProxyLimits(connections=2)) as proxy:
        first, second, third = [await proxy.client() for _ in range(3)]
        assert (await third.get("http://x.test/")).status == 503
        assert (await second.get("http://x.test/")).status == 200
        for client in (first, third):
            client.writer.write_eof()
            await client.reader.read()
        while (await (client := await proxy.client()).get("http://x.test/")).status != 200:
            client.writer.close()
            await asyncio.sleep(0.05)


async def test_a_head_that_trickles_in_is_cut_off(tmp_path):
    async with live_proxy(tmp_path, [], limits=ProxyLimits(head_timeout=0.3)) as proxy:
        client = await proxy.client()
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                client.writer.write(b"G")
                await client.writer.drain()
                await asyncio.sleep(0.02)


async def test_a_quiet_tunnel_is_closed(tmp_path):
    with raw_origin(echo) as origin:
        limits = ProxyLimits(idle_timeout=2)
        async with live_proxy(tmp_path, [pinned("x.test", origin)], limits=limits) as proxy:
            client = await proxy.client()
            assert (await client.connect("x.test:443")).status == 200
            assert await asyncio.wait_for(client.reader.read(), 30) == b""


async def test_leaving_closes_every_connection_and_descriptor(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        rule = EgressRule(host="x.test", to=f"127.0.0.1:{deaf.getsockname()[1]}")
        descriptors, tasks = set(os.listdir("/proc/self/fd")), asyncio.all_tasks()
        async with live_proxy(tmp_path, [rule]) as proxy:
            _idle, quiet, stuck = [await proxy.client() for _ in range(3)]
            await quiet.connect("x.test:443")
            await stuck.connect("x.test:443", early=b"x" * (16 << 20))
            await asyncio.sleep(0.2)
        assert asyncio.all_tasks() == tasks
        stuck.writer.transport.abort()
        await asyncio.sleep(0)
        assert len(os.listdir("/proc/self/fd")) <= len(descriptors)
