"""What the commands share: options, and output that keeps untrusted text harmless.

Command modules import the rest of the package inside their functions, so that `--help` stays quick.
"""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from runner.text import one_line, printable

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def say(text: str = "", *, color: str | None = None, bold: bool = False) -> None:
    """A result, on stdout."""
    typer.secho(printable(text), fg=color, bold=bold or None)


def note(text: str) -> None:
    """Progress or a remark, on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [list(header), *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    say(text[0], bold=True)
    if text[1:]:
        say("\n".join(text[1:]))


def examples(*commands: str) -> str:
    """A help epilog. The backspace keeps the lines from being wrapped into one paragraph."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)
