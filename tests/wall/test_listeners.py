import asyncio

from runner.backends.docker.backend import DockerBackend
from runner.base.state import StateDir
from runner.wall import listeners
from runner.wall.spec import Gate
from tests.support.sandboxes import call, greeting_gate, leftovers, run


async def test_gates_work_in_a_state_directory_150_characters_long(image, tmp_path):
    engine = DockerBackend(StateDir.create(tmp_path / "a, b: ü".ljust(150, "x")))
    assert (await run(engine, call(4001), gates=(greeting_gate(4001, "hello"),))).out == "hello"
    assert not leftovers(engine)


async def test_a_gate_that_will_not_be_left_is_cancelled(engine, monkeypatch):
    monkeypatch.setattr(listeners, "LEAVE_GRACE", 0.1)
    log = []

    async def clinging(connections):
        await greeting_gate(4001, "hello").serve(connections)
        try:
            await asyncio.Event().wait()
        finally:
            log.append("cancelled")

    assert (await run(engine, call(4001), gates=(Gate("clinging", 4001, clinging),))).code == 0
    assert log == ["cancelled"]
