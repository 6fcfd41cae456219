"""`report`."""

from runner.base.text import one_line
from runner.base.units import read_since
from runner.cli.common import Json, Since, commands, examples, note, print_json, say, table
from runner.config.locate import find_state
from runner.timeline import words
from runner.timeline.morning import DEFAULT_SINCE, morning_of
from runner.views.index import TaskIndex
from runner.views.listing import TaskRow

app = commands()

_BAR_WIDTH = 30


@app.command(epilog=examples("covey report", "covey report --since 7d"))
def report(since: Since = DEFAULT_SINCE, as_json: Json = False) -> None:
    """Print the morning report: what waits for you, what finished with which check, and what it cost."""
    morning = morning_of(TaskIndex(find_state()), read_since(since or DEFAULT_SINCE))
    for problem in morning.unreadable:
        note(f"covey: {problem}")
    if as_json:
        print_json(morning.as_json())
        return
    say("Waiting for you" if morning.waiting.rows else "Nothing waits for you.", bold=True)
    for row in morning.waiting.rows:
        say(f"  {row.id}  {one_line(words.headline(row.request.text), 80)}", color="yellow")
        for approval in row.pending:
            say(f"    Approve {approval.action}? `covey approvals` shows {approval.id}.")
        if not row.pending:
            say(f"    {one_line(row.question or f'It is {row.status}.', 400)}")
    cost = words.usd(morning.cost_usd)
    say(
        f"\nSince {words.moment(morning.since)}: {words.count(morning.tasks.total, 'task')}, {cost}",
        bold=True,
    )
    if rows := morning.tasks.rows:
        table(("TASK", "STATUS", "CHECK", "AGENT", "COST", "TEXT", "REQUEST"), map(_cells, rows))
    for row in rows:
        if row.ready and row.waits_for:
            why = one_line(words.without_retry(row.waits_for), 400)
            say(f"{row.id} is held, and goes on by itself once the cause has passed. {why}")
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


def _cells(row: TaskRow) -> tuple[str, ...]:
    check = "-" if row.check is None else row.check.verdict
    text, requests = one_line(row.request.text[:200], 50), " ".join(row.requests.values())
    return row.id, row.status, check, row.request.agent, words.usd(row.cost_usd), text, requests
