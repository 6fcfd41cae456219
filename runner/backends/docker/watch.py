"""A created container's life: started, fed, watched, and ended."""

import asyncio
import json
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from urllib.parse import urlencode

from runner.backends.docker.attach import EngineCall, Output, dropped
from runner.backends.docker.daemon import CALL_TIMEOUT, Daemon, socket_path
from runner.backends.supervision import (
    SETTLE,
    TERM_GRACE,
    await_limit,
    drained,
    exit_of,
    raise_when_one_fails,
)
from runner.base.background import Background, alongside, first_of
from runner.base.state import StateDir
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.wall.confinement import Facts
from runner.wall.listeners import hold_lifeline
from runner.wall.spec import Exit, ExitCause, SandboxSpec, Streams


@dataclass(frozen=True)
class ContainerWatch:
    daemon: Daemon
    container: str
    spec: SandboxSpec
    state: StateDir
    admit: Callable[[Facts], None]
    lifeline: socket.socket
    gates: Sequence[asyncio.Task[None]]

    async def run(self, streams: Streams, stop: Stop) -> Exit:
        """Returns only once the container has ended, and Docker has removed it."""
        engine = socket_path(self.daemon.address)
        base = f"/containers/{self.container}"
        is_podman, has_input = self.daemon.describe().podman, streams.stdin is not None
        with ExitStack() as held:
            attach, wait, apart, events = (held.enter_context(closing(EngineCall())) for _ in range(4))
            # Podman drops the rest of the output on a connection whose input was left unread.
            feeder = apart if is_podman and has_input else attach
            stdin = int(has_input and feeder is attach)
            # Before the start, or a quick command's output and status would be gone.
            await attach.open(engine, f"{base}/attach?stream=1&stdout=1&stderr=1&stdin={stdin}", CALL_TIMEOUT)
            if feeder is apart:
                await apart.open(engine, f"{base}/attach?stream=1&stdin=1&stdout=0&stderr=0", CALL_TIMEOUT)
            if not is_podman:
                await wait.open(engine, f"{base}/wait?condition=removed", CALL_TIMEOUT)
                # Followed from the start, since Docker keeps only its last 256 events.
                filters = json.dumps({"container": [self.container], "event": ["oom", "destroy"]})
                query = urlencode({"since": 1, "filters": filters})
                await events.open(engine, f"/events?{query}", CALL_TIMEOUT, "GET")
            await in_thread(self.daemon.start, self.container)
            if is_podman:
                # It keeps the status. An earlier wait would need its journal, which SELinux may keep it from.
                await wait.open(engine, f"{base}/wait?condition=not-running", CALL_TIMEOUT)
            async with alongside() as jobs:
                if streams.stdin is not None:
                    jobs.start(feeder.feed(streams.stdin))
                return await self._follow(jobs, Output(attach, streams), wait, events, stop)

    async def _follow(
        self, jobs: Background, output: Output, wait: EngineCall, events: EngineCall, stop: Stop
    ) -> Exit:
        removed = jobs.start(wait.exit_code())
        delivered = jobs.start(output.deliver())
        released = jobs.start(self._await_release(output))
        jobs.start(self._read(output, [released, removed]))
        jobs.start(raise_when_one_fails(self.gates))
        limit = jobs.start(await_limit(self.spec, self.state, stop))

        await first_of(removed, released, limit)
        cause: ExitCause = "exited"
        if limit.done() and not (removed.done() or released.done()):
            cause = limit.result()
            await in_thread(lambda: self.daemon.signal(self.container, "SIGTERM"))
        # Also for a container that cut its lifeline and lives on: it would outlast its runner.
        if not await first_of(removed, timeout=TERM_GRACE):
            await in_thread(lambda: self.daemon.signal(self.container, "SIGKILL"))
        if not await first_of(removed, timeout=CALL_TIMEOUT):
            raise dropped()

        code, is_oom = removed.result(), await self._ran_out_of_memory(events)
        return exit_of(code, await drained(delivered, limit, cause), is_oom)

    async def _ran_out_of_memory(self, events: EngineCall) -> bool:
        if self.daemon.describe().podman:
            found = await in_thread(self.daemon.inspect, self.container)
            return bool((found or {}).get("State", {}).get("OOMKilled"))
        try:
            async with asyncio.timeout(CALL_TIMEOUT):
                return await events.first_event() == "oom"
        except TimeoutError:
            raise dropped() from None

    async def _await_release(self, output: Output) -> None:
        await hold_lifeline(self.lifeline, self.admit)
        output.hurry()

    async def _read(self, output: Output, endings: Sequence[asyncio.Task[object]]) -> None:
        await output.read()
        # Init holds the streams open, so they end with the container or not at all.
        ended, _ = await asyncio.wait(endings, timeout=SETTLE, return_when=asyncio.FIRST_COMPLETED)
        if not ended:
            raise dropped()
