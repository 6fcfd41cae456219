"""Driving a task in the foreground. Ctrl-C stops it cleanly, and a second one ends the process at once."""

import asyncio
import resource
import signal
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal

from runner.cli.common import note
from runner.errors import SandboxError
from runner.record.model import TaskState
from runner.record.store import TaskRecord
from runner.runs.stopping import alongside
from runner.settings import Settings
from runner.tasks.lifecycle import Driver

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def drive(
    settings: Settings,
    begin: Callable[[Driver], Awaitable[TaskState]],
    *,
    show: Literal["all", "steps", "nothing"] = "all",
) -> TaskState:
    """`begin` starts or resumes the task. Its progress shows on stderr; "steps" is only that of preparing."""
    started: list[TaskRecord] = []

    async def main() -> TaskState:
        driver = replace(
            Driver.on_docker(settings), on_start=started.append, on_notice=lambda text: note(f"covey: {text}")
        )
        _stop_on_signals(driver.stop)
        if show == "nothing":
            return await begin(driver)
        from runner.cli.progress import LiveView

        with ExitStack() as stack:
            view = LiveView(stack, steps_only=show == "steps")
            stack.callback(view.catch_up)

            def on_start(record: TaskRecord) -> None:
                started.append(record)
                view.attach(record)

            async with alongside(view.follow()):
                return await begin(
                    replace(
                        driver, on_start=on_start, on_notice=view.write if show == "all" else driver.on_notice
                    )
                )

    allow_many_files()
    try:
        return asyncio.run(main())
    except (SandboxError, OSError):
        # Once a run has begun there is a result to report: the cause, the cost and the lists.
        if started and (state := started[0].fold()).status == "failed" and state.runs:
            return state
        raise


def allow_many_files() -> None:
    """A run's gates can hold more connections than the usual soft limit of 1024 descriptors."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _stop_on_signals(stop: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()

    def on_signal() -> None:
        stop.set()
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in _SIGNALS:
        # `nohup` asks for SIGHUP to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, on_signal)
