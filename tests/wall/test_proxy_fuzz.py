"""Seeded noise against a live proxy whose only rule leads to a server on loopback."""

import asyncio
import gc
import tempfile
from contextlib import suppress
from pathlib import Path

import h11
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.origin import Names, live_proxy, pinned, raw_origin

pytestmark = pytest.mark.slow


def one_of(*choices):
    return st.sampled_from([choice.encode("latin-1") for choice in choices])


def joined(*parts):
    return st.tuples(*(st.just(part) if isinstance(part, bytes) else part for part in parts)).map(b"".join)


hosts = one_of(*["x.test", "X.test.:80"] * 5, "y.test", "x.test:81", "x.test@y.test", "[x", "", "\xfc.test")
headers = one_of(
    "Content-Length: 3",
    "Content-Length: -1",
    "Transfer-Encoding: chunked",
    "Transfer-Encoding: gzip",
    "Connection: host, transfer-encoding, content-length",
    "Connection: close",
    "Expect: 100-continue",
    "Upgrade: websocket",
    "Proxy-Authorization: a",
    "A: b\r\n Host: y.test",
    "A: b\rHost: y.test",
).map(lambda line: line + b"\r\n")
requests = joined(
    one_of("GET", "POST", "HEAD", "OPTIONS", "connect"),
    b" http://",
    hosts,
    one_of("/", "", "?a", "#@y.test", "//y.test/"),
    one_of(" HTTP/1.1\r\n", " HTTP/1.1\n", " HTTP/1.0\r\n"),
    b"Host: y.test\r\n",
    st.lists(headers, max_size=3).map(b"".join),
    b"\r\n",
    one_of("", "", "abc", "3\r\nabc\r\n0\r\n\r\n", "0\r\nHost: y.test\r\n\r\n"),
)
refused_tunnels = joined(b"CONNECT ", one_of("y.test:443", "x.test:81", ":", "x.test"), b" HTTP/1.0\r\n\r\n")
conversations = st.lists(requests | refused_tunnels | st.binary(max_size=20), min_size=1, max_size=3)


async def send(data, origin):
    crashes, names = [], Names()
    asyncio.get_running_loop().set_exception_handler(lambda _, context: crashes.append(context))
    with tempfile.TemporaryDirectory() as directory:
        async with live_proxy(Path(directory), [pinned("x.test", origin)], names) as proxy:
            client = await proxy.client()
            client.writer.write(data)
            client.writer.write_eof()
            answer = await asyncio.wait_for(client.reader.read(), 30)
        gc.collect(1)
        assert (crashes, names.asked) == ([], [])
        assert {(event["host"], event["port"]) for event in proxy.events() if event["allowed"]} <= {
            ("x.test", 80)
        }
    return answer


def test_whatever_is_sent_the_origin_sees_only_clean_requests_for_the_judged_host():
    seen, faults = [], []

    def strict_origin(sock):
        http = h11.Connection(h11.SERVER)
        with suppress(h11.RemoteProtocolError):
            while not isinstance(event := http.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
                if event is h11.NEED_DATA:
                    http.receive_data(sock.recv(1 << 16))
                elif isinstance(event, h11.Request):
                    seen.append(event)
            faults.extend([*getattr(event, "headers", ()), *http.trailing_data[0]])
            sock.sendall(b"HTTP/1.1 200 OK\r\n\r\nok")

    @settings(derandomize=True, deadline=None, max_examples=300, database=None)
    @given(conversations, st.dictionaries(st.integers(0, 150), st.integers(0, 255), max_size=1))
    def converse(parts, damage):
        data = bytes(damage.get(index, byte) for index, byte in enumerate(b"".join(parts)))
        answer = asyncio.run(send(data, origin))
        assert answer == b"" or answer.startswith(b"HTTP/1.1 ")

    with raw_origin(strict_origin) as origin:
        converse()
    assert len(seen) > 20
    assert faults == []
    for request in seen:
        assert request.target.startswith(b"/")
        assert dict(request.headers)[b"host"] == b"x.test"
        assert not {b"proxy-authorization", b"upgrade"} & set(dict(request.headers))
