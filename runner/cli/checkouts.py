"""`checkout`, `changes`, `apply` and `push`."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import RefusedError, UsageError
from runner.base.text import one_line
from runner.checkout.changes.lists import compute_changes, lists_of, make_patch
from runner.cli.common import (
    Json,
    Ref,
    RepoName,
    TaskId,
    Uncommitted,
    commands,
    examples,
    note,
    print_json,
    say,
)
from runner.cli.driving import watch
from runner.cli.summary import print_changes
from runner.config.locate import find_state
from runner.permission.approval import Pending
from runner.store.people import at_the_terminal
from runner.tasks.push import Push
from runner.tasks.repos import Repo, find_work

app = commands()

_MOST_HELD = 100


@app.command(epilog=examples("covey checkout . --json", "covey checkout shop --ref v2.1"))
def checkout(
    repo: RepoName, ref: Ref = None, include_uncommitted: Uncommitted = False, as_json: Json = False
) -> None:
    """Make a checkout for `covey code` or `covey exec` to work in, and print its path."""

    repos = App().repos
    opened = repos.open(repos.find(Repo(repo, ref, include_uncommitted)))
    for text in opened.notes:
        note(text)
    made = opened.checkout
    if as_json:
        print_json({"path": str(made.path), "sandbox_path": made.sandbox_path, "baseline": made.baseline})
    else:
        say(str(made.path))


@app.command(epilog=examples("covey changes CHECKOUT --json", "covey changes CHECKOUT --patch | git apply"))
def changes(
    checkout: Annotated[str, typer.Argument(help="The host path of a checkout, or the id of its task.")],
    patch: Annotated[bool, typer.Option("--patch", help="Print a binary-safe patch.")] = False,
    as_json: Json = False,
) -> None:
    """List what differs from a checkout's baseline."""

    if patch and as_json:
        raise UsageError("A patch is not JSON. Give --patch or --json, not both.")
    known = find_work(find_state(), checkout)
    found = compute_changes(known)
    if as_json:
        print_json(asdict(lists_of(found)))
    elif not patch:
        print_changes(lists_of(found))
    elif sys.stdout.isatty():
        say(make_patch(known, found).decode(errors="surrogateescape"))
    else:
        sys.stdout.buffer.write(make_patch(known, found))


@app.command(epilog=examples("covey apply 20261225-020000-4f1a2c", "covey apply 4f1a2c --to ~/src/shop"))
def apply(
    task_id: TaskId,
    to: Annotated[
        Path | None,
        typer.Option(help="Your working copy; by default the one it came from, else the current one."),
    ] = None,
    include_held: Annotated[
        bool,
        typer.Option("--include-held", help="Also write CI files, hooks and whatever else is held."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Bring a task's changes into your own working copy.

    The merge is three-way and leaves them unstaged. A second time, it brings only what is new. On a conflict
    nothing is touched. Files that a tool would run unasked, or that seem to hold a secret, are left out
    until you agree.
    """

    def ask(held: Mapping[str, str]) -> bool:
        note("covey: These paths are held, and were left out:")
        for path, why in islice(held.items(), _MOST_HELD):
            note(f"  {one_line(path)}: {why}")
        if len(held) > _MOST_HELD:
            note(f"  and {len(held) - _MOST_HELD} more")
        note(f"`covey changes {task_id} --patch` shows them, and `--include-held` writes them.")
        with suppress(typer.Abort):  # The other paths are written already, and must be recorded.
            return sys.stdin.isatty() and not as_json and typer.confirm("Write them now?", err=True)
        return False

    done = App().apply(task_id, to, at_the_terminal(), include_held or ask)
    for warning in done.warnings:
        note(f"covey: {warning}")
    lists = lists_of(done.changes)
    if as_json:
        facts = {"new": done.new, "held": done.held, "warnings": done.warnings}
        print_json({"to": str(done.to.resolve()), **asdict(lists), **facts})
    elif done.held and not done.new:
        say("Nothing was applied, as only held paths are left.")
    elif not done.new:
        since = " since it was last applied there" * bool(lists.changed_files or lists.deleted)
        say(f"Nothing was changed{since}, so there is nothing to apply.")
    else:
        say(f"Applied to {done.to}, unstaged:", bold=True)
        new, parts = set(done.new), ("changed_files", "deleted", "from_setup")
        print_changes(
            replace(lists, **{key: tuple(filter(new.__contains__, getattr(lists, key))) for key in parts})
        )


@app.command(
    epilog=examples(
        "covey push 4f1a2c --branch fix/rounding --request",
        'covey push 4f1a2c --branch fix --message "Round half up"',
    )
)
def push(
    task_id: TaskId,
    branch: Annotated[str, typer.Option(help="A new branch, or one that the runner made.")],
    message: Annotated[str | None, typer.Option(help="The task's first line by default.")] = None,
    request: Annotated[bool, typer.Option("--request", help="Open a merge or pull request too.")] = False,
    as_json: Json = False,
) -> None:
    """Commit a `code` task's changes, check that commit and push it, under the guards of an outer run."""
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
    say(f"Pushed {pushed['commit'][:12]} to {pushed['branch']}.")
    check = pushed["check"]
    said = check["summary"] if check else "It was not checked: the project has no check that may run."
    say(one_line(said, 2000), color="green" if check and check["passed"] else "red", bold=True)
    if "url" in pushed:
        say(pushed["url"])
