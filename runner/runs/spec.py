"""What goes into a run, and what comes out."""

import os
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from runner.checkout.core.layout import Checkout
from runner.claude.launch import Conversation
from runner.claude.terminal import Terminal
from runner.environments.services import Listener, forward_listener
from runner.policy.tables import Policy, RunKind, RunPolicy
from runner.runs.inbox import Inbox
from runner.store.check import Check
from runner.store.run_state import ChangeLists, RunLabel
from runner.store.task_state import Status
from runner.store.transitions import Cause
from runner.wall.spec import HOME, Mount, Serve, Sink


def new_run_id() -> str:
    return f"r-{os.urandom(5).hex()}"


@dataclass(frozen=True)
class Command:
    """Any program in place of Claude Code. Its output is recorded, and passed to the sinks that are given."""

    argv: tuple[str, ...]
    stdin: AsyncIterator[bytes] | None = None
    stdout: Sink | None = None
    stderr: Sink | None = None
    terminal: Terminal | None = None
    """Set for a person's shell, which reads the run's variables from a file."""
    is_wary: bool = False
    """Whether the project's setup and its own services must not start, as they could run a run's files."""


@dataclass(frozen=True)
class Surroundings:
    """What a project's environment adds to a sandbox."""

    image: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """These win over the image's variables, and lose to the policy's."""
    path: tuple[str, ...] = ()
    """Directories that go before the rest of PATH."""
    mounts: tuple[Mount, ...] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    listeners: tuple[Listener, ...] = ()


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
    also_reads: tuple[Checkout, ...] = ()
    """The other checkouts that its conversation sees, read-only."""
    id: str = field(default_factory=new_run_id)
    parent: str | None = None
    """The outer run that started it."""
    member: str | None = None
    account: str = "task"
    """Whose budget it spends."""
    action_port: Serve | None = None
    hooks: bool = False
    """Whether Claude Code reports each tool call and the end of each turn to the action port."""
    step: Literal["tools", "setup", "check"] | None = None
    """Set where the runner itself prepares or checks. Such a run has no model and shares no directory."""
    surroundings: Surroundings = field(default_factory=Surroundings)
    copy: Checkout | None = None
    """Mounted in place of the checkout."""
    prepares: bool = False
    """Whether it gets the policy's [setup] egress too."""
    downloads: Path | None = None
    """Where a run that `prepares` keeps what the [setup] hosts answered. Any other is answered from there."""
    time_limit: float | None = None
    """Seconds. It can only shorten the policy's."""
    inbox: Inbox | None = None
    """Set for the conversation that a person's replies go to."""

    def __post_init__(self) -> None:
        if self.kind == "sub" and self.action_port:
            raise ValueError("A sub-run has no action port.")

    def also_told(self, *lines: str) -> "RunSpec":
        """With these lines at the end of a conversation's frame."""
        if not isinstance(self.program, Conversation):
            return self
        frame = self.program.frame + "".join(f"{line}\n" for line in lines if line)
        return replace(self, program=replace(self.program, frame=frame))

    @property
    def rules(self) -> RunPolicy:
        rules = self.policy.run(self.kind)
        timeout = min(rules.limits.timeout, self.time_limit or rules.limits.timeout)
        limits = rules.limits.model_copy(update={"timeout": timeout})
        egress = self.policy.egress("setup" if self.prepares else self.kind)
        return rules.model_copy(update={"egress": egress, "limits": limits})

    @property
    def shell(self) -> Command | None:
        """Its program, where that is a person's shell."""
        return self.program if isinstance(self.program, Command) and self.program.terminal else None

    @property
    def terminal(self) -> Terminal | None:
        """That of the person who sits at its shell or in its conversation."""
        return self.program.terminal

    @property
    def attached_by(self) -> str:
        """Who sits in its conversation."""
        return self.terminal.user if self.terminal and not self.shell else ""

    @property
    def folder(self) -> str:
        """The path from the checkout's top to where it starts."""
        return self.work_dir.removeprefix(self.checkout.sandbox_path).strip("/") if self.checkout else ""

    @property
    def listeners(self) -> tuple[Listener, ...]:
        """What listens on the sandbox's loopback. Forwards come first, since a service may need one."""
        return (*map(forward_listener, self.rules.forwards), *self.surroundings.listeners)

    @property
    def label(self) -> RunLabel:
        """Its kind, as the record names it."""
        if self.step:
            return self.step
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
    check: Check | None = None
    notices: tuple[str, ...] = ()
    """What the user has been told of how the environment and the harness fared."""
    started: bool = True
    """False where a service or the environment kept the program from starting."""
    cause: Cause | None = None
    is_stuck: bool = False
    """Whether its conversation cannot go on, although a new one might."""
    limit_hit: Literal["memory", "disk", "own_disk", ""] = ""
    """What it ran short of. The exit status then says nothing about the code that ran, even where it is 0."""
    left_on_disk: int = 0
    """The bytes that it has left behind, where it was stopped for them."""
    printed: str = field(default="", repr=False)
    """Of a command, more of the output than `result` has."""
