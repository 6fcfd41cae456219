import itertools
import random

import pytest

from runner.policy import globs
from runner.policy.catalog import is_bridged
from runner.policy.diff import diff
from runner.policy.egress import decide_address, decide_egress, destination
from runner.policy.guards import Call, decide_guard, strictness
from runner.policy.hosts import as_address
from runner.policy.load import load_policy
from runner.policy.model import Policy


@pytest.fixture
def changes(policy_file):
    return lambda old, new: diff(load_policy(policy_file(old, "old")), load_policy(policy_file(new, "new")))


def guards(*rules):
    return "".join(
        f'[[guard]]\naction = "{action}"\neffect = "{effect}"\n{when}\n' for effect, action, when in rules
    )


@pytest.mark.parametrize(
    ("tight", "loose", "example"),
    [
        ('sub.egress = ["x.a.test"]', 'sub.egress = ["*.a.test"]', "xx.a.test:443"),
        ('outer.egress = ["a.test:443"]', 'outer.egress = ["a.test"]', "a.test:80"),
        ('sub.egress = ["a.test"]', 'sub.egress = [{ host = "a.test", private = true }]', "private address"),
        (
            'sub.egress = [{ host = "*.a.test", private = true }, "b.a.test"]',
            'sub.egress = [{ host = "*.a.test", private = true }]',
            "b.a.test:443, b.a.test:80 at a private address",
        ),
        ("budget.usd = 5", "", "any spending"),
        ('runtime = "runsc"', "", "kernel"),
        ('sub.harness = "instructions"', "", "hooks"),
        ("", 'sub.home = "shared"', "wiki"),
        ("sub.max_turns = 60", "", "200 turns"),
        ("", "sub.max_turns = 200", "200 turns unasked"),
        ("", 'sub.limits.memory = "5g"', "5 GiB"),
        ("", "team.reserve = 0.1", "90%"),
        ('models.allow = ["claude-*"]', "", "the model x"),
        ("", 'models.provider_tools = ["web_fetch"]', "web_fetch"),
        (
            "models.prices.m = { input = 1, output = 2 }",
            "models.prices.m = { input = 1, output = 1 }",
            "output",
        ),
        (guards(("deny", "dev:*", "")), guards(("approve", "dev:*", "")), "dev:agent gets approve"),
        (
            guards(("deny", "dev:agent", "")),
            guards(("deny", "dev:agent", 'when.project = "a"')),
            "dev:agent gets allow",
        ),
        (guards(("deny", "git:commit", "")), guards(("deny", "gitlab:commit", "")), 'forge = "github"'),
        ("", guards(("approve", "jira:*", "")), "jira:x gets approve"),
        (guards(("approve", "jira:*", "")), guards(("allow", "jira:*", "")), "jira:x gets allow"),
    ],
)
def test_a_change_is_wider_one_way_and_narrower_the_other(changes, tight, loose, example):
    (forth,), (back,) = changes(tight, loose), changes(loose, tight)
    assert (forth.direction, back.direction) == ("wider", "narrower")
    assert example in forth.example
    assert example in back.example


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('sub.egress = ["*.a.test", "B.a.test"]', 'sub.egress = ["*.a.test:80", "*.a.test:443"]'),
        ("", 'sub.limits = { memory = "4096 MB", timeout = "120m" }'),
        ("", guards(("allow", "git:*", ""), ("deny", "jira:*", ""))),
        (
            guards(("deny", "git:commit", 'when.paths = ["a", "b"]')),
            guards(
                ("deny", "git:commit", 'when.paths = "b"'),
                ("deny", "git:commit", 'when.paths = ["a", "a/c"]'),
            ),
        ),
        (guards(("deny", "team:*", "")), guards(("approve", "team:hire", ""), ("deny", "team:*", ""))),
    ],
)
def test_other_text_with_the_same_meaning_is_no_change(changes, old, new):
    assert changes(old, new) == []


def test_a_secret_in_a_variable_is_not_printed(changes):
    (change,) = changes("", 'sub.env.API_TOKEN = "hunter2-hunter2"')
    assert "hunter2" not in change.example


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
    return Call(action, {"key": keys}, dice.choice([None, *TEXTS]), forge, tuple(paths), is_bridged(action))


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
        if not any(change.direction == "wider" for change in diff(old, new)):
            assert set(passing(new)) <= set(passing(old)), (before, after)
            not_wider += before != after
        elif part == "egress":
            assert not set(passing(new)) <= set(passing(old)), (before, after)
    assert not_wider > 80, "a diff that always says wider would prove nothing"


def test_a_variable_that_comes_or_goes_is_wider(changes):
    (added,), (dropped,) = changes("", 'sub.env.A = "1"'), changes('sub.env.A = "1"', "")
    assert (added.direction, added.example) == ("wider", "a run that sees A=1")
    assert (dropped.direction, dropped.example) == ("wider", "a run without A")
