"""What goes into a run, and what comes out."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from socket import socket
from typing import Literal

from runner.checkout.model import Checkout
from runner.claude.launch import Conversation
from runner.policy.model import Policy, RunKind, RunPolicy
from runner.record.model import ChangeLists, Status
from runner.sandbox.spec import HOME, Sink


def new_run_id() -> str:
    return f"r-{os.urandom(5).hex()}"


@dataclass(frozen=True)
class Command:
    """Any program in place of Claude Code. Its output is recorded, and passed to the sinks that are given."""

    argv: tuple[str, ...]
    stdin: AsyncIterator[bytes] | None = None
    stdout: Sink | None = None
    stderr: Sink | None = None


@dataclass(frozen=True)
class RunSpec:
    kind: RunKind
    program: Conversation | Command
    policy: Policy
    work_dir: str
    """Where it starts. Claude Code finds a project's harness from here, not from `home_dir`."""
    home_dir: str = field(default=HOME, init=False)
    assignment: str = ""
    checkout: Checkout | None = None
    id: str = field(default_factory=new_run_id)
    parent: str | None = None
    """The outer run that started it."""
    member: str | None = None
    account: str = "task"
    """Whose budget it spends."""
    action_port: Callable[[socket], AbstractAsyncContextManager[object]] | None = None
    hooks: bool = False
    """Whether Claude Code reports each tool call and the end of each turn to the action port."""
    setup: bool = False

    def __post_init__(self) -> None:
        if self.kind == "sub" and self.action_port:
            raise ValueError("A sub-run has no action port.")

    @property
    def rules(self) -> RunPolicy:
        return self.policy.outer if self.kind == "outer" else self.policy.sub

    @property
    def label(self) -> Literal["outer", "sub", "setup", "exec"]:
        """Its kind, as the record names it."""
        if self.setup:
            return "setup"
        return "exec" if self.kind == "sub" and isinstance(self.program, Command) else self.kind


@dataclass(frozen=True)
class RunResult:
    status: Status
    result: str = ""
    error: str | None = None
    exit_code: int | None = None
    """None where the program did not end by itself."""
    cost_usd: float = 0.0
    changes: ChangeLists = field(default_factory=ChangeLists)
