"""`harness`."""

from collections.abc import Iterable
from dataclasses import asdict

from runner.app import App
from runner.base.text import printable
from runner.claude.inventory import Executable
from runner.cli.common import Json, Ref, RepoName, commands, examples, note, print_json, say
from runner.environments.resolve import executables
from runner.tasks.repos import Repo

app = commands()


@app.command(epilog=examples("covey harness .", "covey harness shop --ref v2.1 --json"))
def harness(repo: RepoName, ref: Ref = None, as_json: Json = False) -> None:
    """List the hooks, MCP servers and other executable configuration of a repository. Runs none of it."""

    covey = App()
    with covey.repos.peek(Repo(repo, ref), note) as checkout:
        found = executables(covey.settings, checkout)
    if as_json:
        print_json([asdict(item) for item in found])
        return
    print_executables(found)
    if found:
        note("With `--harness instructions` or `none`, none of this runs unasked.")
    else:
        say("No executable configuration.")


def print_executables(found: Iterable[Executable]) -> None:
    """Never cut, since a command's end matters as much as its start. No name can fake a row of its own."""
    for item in found:
        say(f"{item.file}:{item.line}  {item.kind}".replace("\n", "\\n"), bold=True)
        say("\n".join(f"    {line}" for line in printable(item.command).split("\n")))
