"""A read-only host serves downloads, and nothing that a run sends reaches it in any other way."""

import ssl
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
import trustme

from runner.policy.egress import winning_rule
from runner.policy.tables import EgressRule
from tests.support.origin import http_origin, live_proxy, pinned, raw_origin

WAYS = pytest.mark.parametrize("way", ["https", "http", "http in a tunnel"])


@pytest.fixture
async def opened(tmp_path):
    """Gives a client that is connected to x.test in one of the WAYS."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    async with AsyncExitStack() as stack:

        async def connect(way, server=None, rules=lambda rule: [rule], directory=None):
            certificate = authority.issue_cert("x.test") if way == "https" else None
            server = stack.enter_context(server or http_origin(directory, certificate))
            listed = rules(pinned("x.test", server, read_only=True))
            proxy = await stack.enter_async_context(live_proxy(tmp_path, listed, lends=True, ca_file=ca_file))
            client = await proxy.client()
            if way != "http":
                await client.connect("x.test:443" if way == "https" else "x.test:80")
            if way == "https":
                trusting = ssl.create_default_context(cadata=proxy.lender.authority.decode())
                await client.writer.start_tls(trusting, server_hostname="x.test")

            def ask(line, more="\r\n", host="x.test"):
                line = line.replace(" /", " http://x.test/") if way == "http" else line
                return client.ask(f"{line} HTTP/1.1\r\nHost: {host}\r\n{more}")

            return SimpleNamespace(ask=ask, server=server, proxy=proxy, client=client)

        yield connect


@WAYS
async def test_downloads_arrive_whole_and_share_one_connection_to_the_index(opened, way, tmp_path):
    files = {"empty": b"", "small": b"a", "large": bytes(range(256)) * 20_000}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    index = await opened(way, directory=tmp_path)

    for name in [*files, *files]:
        assert (await index.ask(f"GET /{name}")).body == files[name]

    assert index.server.connections == 1


@WAYS
@pytest.mark.parametrize(
    ("line", "more", "cause"),
    [
        ("PUT /pkg", "Content-Length: 6\r\n\r\nsecret", "PUT /pkg is neither GET nor HEAD"),
        ("DELETE /pkg", "\r\n", "neither GET nor HEAD"),
        ("PROPFIND /pkg", "\r\n", "neither GET nor HEAD"),
        ("POST /pkg/git-upload-pack", "Content-Length: 6\r\n\r\nsecret", "neither GET nor HEAD"),
        ("GET /pkg", "Content-Length: 6\r\n\r\nsecret", "has a body"),
        ("GET /pkg", "Transfer-Encoding: chunked\r\n\r\n6\r\nsecret\r\n0\r\n\r\n", "has a body"),
        ("GET /pkg", "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n", "the header upgrade"),
        ("GET /pkg", "X-HTTP-Method-Override: PUT\r\n\r\n", "the header x-http-method-override"),
        ("GET /pkg?a=1&%5Fmethod=PUT", "\r\n", "names another method"),
    ],
)
async def test_what_could_write_is_refused_with_its_cause(opened, way, line, more, cause):
    index = await opened(way)

    reply = await index.ask(line, more)

    assert reply.status == 403 and "x.test is read-only" in reply.reason and cause in reply.reason
    assert (index.server.connections, index.proxy.events()[-1]["cause"]) == (0, "read_only")


async def test_another_host_is_refused_and_unknown_headers_stay_behind(opened):
    index = await opened("https")

    assert (await index.ask("GET /", host="upload.test")).status == 403
    await index.ask("GET /", "X-Forwarded-Host: upload.test\r\nX-Data: secret\r\nRange: bytes=0-1\r\n\r\n")

    assert [list(headers) for _, headers in index.server.requests] == [["Host", "Range"]]


async def test_another_protocol_in_the_tunnel_reaches_nothing(opened):
    index = await opened("http in a tunnel")

    index.client.writer.write(b"SSH-2.0-secret\r\n")

    assert await index.client.reader.read() == b""
    assert (index.server.connections, index.proxy.events()[-1]["cause"]) == (0, "read_only")


async def test_a_request_is_sent_again_where_the_index_has_hung_up(opened):
    def once(sock):
        sock.recv(1 << 16)
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    index = await opened("http", raw_origin(once))

    assert [(await index.ask("GET /")).body for _ in range(3)] == [b"ok"] * 3


async def test_git_may_fetch_only_a_repository_that_the_host_has_listed(opened):
    def git(sock):
        kind = b"Content-Type: application/x-git-upload-pack-advertisement"
        while sock.recv(1 << 16):
            sock.sendall(b"HTTP/1.1 200 OK\r\n%s\r\nContent-Length: 0\r\n\r\n" % kind)

    index = await opened("http", raw_origin(git))
    await index.ask("GET /lib.git/info/refs?service=git-upload-pack")

    paths = ("/lib.git/git-upload-pack", "/lib.git/git-receive-pack", "/other.git/git-upload-pack")
    assert [(await index.ask(f"POST {path}")).status for path in paths] == [200, 403, 403]


@WAYS
async def test_another_name_of_an_index_is_redirected_and_never_connected_to(opened, way):
    alias = EgressRule(host="x.test", read_only=True, redirect="https://mirror.test/npm")
    index = await opened(way, rules=lambda _: [alias])

    replies = [await index.ask(f"{method} /@a%2fb/-/b.tgz?c") for method in ("GET", "PUT", "GET")]

    assert [reply.status for reply in replies] == [302, 403, 302]
    assert replies[0].headers[b"location"] == b"https://mirror.test/npm/@a%2fb/-/b.tgz?c"


@pytest.mark.parametrize("port", [443, 80, 8443])
@pytest.mark.parametrize("host", ["index.x.test", "*.x.test"])
def test_no_second_rule_opens_a_read_only_host(host, port):
    rules = [
        EgressRule(host=host, ports=(443, 80, 8443), credential="c", methods=("PUT",)),
        EgressRule(host="index.x.test", ports=(443,), read_only=True),
    ]

    rule = winning_rule(rules, "index.x.test", port)

    assert (rule.read_only, rule.methods) == (True, ())


def test_a_name_that_is_pinned_to_another_server_stays_open_there():
    index = EgressRule(host="host.internal", ports=(8081,), to="127.0.0.1:8081", read_only=True)
    database = EgressRule(host="host.internal", ports=(5432,), to="127.0.0.1:5432")

    assert winning_rule([index, database], "host.internal", 5432) is database
