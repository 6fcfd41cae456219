import random
from unittest.mock import Mock

import pytest

from runner.audit.explain import explain_connection
from runner.config.load import load_settings
from runner.permission.approval import judge
from runner.permission.call import Caller, Plan, never
from runner.policy.load import load_policy
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.tasks.lifecycle import Driver
from tests.support.origin import echo, live_proxy, own_ports, raw_origin


async def test_explain_agrees_with_the_live_proxy(tmp_path, policy_file, monkeypatch):
    with raw_origin(echo) as origin, raw_origin(echo) as service:
        to = f'to = "127.0.0.1:{origin.port}"'
        policy = load_policy(
            policy_file(
                f'sub.egress = [\n{{ host = "a.test", {to} }},\n'
                f'{{ host = "*.b.test", ports = [8443], {to} }},\n'
                f'{{ host = "own.test", to = "127.0.0.1:{service.port}" }},\n"127.0.0.1:{origin.port}"]'
            )
        )
        monkeypatch.setenv("COVEY_SERVICE__PORT", str(service.port))
        own = own_ports(load_settings())
        hosts = ["a.test", "A.Test.", "www.a.test", "b.test", "x.b.test", "x.y.b.test", "xb.test", "own.test"]
        targets = [f"{host}:{port}" for host in hosts for port in (443, 8443)] + [f"127.0.0.1:{origin.port}"]
        explained, live = {}, {}
        async with live_proxy(tmp_path, policy.sub.egress) as proxy:
            for target in targets:
                live[target] = (await (await proxy.client()).connect(target)).status
                explained[target] = explain_connection(policy, "sub", target, own.refusal).decision
    assert {target: {200: "allow", 403: "deny"}[status] for target, status in live.items()} == explained
    assert list(explained.values()).count("allow") == 4


@pytest.fixture
def night(settings_file, policy_file):
    def configure(ceiling):
        agents, projects = (policy_file(f'sub.egress = ["{name}.test"]', name) for name in ("night", "docs"))
        settings_file(
            f'ceiling = "{policy_file(ceiling, "ceiling")}"\n[agents.night]\npolicy = "{agents}"\n'
            f'[projects.shop]\nurl = "https://git.test/a/b"\npolicy = "{projects}"'
        )
        return agents

    return configure


def test_explain_and_check_answer_as_a_run_would_be_answered(night, offline_covey):
    def decision(*words):
        return offline_covey("policy", "explain", *words, "--json").json["decision"]

    own = night(
        'sub.egress = ["night.test", "docs.test"]\n[[guard]]\naction = "covey:wiki_write"\neffect = "deny"'
    )
    assert decision("night.test:443", "--agent", "night") == "allow"
    in_shop = [
        decision(f"{host}.test:443", "--agent", "night", "--project", "shop") for host in ("docs", "night")
    ]
    assert in_shop == ["allow", "deny"]
    assert decision(own, "covey:wiki_write", "--as", "outer") == "deny"
    assert offline_covey("policy", "check", own, "--fail-on", "high").status == 0

    night('sub.egress = ["docs.test"]')
    for done in (
        offline_covey("policy", "explain", own, "night.test:443"),
        offline_covey("policy", "check", own),
    ):
        assert "ceiling" in done.out and not done.out.startswith("allow")
    assert done.status == 1


CALLS = [
    ("git:commit", "shop"),
    ("dev:agent", "shop"),
    ("dev:check", "lib"),
    ("gitlab:comment", "shop"),
    ("covey:wiki_write", None),
    ("tickets:lookup", None),
]
GLOBS = ["git:*", "dev:agent", "gitlab:*", "covey:*", "tickets:*", "*:commit", "*"]


@pytest.mark.parametrize("seed", range(25))
async def test_explain_gives_the_decision_that_a_real_task_records(
    seed, settings_file, policy_file, offline_covey
):
    rng = random.Random(seed)

    def policy(name, more=""):
        effects, conditions = (
            ["allow", "approve", "deny"],
            ["", "", 'when.project = "shop"', 'when.branch = "fix"'],
        )
        rules = (
            '[[guard]]\naction = "{}"\neffect = "{}"\n{}\n'.format(
                *map(rng.choice, (GLOBS, effects, conditions))
            )
            for _ in range(rng.randrange(3))
        )
        return policy_file(more + "".join(rules), name)

    opens = '[[guard]]\naction = "tickets:*"\neffect = "allow"\n'
    settings_file(
        f'ceiling = "{policy("ceiling", opens)}"\n'
        f'[agents.night]\npolicy = "{policy("night", opens * (seed % 2))}"\n'
        f'[projects.shop]\nurl = "https://git.test/a/shop"\nforge = "gitlab"\npolicy = "{policy("shop")}"\n'
        '[projects.lib]\nurl = "https://git.test/a/lib"\n[mcp.tickets]\ncommand = "x"'
    )
    real = []

    async def work(task, *_):
        for action, project in CALLS:
            plan = Plan(never, {"branch": "fix"}, project)
            real.append(judge(Caller(task, None), action, plan, bridged=action.startswith("tickets")).effect)
        return Outcome("done")

    task = await Driver(load_settings(), Mock()).start(TaskRequest("exec", "Ask", "night"), work)

    asked = ("--agent", "night", "--as", "outer", "--param", "branch=fix", "--json")
    explained = [
        offline_covey("policy", "explain", action, *asked, *(("--project", project) if project else ())).json[
            "decision"
        ]
        for action, project in CALLS
    ]
    assert explained == (["deny"] * len(CALLS) if task.status == "refused" else real)
