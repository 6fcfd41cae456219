import asyncio
from contextlib import asynccontextmanager

import pytest

from runner.sandbox import listeners
from runner.sandbox.docker_engine import DockerEngine
from runner.sandbox.spec import Gate
from runner.state import StateDir
from tests.support.sandboxes import call, greeting_gate, leftovers, run


async def test_a_gate_is_ready_at_once_entered_only_when_called_and_left_at_the_end(engine):
    log = []
    gates = (greeting_gate(4001, "used", log), greeting_gate(4002, "idle", log))
    result = await run(engine, f"{call(4001)}; {call(4001)}", gates=gates)
    assert result.out == "usedused"
    assert log == ["enter used", "leave used"]


async def test_gates_work_in_a_state_directory_150_characters_long(image, tmp_path):
    engine = DockerEngine(StateDir.create(tmp_path / "a, b: ü".ljust(150, "x")))
    assert (await run(engine, call(4001), gates=(greeting_gate(4001, "hello"),))).out == "hello"
    assert not leftovers(engine)


async def test_a_gate_that_cannot_be_served_ends_the_run(engine):
    def broken(_):
        raise LookupError

    with pytest.raises(LookupError):
        await run(engine, f"{call(4001)}; sleep 600", gates=(Gate("broken", 4001, broken),))
    assert not leftovers(engine)


async def test_a_gate_that_will_not_be_left_is_cancelled(engine, monkeypatch):
    monkeypatch.setattr(listeners, "LEAVE_GRACE", 0.1)
    log = []

    @asynccontextmanager
    async def clinging(listener):
        async with greeting_gate(4001, "hello").serve(listener):
            yield
        try:
            await asyncio.Event().wait()
        finally:
            log.append("cancelled")

    assert (await run(engine, call(4001), gates=(Gate("clinging", 4001, clinging),))).code == 0
    assert log == ["cancelled"]


async def test_more_sandboxes_than_threads_live_at_once_and_each_reaches_its_own_gate(engine):
    count = 20
    everyone = asyncio.Barrier(count)

    def gate(word):
        @asynccontextmanager
        async def serve(listener):
            await everyone.wait()
            async with greeting_gate(4001, word).serve(listener):
                yield

        return Gate(word, 4001, serve)

    words = [f"box-{number}" for number in range(count)]
    results = await asyncio.gather(*(run(engine, call(4001), name=w, gates=(gate(w),)) for w in words))
    assert [result.out for result in results] == words
    assert not leftovers(engine)
