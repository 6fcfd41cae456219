"""The decision on what is new in a conversation, as tables."""

from dataclasses import replace

import pytest

from runner.forges.commands import Command
from runner.forges.cues import Cue
from runner.forges.interface import Request, Topic
from runner.service.triggers.decide import Facts, decide, going_on
from runner.store.conversation import Conversation

COMMON = {
    "title": "",
    "description": "",
    "author": "ann",
    "labels": (),
    "url": "",
    "updated_at": "2026-05-04",
}
BRANCHES = {"source_branch": "fix", "target_branch": "main", "commit": "a", "merge_status": None}
CUES = {
    "label": Cue("1", "label", "ann"),
    "label $9": Cue("2", "label", "ann", command=Command("budget", 9, asks_for_work=True)),
    "mention": Cue("3", "mention", "ann"),
    "review": Cue("4", "review", "ann"),
    "answer": Cue("5", "answer", "ann"),
    "pipeline": Cue("6", "pipeline"),
    "conflict": Cue("7", "conflict"),
    "bot's review": Cue("8", "review", "lint[bot]", by_bot=True),
    "stop": Cue("9", "mention", "ann", command=Command("stop")),
    "status": Cue("10", "mention", "ann", command=Command("status")),
    "budget 9": Cue("11", "mention", "ann", command=Command("budget", 9)),
    "budget 2": Cue("12", "mention", "ann", command=Command("budget", 2)),
    "budget 99": Cue("13", "mention", "ann", command=Command("budget", 99)),
    "budget 9 and work": Cue("14", "mention", "ann", command=Command("budget", 9, asks_for_work=True)),
    "budget ? and work": Cue("15", "mention", "ann", command=Command("budget", asks_for_work=True)),
}
NEW = {"task": "", "request": None, "label": ""}


def facts(cues="", on="issue", issue="open", request="open", label="agent", before=None, **more):
    conversation = replace(Conversation("issue", 1, "t", request=2, label="agent"), **before or {})
    home = Topic(number=1, state=issue, **COMMON)
    its = Request(number=2, state=request, draft=False, from_fork=False, **COMMON, **BRANCHES)
    found = tuple(CUES[name] for name in cues.split(", ") if name)
    topic, its = home if on == "issue" else its, its if conversation.request else None
    return Facts(topic, conversation, found, home, label, its, spent_usd=5, most_usd=50, **more)


def steps(plan):
    return ", ".join(
        [
            *([f"set {plan.conversation.usd:g}"] if plan.figure else []),
            *([plan.stop] if plan.stop else []),
            *(f"say {reason}" for _, reason in plan.remarks),
            *(f"decline {reason}" for _, reason in plan.declined),
            *([f"{plan.route} {len(plan.demands)}"] if plan.demands else []),
        ]
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (facts("label", before=NEW), "start 1"),
        (facts("label $9, mention", before=NEW), "set 9, start 2"),
        (facts("budget 9 and work", before=NEW), "set 9, start 1"),
        (facts("budget 9", before=NEW), "decline no task"),
        (facts("stop", before=NEW), "decline no task"),
        (facts("label, stop", before=NEW), "stopped, say not running"),
        (facts("mention", issue="closed", before=NEW), "decline closed"),
        (facts("mention"), "reply 1"),
        (facts("answer", stage="asking"), "reply 1"),
        (facts("mention", can_go_on=False), "replace 1"),
        (facts("status"), "say status"),
    ],
)
def test_a_demand_starts_one_task_and_then_goes_to_it(given, expected):
    assert steps(decide(given)) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (facts("budget 9", stage="out of money"), "set 9"),
        (facts("budget 2", stage="out of money"), "set 2, say spent already"),
        (facts("budget 99"), "decline too much"),
        (facts("budget ? and work"), "decline no figure"),
        (facts("mention", stage="out of money"), "say kept, keep 1"),
        (facts("budget 9 and work", stage="out of money"), "set 9, reply 1"),
        (facts("pipeline", "request", stage="out of money"), ""),
        *(
            (facts("label $9", label="agent:$9", stage=stage), "set 9")
            for stage in ("working", "asking", "done", "out of money")
        ),
        (facts("label $9", label="agent:$9", stage="failed"), "set 9, reply 1"),
    ],
)
def test_a_figure_is_a_total_and_a_demand_waits_for_money(given, expected):
    assert steps(decide(given)) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (facts("mention, stop", stage="working"), "stopped"),
        (facts("stop, mention", stage="working"), "stopped, reply 1"),
        (facts(issue="closed"), "closed"),
        (facts("mention", issue="closed"), "closed, decline closed"),
        (facts("mention", label=""), "unlabelled, decline halted"),
        (facts("pipeline", "request", label=""), "unlabelled"),
        (facts("pipeline", "request", issue="closed"), "closed"),
        (facts(on="request", request="closed"), "request closed"),
        (facts(issue="closed", before={"is_open": False}), ""),
        (facts(label="", before={"label": ""}), ""),
        (facts("label", before={"halt": "unlabelled", "label": ""}), "reply 1"),
        (facts("label", stage="working"), ""),
        (facts("review", "request", before={"halt": "stopped"}), "decline halted"),
        (facts("mention", "request", before={"halt": "stopped"}), "reply 1"),
        (facts("pipeline, conflict", "request", before={"halt": "stopped"}), ""),
        (facts("pipeline", "request", stage="stopped"), ""),
    ],
)
def test_a_stop_holds_until_someone_turns_to_the_agent(given, expected):
    assert steps(decide(given)) == expected


MERGED = {"halt": "merged", "request_state": "merged"}
REJECTED = {"halt": "request closed", "request_state": "closed"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (facts(issue="closed", request="merged"), "merged"),
        (facts(issue="closed", request="merged", before=MERGED), ""),
        (facts("mention", issue="closed", request="merged"), "merged, start 1"),
        (facts("mention", "request", "closed", "merged", before=MERGED), "start 1"),
        (facts("budget 9", issue="closed", request="merged", before=MERGED), "decline no task"),
        (facts("mention", issue="closed", before={"is_open": False, "request": None}), "reply 1"),
        (facts("mention", request="closed", before=REJECTED), "start 1"),
        (facts("mention", "request", request="closed", before=REJECTED), "decline closed"),
        (facts("review", "request", before=REJECTED), "reply 1"),
    ],
)
def test_a_demand_after_the_request_has_ended_starts_afresh(given, expected):
    assert steps(decide(given)) == expected


@pytest.mark.parametrize(
    ("cues", "unasked", "expected", "then"),
    [
        ("pipeline, conflict", 4, "reply 2", 5),
        ("bot's review", 0, "reply 1", 1),
        ("bot's review, conflict", 5, "decline follow-ups, decline follow-ups", None),
        ("review, pipeline", 5, "reply 2", 0),
    ],
)
def test_only_what_no_person_has_asked_for_is_counted(cues, unasked, expected, then):
    plan = decide(facts(cues, "request", before={"unasked": unasked}))
    assert (steps(plan), going_on(plan).unasked if plan.demands else None) == (expected, then)


def test_a_conflict_waits_for_a_task_that_is_at_work():
    plan = decide(facts("conflict", "request", stage="working"))
    assert (steps(plan), plan.again) == ("", True)
