"""`approvals`, `approve` and `deny`."""

import json
from typing import Annotated

import typer

from runner.app import App
from runner.base.text import iso_time, one_line
from runner.claude.inventory import Executable
from runner.cli.common import Json, commands, examples, note, print_json, say
from runner.cli.harness import print_executables
from runner.store.approval_context import needs_for, summary_for
from runner.store.approvals import find
from runner.store.people import at_the_terminal
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE, Approval
from runner.timeline.diffs.plain import plain_lines
from runner.views.index import TaskIndex
from runner.views.rows import approval_fields

app = commands()

ApprovalId = Annotated[
    str,
    typer.Argument(
        metavar="ID", help="An id from `covey approvals`, or that of a task in which one call waits."
    ),
]
Comment = Annotated[str, typer.Option(metavar="TEXT", help="A remark for the record and for the run.")]


@app.command(epilog=examples("covey approvals", "covey approvals 20261225-020000-4f1a2c-a1"))
def approvals(
    approval_id: Annotated[
        str | None,
        typer.Argument(metavar="ID", help="Show only this one, or the one that waits in this task."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the calls that wait for a person, with their params, diff and executable configuration."""

    covey = App()
    store = covey.tasks
    if approval_id:
        found = [find(store, approval_id)]
    else:
        found = [
            (store.open(row.id), one)
            for row in TaskIndex(covey.state).find("approvals")
            for one in row.pending
        ]
    if as_json:
        print_json([approval_fields(*pair) for pair in found])
        return
    for record, approval in found:
        _print(record, approval, None if approval_id else 60)
    if not found:
        note("No call waits for approval.")


@app.command(epilog=examples("covey approve 4f1a2c-a1", "covey approve 4f1a2c && covey resume 4f1a2c"))
def approve(approval_id: ApprovalId, comment: Comment = "", as_json: Json = False) -> None:
    """Allow one call, once, with exactly those params and that tree.

    Read it first with `covey approvals`. Under `covey serve` the task then goes on by itself.
    """
    _decide(approval_id, True, comment, as_json)


@app.command(epilog=examples('covey deny 4f1a2c-a1 --comment "Leave the CI file alone"'))
def deny(approval_id: ApprovalId, comment: Comment = "", as_json: Json = False) -> None:
    """Refuse a call that waits for approval.

    The agent is told so, with your comment, when the task goes on.
    """
    _decide(approval_id, False, comment, as_json)


def _decide(name: str, approved: bool, comment: str, as_json: bool) -> None:
    record, approval = App().decide(name, at_the_terminal(), approved=approved, comment=comment)
    if as_json:
        print_json(approval_fields(record, approval))
    else:
        said = f"{approval.action} is {approval.status} ({approval.id})."
        say(f"{said} {_what_follows(record, approval)}".strip())


def _what_follows(record: TaskRecord, approval: Approval) -> str:
    task = record.state()
    if needs := needs_for(task, approval):
        return needs
    if approval.by_hand and not approval.approved:
        return ""
    if task.status in LIVE or record.state_dir.is_served:
        return "The task goes on by itself." * (task.status in LIVE or task.ready or task.has_open_push)
    if approval.by_hand:
        return "No service runs, so run the same `covey push` again."
    return f"No service runs, so run: covey resume {record.id}" if task.resumable else ""


def _print(record: TaskRecord, approval: Approval, most_diff_lines: int | None) -> None:
    say(
        f"{approval.id}  {approval.action}  {approval.status}, expires {iso_time(approval.expires)}",
        bold=True,
    )
    say(approval.reason)
    if approval.decided_at:
        say(f"Decided by {approval.decider} at {iso_time(approval.decided_at)}. {approval.comment}")
    say(json.dumps(approval.params, indent=2, ensure_ascii=False))
    if verdict := summary_for(record.fold(), approval):
        say(one_line(verdict, 2000), bold=True)
    print_executables(Executable(**row) for row in approval.harness)
    lines = list(plain_lines(record.diff(approval.id)))
    for kind, line in lines[:most_diff_lines]:
        say(line, color={"add": "green", "del": "red", "gap": "yellow"}.get(kind), bold=kind == "heading")
    if most_diff_lines and len(lines) > most_diff_lines:
        say(f"… {len(lines) - most_diff_lines} more lines: covey approvals {approval.id}\n", bold=True)
