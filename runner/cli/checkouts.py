"""`checkout`, `changes` and `apply`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import UsageError
from runner.checkout.changes.lists import compute_changes, lists_of, make_patch
from runner.checkout.core.layout import Checkout
from runner.checkout.core.lock import lock_checkout
from runner.checkout.publish.apply import apply_changes
from runner.checkout.sources.lookup import is_copy_of, repository_root
from runner.checkout.workspace import find_checkout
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
from runner.cli.summary import print_changes
from runner.config.locate import find_state
from runner.tasks.repos import Repo, checkout_of_task

app = commands()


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
    known = _find(checkout)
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
    as_json: Json = False,
) -> None:
    """Bring a task's changes into your own working copy.

    The merge is three-way and leaves them unstaged. On a conflict nothing is touched.
    """

    known = _find(task_id)
    target = to or _working_copy(known)
    with lock_checkout(known, App().backend.reap):
        found = compute_changes(known)
        apply_changes(known, found, target)
    if as_json:
        print_json({"to": str(target.resolve()), **asdict(lists_of(found))})
    elif not (found.changed_files or found.deleted):
        say("Nothing was changed, so there is nothing to apply.")
    else:
        say(f"Applied to {target}, unstaged:", bold=True)
        print_changes(lists_of(found))


def _working_copy(known: Checkout) -> Path:

    origin = Path(known.url)
    if origin.is_absolute() and (origin / ".git").exists():
        return origin
    root = repository_root(Path.cwd(), known.state)
    if not is_copy_of(root, known.url, known.upstream):
        raise UsageError(f"{root} is not a copy of {known.url}. Go to one, or name the place with --to.")
    return root


def _find(name: str) -> Checkout:
    """A checkout by its host path, or the only one of a task."""

    state = find_state()
    if known := find_checkout(state, Path(name)):
        return known
    if "/" in name or Path(name).exists():
        raise UsageError(f"{name} is not one of the runner's checkouts. `covey checkout REPO` makes one.")

    return checkout_of_task(state, name)
