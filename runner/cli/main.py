"""The entry point: gathers the commands, and turns errors into a line and an exit status."""

import atexit
import gc as collector
import io
import os
import sys
from typing import Annotated

import typer

from runner.cli import (
    approvals,
    audit,
    checkouts,
    demo,
    environments,
    gc,
    harness,
    host,
    policy,
    prove,  # noqa: F401 - adds its commands to `policy`
    runs,
    service,
    tasks,
    team,
    timeline,
)
from runner.cli.common import examples, note
from runner.errors import CoveyError, UsageError
from runner.version import VERSION

app = typer.Typer(
    help="A self-hosted, sandboxed task runner for Claude Code agents.",
    epilog=examples("covey demo", 'covey code . "Fix the failing test"', "covey COMMAND --help"),
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (
    demo,
    runs,
    environments,
    checkouts,
    tasks,
    timeline,
    approvals,
    harness,
    policy,
    audit,
    service,
    team,
    host,
    gc,
):
    app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"covey-runner {VERSION}")
        raise typer.Exit


def _log_to_stderr() -> None:
    from runner.logs import enable_logging

    enable_logging("DEBUG")


@app.callback()
def options(
    context: typer.Context,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show logs and tracebacks.")] = False,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    context.obj.update(verbose=verbose, command=context.invoked_subcommand)
    if verbose:
        _log_to_stderr()


def _open_closed_streams() -> None:
    """Else the next file opened takes a closed stream's number, and a command's output goes into it."""
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
            setattr(sys, name, os.fdopen(fd, "w" if fd else "r"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a locale that lacks a character.


def _run(seen: dict[str, object]) -> None:
    try:
        app(prog_name="covey", obj=seen)
    except SystemExit as ending:
        # Typer turns a closed pipe into status 1.
        if isinstance(ending.__context__, BrokenPipeError):
            raise ending.__context__ from None
        sys.stdout.flush()
        raise


def main() -> None:
    # Imports make many objects and no garbage. Searching them, then and at exit, is slow.
    collector.set_threshold(200_000)
    atexit.register(collector.freeze)
    # Looking for plugins reads the metadata of every installed package.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    _open_closed_streams()
    seen: dict[str, object] = {}
    try:
        _run(seen)
    except BrokenPipeError:
        # As if SIGPIPE had ended it. At a normal exit Python would flush again, and complain.
        os._exit(141)
    except Exception as error:
        if seen.get("verbose"):
            import traceback

            note(traceback.format_exc())
        note(f"covey: {_describe(error)}")
        if seen.get("command") == "exec":
            sys.exit(125)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _describe(error: Exception) -> str:
    if isinstance(error, CoveyError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        place = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        return f"{error.strerror}{place}. Put that right and try again."
    return f"Unexpected {type(error).__name__}: {error}. Run it again as `covey --verbose ...` and report it."
