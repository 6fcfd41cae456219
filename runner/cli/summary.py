"""How a task ended: the report, the files, and what to do next."""

from collections.abc import Sequence
from typing import NoReturn

import typer

from runner.base.credentials import without_userinfo
from runner.base.text import duration, one_line
from runner.cli.chart import print_chart, team_fields
from runner.cli.common import print_json, say
from runner.store.approval_context import denial_in
from runner.store.check import Check
from runner.store.run_state import ChangeLists
from runner.store.task_state import TaskState
from runner.views.results import code_fields, task_fields

_MOST_FILES = 50
STATUS_COLORS = {
    "done": "green",
    "blocked": "yellow",
    "escalated": "yellow",
    "stopped": "yellow",
    "running": "cyan",
    "queued": "cyan",
}


def finish(state: TaskState, as_json: bool) -> NoReturn:
    if as_json:
        print_json(
            code_fields(state) if state.request.kind == "code" else task_fields(state) | team_fields(state)
        )
    else:
        print_summary(state)
    raise typer.Exit(0 if state.status == "done" else 1)


def print_summary(state: TaskState) -> None:
    outcome = state.outcome
    print_chart(state)
    if outcome.result:
        say(f"\n{outcome.result.strip()}")
    _print_tries(state)
    latest = {
        run.checkout: run.changes
        for run in state.runs.values()
        if run.checkout and run.changes and state.best in (None, run.checkout)
    }
    names = {member["id"]: member["name"] for member in team_fields(state).get("members", ())}
    owners = {run.checkout: f" of {names[run.member]}" if run.member else "" for run in state.runs.values()}
    for checkout, changes in latest.items():
        say(f"\nChanges in {checkout.rpartition('/')[2]}{owners[checkout]}", bold=True)
        print_changes(changes)
    for checkout, check in state.current_checks.items():
        if state.best in (None, checkout):
            say(f"\nCheck of {checkout.rpartition('/')[2]}{owners.get(checkout, '')}", bold=True)
            print_check(check)
    for checkout in state.outdated_checks:
        if state.best in (None, checkout):
            say(f"\nThe latest changes in {checkout.rpartition('/')[2]} have not been checked.", bold=True)
    print_pushes(state)
    if refused := state.refused_hosts:
        say("\nRefused connections", bold=True)
        _print_rows("", [f"{host} ({count})" for host, count in refused.most_common()])
    facts = f"{state.turns} turn{'s' * (state.turns != 1)}, {duration(state.seconds)}, ${state.cost_usd:.4f}"
    if state.kin_usd:
        facts += f" (${state.total_usd:.4f} with the tasks that share its budget)"
    if state.estimated_usd:
        facts += f" (${state.estimated_usd:.4f} of it estimated)"
    say(f"\n{state.status}: {facts}", color=STATUS_COLORS.get(state.status, "red"), bold=True)
    for text in filter(None, (outcome.error, outcome.question)):
        say(text)
    for approval in state.pending_approvals:
        say(one_line(approval.reason, 400))
    say()
    for label, command in _next_steps(state, latest):
        say(f"  {label:<22}{command}")


def print_pushes(state: TaskState) -> None:
    for change in state.changes.values():
        if change.head:
            verdict = f"check {change.check.verdict}" if change.check else "not checked"
            say(f"\nPushed {change.head.commit[:12]} to {one_line(change.branch)}: {verdict}", bold=True)
            say(f"  {one_line(change.request_url or f'in {without_userinfo(change.url)}', 400)}")


def _print_tries(state: TaskState) -> None:
    chosen = ", picked" if state.picked_by else ", the best"
    for number, one in enumerate(code_fields(state)["tries"], 1):
        check = f"check {one['check']['verdict']}" if one["check"] else "no check"
        files = len(one["changed_files"]) + len(one["deleted"])
        facts = f"{one['status']}, {check}, {files} file{'s' * (files != 1)}, ${one['cost_usd']:.4f}"
        is_chosen = one["checkout"] == state.best
        say("\n" * (number == 1) + f"Try {number}: {facts}{chosen * is_chosen}", bold=is_chosen)
        say(f"  {one['checkout']}")


def print_changes(changes: ChangeLists) -> None:
    if not (changes.changed_files or changes.deleted):
        say("  none")
    from_setup = set(changes.from_setup)
    _print_rows("changed  ", [path for path in changes.changed_files if path not in from_setup])
    _print_rows("deleted  ", [path for path in changes.deleted if path not in from_setup])
    _print_rows("setup    ", changes.from_setup)
    if from_setup:
        say("  (Only the project's setup changed those. They are in `covey apply`, but not in `covey diff`.)")
    _print_rows("hidden   ", changes.hidden)
    if changes.hidden:
        say("  (An ignore rule keeps hidden files out of the patch and of `covey apply`.)")
    _print_rows("problem  ", changes.problems, "red")
    _print_rows("note     ", changes.notes)


def print_check(check: Check, most_lines: int = 20) -> None:
    """The output keeps a margin, so that none of it can pass for the host's verdict."""
    say(f"  $ {one_line(check.command)}")
    if not check.passed and check.output != check.error:
        for line in check.output.splitlines()[-most_lines:]:
            say(f"  │ {line}")
    for line in (check.error or "").splitlines()[1:]:  # The summary has its first line.
        say(f"  │ {line}", color="red")
    say(f"  {one_line(check.summary, 2000)}", color="green" if check.passed else "red", bold=True)
    say(f"  Tree {check.tree[:12]}, {duration(check.seconds)}")


def _print_rows(label: str, rows: Sequence[str], color: str | None = None) -> None:
    for row in rows[:_MOST_FILES]:
        say(f"  {label}" + row.replace("\n", "\\n"), color=color)
    if len(rows) > _MOST_FILES:
        say(f"  {label}… and {len(rows) - _MOST_FILES} more (see --json)")


def _next_steps(state: TaskState, latest: dict[str, ChangeLists]) -> list[tuple[str, str]]:
    steps = [("See what happened:", f"covey show {state.id}")]
    for approval in state.pending_approvals:
        steps += [("Review:", f"covey approvals {approval.id}"), ("Approve:", f"covey approve {approval.id}")]
    if denial_in(state, state.outcome):
        steps.append(("Say what to do instead:", f'covey reply {state.id} "TEXT"'))
    elif state.resumable and state.outcome.cause == "daily_limit":
        steps.append(("Resume:", f"covey resume {state.id}  # the next UTC day, or with more daily_usd"))
    elif state.resumable:
        needs = " --budget USD" if state.is_out_of_money else ""
        needs = ' --answer "..."' if state.outcome.question else needs
        steps.append(("Resume:", f"covey resume {state.id}{needs}"))
    if state.refused_hosts:
        steps.append(("Allow those hosts:", f"covey policy learn {state.id}"))
    if state.request.kind == "code":
        for changes in latest.values():
            if changes.changed_files or changes.deleted:
                steps.append(("Read the change:", f"covey diff {state.id}"))
                steps.append(("Apply it:", f"covey apply {state.id}"))
                steps.append(("Push it:", f"covey push {state.id}"))
            if state.request.tries > 1:
                steps.append(("Read another try:", f"covey diff {state.id} --try N"))
                steps.append(("Use that one:", f"covey pick {state.id} N"))
            steps.append(("Work on it yourself:", f"covey attach {state.id}"))
            steps.append(("Look around:", f"covey shell {state.id}"))
    if state.phase == "done":
        steps.append(("Follow up:", f'covey reply {state.id} "..."'))
    return steps
