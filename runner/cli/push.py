"""`push` and `pick`."""

from functools import partial
from typing import Annotated, Any

import typer

from runner.app import App
from runner.base.credentials import without_userinfo
from runner.base.errors import RefusedError, UsageError
from runner.base.text import one_line
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import Json, OwnTaskId, TaskId, commands, examples, note, print_json, say
from runner.cli.driving import watch
from runner.permission.approval import Pending
from runner.store.people import at_the_terminal
from runner.tasks.push import Push
from runner.views.results import code_fields

app = commands()


@app.command(
    epilog=examples(
        "covey push 4f1a2c --request",
        'covey push 4f1a2c --branch fix --message "Round half up"',
    )
)
def push(
    task_id: OwnTaskId = None,
    branch: Annotated[
        str | None,
        typer.Option(
            help="A new branch, or one that the runner made. By default that of the task's pull request "
            "until that is merged, else the one last pushed to, else a new covey/..."
        ),
    ] = None,
    message: Annotated[str | None, typer.Option(help="The task's first line by default.")] = None,
    request: Annotated[
        bool, typer.Option("--request", help="Open a pull request (a merge request on GitLab) too.")
    ] = False,
    checkout: Annotated[
        int | None, typer.Option(min=1, help="Which checkout, where several of the task's have changes.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Commit a task's changes, check that commit and push it, under the guards of an outer run.

    It goes to the project's remote, or else to the repository that the task started from. A local
    repository gets a new branch, and its working tree is left alone. Once it has pushed, the exit
    status is 0 whatever the check says.
    """
    if branch == "":
        raise UsageError("The branch's name is empty. Give one, or leave out --branch.")
    task_id = task_or_last(task_id, act="Push it")
    wanted = Push(branch or "", message, request, at_the_terminal(), checkout)
    try:
        pushed = watch(partial(App().push, task_id, wanted), "steps", [])
    except KeyboardInterrupt:
        note(f"covey: The push was stopped. `covey show {task_id}` says whether it had landed.")
        raise
    except Pending as pending:
        if as_json:
            print_json({"status": "pending_approval", "approval_id": pending.approval_id})
        advice = "Once it is approved, `covey serve` pushes it. Without a service, run this command again."
        raise RefusedError(f"{pending} {advice}") from None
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
    changes = (one for one in open_task(task).fold().changes.values() if one.branch == pushed["branch"])
    return without_userinfo(max(changes, key=lambda one: (one.commit == pushed["commit"], one.head_at)).url)


@app.command(epilog=examples("covey diff 4f1a2c --try 2", "covey pick 4f1a2c 2"))
def pick(
    task_id: TaskId,
    number: Annotated[int, typer.Argument(metavar="N", help="The try's number, from 1.")],
    as_json: Json = False,
) -> None:
    """Choose another of a task's tries than the check has. Its diff, replies and pushes then use that one."""
    task = App().pick(task_id, number, at_the_terminal()).state()
    if as_json:
        return print_json(code_fields(task))
    say(f"Task {task.id} now uses try {number}.")
    said = task.check.summary if task.check else "It has not been checked."
    return say(one_line(said, 2000), color="green" if task.check and task.check.passed else "red", bold=True)
