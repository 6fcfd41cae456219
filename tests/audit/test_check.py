import pytest

from runner.audit.check import check
from runner.policy.load import load_policy

BASE = 'extends = "default"\n'


def guard(effect, action, when="{}"):
    return f'{{ effect = "{effect}", action = "{action}", when = {when} }}'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('sub.egress = ["*.com"]', "wildcard-public-suffix"),
        ('sub.egress = ["*.co.uk"]', "wildcard-public-suffix"),
        ('outer.egress = ["*.github.io"]', "wildcard-shared-hosting"),
        ('sub.egress = ["*.amazonaws.com"]', "wildcard-shared-hosting"),
        ('sub.egress = ["github.com"]', "upload-host"),
        ('sub.egress = ["*.github.com"]', "upload-host"),
        ('sub.egress = [{ host = "*.example.com", read_only = true }, "a.example.com"]', "upload-host"),
        ('sub.egress = ["upload.example.com"]', "upload-host"),
        ('sub.egress = [{ host = "a.example.com", private = true }]', "private-range"),
        ('sub.egress = [{ host = "a.test", to = "127.0.0.1:1" }]', "private-range"),
        ('sub.egress = ["10.0.0.1"]', "idle-rule"),
        ('sub.egress = ["*.example.com", "a.example.com"]', "shadowed-rule"),
        ('sub.egress = ["a.example.com", "A.example.com:80"]', "shadowed-rule"),
        ('sub.home = "shared"', "shared-home-full-harness"),
        ('sub.env.NPM_TOKEN = "hunter2-hunter2"', "secret-in-env"),
        ('sub.env.X = "ghp_hunter2hunter2hunter2"', "secret-in-env"),
        ('outer.env.INDEX = "https://me:hunter2@a.test/"', "secret-in-env"),
        ('sub.env.X = "${X}"', "idle-rule"),
        ('sub.env.CLAUDE_CODE_DISABLE_CRON = "0"', "idle-rule"),
        ('models.provider_tools = ["web_fetch"]', "provider-tool"),
        ("models.prices.m = { input = 0, output = 0 }", "free-model"),
        (f"guard = [{guard('deny', 'git:comit')}]", "unmatched-guard"),
        (f"guard = [{guard('deny', 'gti:commit')}]", "unmatched-guard"),
        (f"guard = [{guard('deny', 'git:commit', '{ brnach = 1 }')}]", "unmatched-guard"),
        (f"guard = [{guard('allow', 'dev:agent')}, {guard('deny', 'dev:*')}]", "shadowed-rule"),
        (f"guard = [{guard('deny', 'jira:*')}, {guard('deny', 'jira:get')}]", "shadowed-rule"),
        (f"guard = [{guard('allow', 'git:checkout')}]", "idle-rule"),
    ],
)
def test_a_risk_is_found_with_its_line(policy_file, text, expected):
    path = policy_file(BASE + text)
    (finding,) = check(load_policy(path), ["jira"])
    assert (finding.id, finding.origin) == (expected, f"{path}:3")
    assert "hunter2" not in finding.message


@pytest.mark.parametrize(
    "text",
    [
        'sub.egress = ["docs.example.com", "*.example.org", "*.example.co.uk"]',
        'sub.egress = ["me.github.io", "*.corp.internal"]',
        'sub.egress = ["*.example.com:443", "a.example.com"]',
        'sub = { home = "shared", harness = "instructions" }',
        'sub.env = { TOKENIZERS_PARALLELISM = "disabled", KEY_FILE = "/etc/key" }',
        'sub.env = { NODE_OPTIONS = "--trace-warnings" }',
        f"guard = [{guard('allow', 'jira:*', '{ any = 1 }')}, {guard('deny', '*', '{ project = 1 }')}]",
    ],
)
def test_a_sound_policy_has_no_findings(policy_file, text):
    assert check(load_policy(policy_file(BASE + text)), ["jira"]) == []


def test_a_bare_policy_lacks_a_budget_and_a_guard_on_ci(policy_file):
    assert [finding.id for finding in check(load_policy(policy_file()))] == ["no-budget", "unguarded-ci"]
