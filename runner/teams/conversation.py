"""What a member has really seen and done."""

from collections import deque
from collections.abc import Collection
from pathlib import Path

from runner.base.text import one_line
from runner.claude.transcript import Step, Text, ToolCall, steps
from runner.store.recording import RecordingCursor, run_of
from runner.teams.limits import MAX_TRANSCRIPT


def last_steps(recording: Path, runs: Collection[str], count: int) -> str:
    """The end of these runs as the host recorded it, a line for each step. Blocks."""
    lines: deque[str] = deque(maxlen=count)
    for line in RecordingCursor(recording).new():
        if run_of(line) in runs:
            margin = "  sub-run " if "covey_sub_agent" in line else ""
            lines.extend(margin + _describe(step) for step in steps(line))
    while sum(map(len, lines)) + 3 * len(lines) > MAX_TRANSCRIPT:
        lines.popleft()
    return "\n".join(lines)


def _describe(step: Step) -> str:
    if isinstance(step, ToolCall):
        return one_line(f"calls {step.name} {step.summary}", 300)
    verb = "says" if isinstance(step, Text) else "gets"
    return one_line(f"{verb} {step.text[:2000]}", 400)
