"""The entry point: gathers the commands, and turns errors into a line and an exit status."""

import io
import os
import sys
import traceback
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from runner.base.errors import CoveyError, UsageError
from runner.base.interpreter import tune_interpreter
from runner.cli.common import examples, note
from runner.version import VERSION

# Under each heading of the help: the commands, each with its module and its line.
_GROUPS = {
    "Set up": {
        "demo": ("demo", "Run the main job on a sample project, with no key."),
        "init": ("init", "Write first settings, or add a project and try it."),
        "doctor": ("host", "Check that this host can run tasks, with a real sandbox."),
        "help": ("help", "Explain a command."),
    },
    "Start a task": {
        "code": ("runs", "Have an agent change one repository, and check the change."),
        "run": ("runs", "Start an outer run, which triages, delegates and commits."),
        "submit": ("service", "Queue a task for `covey serve`, and print its id."),
        "team": ("team", "Run a team under an executive, or look at one."),
    },
    "See what happened": {
        "status": ("status", "Say how a task stands, and what to do next."),
        "ls": ("listing", "List or find tasks, newest first."),
        "dismiss": ("report", "Take a task off the list of what waits for you."),
        "report": ("report", "Print what waits for you, what finished, and what it cost."),
        "diff": ("diff", "Print what a task has changed, as a patch."),
        "changes": ("checkouts", "List the files that a task or a checkout has changed."),
        "show": ("timeline", "Show a task's verdict, conversation and record."),
        "logs": ("logs", "Print a task's recording."),
        "timeline": ("timeline", "Write a task's timeline as one self-contained HTML file."),
    },
    "Steer a task": {
        "reply": ("runs", "Follow up on a task, in the same conversation and checkout."),
        "resume": ("runs", "Go on with a task that stopped, or answer its question."),
        "approvals": ("approvals", "Show the calls that wait for a person."),
        "approve": ("approvals", "Allow one call, once."),
        "deny": ("approvals", "Refuse a call that waits for approval."),
        "budget": ("stop", "Set a new total for a task and all that it queued."),
        "stop": ("stop", "Stop a task, or a branch of a team."),
    },
    "Take its work": {
        "pick": ("push", "Choose another of a task's tries."),
        "apply": ("checkouts", "Bring a task's changes into your own working copy."),
        "push": ("push", "Push a task's changes, and open a pull request."),
    },
    "Work in a sandbox": {
        "attach": ("attach", "Open Claude Code's own terminal in a task, or on a repository."),
        "shell": ("shell", "Open a terminal in a task's or a repository's sandbox."),
        "exec": ("command", "Run any command in a sub-run's sandbox."),
        "check": ("environments", "Run a project's check in a sandbox."),
        "env": ("environments", "Show a project's tools, setup, services and check."),
        "prepare": ("prepare", "Install a project's tools and run its setup ahead of time."),
        "checkout": ("checkouts", "Make a checkout to work in, and print its path."),
    },
    "Run the service": {
        "serve": ("service", "Run labelled issues and queued tasks, and serve the pages."),
        "users": ("users", "Add, list and remove the service's users."),
        "heartbeat": ("service", "Try an agent's heartbeats."),
        "image": ("host", "Build the sandbox image."),
        "gc": ("gc", "Remove old checkouts, caches, snapshots and records."),
    },
    "Review the install": {
        # That module adds its commands to those of cli/policy.py.
        "policy": ("prove", "Review a policy: what it allows, why, and whether it holds."),
        "harness": ("harness", "List what a repository would have Claude Code run."),
        "audit": ("audit", "Report on the whole install, or export its events."),
        "receipt": ("evidence", "Print a task's signed receipt."),
        "verify": ("evidence", "Verify a receipt, or the whole record."),
        "key": ("evidence", "Print or rotate the key of this install's receipts."),
    },
}
COMMANDS = {name: entry for group in _GROUPS.values() for name, entry in group.items()}


def load_command(name: str) -> Any:
    return get_group(import_module(f"runner.cli.{COMMANDS[name][0]}").app).commands[name]


class _LoadsOnDemand(TyperGroup):
    """It lists stand-ins, and loads only the command that is called, so that each starts quickly."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, stand_in, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name and stand_in else None, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, group in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in group.items()])


app = typer.Typer(
    cls=_LoadsOnDemand,
    help="A self-hosted, sandboxed task runner for Claude Code agents.\n\n"
    "Results go to stdout, and progress to stderr. The exit status is 0 when done, 2 for wrong usage or "
    "settings, and otherwise 1.",
    epilog=examples("covey demo", 'covey code . "Fix the failing test"', "covey help COMMAND"),
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _name, (_, _summary) in COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"covey-runner {VERSION}")
        raise typer.Exit


def _log_to_stderr() -> None:
    from runner.base.logs import enable_logging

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
    tune_interpreter()
    _open_closed_streams()
    seen: dict[str, object] = {}
    try:
        _run(seen)
    except BrokenPipeError:
        # As if SIGPIPE had ended it. At a normal exit Python would flush again, and complain.
        os._exit(141)
    except Exception as error:
        if seen.get("verbose"):
            note(traceback.format_exc())
        note(f"covey: {_describe(error)}")
        if seen.get("command") in ("exec", "shell"):
            sys.exit(125)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _describe(error: Exception) -> str:
    if isinstance(error, CoveyError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        place = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        return f"{error.strerror}{place}. Put that right and try again."
    return f"Unexpected {type(error).__name__}: {error}. Run it again as `covey --verbose ...` and report it."
