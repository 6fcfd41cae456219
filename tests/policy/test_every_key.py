"""No key of a policy can be forgotten: a new one fails here until all that judges a policy knows it."""

from typing import get_args

import pytest
from pydantic import BaseModel

from runner.audit.show import effective
from runner.cli.policy_text import print_policy
from runner.config.fields import is_internal
from runner.policy.diff import diff, excess
from runner.policy.load import load_policy
from runner.policy.tables import Policy


def scalar(key, tight, loose):
    return {key: (f"{key} = {tight}", f"{key} = {loose}")}


def egress(section):
    def rule(more):
        return f'{section}.egress = [{{ host = "a.test", {more} }}]'

    return {
        f"{section}.egress.host": (f'{section}.egress = ["b.a.test"]', f'{section}.egress = ["*.a.test"]'),
        f"{section}.egress.ports": (rule("ports = [1]"), rule("ports = [1, 2]")),
        f"{section}.egress.private": (rule("private = false"), rule("private = true")),
        f"{section}.egress.to": (rule('to = "10.0.0.1:1"'), rule('to = "10.0.0.2:1"')),
        f"{section}.egress.credential": (rule("ports = [1]"), rule('ports = [1], credential = "c"')),
        f"{section}.egress.methods": (rule('credential = "c"'), rule('credential = "c", methods = ["PUT"]')),
        f"{section}.egress.read_only": (rule("read_only = true"), rule("read_only = false")),
        f"{section}.egress.redirect": (
            rule('read_only = true, redirect = "https://b.test"'),
            rule("read_only = true"),
        ),
        f"{section}.egress.forward": (rule("ports = [5432]"), rule("ports = [5432], forward = 5432")),
    }


def run(kind):
    return {
        **egress(kind),
        **scalar(f"{kind}.max_turns", 5, 6),
        **scalar(f"{kind}.env", "{}", '{ A = "1" }'),
        **scalar(f"{kind}.limits.memory", '"1g"', '"2g"'),
        **scalar(f"{kind}.limits.disk", '"1g"', '"2g"'),
        **{
            key: pair
            for name in ("cpus", "pids", "timeout")
            for key, pair in scalar(f"{kind}.limits.{name}", 50, 60).items()
        },
    }


def price(kind):
    def priced(rate):
        rates = {"input": 5, "output": 5, kind: rate}
        return "\n".join(f"models.prices.m.{name} = {value}" for name, value in rates.items())

    return {f"models.prices.{kind}": (priced(2), priced(1))}


def guard(action="git:*", effect="deny", when="{}"):
    return f'[[guard]]\naction = "{action}"\neffect = "{effect}"\nwhen = {when}'


TIGHT_AND_LOOSE = {
    **scalar("runtime", '"runsc"', '"runc"'),
    **scalar("budget.usd", 1, 2),
    **scalar("budget.max_usd", 20, 30),
    **scalar("models.allow", '["a"]', '["a", "b"]'),
    **scalar("models.provider_tools", "[]", '["mcp"]'),
    **scalar("models.outage_wait", 60, 120),
    **price("input"),
    **price("output"),
    **price("cache_write_5m"),
    **price("cache_write_1h"),
    **price("cache_read"),
    **run("outer"),
    **scalar("outer.continuations", 1, 2),
    **run("sub"),
    **scalar("sub.harness", '"none"', '"full"'),
    **scalar("sub.home", '"private"', '"shared"'),
    **egress("setup"),
    "guard.action": (guard(), guard(action="git:commit")),
    "guard.effect": (guard(), guard(effect="approve")),
    "guard.when": (guard(), guard(when='{ project = "a" }')),
    **scalar("approvals.others", "true", "false"),
    **scalar("approvals.branches", "true", "false"),
    **scalar("approvals.secrets", "true", "false"),
    **scalar("team.max_members", 1, 2),
    **scalar("team.max_depth", 1, 2),
    **scalar("team.max_running", 1, 2),
    **scalar("team.reserve", 0.5, 0.1),
    **scalar("team.quiet_after", 10, 20),
    **scalar("team.stalled_after", 1000, 2000),
}
# These decide nothing.
NOTES = ("version", ".why")
# These open no gate, as docs/policies.md says.
NOT_BOUNDED = (".env", ".forward")


def keys_of(model):
    for name, field in model.model_fields.items():
        if not is_internal(field.description):
            inner = [kind for kind in (field.annotation, *get_args(field.annotation)) if is_table(kind)]
            yield from (f"{name}.{key}" for key in keys_of(inner[0])) if inner else [name]


def is_table(kind):
    return isinstance(kind, type) and issubclass(kind, BaseModel)


@pytest.mark.parametrize("key", [key for key in keys_of(Policy) if not key.endswith(NOTES)])
def test_the_digest_the_diff_the_ceiling_and_show_all_judge_the_key(key, policy_file, capsys):
    assert key in TIGHT_AND_LOOSE, "Add a tighter and a looser value for the new key."
    tight, loose = (load_policy(policy_file(text)) for text in TIGHT_AND_LOOSE[key])

    assert tight.digest != loose.digest
    assert "wider" in {change.direction for change in diff(tight, loose)}
    assert bool(excess(tight, loose)) != key.endswith(NOT_BOUNDED)
    shown = []
    for policy in tight, loose:
        print_policy(effective(policy))
        shown.append(capsys.readouterr().out.replace(policy.digest, ""))
    assert shown[0] != shown[1]
