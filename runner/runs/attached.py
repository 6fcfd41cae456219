"""A run at which a person sits: what is recorded of it, and what the host tells their terminal."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from runner.base.background import alongside
from runner.base.text import duration, one_line
from runner.base.threads import in_thread
from runner.claude.terminal import Terminal
from runner.claude.transcript_files import MAX_BYTES, TranscriptFiles
from runner.runs.context import TaskContext
from runner.runs.output import Output
from runner.runs.spec import RunSpec
from runner.store.events.task import SessionChanged, TaskTitled
from runner.store.task_state import TaskState
from runner.wall.spec import Connections

_POLL_SECONDS = 0.25
_WARNING_SECONDS = 600
_TITLE_WIDTH = 72
_TOO_LARGE = f"Claude Code's transcripts grew by more than {MAX_BYTES >> 20} MiB. The rest is not recorded."


@asynccontextmanager
async def recorded(task: TaskContext, spec: RunSpec, home: Path, output: Output) -> AsyncIterator[None]:
    """Around the sandbox. Steps are recorded as they come, so that a killed runner has lost none."""
    files, ended = await in_thread(TranscriptFiles, home), asyncio.Event()

    async def catch_up() -> None:
        for line in await in_thread(files.new):
            output.observe([line])
            if line.get("subtype") == "typed":
                _take_title(task, line["text"])
            await asyncio.sleep(0)
        if files.session not in (None, task.record.fold().runs[spec.id].session):
            task.record.log.append(SessionChanged(run=spec.id, session=files.session))

    async def follow() -> None:
        is_last = False
        while files.has_more or not is_last:
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if files.has_more else _POLL_SECONDS):
                    await ended.wait()
            is_last = ended.is_set()
            await catch_up()

    async with alongside() as background:
        following = background.start(follow())
        try:
            yield
        finally:
            ended.set()
            await asyncio.wait([following])
    if not files.bytes_left:
        task.notify(_TOO_LARGE)


def _take_title(task: TaskContext, typed: str) -> None:
    request = task.record.fold().request
    if request.attached and not request.title and not typed.startswith(("/", "!")):
        task.record.log.append(TaskTitled(title=one_line(typed.strip().partition("\n")[0], _TITLE_WIDTH)))


def status_line(task: TaskState, seconds_left: float, *, is_out_of_money: bool) -> str:
    """What needs the person comes first, since a narrow window cuts the end off."""
    name = task.id.rpartition("-")[2]
    limit = task.budget_usd
    money = f"${task.total_usd:.2f}" + ("" if limit is None else f" of ${limit:.2f}")
    minutes = max(0, int(seconds_left // 60))
    left = duration(minutes * 60).removesuffix(" 00s") if minutes else "under a minute"
    clock, warnings = f"closes in {left}", [task.waits_for]
    if is_out_of_money:
        warnings.append(f"Out of money: /exit, then `covey attach {name} --budget TOTAL`")
    if seconds_left < _WARNING_SECONDS:
        warnings.append(f"This sandbox {clock}: `covey attach {name}` goes on")
    if task.replies:
        warnings.append("A reply waits until you leave")
    if told := one_line(" · ".join(filter(None, warnings)), 400):
        return f"\x1b[33m{told}\x1b[0m · {money}"
    return f"covey {name} · {money} · {clock}"


async def tell_terminal(terminal: Terminal, status: Callable[[], str], connections: Connections) -> None:
    """The other end is in_terminal.sh. Nothing is read from it, and only its first connection is kept."""
    with await anext(connections) as first:

        async def tell() -> None:
            told = b""
            with suppress(OSError):
                while True:
                    columns, rows = terminal.size()
                    if (line := f"{rows} {columns} {status()}\n".encode()) != told:
                        await asyncio.get_running_loop().sock_sendall(first, told := line)
                    await asyncio.sleep(_POLL_SECONDS)

        first.setblocking(False)
        async with alongside(tell()):
            async for other in connections:
                other.close()
