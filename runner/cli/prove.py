"""`policy prove` and `policy learn`."""

import asyncio
from dataclasses import asdict
from itertools import groupby
from typing import Annotated

import typer

from runner.app import backend_for
from runner.audit import learn as learning
from runner.audit import prove as proving
from runner.audit.learn import Refused
from runner.audit.prove_report import NOT_CHECKED, Proof
from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.cli.common import Json, examples, note, print_json, say
from runner.cli.policy import app as app
from runner.cli.policy import policy_app
from runner.config.load import load_settings
from runner.store.tasks import TaskStore


@policy_app.command(
    epilog=examples("covey policy prove default", "covey policy prove team.toml --markdown > proof.md")
)
def prove(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A shipped policy's name, or a file.")],
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print the report as Markdown.")] = False,
    as_json: Json = False,
) -> None:
    """Check from inside real sandboxes that a policy holds on this host.

    Needs no model key and connects to nothing outside. Exits with 1 if any check fails.
    """

    if as_json and as_markdown:
        raise UsageError("--json and --markdown exclude each other. Give one of them.")
    proof = asyncio.run(proving.prove(load_settings(), backend_for, policy))
    if as_json:
        print_json(proof.as_json())
    elif as_markdown:
        say(proof.as_markdown())
    else:
        _show_proof(proof)
    raise typer.Exit(0 if proof.ok else 1)


def _show_proof(proof: Proof) -> None:

    for name, value in proof.facts.items():
        say(f"{name:8}{one_line(value)}")
    for kind, rows in groupby(proof.rows, lambda row: row.run):
        say("\nOuter run" if kind == "outer" else "\nSub-run", bold=True)
        for row in rows:
            result, color = ("ok", "green") if row.ok else ("FAILED", "red")
            say(f"  {result:8}{row.check:14}{row.evidence}", color=color)
    say(f"\n{proof.verdict}", bold=True)
    say(NOT_CHECKED)


@policy_app.command(epilog=examples("covey policy learn 4f1a2c", "covey policy learn 4f1a2c --json"))
def learn(
    task: Annotated[str, typer.Argument(metavar="ID", help="A task's id, or its start or end.")],
    as_json: Json = False,
) -> None:
    """Print the egress lines that would allow what a task was refused.

    It changes no file.
    """

    record = TaskStore(load_settings().state).open(task)
    refused = learning.learn(record)
    if as_json:
        print_json({"task": record.id, "refused": [asdict(row) for row in refused]})
    elif not refused:
        say(f"No connection of task {record.id} was refused.")
    else:
        for (policy, section), rows in groupby(refused, lambda row: (row.policy, row.section)):
            say(f"# Policy {one_line(policy)}: add to `egress` under [{section}]", bold=True)
            say("\n".join(map(_entry, rows)))
        note(
            "Nothing was changed. The run chose these hosts: add only those that you would send its data to."
        )


def _entry(row: Refused) -> str:
    times = "refused once" if row.count == 1 else f"refused {row.count} times"
    if row.line is None:
        return f"  # No line helps {row.host}, {times}. {one_line(row.reason, 400)}"
    place = f"; put it before the rule at {one_line(row.before)}" if row.before else ""
    return f"  {row.line},  # {times}{place}"
