"""What the commands share: options, and output that keeps untrusted text harmless."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import typer

from runner.base.errors import UsageError
from runner.base.text import one_line, printable
from runner.base.units import parse_usd
from runner.cli.usage import Commands


def not_a_flag(context: typer.Context, text: str | None) -> str | None:
    """A task may start with a dash, but a mistyped flag must not become one and spend money."""
    if text and re.fullmatch(r"--?[A-Za-z][\w-]*(=\S*)?", text) and "--" not in sys.argv:
        flags = [flag for option in context.command.params for flag in option.opts if flag.startswith("--")]
        near = get_close_matches(text.partition("=")[0], flags, 1)
        advice = (
            f"Did you mean {near[0]}?" if near else "See --help, or put `--` before it if it is the text."
        )
        raise UsageError(f"There is no option {one_line(text, 60)}. {advice}")
    return text


def money(text: str) -> float:
    if not text:
        raise UsageError("The budget is empty. A shell drops $2, so write 2 or '$2'.")
    return parse_usd(text)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Task = Annotated[str, typer.Argument(callback=not_a_flag, help="What to do, or - to read it from stdin.")]
TaskId = Annotated[str, typer.Argument(metavar="ID", help="A task's id, or enough of its beginning or end.")]
LastTaskId = Annotated[
    str | None,
    typer.Argument(
        metavar="ID", help="A task's id, or enough of its beginning or end. By default your last."
    ),
]
OwnTaskId = Annotated[
    str | None,
    typer.Argument(
        metavar="ID",
        help="A task's id, or enough of its beginning or end. At a terminal, your last one is offered.",
    ),
]
Attach = Annotated[
    list[Path] | None,
    typer.Option(
        "--attach", metavar="FILE", help="An image, a PDF or a text for the agent, up to 10 MiB. Repeatable."
    ),
]
Tries = Annotated[int, typer.Option(help="Try it this often, side by side. The check picks one.")]
RepoName = Annotated[
    str,
    typer.Argument(
        callback=not_a_flag,
        help="A git URL, a local repository or a project's name, which gets a new checkout. Or a task's id "
        "or a checkout's host path, where work goes on.",
    ),
]
Ref = Annotated[str | None, typer.Option(help="A branch, tag or commit; HEAD by default.")]
Uncommitted = Annotated[
    bool, typer.Option("--include-uncommitted", help="Start from a local repository's working tree.")
]
AgentName = Annotated[str | None, typer.Option("--agent", help="An agent in the settings.")]
PolicyName = Annotated[str | None, typer.Option("--policy", help="A shipped policy's name, or a file.")]
BudgetUsd = Annotated[
    float | None,
    typer.Option(
        "--budget", metavar="USD", parser=money, help="Spend at most this, with all that the task starts."
    ),
]
ModelName = Annotated[str | None, typer.Option("--model", help="A model's id, or an alias such as sonnet.")]
Since = Annotated[
    str | None, typer.Option(metavar="WHEN", help="An age such as 12h, or a time such as 2026-12-24T18:00.")
]
MaxTurns = Annotated[int | None, typer.Option(help="The turn limit, within the policy's.")]

# So that a task may start with a dash.
DASHES_ARE_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def commands(about: str | None = None) -> typer.Typer:
    """For a module's commands, or with `about` for the subcommands of one."""
    return Commands(help=about, no_args_is_help=bool(about), rich_markup_mode=None)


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
