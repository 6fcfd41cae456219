import pytest

SECRET = "hunter2-hunter2"


def test_show_fills_in_defaults_and_ends_with_what_stays_in_reach(offline_covey, policy_file):
    path = policy_file(f'sub.egress = ["docs.test"]\nsub.env.API_TOKEN = "{SECRET}"')
    shown, text = offline_covey("policy", "show", path, "--json"), offline_covey("policy", "show", path).out
    outer, sub = shown.json["outer"], shown.json["sub"]
    assert (outer["turns"]["default"], sub["turns"]["default"], sub["actions"]) == (30, 60, [])
    assert "COVEY_ACTION_PORT" in outer["environment"].keys() - sub["environment"].keys()
    assert [row["writable"] for row in sub["mounts"] if row["target"] == "/home/agent/wiki"] == [False]
    assert "docs.test" in text.partition("A hostile repository can still")[2]
    assert SECRET not in shown.out + text


def test_show_gives_what_holds_for_an_agent_in_a_project_with_sources(
    offline_covey, settings_file, policy_file
):
    path = policy_file("budget.usd = 1")
    settings_file('[projects.shop]\nurl = "x"\npolicy = "foreign"\n[agents.night]\npolicy = "policy.toml"')
    shown = offline_covey("policy", "show", "--agent", "night", "--project", "shop", "--json").json
    assert (shown["budget"]["usd"], shown["sources"]["budget.usd"]) == (1, f"{path}:2")
    assert shown["sources"]["sub.harness"].startswith("policies/foreign.toml:")
    assert {row["action"]: row["decision"] for row in shown["outer"]["actions"]}["dev:agent"] == "approve"


def test_text_from_a_policy_cannot_act_on_the_terminal(offline_covey, policy_file):
    path = policy_file('sub.egress = [{ host = "a.test", why = "\\u001b[2J\\nSub-run" }]')
    text = offline_covey("policy", "show", path).out
    assert "\\x1b[2J" in text
    assert text.count("\nSub-run") == 1


@pytest.mark.parametrize(
    ("args", "decision", "rule", "miss"),
    [
        (["https://me:pw@Docs.Test./a?b"], "allow", 2, None),
        (["docs.test"], "allow", 2, None),
        (["docs.test:22"], "deny", None, 2),
        (["www.docs.test:443"], "deny", None, 2),
        (["docs.test:443", "--as", "outer"], "deny", None, None),
        (["[::1]:443"], "deny", None, None),
        (
            ["gitlab:commit", "--as", "outer", "--project", "vendor-a", "--param", "branch=main"],
            "approve",
            3,
            None,
        ),
        (["git:commit", "--as", "outer", "--project", "shop"], "allow", None, 3),
        (["git:commit"], "deny", None, None),
        (["jira:get", "--as", "outer"], "deny", None, None),
    ],
)
def test_explain_gives_the_decision_and_its_rule_or_the_nearest_miss(
    offline_covey, policy_file, args, decision, rule, miss
):
    path = policy_file(
        'sub.egress = ["docs.test"]\n'
        'guard = [{ action = "git:commit", effect = "approve", '
        'when = { project = "vendor-*", branch = "main" } }]'
    )
    answer = offline_covey("policy", "explain", path, *args, "--json").json
    lines = [answer[key] and answer[key]["line"] for key in ("rule", "nearest_miss")]
    assert [answer["decision"], *lines] == [decision, rule, miss]
    assert offline_covey("policy", "explain", path, *args).out.startswith(f"{decision}: ")


@pytest.mark.parametrize(
    ("target", "message"),
    [("git:comit", "Did you mean git:commit?"), ("a b:1", "Give HOST:PORT"), ("a:70000", "port")],
)
def test_explain_refuses_a_target_that_is_none(offline_covey, target, message):
    done = offline_covey("policy", "explain", "default", target)
    assert (done.status, message in done.err) == (2, True)


def test_check_exits_by_severity(offline_covey, policy_file):
    medium = policy_file('extends = "default"\nsub.egress = ["github.com"]')
    cases = [["default", "foreign", "--fail-on", "low"], [medium], [medium, "--fail-on", "high"], ["trusted"]]
    assert [offline_covey("policy", "check", *args).status for args in cases] == [0, 1, 0, 1]


def test_check_reports_every_file_even_if_one_is_broken(offline_covey, policy_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [
        policy_file("egres = 1", "a b"),
        policy_file('extends = "default"\nsub.egress = ["*.com"]', "wide"),
    ]
    done = offline_covey("policy", "check", *paths, "--sarif")
    (run,) = done.json["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert done.status == 2
    assert [result["ruleId"] for result in run["results"]] == ["invalid-policy", "wildcard-public-suffix"]
    assert [(at["artifactLocation"]["uri"], at["region"]["startLine"]) for at in places] == [
        ("a%20b.toml", 2),
        ("wide.toml", 3),
    ]


def test_diff_exits_with_1_only_if_something_is_wider(offline_covey):
    wider, narrower = (
        offline_covey("policy", "diff", "default", "trusted"),
        offline_covey("policy", "diff", "default", "foreign", "--json"),
    )
    assert (wider.status, "sub.home" in wider.out) == (1, True)
    assert (narrower.status, {change["direction"] for change in narrower.json["changes"]}) == (
        0,
        {"narrower"},
    )


def test_audit_names_each_credentials_source_and_never_its_value(offline_covey, settings_file, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", f"{SECRET}-1")
    monkeypatch.setenv("SHOP_TOKEN", f"{SECRET}-2")
    path = settings_file(
        f'proxy = "http://me:{SECRET}-3@proxy.test"\nservice.webhook_url = "https://chat.test/{SECRET}-4"\n'
        f'[projects.shop]\nurl = "x"\ntoken_env = "SHOP_TOKEN"\npolicy = "trusted"\n'
        f'setup = "login {SECRET}-2"\n'
        f'[mcp.jira]\ncommand = "serve"\n'
        f'args = ["--token", "{SECRET}-5", "--api-key={SECRET}-6", "--port=1"]\n'
        f'env.JIRA_PASSWORD = "{SECRET}-7"\n[mcp.far]\nurl = "https://mcp.test/?key={SECRET}-8"\n'
    )
    done, text = offline_covey("audit", "--json"), offline_covey("audit").out
    sources = {row["for"]: row["source"] for row in done.json["credentials"]}
    assert (done.status, sources["project shop"], sources["the webhook"]) == (
        0,
        "variable SHOP_TOKEN",
        f"file {path}",
    )
    assert all(
        fact in text for fact in ("shared-home-full-harness", "serve --token", "--port=1", "90d", "root")
    )
    assert SECRET not in done.out + text


def test_audit_goes_on_past_a_broken_policy(offline_covey, settings_file):
    settings_file(
        'ceiling = "default"\n[agents.a]\npolicy = "gone.toml"\n[agents.b]\npolicy = "trusted"\n[agents.c]'
    )
    done = offline_covey("audit", "--json")
    assert [agent["policy"] for agent in done.json["agents"]] == [None, None, "default"]
    assert (done.status, len(done.json["problems"])) == (1, 2)
    assert "exceeds the ceiling" in offline_covey("audit").out
