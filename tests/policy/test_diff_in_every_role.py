"""Seeded edits of a policy file: what `diff` calls not wider opens nothing, wherever the file is used."""

import random

import pytest

from runner.base.errors import RefusedError
from runner.config.settings import Agent, Project, Settings
from runner.policy.diff import diff
from runner.policy.egress import decide_egress
from runner.policy.guards import ActionCall, decide_guard, strictness
from runner.policy.load import load_policy
from runner.policy.resolve import call_policy, sub_policy, task_policy
from tests.policy.test_diff_is_sound import toml

DENY, DENY_ALL = ({"action": action, "effect": "deny"} for action in ("jira:*", "*"))
VALUES = {
    "sub.egress": [[], ["a.test"], ["10.0.0.1"], ["a.test", "b.test"]],
    "setup.egress": [[], ["b.test"], ["10.0.0.1"]],
    "sub.harness": ["none", "full"],
    "sub.home": ["private", "shared"],
    "sub.max_turns": [60, 200],
    "sub.limits.memory": ["4g", "8g"],
    "sub.limits.disk": ["4g", "8g"],
    "sub.limits.pids": [1024, 2048],
    "budget.usd": [1, 5],
    "approvals.secrets": [True, False],
    "guard": [[], [DENY], [DENY_ALL], [{"action": "jira:*", "effect": "allow"}]],
}
GENEROUS = """
sub = { home = "shared", max_turns = 200, limits = { memory = "16g", pids = 4096 }, egress = [
  "a.test", { host = "10.0.0.1", private = true }] }
setup.egress = ["b.test", "c.test"]
approvals.secrets = false
guard = [{ action = "jira:*", effect = "allow" }]
"""


def decisions(task, project, ceiling=None, flag=None):
    """By the code that a run uses. Each value grows as it gets wider."""
    settings = Settings(
        policy=task, ceiling=ceiling, projects={"shop": Project(name="shop", url="/shop", policy=project)}
    )
    try:
        of_task = task_policy(settings, Agent(), flag)
        policy = sub_policy(settings, of_task, "shop")
    except RefusedError:
        return {}
    guards = call_policy(settings, of_task, Agent(), None).guard
    hosts = [(kind, host) for kind in ("sub", "setup") for host in ("a.test", "b.test", "c.test", "10.0.0.1")]
    return {
        **{(kind, host): decide_egress(policy.egress(kind), host, 443).allowed for kind, host in hosts},
        **{key: value or float("inf") for key, value in policy.sub.limits},
        "harness": policy.sub.harness == "full",
        "home": policy.sub.home == "shared",
        "turns": policy.sub.turns(200),
        "usd": policy.budget.limit(None) or 1000,
        "secrets": not policy.approvals.secrets,
        "tool": -strictness(decide_guard(guards, ActionCall("jira:get", {}, bridged=True)).effect),
    }


@pytest.mark.slow
def test_an_edit_that_is_not_called_wider_opens_nothing_in_any_role(policy_file):
    dice, other = random.Random("roles"), policy_file(GENEROUS, "other")
    judged = 0
    for _ in range(150):
        before = {key: dice.choice(values) for key, values in VALUES.items() if dice.random() < 0.5}
        key = dice.choice(list(VALUES))
        after = {name: value for name, value in before.items() if name != key}
        after |= {key: dice.choice(VALUES[key])} if dice.random() < 0.5 else {}
        files = [
            policy_file("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()), name)
            for name, keys in (("old", before), ("new", after))
        ]
        changes = diff(*map(load_policy, files))
        if before == after or any(change.direction == "wider" for change in changes):
            continue
        judged += 1
        children = [policy_file(f'extends = "{file}"', f"child{at}") for at, file in enumerate(files)]
        for old, new in (
            [decisions(file, None) for file in files],
            [decisions(other, file) for file in files],
            [decisions(other, other, flag=file) for file in files],
            [decisions(other, other, flag=child) for child in children],
            [decisions(other, None, ceiling=file) for file in files],
        ):
            assert all(name in old and new[name] <= old[name] for name in new), (before, after)
            assert changes or old == new, (before, after)
    assert judged > 25, "a diff that always says wider would prove nothing"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("sub.egress = []", "", "given as --policy"),
        ("setup.egress = []", "", "given as --policy"),
        ('sub.limits.memory = "4g"', "", "given as --policy"),
        ("sub.egress = []", 'sub.egress = ["10.0.0.1"]', "10.0.0.1:443"),
        (f"guard = {toml([DENY])}", "", "where another policy opens the tool"),
        (f"guard = {toml([DENY])}", f"guard = {toml([DENY_ALL])}", "before it is checked out"),
    ],
)
def test_what_opens_only_beside_another_policy_is_wider(policy_file, offline_covey, old, new, words):
    said = offline_covey("policy", "diff", policy_file(old, "old"), policy_file(new, "new"))

    assert said.status == 1 and words in said.out
