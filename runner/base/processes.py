"""Programs that the host runs. They end when the runner says so, and not on a terminal's Ctrl-C."""

import os
import resource
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runner.base.stop import give_up_if_stopped

POLL_SECONDS = 0.1
_TERM_GRACE = 2.0


def run_process(
    argv: Sequence[str],
    *,
    stdin: bytes,
    env: Mapping[str, str],
    cwd: Path,
    timeout: float,
    umask: int,
    interruptible: bool,
) -> subprocess.CompletedProcess[bytes]:
    """As `subprocess.run`, but its children end with it. One that is `interruptible` takes no input."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd, umask=umask, start_new_session=True
    ) as process:
        try:
            output = _while_wanted(process, timeout) if interruptible else process.communicate(stdin, timeout)
        except BaseException:
            _end_group(process)
            raise
    return subprocess.CompletedProcess(argv, process.returncode, *output)


def _while_wanted(process: subprocess.Popen[bytes], timeout: float) -> tuple[bytes, bytes]:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=POLL_SECONDS)
        give_up_if_stopped()
    raise subprocess.TimeoutExpired(process.args, timeout)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """End the process and its children. SIGTERM comes first, so that git removes its lock files."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(_TERM_GRACE)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)


def allow_many_files() -> None:
    """Raise the soft limit on open files: a run's gates can hold more than the usual 1024 connections."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
