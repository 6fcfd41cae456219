import asyncio

import pytest

from runner.backends.docker import daemon
from tests.support.clock import skip_ahead
from tests.support.sandboxes import Running, containers, eventually, leftovers, run


async def test_silence_longer_than_the_time_limit_of_a_call_ends_nothing(engine):
    silence_is_over = asyncio.Event()

    async def late_line():
        await silence_is_over.wait()
        yield b"two\n"

    running = await Running(engine, "echo one; head -1; exit 3", stdin=late_line()).until_it_speaks()
    for _ in range(3):
        skip_ahead(daemon.CALL_TIMEOUT)
        await asyncio.sleep(0.05)
    silence_is_over.set()
    result = await running.result()
    assert (result.out, result.code) == ("one\ntwo\n", 3)


async def test_a_stuck_sink_holds_the_container_back_and_cannot_defeat_a_stop(engine):
    called = asyncio.Event()

    async def stuck(_):
        called.set()
        await asyncio.Event().wait()

    running = Running(engine, "head -c 20000000 /dev/zero; sleep 600", stdout=stuck)
    await called.wait()
    await asyncio.sleep(1)  # Time to finish, were it not held back. A slower machine can only hide a fault.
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
