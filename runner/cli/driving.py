"""Driving a task in the foreground. Ctrl-C stops it cleanly, and a second one ends the process at once."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Literal, TypeVar

from runner.base.background import alongside
from runner.base.errors import SandboxError
from runner.base.stop import GivenUp, Stop
from runner.cli.common import note
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState
from runner.tasks.lifecycle import Observer

T = TypeVar("T")
Show = Literal["all", "steps", "nothing"]

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def drive(begin: Callable[[Stop, Observer], Awaitable[TaskState]], *, show: Show = "all") -> TaskState:
    """`begin` starts or resumes the task."""
    started: list[TaskRecord] = []
    try:
        return watch(begin, show, started)
    except (SandboxError, OSError):
        # Once a run has begun there is a result to report: the cause, the cost and the lists.
        if started and (state := started[0].fold()).status == "failed" and state.runs:
            return state
        raise


def watch(begin: Callable[[Stop, Observer], Awaitable[T]], show: Show, started: list[TaskRecord]) -> T:
    """Its progress shows on stderr; "steps" is only that of preparing. Its record is added to `started`."""

    def on_notice(text: str) -> None:
        note(f"covey: {text}")

    async def main() -> T:
        stop = Stop()
        _stop_on_signals(stop)
        if show == "nothing":
            return await begin(stop, Observer(started.append, on_notice))
        from runner.cli.progress import LiveView

        with ExitStack() as stack:
            view = LiveView(stack, steps_only=show == "steps")
            stack.callback(view.catch_up)

            def on_start(record: TaskRecord) -> None:
                started.append(record)
                view.attach(record)

            async with alongside(view.follow()):
                return await begin(stop, Observer(on_start, view.write if show == "all" else on_notice))

    try:
        return asyncio.run(main())
    except GivenUp:
        raise KeyboardInterrupt from None


def _stop_on_signals(stop: Stop) -> None:
    loop = asyncio.get_running_loop()

    def on_signal() -> None:
        stop.set()
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in _SIGNALS:
        # `nohup` asks for SIGHUP to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, on_signal)
