"""`logs`."""

import json
import time
from typing import Annotated

import typer

from runner.base.text import one_line
from runner.claude.transcript import ToolCall, ToolResult, steps
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import LastTaskId, commands, examples, say
from runner.store.recording import Line, RecordingCursor, run_of
from runner.store.task_state import LIVE

app = commands()

_POLL_SECONDS = 0.2
_LONGEST_LINE = 1 << 16


@app.command(epilog=examples("covey logs -f 4f1a2c", "covey logs 4f1a2c --json | jq .type"))
def logs(
    task_id: LastTaskId = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the task ends.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the recording as JSON Lines.")] = False,
) -> None:
    """Print a task's recording.

    That is all that the agent said, each tool call with its result, and the output of setup and checks.
    """

    record = open_task(task_or_last(task_id))
    cursor, printer = RecordingCursor(record.recording_path), _Printer()
    while True:
        more_to_come = follow and record.state().status in {*LIVE, "queued"}
        for line in cursor.new():
            if as_json:
                print(json.dumps(line), flush=follow)
            else:
                printer.print(line)
        if not more_to_come:
            return printer.flush()
        time.sleep(_POLL_SECONDS)


class _Printer:
    """A program's output is recorded in the pieces in which it came, so a line waits here for its end."""

    def __init__(self) -> None:
        self._begun: dict[tuple[str, str, str], str] = {}
        """By run, stream and margin."""

    def print(self, line: Line) -> None:
        sub_agent = line.get("covey_sub_agent", {})
        margin = "│ " if sub_agent else ""
        if "task" in sub_agent:
            self.flush()
            say(f"┌ {sub_agent['run']} in {sub_agent['dir']}: {one_line(sub_agent['task'])}", bold=True)
        if (line.get("type"), line.get("subtype")) == ("covey", "typed"):
            _say_lines(f"{margin}typed: ", str(line.get("text", "")))
        elif line.get("type") == "covey":
            stream, text = str(line.get("subtype")), str(line.get("text", ""))
            key = (run_of(line), stream, margin)
            whole, end, rest = (self._begun.pop(key, "") + text).rpartition("\n")
            if end:
                _say_lines(margin, whole)
            if stream in ("stdout", "stderr") and len(rest) < _LONGEST_LINE:
                self._begun[key] = rest
            elif rest:
                _say_lines(margin, rest)
        for step in steps(line):
            if isinstance(step, ToolCall):
                say(f"{margin}> {one_line(f'{step.name} {step.summary}')}", color="cyan")
            else:
                _say_lines(margin + ("  " if isinstance(step, ToolResult) else ""), step.text.rstrip())

    def flush(self) -> None:
        for (_, _, margin), text in self._begun.items():
            if text:
                _say_lines(margin, text)
        self._begun.clear()


def _say_lines(margin: str, text: str) -> None:
    say("\n".join(margin + line.removesuffix("\r") for line in text.split("\n")))
