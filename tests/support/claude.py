"""Runs the real Claude Code in a real sandbox, with a plain relay to the scripted model for a gateway."""

import asyncio
import json
import os
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from runner.base.background import alongside
from runner.base.stop import Stop
from runner.claude.ending import ending
from runner.claude.launch import Conversation, launch
from runner.claude.stream import LineReader, Progress
from runner.config.reserved import GATEWAY_PORT
from runner.wall.environment import build_environment
from runner.wall.mounts import own_directory
from runner.wall.spec import HOME, Exit, Gate, Mount, SandboxSpec, Streams, sandbox_user
from tests.support.git import make_repo, write_files
from tests.support.sandboxes import Capture

REPO = f"{HOME}/repos/shop"
SCRATCH = f"{HOME}/scratch/task"


def mark(name):
    """A shell command that leaves a marker, for `Bench.markers` to find."""
    return f"touch /marks/{name}"


def hooks(name, event="PreToolUse"):
    return {event: [{"hooks": [{"type": "command", "command": mark(name)}]}]}


def server(name):
    return {name: {"command": "sh", "args": ["-c", mark(name)]}}


def as_files(files):
    return {name: json.dumps(text) if isinstance(text, dict) else text for name, text in files.items()}


def relay(port, url):
    async def pump(reader, writer):
        with suppress(ConnectionError), closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()

    async def connect(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async def serve(connections):
        async with alongside() as background:
            async for connection in connections:
                background.start(connect(*await asyncio.open_connection(sock=connection)))

    return Gate(f"relay-{port}", port, serve)


def conversation(prompt="job", **changes):
    return replace(Conversation(prompt, "THE-FRAME", 20, str(uuid.uuid4())), **changes)


@dataclass
class Outcome:
    exit: Exit
    lines: list
    stderr: str

    @property
    def progress(self):
        progress = Progress()
        for line in self.lines:
            progress.observe(line)
        return progress

    @property
    def ending(self):
        return ending(self.progress, self.exit, self.stderr)

    @property
    def init(self):
        return next(line for line in self.lines if line.get("subtype") == "init")


class Bench:
    """A home and a checkout that outlast each run."""

    def __init__(self, engine, model, root):
        self.engine, self.model = engine, model
        self.home, self.repo, self.marks = (own_directory(root / name) for name in ("home", "repo", "marks"))

    def commit(self, files):
        """Make the checkout. It belongs to the sandbox's user afterwards."""
        staging = make_repo(self.repo.with_name("staging"), as_files(files))
        self.repo = self._hand_over(staging.replace(self.repo))

    def plant(self, files):
        """Write to the home, as an earlier run might have."""
        write_files(self.home, as_files(files))
        self._hand_over(self.home)

    def _hand_over(self, root):
        for path in [root, *root.rglob("*")]:
            os.lchown(path, *sandbox_user())
        return root

    @property
    def markers(self):
        return {path.name for path in self.marks.iterdir()}

    def forget_markers(self):
        for path in self.marks.iterdir():
            path.unlink()

    async def run(self, talk=None, *, harness="full", outer=False, urls=None, **options):
        """Through the adapter."""
        work_dir = SCRATCH if outer else REPO
        start = launch(
            talk or conversation(),
            work_dir=work_dir,
            home=self.home,
            checkout=None if outer else self.repo,
            harness=harness,
            **urls or {},
        )
        return await self._run(start.argv, start.stdin, work_dir, start.env, files=start.files, **options)

    async def plain(self, *flags, prompt="job", work_dir=REPO, env=None, **options):
        """Without the adapter: Claude Code as it comes."""
        argv = ("claude", "-p", "--output-format=stream-json", "--verbose", "--dangerously-skip-permissions")
        env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", **(env or {})}
        return await self._run((*argv, *flags), prompt.encode(), work_dir, env, **options)

    async def _run(self, argv, prompt, work_dir, env, *, gates=(), stop=None, **changes):
        async def stdin():
            yield prompt

        spec = SandboxSpec(
            name=uuid.uuid4().hex,
            image=self.engine.image(None).name,
            argv=argv,
            work_dir=work_dir,
            env=build_environment("sub", {"ANTHROPIC_API_KEY": "placeholder"}, env),
            mounts=(
                Mount(self.home, HOME, True),
                Mount(self.repo, REPO, True),
                Mount(self.marks, "/marks", True),
            ),
            gates=(relay(GATEWAY_PORT, self.model.url), *gates),
            **changes,
        )
        out, err, reader = Capture(), Capture(), LineReader()
        exit = await self.engine.run(spec, Streams(out, err, stdin()), stop or Stop())
        return Outcome(exit, reader.feed(bytes(out.data)) + reader.close(), err.data.decode())
