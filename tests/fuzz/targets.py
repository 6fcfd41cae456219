"""The readers of untrusted bytes, under atheris: python -m tests.fuzz.targets NAME CORPUS [FLAGS]."""

import asyncio
import json
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["runner.wall", "runner.store.receipts", "runner.providers", "runner.audit", "h11"]
):
    from runner.audit.verify import verify_file
    from runner.base.state import StateDir
    from runner.providers.metering import EventBuffer, Meter
    from runner.store.receipts import envelope
    from runner.store.receipts.chain import Chain
    from runner.store.receipts.keys import pem_of
    from runner.wall.egress.tls_hello import HelloReader
    from tests.support.origin import Names, client_hello, live_proxy

SCRATCH = Path(tempfile.gettempdir())


def in_pieces(data):
    size = 1 + data[-1] % 64 if data else 1
    return [data[start : start + size] for start in range(0, len(data), size)]


def receipt():
    state = StateDir.create(SCRATCH / "state")
    key, file = SCRATCH / "key.pem", SCRATCH / "receipt.json"
    key.write_text(pem_of(Chain(state).key().public_key()))
    said = {"task": {"id": "a"}, "did": {"pushes": [], "checks": []}}
    statement = {
        "_type": envelope.STATEMENT,
        "subject": [],
        "predicateType": envelope.RECEIPT,
        "predicate": said,
    }
    private = Chain(state).key()
    signed, digest = envelope.sign(statement, private)

    def try_one(data):
        """Only the statement that was signed is valid. Whatever else is signed gets a verdict too."""
        file.write_bytes(data)
        verdict = verify_file(file, [key])
        assert verdict.problems or verdict.facts["digest"] == digest
        with suppress(ValueError, RecursionError):
            data = envelope.sign(json.loads(data), private)[0]
        file.write_bytes(data)
        verify_file(file, [key])

    return try_one, [signed, json.dumps(statement).encode()]


def hello():
    def names(pieces):
        reader = HelloReader()
        with suppress(ValueError):
            return next((found for piece in pieces if (found := reader.feed(piece)) is not None), None)

    def try_one(data):
        assert names([data]) == names(in_pieces(data))

    return try_one, [client_hello("x.test")]


def events():
    def try_one(data):
        buffer, meter, passed = EventBuffer(), Meter(), b""
        for piece in in_pieces(data):
            meter.read_events(whole := buffer.feed(piece))
            passed += whole
        assert passed + buffer.rest == data
        assert not meter.usage or min(meter.usage.counts().values(), default=0) >= 0

    start = {"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}
    delta = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}}
    stream = "".join(
        f"event: x\ndata: {json.dumps(one)}\n\n" for one in (start, delta, {"type": "message_stop"})
    )
    return try_one, [stream.encode()]


def http():
    """The proxy has no rule, so nothing may be resolved or connected to."""

    async def send(data):
        crashes, names = [], Names()
        asyncio.get_running_loop().set_exception_handler(lambda _, context: crashes.append(context))
        with tempfile.TemporaryDirectory() as folder:
            async with live_proxy(Path(folder), [], names) as proxy:
                client = await proxy.client()
                client.writer.write(data)
                client.writer.get_extra_info("socket").shutdown(socket.SHUT_WR)
                answer = await client.reader.read()
        assert (crashes, names.asked) == ([], [])
        assert answer == b"" or answer.startswith((b"HTTP/1.1 4", b"HTTP/1.1 5"))

    posted = b"POST http://x.test/a?b HTTP/1.1\r\nHost: x.test\r\n"
    posted += b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"
    return lambda data: asyncio.run(send(data)), [posted, b"CONNECT [::1]:443 HTTP/1.1\r\nHost: x\r\n\r\n"]


if __name__ == "__main__":
    try_one, seeds = {one.__name__: one for one in (receipt, hello, events, http)}[sys.argv[1]]()
    for number, seed in enumerate(seeds):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv[1:], try_one)
    atheris.Fuzz()
