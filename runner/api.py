"""The Python API. Each call reads the settings, blocks until its task has ended, and is safe in threads."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from runner.app import App
from runner.base.errors import UsageError
from runner.runs.spec import Command
from runner.store.task_state import TaskState
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo
from runner.views.results import (
    CheckResult,
    CodeResult,
    ExecResult,
    TaskResult,
    code_fields,
    last_check,
    task_fields,
)

_MAX_CAPTURE_BYTES = 16 << 20


def run(
    task: str,
    *,
    agent: str | None = None,
    policy: str | Path | None = None,
    budget_usd: float | None = None,
    model: str | None = None,
    max_turns: int | None = None,
) -> TaskResult:
    """An outer run, as `covey run`. Any ending is a result; wrong usage or a failed sandbox raises."""
    new = NewTask("run", task, agent, _name(policy), budget_usd, model, max_turns)
    return TaskResult(**task_fields(_start(new)))


def code(
    repo: str | Path,
    task: str,
    *,
    ref: str | None = None,
    include_uncommitted: bool = False,
    policy: str | Path | None = None,
    budget_usd: float | None = None,
    model: str | None = None,
    max_turns: int | None = None,
    harness: Literal["full", "instructions", "none"] | None = None,
    check: bool | None = None,
    tries: int = 1,
    repairs: int | None = None,
) -> CodeResult:
    """One sub-run in a checkout of `repo`, as `covey code`."""
    wanted = Repo(os.fspath(repo), ref, include_uncommitted)
    new = NewTask("code", task, None, _name(policy), budget_usd, model, max_turns, harness, check, wanted)
    fields = code_fields(_start(replace(new, tries=tries, repairs=repairs)))
    return CodeResult(**{**fields, "check": fields["check"] and CheckResult(**fields["check"])})


def check(
    repo: str | Path,
    *,
    ref: str | None = None,
    include_uncommitted: bool = False,
    policy: str | Path | None = None,
) -> CheckResult:
    """The project's check on a repository or a checkout, as `covey check`. One that fails is a result."""
    new = NewTask("check", policy=_name(policy), repo=Repo(os.fspath(repo), ref, include_uncommitted))
    return CheckResult(**last_check(_start(new)))


def exec(
    command: Sequence[str],
    *,
    repo: str | Path | None = None,
    ref: str | None = None,
    policy: str | Path | None = None,
    budget_usd: float | None = None,
    stdin: bytes = b"",
) -> ExecResult:
    """Any command in a sub-run's sandbox, as `covey exec`."""
    if isinstance(command, str):
        raise UsageError('Give the command as a list of words, such as ["sh", "-c", "make test"].')

    async def feed() -> AsyncIterator[bytes]:
        yield stdin

    out, err = _Capture(), _Capture()
    program = Command(tuple(command), feed() if stdin else None, out.write, err.write)
    wanted = None if repo is None else Repo(os.fspath(repo), ref)
    state = _start(NewTask("exec", policy=_name(policy), budget_usd=budget_usd, repo=wanted, command=program))
    return ExecResult(
        **code_fields(state),
        exit_code=state.exit_code,
        stdout=bytes(out.data),
        stderr=bytes(err.data),
        truncated=out.truncated or err.truncated,
    )


def _name(policy: str | Path | None) -> str | None:
    return os.path.abspath(policy) if isinstance(policy, Path) else policy


def _start(new: NewTask) -> TaskState:
    return asyncio.run(App().start(new))


class _Capture:
    def __init__(self) -> None:
        self.data = bytearray()
        self.truncated = False

    async def write(self, chunk: bytes) -> None:
        room = _MAX_CAPTURE_BYTES - len(self.data)
        self.data += chunk[:room]
        self.truncated |= len(chunk) > room
