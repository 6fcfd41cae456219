"""Shows that a real sandbox starts, writes to a mount and reaches the host through a socket."""

import asyncio
import os
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

from runner.errors import SandboxError
from runner.policy.model import Limits
from runner.sandbox.mounts import own_directory
from runner.sandbox.spec import HOME, Engine, Gate, Mount, SandboxSpec, Streams
from runner.state import StateDir
from runner.text import one_line

_PORT = 3100
_SCRIPT = f"set -e; : > written; socat -u TCP4:127.0.0.1:{_PORT} -; claude --version"


async def selftest(engine: Engine, state: StateDir, image: str) -> str:
    """The version line of the image's Claude Code. Raises SandboxError where a step fails."""
    token = secrets.token_hex(8)

    def answer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(token.encode())
        writer.close()

    @asynccontextmanager
    async def serve(listener: socket.socket) -> AsyncIterator[None]:
        with closing(await asyncio.start_unix_server(answer, sock=listener)):
            yield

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
    with tempfile.TemporaryDirectory(prefix="doctor-", dir=state.root) as scratch:
        home = Mount(own_directory(Path(scratch, "home")), HOME, writable=True)
        ending = await engine.run(replace(spec, mounts=(home,)), streams, asyncio.Event())
    heard, version = stdout.decode(errors="replace").partition(token)[1:]
    if ending.code or not heard:
        said = one_line(stderr.decode(errors="replace")) or "its socket gave no answer"
        raise SandboxError(
            f"A sandbox ended with status {ending.code} ({said}). "
            "An image of your own needs `covey image build --from IMAGE`."
        )
    return one_line(version)
