"""`receipt`, `key` and `verify`."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from runner.app import App
from runner.audit.verify import verify_file
from runner.audit.verify_all import lacks_only_receipts, verify_state
from runner.base.errors import CoveyError, UsageError
from runner.base.text import one_line
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import Json, commands, examples, note, print_json, say
from runner.config.locate import find_state
from runner.store.events.install import KeyRotated, install_log
from runner.store.people import at_the_terminal
from runner.store.receipts.chain import Chain
from runner.store.receipts.keys import pem_of
from runner.store.receipts.sealing import find_receipt, stored_receipt
from runner.store.task_state import LIVE

app = commands()

_MOST_LISTED = 20
_HEADINGS = {
    "unsealed": "unsealed, and so not compared in full",
    "unvouched": "sealed with lines that the host cannot vouch for",
    "new_keys": "new keys",
}


@app.command(epilog=examples("covey receipt 4f1a2c > receipt.json", "covey receipt sha256:8d63cff0e185"))
def receipt(
    name: Annotated[
        str | None,
        typer.Argument(metavar="ID|DIGEST", help="A task, by default your last, or a receipt's digest."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a task's latest receipt, or any by its digest. It is JSON with or without --json."""
    name = task_or_last(name)
    # No task's id, nor the start or the end of one, has twelve hexadecimal digits in a row.
    if digest := re.fullmatch(r"(?:sha256:)?([0-9a-f]{12,64})", name.strip().lower()):
        envelope = find_receipt(find_state(), f"sha256:{digest[1]}")
    elif name.startswith("sha256:"):
        raise UsageError("That is no digest. Give `sha256:` and at least 12 of its digits.")
    else:
        App().finish(record := open_task(name))
        envelope = stored_receipt(find_state(), record.log).envelope
    sys.stdout.buffer.write(envelope)


@app.command(epilog=examples("covey key > covey.pem", "covey key --rotate >> covey.pem"))
def key(
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Start a new key, also in place of one that is lost.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print the public key that this install's receipts are verified with."""
    chain, mark = Chain(find_state()), {}
    if rotate:
        number, mark["mark"] = chain.rotate((who := at_the_terminal()).user)
        install_log(find_state()).append(KeyRotated(digest=mark["mark"], who=who))
        note(f"Receipt {number} marks the new key. Keep the old public key, for the receipts before it.")
    pem = pem_of(chain.key().public_key())
    print_json({"key": pem, **mark}) if as_json else say(pem.rstrip())


@app.command(
    epilog=examples(
        "covey verify receipt.json --key covey.pem --repo . --checked HEAD",
        "covey verify --all --key covey.pem",
    )
)
def verify(
    file: Annotated[Path | None, typer.Argument(help="A receipt.")] = None,
    keys: Annotated[
        list[Path] | None, typer.Option("--key", metavar="PEM", help="What `covey key` printed. Repeatable.")
    ] = None,
    repo: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Hold the pushed commits against this repository.")
    ] = None,
    checked: Annotated[
        str | None,
        typer.Option(metavar="COMMIT", help="This commit must be one that passed the host's check."),
    ] = None,
    full: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The full receipt that a pushed one must be taken from."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Hold every task's record against its receipts.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Verify a receipt, which needs no state, settings or engine. Exits with 1 if it is not valid."""
    if checked is not None and not checked.strip():
        raise UsageError("--checked is empty, so nothing would be compared. Name a commit, such as HEAD.")
    if everything and not (file or repo or checked or full):
        verdict = verify_state(find_state(), keys or ())
        # Only afterwards, so that no forged line is acted on.
        if lacks_only_receipts(verdict) and _finish_open_steps(App()):
            verdict = verify_state(find_state(), keys or ())
    elif file and keys and not everything:
        verdict = verify_file(file, keys, repo or (Path() if checked else None), checked, full)
    else:
        raise UsageError("Give a receipt and --key, or else --all.")
    if as_json:
        print_json(verdict.as_json())
    else:
        say(
            "not valid" if verdict.problems else "valid",
            color="red" if verdict.problems else "green",
            bold=True,
        )
        for problem in verdict.problems:
            say(f"  {one_line(problem, 1000)}")
        for name, value in verdict.facts.items():
            if isinstance(value, list) and value:
                more = f" and {len(value) - _MOST_LISTED} more" if value[_MOST_LISTED:] else ""
                say(f"{_HEADINGS.get(name, name)}: {', '.join(value[:_MOST_LISTED])}{more}")
            elif isinstance(value, str | int):
                say(f"{name}: {value}")
    raise typer.Exit(1 if verdict.problems else 0)


def _finish_open_steps(covey: App) -> bool:
    """An ending or a push that was cut off belongs in a receipt. Gives whether there was one."""
    found = False
    for task in covey.tasks.ids():
        with suppress(CoveyError, OSError):  # The verification says what is wrong with it.
            state = (record := covey.tasks.open(task)).fold()
            if state.status in LIVE or not state.is_sealed:
                receipt = state.receipt
                found |= record.state().receipt != receipt
            if state.has_open_steps:
                found = True
                covey.finish(record)
    return found
