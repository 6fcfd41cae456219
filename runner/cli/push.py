"""`push` and `pick`."""

from functools import partial
from typing import Annotated, Any

import typer

from runner.app import App
from runner.base.credentials import without_userinfo
from runner.base.errors import RefusedError
from runner.base.text import one_line
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import Json, OwnTaskId, commands, examples, note, print_json, say
from runner.cli.driving import watch
from runner.permission.approval import Pending
from runner.store.people import at_the_terminal
from runner.tasks.push import Push

app = commands()


@app.command(
    epilog=examples(
        "covey push 4f1a2c --branch fix/rounding --request",
        'covey push 4f1a2c --branch fix --message "Round half up"',
    )
)
def push(
    branch: Annotated[str, typer.Option(help="A new branch, or one that the runner made.")],
    task_id: OwnTaskId = None,
    message: Annotated[str | None, typer.Option(help="The task's first line by default.")] = None,
    request: Annotated[
        bool, typer.Option("--request", help="Open a pull request (a merge request on GitLab) too.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Commit a `code` task's changes, check that commit and push it, under the guards of an outer run."""
    task_id = task_or_last(task_id, act="Push it")
    try:
        pushed = watch(
            partial(App().push, task_id, Push(branch, message, request, at_the_terminal())), "steps", []
        )
    except KeyboardInterrupt:
        note(f"covey: The push was stopped. `covey show {task_id}` says whether it had landed.")
        raise
    except Pending as pending:
        if as_json:
            print_json({"status": "pending_approval", "approval_id": pending.approval_id})
        raise RefusedError(f"{pending} Once it is approved, run this command again.") from None
    if as_json:
        print_json(pushed)
        return
    for text in pushed.get("notes", ()):
        note(f"covey: {text}")
    say(f"Pushed {pushed['commit'][:12]} to the branch {pushed['branch']} of {_remote(task_id, pushed)}.")
    check = pushed["check"]
    said = check["summary"] if check else "It was not checked: the project has no check that may run."
    say(one_line(said, 2000), color="green" if check and check["passed"] else "red", bold=True)
    if "url" in pushed:
        say(pushed["url"])


def _remote(task: str, pushed: dict[str, Any]) -> str:
    changes = open_task(task).fold().changes.values()
    url = next(one.url for one in changes if one.branch == pushed["branch"])
    return without_userinfo(url)
