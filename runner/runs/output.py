"""Where a container's output goes: into the recording, and into what is known of the run's ending."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from runner.claude.launch import Launch, user_message
from runner.claude.notices import Notices
from runner.claude.stream import LineReader, Progress
from runner.runs.context import TaskContext
from runner.runs.spec import Command, RunSpec
from runner.wall.spec import Sink, Streams

_TAIL_BYTES = 4096
_KEPT_BYTES = 64 << 10
_POLL_SECONDS = 0.2
_SLICE_BYTES = 512
"""The event loop gets a turn after the lines in this much output, however tiny they are."""


class Output:
    def __init__(self, task: TaskContext, spec: RunSpec) -> None:
        self.progress = Progress()
        self._notices = Notices()
        self.is_prompted = asyncio.Event()
        self.has_result = asyncio.Event()
        self._task = task
        self._spec = spec
        self._reader = LineReader()
        self._tail = b""
        self._first = True

    @property
    def tail(self) -> str:
        """The end of what Claude Code wrote to stderr, or of all that a command wrote."""
        return self._tail[-_TAIL_BYTES:].decode(errors="replace").strip()

    @property
    def printed(self) -> str:
        """A longer end, since a failure's cause may stand well before it."""
        return self._tail.decode(errors="replace")

    @property
    def notices(self) -> list[str]:
        """What the user and the outer run should know of how the harness fared."""
        return self._notices.all(self.tail) if self._spec.label == "sub" else []

    def streams(self, launch: Launch) -> Streams:
        program = self._spec.program
        # At its terminal, Claude Code itself tells of a server that is missing.
        self._notices = Notices(launch.pitfalls.notes, () if program.terminal else launch.pitfalls.servers)
        if isinstance(program, Command):
            return Streams(
                self._text("stdout", program.stdout), self._text("stderr", program.stderr), program.stdin
            )

        if terminal := program.terminal:
            return Streams(terminal.show, self._text("stderr", None), terminal.keys())

        async def stdin() -> AsyncIterator[bytes]:
            self.is_prompted.set()
            yield launch.stdin
            # Claude Code takes a further message up at its next turn, and ends once its input has.
            while (inbox := self._spec.inbox) and not self.progress.result:
                if news := inbox.news():
                    yield user_message(news)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self.has_result.wait()

        return Streams(self._stream_lines, self._text("stderr", None), stdin())

    def forget_result(self) -> None:
        """Before the run goes on in a new conversation."""
        self.progress.result = None
        self.has_result.clear()

    def close(self) -> None:
        self.observe(self._reader.close())

    async def _stream_lines(self, chunk: bytes) -> None:
        for start in range(0, len(chunk), _SLICE_BYTES):
            if lines := self._reader.feed(chunk[start : start + _SLICE_BYTES]):
                self.observe(lines)
                await asyncio.sleep(0)

    def observe(self, lines: list[dict[str, Any]]) -> None:
        for line in lines:
            self.progress.observe(line)
            self._notices.observe(line)
            # The answer about the settings is for the runner, and no part of the conversation.
            if line.get("type") != "control_response":
                self._record(line)
            if line.get("type") == "result":
                self.has_result.set()
            elif line.get("subtype") == "init" and self._spec.inbox and self._spec.inbox.has_interrupted:
                # A reply came just before the result, and gets a turn of its own.
                self.has_result.clear()

    def _text(self, stream: str, forward: Sink | None) -> Sink:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

        async def sink(chunk: bytes) -> None:
            self._tail = (self._tail + chunk[-_KEPT_BYTES:])[-_KEPT_BYTES:]
            if not self._task.recording.full:
                self._record({"type": "covey", "subtype": stream, "text": decoder.decode(chunk)})
            if forward:
                await forward(chunk)
            await asyncio.sleep(0)

        return sink

    def _record(self, line: dict[str, Any]) -> None:
        spec, recording = self._spec, self._task.recording
        if recording.full:
            return
        label: dict[str, Any] = {"covey_run": spec.id}
        if spec.kind == "sub":
            assignment = {"task": spec.assignment} if self._first else {}
            label = {"covey_sub_agent": {"dir": spec.work_dir, "run": spec.id, **assignment}}
        self._first = False
        recording.append(line, label)
        if recording.full:
            self._task.notify(
                "The recording reached its cap (max_recording) and stops there. The task goes on."
            )
