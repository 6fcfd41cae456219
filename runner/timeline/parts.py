"""The timeline of one task. Its text is as models, repositories and tools wrote it: renderers escape."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from runner.store.events.decisions import Egress
from runner.store.run_state import RunState
from runner.store.task_state import LIVE, TaskState
from runner.teams.chart import MemberRow
from runner.timeline.conversation import Entry
from runner.timeline.decisions import Decisions
from runner.timeline.tries import Try, ranked_tries

_KINDS = {
    "outer": "Outer run",
    "sub": "Sub-run",
    "exec": "Command",
    "tools": "Tools",
    "setup": "Setup",
    "check": "Check",
}


@dataclass
class Step:
    key: str
    """Stays the same while the recording grows."""
    kind: Literal["text", "call", "output", "note", "typed"]
    text: str
    """For a call: its main argument."""
    tool: str = ""
    params: dict[str, str] = field(default_factory=dict)
    result: str | None = None
    failed: bool = False
    nested: bool = False
    """From a subagent inside Claude Code."""


@dataclass(frozen=True)
class Gap:
    """Steps of the run may have been left out here."""

    kind: ClassVar[str] = "gap"
    offset: int


@dataclass
class Block:
    """One run, with its steps and the sub-runs that it started, in the order they happened."""

    kind: ClassVar[str] = "block"
    run: RunState
    items: "list[Step | Gap | Block]" = field(default_factory=list)
    turns: int = 0
    tool_calls: int = 0
    diff: str = ""
    refused: list[Egress] = field(default_factory=list)
    model_refusals: list[str] = field(default_factory=list)
    member: str | None = None
    assignment: str = ""
    """Empty for an outer run that was given just the task."""
    occasion: str = ""
    """What it was started for, in people's words where it has those."""
    checkout: str = ""
    """Its name."""

    @property
    def title(self) -> str:
        if self.run.attached_by:
            return f"{self.run.attached_by} at the terminal"
        return _KINDS.get(self.run.kind, self.run.kind)

    @property
    def live(self) -> bool:
        return self.run.status in LIVE

    @property
    def is_conversation(self) -> bool:
        return self.run.kind in {"outer", "sub"}

    @property
    def report(self) -> str:
        """A command's result is only the end of its output, which its steps hold."""
        return self.run.result if self.is_conversation else ""


@dataclass(frozen=True)
class Bar:
    """A run in the chart. Its ends are in percent of the task's time."""

    block: Block
    start: float
    width: float


@dataclass(frozen=True)
class Timeline:
    task: TaskState
    conversation: list[Entry]
    blocks: dict[str, Block]
    """Every run, by id, in the order they started."""
    top: list[Block]
    bars: list[Bar]
    seconds: float
    """During which any run was going."""
    decisions: Decisions
    egress: list[Egress]
    """The decisions merged: one for each host, port and rule."""
    approval_diffs: dict[str, str]
    members: tuple[MemberRow, ...]
    """The chart, where the task is a team."""
    receipt: dict[str, str]
    """Its latest, in plain words by topic."""

    removed: frozenset[str]
    """Its checkouts that are gone."""
    saved: Path | None
    """Where `gc` has saved their work."""

    @property
    def tries(self) -> list[Try]:
        return ranked_tries(self.task)

    @property
    def at_work(self) -> list[Block]:
        """The live runs, without those that only wait for a sub-run, or that a person drives."""
        live = [block for block in self.blocks.values() if block.live and not block.run.attached_by]
        return [block for block in live if all(other.run.parent != block.run.id for other in live)]

    @property
    def unread(self) -> set[str]:
        """The replies that no run has been given yet."""
        given = [block.run.assignment for block in self.blocks.values() if block.live]
        return {reply for reply in self.task.replies if not any(reply in text for text in given)}

    @property
    def harnesses(self) -> dict[str, str]:
        """By the digest of what runs got from a `harness_dir`, its path."""
        return {run.harness_digest: run.harness_dir for run in self.task.runs.values() if run.harness_dir}

    @property
    def other_policies(self) -> dict[str, str]:
        """Names by digest, for runs under another policy than the task's."""
        runs = self.task.runs.values()
        return {run.policy_digest: run.policy for run in runs if run.policy_digest != self.task.policy_digest}
