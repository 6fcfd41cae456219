"""`status`."""

from dataclasses import asdict
from pathlib import Path

from runner.app import App
from runner.base.state import StateDir
from runner.base.text import duration, one_line
from runner.cli.arguments import open_task, task_or_last
from runner.cli.common import Json, LastTaskId, commands, examples, print_json, say
from runner.cli.summary import STATUS_COLORS, print_pushes
from runner.store.check import Check
from runner.store.checkout_work import has_changes, is_changed_by_hand
from runner.store.ledger import dollars
from runner.store.task_state import LIVE, TaskState
from runner.timeline.diffs.by_hand import look_for_edits
from runner.views.index import TaskIndex
from runner.views.rows import task_row

app = commands()


@app.command(epilog=examples("covey status", "covey status 4f1a2c --json"))
def status(task_id: LastTaskId = None, as_json: Json = False) -> None:
    """Say in a few lines how a task stands: its status, cost, check and pull request, and its next step.

    `covey report` lists all that waits for a person, and `covey show` gives one task's whole timeline.
    """
    covey = App()
    look_for_edits(record := open_task(task_or_last(task_id)))
    task = covey.finish(record)
    waits = TaskIndex(covey.state).waits(task)
    if as_json:
        told = ("kind", "reason", "command", "url")
        return print_json(
            task_row(task) | {"waits": [{key: asdict(one)[key] for key in told} for one in waits]}
        )
    say(f"{task.id}  {one_line(task.request.heading[:1000], 90)}", bold=True)
    budget = f" of {dollars(task.budget_usd)}" if task.budget_usd is not None else ""
    facts = f"{task.status}: {duration(task.seconds)}, ${task.total_usd:.2f}{budget}"
    say(facts, color=STATUS_COLORS.get(task.status, "red"))
    if said := task.outcome.error or task.outcome.result:
        say(f"  │ {one_line(said, 300)}")
    _print_checks(task)
    print_pushes(task)
    _print_removed(task, covey.state)
    for wait in waits:
        say(f"\n{wait.reason}\n  {wait.step}: {wait.command or wait.url}")
    if task.status in LIVE:
        say(f"\n  Follow it: covey logs -f {task.id}")
    elif task.ready and not covey.state.is_served:
        say("\nIt waits for the service, and none runs.\n  Start one: covey serve")
    return None


def _print_removed(task: TaskState, state: StateDir) -> None:
    if not (removed := [path for path in task.checkouts if not Path(path).is_dir()]):
        return
    names = ", ".join(one_line(Path(path).name) for path in removed)
    say(
        f"\nThe checkout {names} was removed."
        if len(removed) == 1
        else f"\nThe checkouts {names} were removed."
    )
    for folder in filter(Path.exists, dict.fromkeys(map(state.saved_from, removed))):
        say(f"  The work is saved in {folder}")


def _print_checks(task: TaskState) -> None:
    """The worst check stands for the task, and may be of a branch that its checkout has moved on from."""
    paths = [path for path in task.checkouts if task.best in (None, path)]
    own = [task.current_checks[path] for path in paths if path in task.current_checks]
    worst = task.check
    heads = (change.branch for change in task.changes.values() if worst and change.check is worst)
    branch = None if worst and any(one.tree == worst.tree for one in own) else next(heads, None)
    if len(task.projects) > 1:
        _print_each(task, paths)
    elif check := max(own, key=lambda one: one.rank, default=None) if branch else worst:
        _print_check(check)
    elif any(
        path in task.outdated_checks or (is_changed_by_hand(task, path) and path not in task.current_checks)
        for path in paths
    ):
        say("The latest changes have not been checked.")
    if worst and branch:
        _print_check(worst, f"On the branch {one_line(branch)}: ")


def _print_each(task: TaskState, paths: list[str]) -> None:
    for path in paths:
        place = f"In {one_line(path.rpartition('/')[2])}: "
        if check := task.current_checks.get(path):
            _print_check(check, place)
        elif path in task.outdated_checks or has_changes(task, path):
            say(f"{place}The latest changes have not been checked.")


def _print_check(check: Check, place: str = "") -> None:
    say(place + one_line(check.summary, 600), color="green" if check.passed else "red")
