"""`checkout`, `changes` and `apply`."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from runner.app import App
from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.checkout.changes.lists import compute_changes, lists_of, make_patch
from runner.cli.arguments import task_or_last
from runner.cli.common import (
    Json,
    OwnTaskId,
    Ref,
    RepoName,
    Uncommitted,
    commands,
    examples,
    note,
    print_json,
    say,
)
from runner.cli.summary import print_changes
from runner.config.locate import find_state
from runner.store.people import at_the_terminal
from runner.tasks.repos import Repo, find_all_work

app = commands()

_MOST_HELD = 100


@app.command(epilog=examples("covey checkout . --json", "covey checkout shop --ref v2.1"))
def checkout(
    repo: RepoName, ref: Ref = None, include_uncommitted: Uncommitted = False, as_json: Json = False
) -> None:
    """Make a checkout for `covey code` or `covey exec` to work in, and print its path.

    Give that path in place of a repository, and several commands work on the same files.
    """

    repos = App().repos
    opened = repos.open(repos.find(Repo(repo, ref, include_uncommitted)))
    for text in opened.notes:
        note(text)
    made = opened.checkout
    if as_json:
        print_json({"path": str(made.path), "sandbox_path": made.sandbox_path, "baseline": made.baseline})
    else:
        say(str(made.path))


@app.command(epilog=examples("covey changes", "covey changes 4f1a2c --json"))
def changes(
    checkout: Annotated[
        str | None,
        typer.Argument(metavar="ID|PATH", help="A task, by default your last, or a checkout's host path."),
    ] = None,
    patch: Annotated[bool, typer.Option("--patch", help="Print a binary-safe patch.")] = False,
    as_json: Json = False,
) -> None:
    """List what differs from a checkout's baseline.

    The baseline is the commit that the work started from. The host compares the files itself, so a run cannot
    forge the list. Several checkouts of a task are listed in turn, and the JSON has each in `checkouts`.
    """

    if patch and as_json:
        raise UsageError("A patch is not JSON. Give --patch or --json, not both.")
    every = find_all_work(find_state(), task_or_last(checkout), note)
    found = [(known, compute_changes(known)) for known in every]
    if as_json:
        return print_json(_fields({str(known.path): asdict(lists_of(one)) for known, one in found}))
    # A patch that is refused must not leave the others half printed.
    patches = [make_patch(known, one) if patch else b"" for known, one in found]
    for (known, one), text in zip(found, patches, strict=True):
        if len(found) > 1:
            (note if patch else say)(f"In {known.path}:")
        if not patch:
            print_changes(lists_of(one))
        elif sys.stdout.isatty():
            say(text.decode(errors="surrogateescape"))
        else:
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()
    return None


def _fields(lists: dict[str, dict[str, tuple[str, ...]]]) -> Mapping[str, object]:
    first, *others = lists.values()
    if not others:
        return first
    joined = {key: sorted({name for one in lists.values() for name in one[key]}) for key in first}
    return {**joined, "checkouts": [{"path": path, **one} for path, one in lists.items()]}


@app.command(epilog=examples("covey apply 20261225-020000-4f1a2c", "covey apply 4f1a2c --to ~/src/shop"))
def apply(
    task_id: OwnTaskId = None,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Your working copy; by default the one it came from, else the current one."
        ),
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

    task_id = task_or_last(task_id, act="Apply it")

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
    written = tuple(sorted(path for path, is_there in done.touched.items() if is_there))
    removed = tuple(sorted(done.touched.keys() - written))
    if as_json:
        paths = {"new": done.new, "written": written, "removed": removed}
        facts = {"held": done.held, "warnings": done.warnings}
        print_json({"to": str(done.to.resolve()), **asdict(lists), **paths, **facts})
    elif done.held and not done.new:
        say("Nothing was applied, as only held paths are left.")
    elif not done.new:
        since = " since it was last applied there" * bool(lists.changed_files or lists.deleted)
        say(f"Nothing was changed{since}, so there is nothing to apply.")
    elif not done.touched:
        say(f"{done.to} has these changes already, so nothing was written.")
    else:
        say(f"Applied to {done.to}, unstaged:", bold=True)
        from_setup = tuple(path for path in lists.from_setup if path in done.touched)
        print_changes(replace(lists, changed_files=written, deleted=removed, from_setup=from_setup))
