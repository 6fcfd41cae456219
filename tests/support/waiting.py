"""Tasks that wait for a person in each of the ways, as a team's morning has them."""

from runner.service.triggers.voice.outbox import Outbox
from runner.store import approvals
from runner.store.events.task import TaskHeld
from runner.store.events.voice import RequestSeen
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from tests.support import timelines, week


def changed(state, text="Show prices with two decimals", request=None, **asked):
    """A finished change. With `request`, it is pushed and has that pull request."""
    with timelines.running(state, text, "code", repo="shop", **asked) as task:
        task.work = work = week.Work(task)
        work.edit(run := work.start(), "sum(prices)", f"sum(prices)  # {text}")
        run.spend(0.42)
        work.finish(run, "Prices are now formatted in one place.")
        work.check(fixed=())
        if request:
            work.push(f"covey/change-{request}")
            work.open_request(request)
        task.end(result="Prices are now formatted in one place.")
    return task


def asked(state, text="Add a step for the linter to CI", status="blocked"):
    with timelines.running(state, text) as task:
        task.approval = task.ask_approval()
        task.end(status)
    return task


def approved(state, text="Pin the version of the payment client", status="lost"):
    task = asked(state, text, status)
    approvals.decide(task.record, task.approval.id, approved=True, who=Person("reviewer"))
    return task


def held(state, text="Upgrade the search index"):
    record = TaskStore(state).enqueue(TaskRequest("run", text))
    record.log.append(TaskHeld(reason="The image is missing. Run `covey image build`."))
    return record


def seen(state, number, now, commit=None):
    Outbox(state, "shop").add(RequestSeen(number=number, state=now, commit=commit))


def morning(state):
    """By the first thing that each waits for, in the order of urgency."""
    found = {
        "approval": asked(state),
        "question": timelines.ended(
            state, "Remove old coupons", "escalated", question="Also the unused ones?"
        ),
        "approved": approved(state),
        "money": timelines.ended(state, "Move the invoices to the new schema", "budget_exhausted", "night"),
        "lost": timelines.ended(state, "Speed up the export", "lost"),
        "unfinished": timelines.ended(state, "Translate the help pages", "timeout"),
        "held": held(state),
        "failing": week.week(state),
        "unshipped": changed(state),
        "review": changed(state, "Sort the orders by date", request=15),
    }
    timelines.ended(state, "Sum up yesterday's issues", result="Three are new.")
    with timelines.running(state, "bash", "exec") as shell:
        shell.end("failed")
    return found
