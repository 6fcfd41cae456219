"""Shows that a real sandbox starts, writes to a mount and reaches the host through a socket."""

import os
import secrets
import tempfile
from dataclasses import replace
from pathlib import Path

from runner.base.errors import SandboxError
from runner.base.state import StateDir
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.policy.tables import Limits
from runner.wall.backend import Backend
from runner.wall.mounts import own_directory
from runner.wall.spec import HOME, Connections, Exit, Gate, Mount, SandboxSpec, Streams

_PORT = 3100
_SCRIPT = f"set -e; : > written; socat -u TCP4:127.0.0.1:{_PORT} -; claude --version"


async def selftest(backend: Backend, state: StateDir, image: str) -> str:
    """The version line of the image's Claude Code. Raises SandboxError where a step fails."""
    token = secrets.token_hex(8)

    async def serve(connections: Connections) -> None:
        async for connection in connections:
            with connection:
                connection.sendall(token.encode())

    stdout, stderr = bytearray(), bytearray()

    async def keep(into: bytearray, data: bytes) -> None:
        into += data[: 4096 - len(into)]

    spec = SandboxSpec(
        name=f"doctor-{os.getpid()}",
        image=image,
        argv=("/bin/sh", "-c", _SCRIPT),
        work_dir=HOME,
        env={"HOME": HOME, "PATH": "/usr/local/bin:/usr/bin:/bin"},
        gates=(Gate("doctor", _PORT, serve),),
        limits=Limits(timeout=60),
    )
    streams = Streams(lambda data: keep(stdout, data), lambda data: keep(stderr, data))
    with tempfile.TemporaryDirectory(prefix="doctor-", dir=state.shared) as scratch:
        home = Mount(own_directory(Path(scratch, "home")), HOME, writable=True)
        ending = await backend.run(replace(spec, mounts=(home,)), streams, Stop())
    heard, version = stdout.decode(errors="replace").partition(token)[1:]
    if ending.code or not heard:
        said = one_line(stderr.decode(errors="replace")) or "its socket gave no answer"
        raise SandboxError(f"A sandbox ended with status {ending.code} ({said}). {_advice(ending, said)}")
    return one_line(version)


def _advice(ending: Exit, said: str) -> str:
    if ending.cause == "timeout":
        return "It was too slow. Check the host's load."
    if ending.killed_for_memory:
        return "It ran out of memory. Check the host's free memory."
    if "--from IMAGE" in said:
        return "Then try again."
    if ending.code == 127:
        return "The image lacks a program. One of your own needs `covey image build --from IMAGE`."
    if "denied" in said or "not permitted" in said:
        return "The host refused it something. Look for a denial of SELinux or AppArmor in `journalctl`."
    return "See the engine's log and the kernel's, as with `journalctl`."
