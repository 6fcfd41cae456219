import pytest

from runner.policy.diff import diff_alone
from runner.policy.load import load_policy


@pytest.fixture
def changes(policy_file):
    return lambda old, new: diff_alone(
        load_policy(policy_file(old, "old")), load_policy(policy_file(new, "new"))
    )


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
        ("", guards(("allow", "git:*", ""))),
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


def test_a_variable_that_comes_or_goes_is_wider(changes):
    (added,), (dropped,) = changes("", 'sub.env.A = "1"'), changes('sub.env.A = "1"', "")
    assert (added.direction, added.example) == ("wider", "a run that sees A=1")
    assert (dropped.direction, dropped.example) == ("wider", "a run without A")


def test_a_rule_on_an_mcp_tool_counts_both_as_a_grant_and_as_a_bound(changes):
    """As a ceiling or a project's policy, a deny holds back what another policy grants."""
    granted = changes("", guards(("approve", "jira:*", "")))
    assert "jira:x gets approve" in next(one.example for one in granted if one.direction == "wider")
    assert [one.direction for one in changes(guards(("deny", "jira:*", "")), "")] == ["wider"]
