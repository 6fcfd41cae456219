"""Steps for scripting teams, and readers of what a team left in its event log."""

import json
from collections import Counter

from runner.demo.script import action, say
from runner.store.tasks import TaskStore
from runner.teams.chart import chart
from tests.support import stored_events
from tests.support.covey_fixtures import wait_for

WAIT = say("Waiting.")


def hire(name, usd=1, **more):
    """Its task, and so the marker of its script, is its name in capitals."""
    return action("team:hire", name=name, task=f"{name.upper()}-TASK", budget_usd=usd, **more)


def ending(status, **fields):
    return say("COVEY_STATUS: " + json.dumps({"status": status, **fields}))


def until(*texts, then):
    """A step that ends its turn until the conversation holds all the texts."""
    return lambda request: then if all(text in request.text for text in texts) else WAIT


def record_of(covey):
    """The only task's record, once there is one."""
    store = TaskStore(covey.state)
    return store.open(wait_for(lambda: next(store.states(), None)).id)


def members(covey):
    return {row.name: row for row in chart(record_of(covey)).members}


def wait_until(covey, name, **facts):
    def holds():
        row = members(covey).get(name)
        return row if row and all(getattr(row, key) == value for key, value in facts.items()) else None

    return wait_for(holds)


def final_reports(covey):
    """The name of the member for each final report in the log, sorted."""
    names = {row.id: name for name, row in members(covey).items()}
    reports = covey.events(record_of(covey).id, "member_reported")
    return sorted(names[report["member"]] for report in reports if report["final"])


def times_handed(covey):
    """How often each message was put before its recipient."""
    batches = covey.events(record_of(covey).id, "messages_handed")
    return list(Counter(id for batch in batches for id in batch["ids"]).values())


def most_at_once(covey):
    """The most outer runs that were under way at one time."""
    running, most = set(), 0
    for event in stored_events.stored(record_of(covey).log):
        if event.type == "run_started" and event.data["kind"] == "outer":
            running.add(event.data["run"])
        elif event.type == "run_ended":
            running.discard(event.data["run"])
        most = max(most, len(running))
    return most


def result_of(process):
    """The JSON that a command in the background ends with."""
    stdout, stderr = process.communicate(timeout=150)
    assert stdout, stderr
    return json.loads(stdout)
