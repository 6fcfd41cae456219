"""Where a task stands and how it goes on, in words for someone who knows only the forge."""

import math
from typing import NamedTuple

from runner.policy.catalog import ACTIONS
from runner.service.holds import DAY_IS_SPENT
from runner.service.triggers.voice.book import item_of
from runner.service.triggers.voice.facts import Facts, asks
from runner.service.triggers.voice.quoting import without_places
from runner.store.task_state import ASKING, LIVE, Approval, Status
from runner.timeline.words import count, usd, without_retry

_UNFINISHED: dict[Status, tuple[str, str]] = {
    "turns_exhausted": ("Out of turns", "The agent reached its turn limit before it had finished."),
    "timeout": ("Out of time", "The agent reached its time limit before it had finished."),
    "lost": ("Lost", "The service was cut off while the agent worked."),
    "refused": ("Refused", "The service's rules did not let the task go ahead."),
    "failed": ("Failed", "The agent could not finish."),
}
_CAUSES = {
    "provider": "The model's provider is not answering.",
    "forge": "The service could not reach this forge. The agent's work so far is kept.",
    "disk": "The service's disk is full. The agent's work so far is kept.",
    "restart": "The service was shut down or cut off while the agent worked. The work so far is kept.",
    "install": "The service has a fault, which its operator has to mend.",
}
_DEEDS = {
    "commit": "push a commit",
    "comment": "post a comment",
    "checkout": "check out the code",
    "agent": "work on the code",
}


class Standing(NamedTuple):
    title: str
    says: str
    go_on: str = ""
    waits: bool = False
    """Whether it waits for a person."""
    cause: str = ""
    """An error's own words, which may quote a run."""


def standing_of(facts: Facts) -> Standing:
    task = facts.task
    if task.status in LIVE:
        return _live(facts)
    if not facts.is_at_rest:
        return _waiting_its_turn(facts)
    if task.wake:
        return Standing(
            "Held", "The task's record is damaged, so the service's operator has to look at it.", waits=True
        )
    seen = [facts.requests.get(number) for number in facts.opened]
    states = {one.state if one else "open" for one in seen}
    # Where it was resumed after its request had ended, its own ending is the news.
    is_news = task.status == "done" or any(one and one.at >= (task.started or 0) for one in seen)
    if is_news and states == {"merged"}:
        return Standing("Merged", f"The agent's {facts.noun} was merged.", _more(facts))
    if task.status == "stopped":
        return _stopped(facts)
    if is_news and states and "open" not in states:
        return Standing("Closed", f"The agent's {facts.noun} was closed without a merge.", _more(facts))
    if task.status in ASKING:
        return _asking(facts)
    if task.status == "budget_exhausted" or (task.status == "done" and task.awaits_money):
        return _out_of_money(facts)
    if task.status == "done":
        return _done(facts, has_request=bool(states))
    title, says = _UNFINISHED[task.status]
    cause = task.outcome.error if task.status in ("failed", "refused") else None
    says = _CAUSES.get(task.outcome.cause or "", says)
    return Standing(title, says, f"To go on, {_comment(facts)}.", True, without_places(cause or ""))


def _comment(facts: Facts) -> str:
    return f"write a comment that mentions `{facts.mention}`"


def _more(facts: Facts) -> str:
    return f"To ask for more, {_comment(facts)}."


def _to_stop(facts: Facts) -> str:
    return f"To stop it, comment `{facts.mention} stop`."


def _live(facts: Facts) -> Standing:
    if facts.task.stop_requested:
        return Standing("Stopping", "The agent was told to stop.")
    if facts.task.waits_for:
        return Standing("Running", f"{_CAUSES['provider']} The agent waits for it.", _to_stop(facts))
    if pending := facts.task.pending_approvals:
        return _approval(facts, pending)
    return Standing("Running", "The agent is working on this.", _to_stop(facts))


def _waiting_its_turn(facts: Facts) -> Standing:
    task = facts.task
    cause = task.outcome.cause if task.wake == "comeback" else None
    if (task.held or "").startswith(DAY_IS_SPENT) or (cause == "daily_limit" and not task.held):
        return _daily_limit(
            "It goes on by itself on the next day (UTC), or once the operator raises `daily_usd`."
        )
    if task.held or cause:
        says = _CAUSES.get(cause or "", "The service cannot start the task for now.")
        go_on = f"It goes on by itself once that has passed. {_to_stop(facts)}"
        return Standing("Held", says, go_on, cause=without_places(without_retry(task.waits_for or "")))
    return Standing(
        "Queued",
        f"The agent {'goes on' if task.starts else 'starts'} as soon as it is free.",
        _to_stop(facts),
    )


def _daily_limit(go_on: str) -> Standing:
    return Standing("Daily limit reached", "The agent has spent what it may spend in one day.", go_on)


def _stopped(facts: Facts) -> Standing:
    task, stop = facts.task, facts.stop
    if stop and stop.at >= (task.started or 0):
        says = f"The work was stopped because {stop.why}."
    elif task.served and not task.stop_requested:
        says = "The service was shut down while the agent worked."
    else:
        says = "A person stopped the work."
    where = "issue" if facts.home[0] == "issue" else facts.noun
    go_on = f"To go on, {_comment(facts)} while this {where} is open."
    return Standing("Stopped", says, go_on, waits=task.served and not task.stop_requested)


def _asking(facts: Facts) -> Standing:
    if pending := facts.task.pending_approvals:
        return _approval(facts, pending)
    if not asks(facts.task.outcome):
        says = "Nobody gave the approval that the agent waited for in time."
        return Standing("Approval expired", says, f"To let it ask again, {_comment(facts)}.", True)
    item = item_of(facts.demands[-1])
    where = "below" if item == facts.home else f"on {facts.name_of(item)}"
    go_on = "The next comment there by someone with write access answers it."
    return Standing("Waiting for an answer", f"The agent has asked a question {where}.", go_on, True)


def _approval(facts: Facts, pending: list[Approval]) -> Standing:
    """An action's params may be a run's text, and the names of other tools are the operator's business."""
    first = pending[0]
    verb = first.action.partition(":")[2]
    deed = (
        f"open a {facts.noun}"
        if verb.endswith("_request") and verb.startswith("create")
        else _DEEDS.get(verb, "go on")
    )
    wish = f"{deed} (`{first.action}`)" if first.action in ACTIONS else "use another tool"
    more = f", and for {count(len(pending) - 1, 'further step')}" if pending[1:] else ""
    url = facts.settings.service.page_of(facts.task.id)
    how = f"on [the task's page]({url}), or with" if url else "on the service's pages, or with"
    go_on = f"An approver decides {how} `covey approve {first.id}`. A comment here cannot approve it."
    return Standing(
        "Waiting for approval", f"The agent needs a person's approval to {wish}{more}.", go_on, True
    )


def _out_of_money(facts: Facts) -> Standing:
    if facts.task.outcome.cause == "daily_limit":
        return _daily_limit(f"To go on, {_comment(facts)} on the next day (UTC).")
    if facts.task.has_money_again:
        says = "The agent ran out of money before it had finished, and has been given more since."
        return Standing("Not finished", says, f"To go on, {_comment(facts)}.", True)
    figure, most = facts.figure or facts.cost, facts.budget and facts.budget.most
    total: float = max(1, math.ceil(2 * figure))
    if most and most <= figure:
        go_on = (
            f"Its policy allows no more than {usd(most)}. To go on, have the operator raise `max_usd` there, "
            f"and then comment `{facts.mention} budget {total:g}`."
        )
    else:
        total = min(total, most or total)
        go_on = (
            f"To go on, comment `{facts.mention} budget {total:g}`, which raises the total to {usd(total)}."
        )
    return Standing(
        "Out of money", f"The budget of {usd(figure)} does not pay for the agent's next step.", go_on, True
    )


def _done(facts: Facts, *, has_request: bool) -> Standing:
    if unfinished := [row for row in facts.queued if row.status != "done" or row.ready]:
        says = (
            f"The agent has done its own part, and waits for {count(len(unfinished), 'task')} that it queued."
        )
        if any(row.ready or row.status in LIVE for row in unfinished):
            return Standing("Running", says, _to_stop(facts))
        return Standing("Not finished", says, "Each goes on from its own page.", True)
    if has_request:
        go_on = f"To ask for changes, review it, or {_comment(facts)}."
        return Standing("Done", f"The agent's {facts.noun} is open.", go_on)
    says = "The agent has finished" + (
        f", and opened no {facts.noun} here." if facts.home[0] == "issue" else "."
    )
    return Standing("Done", says, _more(facts))
