"""The comments that a task's endings call for: its questions, and its answers to people's comments."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from runner.base.text import paragraphs
from runner.service.triggers.voice.book import item_of
from runner.service.triggers.voice.facts import Facts, addressed, asks
from runner.service.triggers.voice.outbox import Item
from runner.service.triggers.voice.standing import standing_of
from runner.store.events.decisions import ActionEnded, GuardDecided
from runner.store.events.event import Event
from runner.store.events.log import EventLog
from runner.store.events.task import QuestionAnswered, ReplySent, TaskEnded
from runner.store.task_state import Outcome


class Ending(NamedTuple):
    outcome: Outcome
    spoke_on: set[tuple[Any, Any]]
    """Where the run itself has commented since it was last told something."""


class Answer(NamedTuple):
    item: Item
    key: str
    text: Callable[[], str]
    has_last_report: bool = False


def endings_in(log: EventLog) -> list[Ending]:
    endings: list[Ending] = []
    spoke_on: set[tuple[Any, Any]] = set()
    judged: dict[tuple[str | None, str], tuple[Any, Any]] = {}
    events: Sequence[Event] = log.read(TaskEnded, ReplySent, QuestionAnswered, GuardDecided, ActionEnded)
    for event in events:
        match event:
            case GuardDecided(params=params) if params and event.action.endswith((":comment", ":review")):
                judged[event.run, event.action] = (params.get("on", "request"), params.get("number"))
            case ActionEnded(status="ok") if place := judged.get((event.run, event.action)):
                spoke_on = spoke_on | {place}
            case TaskEnded(after_attach=False):
                endings.append(Ending(event.outcome, spoke_on))
                spoke_on = set()
            case ReplySent() | QuestionAnswered():
                spoke_on = set()
    return endings


def answers(facts: Facts, endings: Sequence[Ending]) -> Iterator[Answer]:
    """All that is due by now, delivered or not. Several comments that one ending answers get one answer."""
    task, last = facts.task.id, len(endings) - 1
    due: defaultdict[tuple[Item, int], list[str]] = defaultdict(list)
    unanswered = {}
    for demand in (one for one in facts.demands if one.wants_answer):
        later = ((at, endings[at].outcome) for at in range(demand.endings, len(endings)))
        at = next((at for at, outcome in later if outcome.status == "done" or asks(outcome)), None)
        if at is not None:
            due[item_of(demand), at].append(demand.person)
        # Where the task began, the status comment says why there is none.
        elif facts.is_at_rest and demand.endings <= last and item_of(demand) != facts.home:
            unanswered[item_of(demand)] = demand
    for item, demand in unanswered.items():
        yield Answer(item, f"unanswered {task} {demand.endings}", partial(_no_answer, facts, demand.person))
    is_asking = facts.is_at_rest and bool(endings) and asks(endings[last].outcome)
    if is_asking:
        due[item_of(facts.demands[-1]), last].extend(facts.asker)
    for (item, at), people in due.items():
        outcome, key = endings[at].outcome, f"ending {task} {at}"
        if asks(outcome) and is_asking and at == last:
            yield Answer(item, key, partial(_question, facts, item, people, outcome))
        elif not asks(outcome) and item not in endings[at].spoke_on:
            yield Answer(item, key, partial(_answer, facts, item, people, outcome), at == last)


def _answer(facts: Facts, item: Item, people: list[str], outcome: Outcome) -> str:
    said = facts.quoted(item, "The agent's answer", outcome.result)
    return addressed(people, said or "The agent has finished, and left no message.")


def _question(facts: Facts, item: Item, people: list[str], outcome: Outcome) -> str:
    # The question stands first, since a long text is cut.
    text = paragraphs(*dict.fromkeys((outcome.question or "", outcome.result)))
    asked = facts.quoted(item, "The agent's question", text)
    return paragraphs(
        addressed(people, asked or "The agent needs a person, and has not said what for."),
        "The next comment here by someone with write access answers it.",
    )


def _no_answer(facts: Facts, person: str) -> str:
    standing = standing_of(facts)
    is_over = standing.title in ("Merged", "Closed")
    lead = "The agent had not finished this." if is_over else "There is no answer yet."
    return paragraphs(
        addressed([person], f"{lead} **{standing.title}.** {standing.says}"),
        f"{standing.go_on} The present state is on {facts.name_of(facts.home)}.",
    )
