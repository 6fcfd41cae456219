"""`report` and `dismiss`."""

from typing import Annotated

import typer

from runner.base.text import one_line
from runner.base.units import read_since
from runner.cli.arguments import open_task
from runner.cli.common import Json, Since, commands, examples, note, print_json, say, table
from runner.config.locate import find_state
from runner.store.people import at_the_terminal
from runner.tasks import dismiss as dismissal
from runner.timeline import words
from runner.timeline.morning import DEFAULT_SINCE, Morning, morning_of
from runner.views.faults import read_faults
from runner.views.index import TaskIndex
from runner.views.listing import TaskRow

app = commands()

_BAR_WIDTH = 30
_MOST_HELD = 3


@app.command(epilog=examples("covey report", "covey report --since 7d"))
def report(since: Since = DEFAULT_SINCE, as_json: Json = False) -> None:
    """Print the morning report: what waits for you, what finished with which check, and what it cost."""
    state = find_state()
    morning = morning_of(TaskIndex(state), read_since(since or DEFAULT_SINCE), faults=read_faults(state))
    for problem in morning.unreadable:
        note(f"covey: {problem}")
    if as_json:
        print_json(morning.as_json())
        return
    _print_waiting(morning)
    _print_work(morning)
    for what, sums in {
        "day": morning.by_day,
        **{one: morning.by(one) for one in ("agent", "project", "model")},
    }.items():
        if most := max(sums.values(), default=0):
            say()
            bars = (
                (name, words.usd(usd), "#" * round(_BAR_WIDTH * usd / most)) for name, usd in sums.items()
            )
            table((what.upper(), "COST", ""), bars)


@app.command(epilog=examples("covey dismiss 4f1a2c", "covey dismiss 4f1a2c 9b07d3"))
def dismiss(
    ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="A task's id, or enough of its beginning or end.")
    ],
) -> None:
    """Take tasks off the list of what waits for you. They are kept, and can still go on or be pushed."""
    for record in [open_task(name) for name in ids]:
        dismissal.dismiss(record, at_the_terminal())
        say(f"Dismissed {record.id}.")


def _print_waiting(morning: Morning) -> None:
    total = morning.waiting.total
    heading = "Waiting for you:" + f" {words.count(total, 'task')}" * bool(total)
    say("Nothing waits for you." if morning.is_clear else heading, bold=True)
    for row in morning.asking:
        say(f"  {row.id}  {one_line(words.headline(row.request.heading), 80)}", color="yellow")
        for wait in (wait for wait in row.waits if wait.kind != "held"):
            say(f"    {one_line(wait.reason, 500)}")
            say(f"      {one_line(wait.command or wait.url, 500)}", color="cyan")
    for why, rows in morning.holds.items():
        ids = ", ".join(row.id for row in rows[:_MOST_HELD])
        ids += f" and {len(rows) - _MOST_HELD} more" * (len(rows) > _MOST_HELD)
        held = "is held, and goes on by itself" if len(rows) == 1 else "are held, and go on by themselves"
        what = f"{ids} {held}" if rows else "The service cannot start tasks, and goes on by itself"
        say(f"  {what} once the cause has passed.", color="yellow")
        say(f"    {why}")
    for project, why in morning.faults.troubles.items():
        say(f"  The forge of {project} is not heard.", color="yellow")
        say(f"    {one_line(why, 600)}")
    if any(wait.can_be_dismissed for row in morning.asking for wait in row.waits):
        say("  `covey dismiss ID` takes a task off this list.")


def _print_work(morning: Morning) -> None:
    tasks, cost = words.count(morning.tasks.total, "task"), words.usd(morning.cost_usd)
    say(f"\nSince {words.moment(morning.since)}: {tasks}, {cost}", bold=True)
    if rows := morning.tasks.rows:
        say(", ".join(f"{count} {words.label(status)}" for status, count in morning.statuses.items()))
        header = ("TASK", "STATUS", "CHECK", "AGENT", "COST", "TITLE", "PULL REQUEST")
        table(header, (_cells(row, morning.spent[row.id]) for row in rows))
    if morning.commands.total:
        say(f"Shells and checks: {morning.commands.total}. `covey ls --status commands` lists them.")


def _cells(row: TaskRow, spent: float) -> tuple[str, ...]:
    check = "-" if row.check is None else row.check.verdict
    cost = words.usd(spent) + f" of {words.usd(row.cost_usd)}" * (spent < row.cost_usd - 0.005)
    title, requests = words.headline(row.request.heading, 50), " ".join(row.requests.values())
    return row.id, row.shown_status, check, row.request.agent, cost, title, requests
