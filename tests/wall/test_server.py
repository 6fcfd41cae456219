import asyncio
import gzip
from contextlib import asynccontextmanager
from functools import partial

import pytest
from aiohttp import web

from runner.wall import http_server, listeners
from runner.wall.http_server import serve_http
from tests.support.clock import skipping_until_done
from tests.support.gateway import unix_listener, until

GET = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"


async def size_of_body(request):
    return web.Response(text=f"<{len(await request.read())}>")


@asynccontextmanager
async def serving(handler=size_of_body):
    """Yields a function that connects, sends some bytes, and returns the connection."""
    listener, writers = unix_listener(), []
    address = listener.getsockname()

    async def send(data):
        reader, writer = await asyncio.open_unix_connection(address)
        writers.append(writer)
        writer.write(data)
        return reader, writer

    try:
        async with listeners.serving((partial(serve_http, handler=handler, max_body=2000), listener)):
            yield send
    finally:
        for writer in writers:
            writer.close()


def post(headers, body=b""):
    return b"POST / HTTP/1.1\r\nHost: x\r\n%b\r\n\r\n%b" % (headers, body)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (post(b"Content-Length: 2001"), b"413"),
        (post(b"Transfer-Encoding: chunked", b"7d1\r\n" + b"x" * 2001), b"413"),
        (post(b"X: " + b"x" * 9000), b"400"),
        (post(b"\r\n".join(b"X%d: x" % number for number in range(70))), b"400"),
        (b"\x1b[2J nonsense\r\n\r\n", b"400"),
    ],
    ids=["declared body", "chunked body", "long header", "many headers", "not HTTP"],
)
async def test_input_past_a_limit_is_refused_without_waiting_for_the_rest(sent, status, caplog):
    async with serving() as send:
        reader, _ = await send(sent)
        assert status in await reader.readline()
    assert not caplog.records


async def test_a_compressed_body_is_never_unpacked():
    bomb = gzip.compress(bytes(1_000_000))
    async with serving() as send:
        reader, _ = await send(post(b"Content-Encoding: gzip\r\nContent-Length: %d" % len(bomb), bomb))
        assert (await reader.readuntil(b">")).endswith(b"<%d>" % len(bomb))


async def test_a_caller_that_expects_100_continue_gets_it():
    async with serving() as send:
        reader, writer = await send(post(b"Expect: 100-continue\r\nContent-Length: 2"))
        assert b"100" in await reader.readline()
        writer.write(b"hi")
        assert (await reader.readuntil(b">")).endswith(b"<2>")


async def test_connections_past_the_limit_are_turned_away_until_one_ends(monkeypatch):
    monkeypatch.setattr(http_server, "MAX_CONNECTIONS", 2)
    async with serving() as send:
        for _ in range(2):
            reader, writer = await send(GET)
            await reader.readuntil(b">")
        assert b"503" in await (await send(b""))[0].readline()
        writer.write_eof()
        await reader.read()
        assert b"200" in await (await send(GET))[0].readline()


async def test_idle_callers_are_dropped_while_a_working_handler_is_not():
    begun, done = asyncio.Queue(), asyncio.Event()

    async def work(request):
        begun.put_nowait(request.method)
        await request.read()
        await done.wait()
        return web.Response()

    async with serving(work) as send:
        (working, _), (no_body, _) = await send(GET), await send(post(b"Content-Length: 5"))
        assert {await begun.get(), await begun.get()} == {"GET", "POST"}
        no_head, _ = await send(b"GET / HT")
        assert await skipping_until_done(no_head.read(), http_server.IDLE_SECONDS) == b""
        assert b"408" in await skipping_until_done(no_body.readline(), http_server.IDLE_SECONDS)
        done.set()
        assert b"200" in await working.readline()


@pytest.mark.parametrize("caller_leaves", [True, False])
async def test_a_handler_is_cancelled_once_and_its_clean_up_is_awaited(caller_leaves):
    steps = []

    async def work(_):
        try:
            steps.append("working")
            await asyncio.Event().wait()
        finally:
            steps.append("cancelled")
            await asyncio.sleep(0.1)
            steps.append("clean")

    async with serving(work) as send:
        _, writer = await send(GET)
        await until(lambda: steps)
        if caller_leaves:
            writer.close()
            await until(lambda: "cancelled" in steps)
    assert steps == ["working", "cancelled", "clean"]


async def test_a_failing_handler_tells_the_caller_nothing():
    async def fail(_):
        raise RuntimeError("a host secret")

    async with serving(fail) as send:
        answer = await (await send(GET))[0].read()
    assert b"500" in answer
    assert b"secret" not in answer
