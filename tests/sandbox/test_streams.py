import asyncio
import hashlib
import random

import pytest

from runner.sandbox import daemon, watch
from tests.support.sandboxes import Capture, Running, containers, eventually, leftovers, run


async def chunks(*parts):
    for part in parts:
        yield part


async def test_both_streams_and_the_status_come_back_apart(engine):
    result = await run(engine, "cat; echo out; echo err >&2; exit 7")
    assert (result.code, result.cause, result.out, result.err) == (7, "exited", "out\n", "err\n")
    assert not leftovers(engine)


async def test_binary_input_is_streamed_and_then_closed(engine):
    data = random.Random(1).randbytes(5 << 20)
    echoed = Capture()
    await run(engine, "cat", stdin=chunks(data[:7], b"", data[7:]), stdout=echoed)
    assert hashlib.sha256(echoed.data).digest() == hashlib.sha256(data).digest()


async def test_input_that_is_never_read_costs_no_output(engine):
    async def endless():
        while True:
            yield bytes(1 << 16)

    result = await run(engine, "head -c 1 >/dev/null; seq 50000", stdin=endless())
    assert (result.code, result.out.split()[-1]) == (0, "50000")


async def test_silence_longer_than_the_time_limit_of_a_call_ends_nothing(engine, monkeypatch):
    for module in (daemon, watch):
        monkeypatch.setattr(module, "CALL_TIMEOUT", 4)
    monkeypatch.setattr(watch, "SETTLE", 1)
    running = await Running(engine, "echo one; sleep 4.5; echo two; exit 3").until_it_speaks()
    engine.daemon.api.timeout = 4
    result = await running.result()
    assert (result.out, result.code) == ("one\ntwo\n", 3)


async def test_a_stuck_sink_holds_the_container_back_and_cannot_defeat_a_stop(engine, monkeypatch):
    monkeypatch.setattr(watch, "SETTLE", 0.5)

    async def stuck(_):
        await asyncio.Event().wait()

    running = Running(
        engine, "echo up >&2; head -c 20000000 /dev/zero; touch /tmp/all; sleep 600", stdout=stuck
    )
    await running.err.spoke.wait()
    await asyncio.sleep(1)
    processes = engine.daemon.api.top(containers(engine)[0]["Id"])["Processes"]
    assert any(process[-1].startswith("head") for process in processes)
    running.stop.set()
    assert (await running.result()).cause == "stopped"
    assert not leftovers(engine)


async def test_a_sink_that_stalls_past_the_exit_still_gets_every_byte(engine):
    received = 0

    async def stalling(data):
        nonlocal received
        if not received:
            await eventually(lambda: not containers(engine))
        received += len(data)

    # Writes until every buffer on the way is full, then says how much that was.
    script = """
import os, select
os.set_blocking(1, False)
sent = 0
while select.select([], [1], [], 0.5)[1]:
    sent += os.write(1, bytes(4096))
open("/dev/stderr", "w").write(str(sent))
"""
    result = await run(engine, "", argv=("python", "-c", script), stdout=stalling)
    assert received == int(result.err) > 1 << 20


@pytest.mark.parametrize("broken", ["stdout", "stdin"])
async def test_an_error_in_a_stream_surfaces_and_leaves_no_container(engine, broken):
    async def sink(_):
        raise LookupError

    async def source():
        yield b"x"
        raise LookupError

    with pytest.raises(LookupError):
        await run(engine, "echo up; sleep 600", **{broken: sink if broken == "stdout" else source()})
    assert not leftovers(engine)


async def test_a_missing_command_gives_127_and_is_named(engine):
    result = await run(engine, "", argv=("no=such-command",))
    assert result.code == 127
    assert "no=such-command" in result.err
