"""However a sandbox ends, the cause is told and nothing is left."""

import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from runner.backends.directories import container_name
from runner.backends.docker import watch
from runner.backends.docker.backend import DockerBackend
from runner.backends.docker.daemon import engine_address, socket_path
from runner.base.errors import RefusedError, SandboxError
from tests.support.sandboxes import Running, containers, eventually, leftovers, run

IDLE = "echo up; sleep 600"

RUNNER = """
import asyncio, os, sys
from pathlib import Path
from runner.backends.docker.backend import DockerBackend
from runner.base.state import StateDir
from tests.support.sandboxes import run

async def show(data):
    os.write(1, data)

engine = DockerBackend(StateDir.create(Path(os.environ["COVEY_STATE_DIR"])))
if sys.argv[1] == "never started":
    engine.daemon.start = lambda _: os._exit(9)
asyncio.run(run(engine, sys.argv[1], stdout=show))
"""


def kill_a_runner_in_mid_run(script):
    command = [sys.executable, "-c", RUNNER, script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[3]) as runner:
        runner.stdout.readline()
        runner.kill()


async def test_a_command_that_ignores_a_stop_is_killed(engine, monkeypatch):
    monkeypatch.setattr(watch, "TERM_GRACE", 0.2)
    running = await Running(engine, f"trap '' TERM; {IDLE}").until_it_speaks()
    running.stop.set()
    result = await running.result()
    assert (result.cause, result.code) == ("stopped", 137)
    assert not leftovers(engine)


async def test_the_floor_of_free_disk_refuses_a_start_and_ends_a_run(engine, monkeypatch):
    with pytest.raises(RefusedError, match="min_free_disk"):
        await run(engine, "true", min_free_disk=1 << 60)
    running = await Running(engine, IDLE, min_free_disk=1000).until_it_speaks()
    monkeypatch.setattr("runner.backends.supervision.free_disk", lambda _: 999)
    assert (await running.result()).cause == "disk_full"
    assert not leftovers(engine)


@pytest.mark.parametrize("stage", ["create", "start"])
async def test_cancelling_twice_during_an_engine_call_leaves_nothing(engine, monkeypatch, stage):
    real, reached, go_on = getattr(engine.daemon, stage), threading.Event(), threading.Event()

    def held(*arguments):
        reached.set()
        go_on.wait(60)
        return real(*arguments)

    monkeypatch.setattr(engine.daemon, stage, held)
    running = Running(engine, IDLE)
    await eventually(reached.is_set)
    for _ in range(2):
        running.task.cancel()
        await asyncio.sleep(0.01)
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await running.task
    assert not leftovers(engine)


async def test_a_living_sandboxs_name_is_refused_until_it_is_reaped(engine):
    running = await Running(engine, IDLE).until_it_speaks()
    other = DockerBackend(engine.state)
    other.reap_orphans()
    with pytest.raises(RefusedError, match="box is running"):
        await run(other, "true")
    assert [found["State"] for found in containers(engine)] == ["running"]
    await asyncio.to_thread(other.reap, "box")
    assert not containers(engine)
    assert (await running.result()).code == 137


async def test_the_container_ends_when_its_runner_is_killed(engine):
    kill_a_runner_in_mid_run(f"trap '' TERM HUP; {IDLE}")
    await eventually(lambda: not containers(engine))
    engine.reap_orphans()
    assert not leftovers(engine)


@pytest.mark.parametrize("script", ["never started", f"sleep 0.3; pkill -STOP -f 'watch-[l]ifeline'; {IDLE}"])
async def test_the_next_run_reaps_an_orphan_that_the_lifeline_missed(engine, script):
    kill_a_runner_in_mid_run(script)
    assert containers(engine)
    assert (await run(engine, "echo next", name="other")).out == "next\n"
    assert not leftovers(engine)


async def test_a_sandbox_that_cuts_its_lifeline_is_killed(engine, monkeypatch):
    monkeypatch.setattr(watch, "TERM_GRACE", 0.2)
    assert (await run(engine, "sleep 0.3; kill -KILL -1; sleep 600")).code == 137


class FlakyEngine:
    """Stands before the real engine, and cuts the connections that carry a given request."""

    def __init__(self, engine_socket):
        self.engine_socket = engine_socket
        self.connections = []
        self.lose_answer_to = None

    async def __call__(self, reader, writer):
        from_engine, to_engine = await asyncio.open_unix_connection(self.engine_socket)
        seen = bytearray()
        self.connections.append((seen, writer))

        async def requests():
            while data := await reader.read(1 << 16):
                seen.extend(data)
                to_engine.write(data)

        async def answers():
            while data := await from_engine.read(1 << 16):
                if self.lose_answer_to and self.lose_answer_to in seen:
                    self.lose_answer_to = None
                    return
                writer.write(data)

        tasks = [asyncio.create_task(requests()), asyncio.create_task(answers())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for end in (writer, to_engine):
            end.close()

    def cut(self, request):
        for seen, writer in self.connections:
            if request in seen:
                writer.close()


@pytest.fixture
async def flaky(engine, tmp_path_factory, monkeypatch):
    relay = FlakyEngine(socket_path(engine_address()))
    engine.describe()
    path = tmp_path_factory.mktemp("e") / "s"
    server = await asyncio.start_unix_server(relay, path)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    relay.engine = DockerBackend(engine.state)
    yield relay
    relay.engine.daemon.close()
    server.close()
    relay.cut(b"")


@pytest.mark.parametrize("call", [b"/attach", b"/wait"])
async def test_a_dropped_connection_is_an_error_and_leaves_no_container(
    engine, image, flaky, monkeypatch, call
):
    monkeypatch.setattr(watch, "SETTLE", 0.2)
    running = await Running(flaky.engine, IDLE, image=image).until_it_speaks()
    flaky.cut(call)
    with pytest.raises(SandboxError, match="dropped the connection"):
        await running.result()
    assert not leftovers(engine)


async def test_a_create_whose_answer_was_lost_is_repeated(engine, image, flaky):
    flaky.lose_answer_to = container_name(engine.state, "box").encode()
    assert (await run(flaky.engine, "echo once", image=image)).out == "once\n"
    assert flaky.lose_answer_to is None
    assert not leftovers(engine)


async def test_a_start_whose_answer_was_lost_is_an_error_and_leaves_no_container(engine, image, flaky):
    flaky.lose_answer_to = b"/start"
    with pytest.raises(SandboxError, match="could not start"):
        await run(flaky.engine, IDLE, image=image)
    assert not leftovers(engine)
