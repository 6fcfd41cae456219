"""Seeded edits of policies: what `diff` calls not wider lets nothing new through the real decisions."""

import itertools
import json
import random

import pytest

from runner.policy import globs
from runner.policy.catalog import is_bridged
from runner.policy.diff import diff, diff_alone
from runner.policy.egress import decide_address, decide_egress, destination
from runner.policy.guards import ActionCall, decide_guard, strictness
from runner.policy.hosts import as_address
from runner.policy.load import load_policy
from runner.policy.resolve import FLAG, combined
from runner.policy.tables import Policy

pytestmark = pytest.mark.slow

HOSTS = ["a.test", "b.a.test", "c.b.a.test", "*.test", "*.a.test", "*.b.a.test", "10.0.0.1"]
ACTIONS = [
    "*",
    "git:*",
    "git:commit",
    "gitlab:commit",
    "git*:c*",
    "dev:agent",
    "jira:*",
    "jira:get",
    "JIRA:g?t",
    "*:get",
]


VALUES = ["*", "a", "A", "a*", "*b", "a/*", "**/b", "?"]
TEXTS = ["a", "A", "b", "ab", "a/b", "c/b/d", "a/../b", " a"]


def some_rule(dice):
    route = dice.choice([{}, {}, {"private": True}, {"to": "127.0.0.1:81"}, {"to": "b.test"}])
    return {"host": dice.choice(HOSTS), "ports": dice.choice([[80], [443], [443, 80]]), **route}


def some_guard(dice):
    keys = dice.sample(["project", "paths", "key"], dice.choice([0, 1, 1, 2]))
    when = {key: dice.sample(VALUES, dice.randint(1, 2)) for key in keys}
    return {"action": dice.choice(ACTIONS), "effect": dice.choice(["allow", "approve", "deny"]), "when": when}


def some_model(dice):
    return dice.choice(["*", "a*", "*b", "a?", "ab", "a*b"])


def some_call(dice):
    action = dice.choice(
        ["git:commit", "gitlab:commit", "github:checkout", "dev:agent", "jira:get", "jira:GET", "db:get"]
    )
    paths, keys = (dice.sample(TEXTS, dice.randint(0, 2)) for _ in range(2))
    forge = dice.choice([None, "gitlab", "github"])
    return ActionCall(
        action, {"key": keys}, dice.choice([None, *TEXTS]), forge, tuple(paths), is_bridged(action)
    )


def edited(dice, items, make):
    """As a merge request would: an entry goes, comes, or has one field changed."""
    items = list(items)
    if items and dice.random() < 0.6:
        gone = items.pop(dice.randrange(len(items)))
        if isinstance(gone, dict) and dice.random() < 0.6:
            key, value = dice.choice(list(make(dice).items()))
            return [*items, {**gone, key: value}]
    if dice.random() < 0.6:
        items.insert(dice.randint(0, len(items)), make(dice))
    return items


def connections(policy):
    """Each request that the proxy's two decisions let through, with where it ends up."""
    names = [host.replace("*", label) for host in HOSTS for label in ("x", "y.z")]
    for host, port in itertools.product(names, (80, 443)):
        decision = decide_egress(policy.sub.egress, host, port)
        if decision.allowed:
            place = destination(decision.rule, host, port)
            for address in [place[0]] if as_address(place[0]) else ["8.8.8.8", "10.0.0.2"]:
                if decide_address(decision.rule, address).allowed:
                    yield host, port, place, address


def leniencies(policy, calls):
    for index, call in enumerate(calls):
        yield from ((index, level) for level in range(strictness(decide_guard(policy.guard, call).effect), 2))


def models(policy):
    return [id for id in ("a", "b", "ab", "ac", "acb", "cb", "c") if globs.matches(policy.models.allow, id)]


@pytest.mark.parametrize("part", ["egress", "guard", "models"])
def test_when_nothing_is_wider_no_request_passes_new_and_fails_old(part):
    dice = random.Random(f"covey {part}")
    calls = [some_call(dice) for _ in range(150)]
    make, stated, passing = {
        "egress": (some_rule, lambda rules: {"sub": {"egress": rules}}, connections),
        "guard": (some_guard, lambda rules: {"guard": rules}, lambda policy: leniencies(policy, calls)),
        "models": (some_model, lambda allow: {"models": {"allow": allow}}, models),
    }[part]
    not_wider = 0
    for _ in range(400):
        before = [make(dice) for _ in range(dice.randint(1, 4))]
        after = edited(dice, before, make)
        old, new = (Policy(version=1, **stated(rules)) for rules in (before, after))
        if not any(change.direction == "wider" for change in diff_alone(old, new)):
            assert set(passing(new)) <= set(passing(old)), (before, after)
            not_wider += before != after
        elif part == "egress":
            assert not set(passing(new)) <= set(passing(old)), (before, after)
    assert not_wider > 80, "a diff that always says wider would prove nothing"


MAKERS = {"sub.egress": some_rule, "guard": some_guard, "models.allow": some_model}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(inner)}" for key, inner in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


@pytest.mark.parametrize("chosen_by", ["the settings", FLAG])
@pytest.mark.parametrize("file", ["parent", "child", "project"])
def test_it_holds_for_a_policy_that_extends_another_and_meets_a_projects(policy_file, file, chosen_by):
    dice = random.Random(f"covey {file} {chosen_by}")
    calls = [some_call(dice) for _ in range(60)]

    def in_force(files):
        paths = {}
        for name, keys in files.items():
            text = "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())
            paths[name] = policy_file(text + 'extends = "parent.toml"' * (name == "child"), name)
        task = load_policy(paths["child"]).model_copy(update={"chosen_by": chosen_by})
        return task, combined(task, load_policy(paths["project"]))

    def passing(policy):
        return {*connections(policy), *leniencies(policy, calls), *models(policy)}

    judged = 0
    for _ in range(60):
        files = {
            name: {key: [make(dice) for _ in range(dice.randint(1, 3))] for key, make in MAKERS.items()}
            for name in ("parent", "child", "project")
        }
        before, key = in_force(files), dice.choice(list(MAKERS))
        files[file][key] = edited(dice, files[file][key], MAKERS[key])
        for old, new in zip(before, in_force(files), strict=True):
            if old.digest != new.digest and all(change.direction != "wider" for change in diff(old, new)):
                assert passing(new) <= passing(old), files
                judged += 1
    assert judged >= 10, "a diff that always says wider would prove nothing"
