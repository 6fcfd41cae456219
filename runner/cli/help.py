"""`help`."""

from typing import Annotated

import typer

from runner.cli.common import commands, examples

app = commands()


@app.command("help", epilog=examples("covey help", "covey help code", "covey help policy diff"))
def help_(
    context: typer.Context,
    command: Annotated[list[str] | None, typer.Argument(help="A command, and its subcommand if any.")] = None,
) -> None:
    """List the commands, or explain one."""
    root = context.find_root()
    group, names = root.command, list[str]()
    # Further words are dropped, since a command would take them for its arguments and run.
    for word in command or ():
        if hasattr(group, "resolve_command"):
            group = group.resolve_command(root, [word])[1]
            names.append(word)
    root.command.main([*names, "--help"], prog_name=root.info_name, obj=context.obj)
