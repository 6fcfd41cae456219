"""The keys for environments are judged wherever a policy is."""

import pytest

from runner.base.errors import RefusedError, UsageError
from runner.config.load import load_settings
from runner.policy.diff import diff_alone
from runner.policy.guards import ActionCall, decide_guard
from runner.policy.load import load_policy
from runner.policy.resolve import sub_policy, task_policy

FORWARD = 'sub.egress = [{ host = "db.test", ports = [5432], forward = 5432 }]'


@pytest.mark.parametrize(
    ("old", "new", "wider"),
    [
        ("", 'setup.egress = ["a.test"]', ["setup.egress"]),
        ('setup.egress = ["a.test"]', 'sub.egress = ["a.test"]', ["sub.egress"]),
        ('sub.egress = ["a.test"]', 'setup.egress = ["a.test"]', []),
        ('setup.egress = ["b.test"]', 'setup.egress = ["b.test"]\nsub.egress = ["a.test"]', ["sub.egress"]),
        ('sub.egress = ["db.test:5432"]', FORWARD, ["sub.egress"]),
    ],
)
def test_diff_and_the_digest_know_them(policy_file, old, new, wider):
    old, new = load_policy(policy_file(old, "old")), load_policy(policy_file(new, "new"))

    assert [change.key for change in diff_alone(old, new) if change.direction == "wider"] == wider
    assert old.digest != new.digest


def test_the_ceiling_bounds_setup_also_for_a_project(policy_file, settings_file):
    policy_file('sub.egress = ["a.test"]\nsetup.egress = ["b.test"]', "ceiling")
    policy_file('setup.egress = ["c.test"]', "project")
    settings_file(
        'ceiling = "ceiling.toml"\npolicy = "policy.toml"\n[projects.p]\nurl = "p"\npolicy = "project.toml"'
    )
    policy_file('setup.egress = ["a.test", "b.test"]')
    settings = load_settings()

    with pytest.raises(RefusedError, match=r"setup\.egress: c\.test"):
        sub_policy(settings, task_policy(settings, None, None), "p")


def test_a_projects_setup_egress_is_its_own_and_a_flag_can_only_tighten_it(policy_file, settings_file):
    policy_file('setup.egress = ["a.test", "b.test"]', "project")
    settings_file('policy = "policy.toml"\n[projects.p]\nurl = "p"\npolicy = "project.toml"')
    flag = policy_file('setup.egress = ["b.test", "c.test"]')
    settings = load_settings()

    def hosts(flag):
        return [
            rule.host for rule in sub_policy(settings, task_policy(settings, None, flag), "p").egress("setup")
        ]

    assert (hosts(None), hosts(flag), hosts("foreign")) == (["a.test", "b.test"], ["b.test"], [])


def test_show_explain_and_check_know_them(policy_file, offline_covey):
    policy = policy_file(f'setup.egress = ["*.com"]\n{FORWARD}')

    shown = offline_covey("policy", "show", policy).out
    answers = [
        offline_covey("policy", "explain", policy, "a.com", "--as", run, "--json").json
        for run in ("setup", "sub")
    ]
    findings = offline_covey("policy", "check", policy, "--json").json["findings"]

    assert "*.com on 443, 80" in shown and "forwarded from 127.0.0.1:5432" in shown
    assert [answer["decision"] for answer in answers] == ["allow", "deny"]
    assert "wildcard-public-suffix" in [finding["id"] for finding in findings]


@pytest.mark.parametrize(
    ("rules", "error"),
    [
        ('{ host = "*.a.test", ports = [1], forward = 1 }', "is a wildcard"),
        ('{ host = "a.test", forward = 1 }', "leads to one port"),
        ('{ host = "a.test:1", forward = 18701 }', "own gates"),
        (
            '{ host = "a.test:1", forward = 1 }, { host = "b.test:1", forward = 1 }',
            "already leads to a.test:1",
        ),
    ],
)
def test_a_forward_leads_to_one_place(policy_file, rules, error):
    with pytest.raises(UsageError, match=error):
        load_policy(policy_file(f"sub.egress = [{rules}]"))


@pytest.mark.parametrize("name", ["default", "foreign", "trusted"])
def test_the_shipped_guards_hold_a_commit_to_the_environment(name):
    commit = ActionCall("git:commit", {}, paths=(".covey/environment.toml",))

    assert decide_guard(load_policy(name).guard, commit).effect == "approve"
