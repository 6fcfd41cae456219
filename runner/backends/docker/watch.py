"""A created container's life: started, fed, watched, and ended."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from runner.backends.docker.attach import Call, Output, dropped
from runner.backends.docker.daemon import CALL_TIMEOUT, Daemon, socket_path
from runner.base.background import Background, alongside, first_of
from runner.base.disk import free_disk
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.wall.listeners import lifeline_closed
from runner.wall.spec import Cause, Exit, SandboxSpec, Streams

TERM_GRACE = 2.0
SETTLE = 5.0
"""Seconds within which the signs of a container's end (streams, lifeline, exit status) follow each other."""

_DISK_INTERVAL = 0.25
_KILLED = 137


@dataclass(frozen=True)
class Watch:
    daemon: Daemon
    container: str
    spec: SandboxSpec
    disk: Path
    lifeline: socket.socket
    gates: Sequence[asyncio.Task[None]]

    async def run(self, streams: Streams, stop: Stop) -> Exit:
        """Returns only once the engine has removed the container."""
        engine = socket_path(self.daemon.address)
        base = f"/containers/{self.container}"
        stdin = int(streams.stdin is not None)
        with closing(Call()) as attach, closing(Call()) as wait:
            # Both before the start, or a quick command's output and status would be gone.
            await attach.post(engine, f"{base}/attach?stream=1&stdout=1&stderr=1&stdin={stdin}", CALL_TIMEOUT)
            await wait.post(engine, f"{base}/wait?condition=removed", CALL_TIMEOUT)
            await in_thread(self.daemon.start, self.container)
            async with alongside() as jobs:
                if streams.stdin is not None:
                    jobs.start(attach.feed(streams.stdin))
                return await self._follow(jobs, Output(attach, streams), wait, stop)

    async def _follow(self, jobs: Background, output: Output, wait: Call, stop: Stop) -> Exit:
        removed = jobs.start(wait.exit_code())
        delivered = jobs.start(output.deliver())
        released = jobs.start(self._await_release(output))
        jobs.start(self._read(output, [released, removed]))
        if self.gates:
            jobs.start(self._raise_when_a_gate_fails())
        limit = jobs.start(self._await_limit(stop))

        await first_of(removed, released, limit)
        cause: Cause = "exited"
        if limit.done() and not (removed.done() or released.done()):
            cause = limit.result()
            await in_thread(lambda: self.daemon.signal(self.container, "SIGTERM"))
        # Also for a container that cut its lifeline and lives on: it would outlast its runner.
        if not await first_of(removed, timeout=TERM_GRACE):
            await in_thread(lambda: self.daemon.signal(self.container, "SIGKILL"))
        if not await first_of(removed, timeout=CALL_TIMEOUT):
            raise dropped()

        code = removed.result()
        if (code, cause) == (_KILLED, "exited") and await in_thread(self._ran_out_of_memory):
            cause = "out_of_memory"
        # A slow sink gets all the output, but a stuck one must not defeat a stop or the time limit.
        await first_of(delivered, limit)
        if not await first_of(delivered, timeout=SETTLE) and cause == "exited":
            cause = limit.result()
        return Exit(code, cause)

    def _ran_out_of_memory(self) -> bool:
        return self.daemon.ran_out_of_memory(self.container)

    async def _await_release(self, output: Output) -> None:
        await lifeline_closed(self.lifeline)
        output.hurry()

    async def _read(self, output: Output, endings: Sequence[asyncio.Task[object]]) -> None:
        await output.read()
        # Init holds the streams open, so they end with the container or not at all.
        ended, _ = await asyncio.wait(endings, timeout=SETTLE, return_when=asyncio.FIRST_COMPLETED)
        if not ended:
            raise dropped()

    async def _raise_when_a_gate_fails(self) -> None:
        ended, _ = await asyncio.wait(self.gates, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()

    async def _await_limit(self, stop: Stop) -> Cause:
        clock = asyncio.get_running_loop().time
        deadline = clock() + self.spec.limits.timeout
        while clock() < deadline:
            try:
                async with asyncio.timeout_at(min(deadline, clock() + _DISK_INTERVAL)):
                    await stop.wait()
                return "stopped"
            except TimeoutError:
                if free_disk(self.disk) < self.spec.min_free_disk:
                    return "disk_full"
        return "timeout"
