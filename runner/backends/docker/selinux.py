"""Whether this host's SELinux policy lets a sandbox run confined. Policies differ, so a sandbox tries it."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from runner.backends.docker.host import read_kernel_file
from runner.backends.docker.labels import set_level
from runner.backends.docker.support import EngineInfo
from runner.base.errors import DamagedError, SandboxError
from runner.base.locks import flocked_unless_stopped
from runner.base.state import StateDir
from runner.base.stop import Stop, give_up_if_stopped, thread_stop
from runner.base.stored import digest, read_record, write_record
from runner.base.text import one_line
from runner.policy.tables import Limits
from runner.version import VERSION
from runner.wall.backend import Selinux
from runner.wall.mounts import own_directory
from runner.wall.spec import HOME, SYSTEM_PATH, Connections, Exit, Gate, Mount, SandboxSpec, Streams

Run = Callable[[SandboxSpec, Streams, Stop, bool], Awaitable[Exit]]
"""Runs a sandbox confined, or not."""

_PORT = 3100
# While the gate is asked, the host gives the file a level that no sandbox has.
_SCRIPT = f"set -e; cat; : > file; socat -u TCP4:127.0.0.1:{_PORT} -; cat file 2>/dev/null || printf denied"
_FOREIGN = "s0:c0.c1023"


def own_context() -> str | None:
    """None on a host without SELinux. Unlike /sys/fs/selinux, it can be read in a container too."""
    context = read_kernel_file("/proc/self/attr/current").rstrip("\0\n")
    return context if context.count(":") >= 2 and "_t" in context else None


def find_out(state: StateDir, engine: EngineInfo, image: str, runtime: str, run: Run) -> Selinux:
    """The answer is kept until the policy, the engine or the runner changes, or the host restarts."""
    if read_kernel_file("/sys/fs/selinux/enforce") == "0":
        return Selinux("SELinux is permissive")
    if "selinux" not in engine.security:
        return Selinux("the engine runs its containers without labels")
    path = state.root / "selinux" / digest(engine.address, runtime, own_context() or "")
    # The status counts every load of the policy, and every change of a boolean.
    host = map(read_kernel_file, ("/proc/sys/kernel/random/boot_id", "/sys/fs/selinux/status"))
    key = digest(engine.version, VERSION, *host)

    def attempt(*, confined: bool) -> str:
        stop = Stop(thread_stop.get())
        with ThreadPoolExecutor(1) as thread:
            fault = thread.submit(asyncio.run, _try(state, image, runtime, run, stop, confined)).result()
        give_up_if_stopped()
        return fault

    with flocked_unless_stopped(path.with_suffix(".lock")):
        with suppress(DamagedError):
            if (known := read_record(path, key=str, obstacle=str)) and known["key"] == key:
                return Selinux(known["obstacle"])
        write_record(path, {"key": key, "obstacle": (obstacle := obstacle_of(attempt))})
        return Selinux(obstacle)


def obstacle_of(attempt: Callable[..., str]) -> str:
    """Confinement is given up only if it fails before and after a sandbox without it has worked."""
    if not attempt(confined=True):
        return ""
    if fault := attempt(confined=False):
        raise SandboxError(f"A sandbox fails with and without SELinux's confinement: {fault}.")
    return (fault := attempt(confined=True)) and f"a confined trial sandbox failed ({fault})"


async def _try(state: StateDir, image: str, runtime: str, run: Run, stop: Stop, confined: bool) -> str:
    """What went wrong, if anything."""
    stdout, stderr = bytearray(), bytearray()

    async def keep(into: bytearray, data: bytes) -> None:
        into += data[: 4096 - len(into)]

    async def stdin() -> AsyncIterator[bytes]:
        yield b"input "

    async def serve(connections: Connections) -> None:
        async for connection in connections:
            with connection, suppress(OSError):
                if confined:
                    set_level(home / "file", _FOREIGN)
                connection.sendall(b"gate ")

    with tempfile.TemporaryDirectory(prefix="selinux-", dir=state.shared) as scratch:
        home = own_directory(Path(scratch, "home"))
        spec = SandboxSpec(
            name=f"selinux-{os.urandom(4).hex()}",
            image=image,
            argv=("/bin/sh", "-c", _SCRIPT),
            work_dir=HOME,
            env={"PATH": SYSTEM_PATH},
            mounts=(Mount(home, HOME, writable=True),),
            gates=(Gate("trial", _PORT, serve),),
            limits=Limits(timeout=120),
            runtime=runtime,
        )
        streams = Streams(lambda data: keep(stdout, data), lambda data: keep(stderr, data), stdin())
        try:
            ending = await run(spec, streams, stop, confined)
        except SandboxError as error:
            return str(error).removesuffix(" Run `covey doctor`.").rstrip(".")
    if ending.code or not stdout.startswith(b"input gate "):
        said = one_line(stderr.decode(errors="replace"), 200)
        return f"it ended with status {ending.code}: {said or 'its output did not arrive'}"
    return "it could read a file of another level" if confined and not stdout.endswith(b"denied") else ""
