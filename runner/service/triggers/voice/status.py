"""The text of the status comment."""

import re
from collections.abc import Iterator

from runner.base.text import one_line, paragraphs
from runner.base.verdicts import Verdict
from runner.service.triggers.voice.facts import Facts, addressed, asks
from runner.service.triggers.voice.standing import Standing, standing_of
from runner.store.change import Change
from runner.store.check import Check
from runner.timeline.words import count, usd
from runner.views.listing import TaskRow

COST = "- **Cost:** "
_MOST_LISTED = 20
_MEANINGS: dict[Verdict, str] = {
    "tests_changed": " The change removes or alters existing tests, so please read those.",
    "no_worse": " Only tests that also fail on the target branch fail.",
    "no_tests": " The check ran no test.",
    "not_run": " The check could not be run.",
}
_STATES = {
    "budget_exhausted": "out of money",
    "turns_exhausted": "out of turns",
    "timeout": "out of time",
    "blocked": "waiting for a person",
    "escalated": "waiting for an answer",
}


def status_text(facts: Facts, *, with_report: bool) -> str:
    """`with_report` is False where the last message has a comment of its own."""
    standing, outcome = standing_of(facts), facts.task.outcome
    # At the turn limit, the result is a hand-over for the next run.
    has_report = facts.is_at_rest and outcome.status in ("done", "failed", "blocked") and not asks(outcome)
    task = _link(facts, facts.task.id)
    return paragraphs(
        summary(facts, standing),
        facts.quoted(facts.home, "The cause", standing.cause),
        facts.quoted(facts.home, "The agent's report", outcome.result) if has_report and with_report else "",
        addressed(facts.asker if standing.waits else [], standing.go_on).strip(),
        f"<sub>covey runs this project's coding agent, and keeps this comment up to date. Task {task}</sub>",
    )


def summary(facts: Facts, standing: Standing) -> str:
    """The host's own words alone."""
    of = f" of {usd(facts.figure)}" if facts.figure is not None else ""
    lines = [*_changes(facts), *_queued(facts), *_earlier(facts), f"{COST}{usd(facts.cost)}{of}"]
    return paragraphs(f"**{standing.title}.** {standing.says}", "\n".join(lines))


def _changes(facts: Facts) -> Iterator[str]:
    """Another project is not named, since its name may be private."""
    name, requests = facts.project.name, facts.opened
    pushed = [*facts.task.changes.values(), *(change for row in facts.queued for change in row.changes)]
    latest = {(one.url, one.branch): facts.heads.latest(one) for one in pushed if one.head}
    for change in [one for one in latest.values() if one.project == name][:_MOST_LISTED]:
        if change.request:
            requests.pop(change.request, None)
            yield f"- **{facts.noun.capitalize()}:** {_request(facts, change.request, change.request_url)}"
        else:
            yield f"- **Branch:** `{one_line(change.branch, 100).replace('`', '')}`"
        yield f"- **Check:** {_verdict(facts, change)}"
    for number, url in requests.items():
        yield f"- **{facts.noun.capitalize()}:** {_request(facts, number, url)}"
    if elsewhere := sum(one.project != name for one in latest.values()):
        yield f"- **Other projects:** {count(elsewhere, 'change')}, shown on {facts.page()}"
    elif not latest:
        yield from _unpushed(facts)


def _unpushed(facts: Facts) -> Iterator[str]:
    """A task also checks the requests that it reviews, and those are not its work."""
    task = facts.task
    if task.review:
        commit = task.review.ask.commit
        if check := next((one for one in reversed(task.checks) if one.commit == commit), None):
            yield f"- **Check:** {_counts(check, f' on commit `{commit[:12]}`')}"
    elif facts.is_at_rest and (check := task.check):
        lists = (run.changes for run in task.runs.values() if run.changes and run.tree == check.tree)
        if any(one.changed_files or one.deleted for one in lists):
            yield f"- **Check of the work, which is not pushed:** {_counts(check)}"


def _request(facts: Facts, number: int, url: str | None) -> str:
    name = facts.name_of(("request", number)).rpartition(" ")[2]
    link = f"[{name}]({url})" if re.fullmatch(r"https?://[^\s<>()]+", url or "") else name
    seen = facts.requests.get(number)
    return f"{link} ({seen.state})" if seen and seen.state in ("merged", "closed") else link


def _verdict(facts: Facts, change: Change) -> str:
    if foreign := facts.heads.foreign(change):
        return f"none for the newest commit, `{foreign[:12]}`, which someone else has pushed."
    commit = f"commit `{change.commit[:12]}`"
    if change.check and change.check.moved_branch:
        return f"not run on {commit} since the {facts.noun} has got another target branch."
    return _counts(change.check, f" on {commit}") if change.check else f"none was run on {commit}."


def _counts(check: Check, where: str = "") -> str:
    """Without the names of tests, which a run can choose."""
    verdict, _, counts = check.counts.partition(": ")
    counts = f" ({'tests: ' * bool(check.tests)}{counts})" if counts else ""
    return f"{verdict.replace('_', ' ')}{where}{counts}.{_MEANINGS.get(check.verdict, '')}"


def _queued(facts: Facts) -> Iterator[str]:
    for row in facts.queued[:_MOST_LISTED]:
        yield f"- **Further task:** {_link(facts, row.id)}, {_state(row)}"
    if more := len(facts.queued[_MOST_LISTED:]):
        yield f"- And {count(more, 'further task')}"


def _state(row: TaskRow) -> str:
    if row.ready:
        return "held" if row.held else "queued"
    return "waiting for approval" if row.pending else _STATES.get(row.status, row.status)


def _earlier(facts: Facts) -> Iterator[str]:
    for row in facts.earlier[-_MOST_LISTED:]:
        own = (
            _request(facts, key[1], url) for key, url in row.requests.items() if key[0] == facts.project.name
        )
        parts = [_link(facts, row.id), usd(row.cost_usd), *(f"{facts.noun} {one}" for one in own)]
        yield f"- **Earlier task:** {', '.join(parts)}"


def _link(facts: Facts, task: str) -> str:
    url = facts.settings.service.page_of(task)
    return f"[{task}]({url})" if url else f"`{task}`"
