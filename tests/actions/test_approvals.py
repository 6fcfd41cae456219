"""Guards and approvals on real runs."""

import json
from pathlib import Path

import pytest

from runner.demo.script import action, bash, say
from tests.support.git import git, make_repo
from tests.support.shop_fixtures import CHECK_OUT, SHOP, commit_lists, delegate, outcomes, post

CI = {"checkout_path": SHOP, "branch": "ci", "message": "Add CI", "changed_files": [".gitlab-ci.yml"]}
ASK_FOR_SUB_RUNS = '[[guard]]\naction = "dev:agent"\neffect = "approve"\n'


def blocked_on_a_ci_change(covey, model, *after):
    model.on("EDIT", bash("echo 'test: {script: make}' > .gitlab-ci.yml"), say("Edited"))
    model.on(
        "OUTER", CHECK_OUT, delegate("EDIT"), action("git:commit", **CI), say("All done!"), *after, say("End")
    )
    blocked = covey.json("run", "OUTER")
    (approval,) = covey.json("approvals")
    assert (blocked["status"], blocked["approvals"]) == ("blocked", [approval["id"]])
    return approval


def test_an_approval_covers_exactly_one_call_with_those_params(covey, model, shop):
    other = post("git:commit", **{**CI, "branch": "elsewhere"})
    approval = blocked_on_a_ci_change(covey, model, other, post("git:commit", **CI), post("git:commit", **CI))
    assert (approval["action"], approval["params"]["branch"]) == ("git:commit", "ci")
    assert "+test: {script: make}" in approval["diff"]
    assert git(shop, "branch", "--format=%(refname:short)") == "main"
    assert "covey approve" in covey("resume", approval["task"]).stderr

    decided = covey.json("approve", approval["id"])
    covey.json("resume", approval["task"])

    assert decided["decided_by"] and decided["decided_at"]
    statuses = [outcome["status"] for outcome in outcomes(model, "OUTER")[2:]]
    assert statuses == ["pending_approval", "pending_approval", "ok", "ok"]
    assert git(shop, "rev-list", "--count", "main..ci") == "1"
    assert git(shop, "branch", "--format=%(refname:short)").split() == ["ci", "main"]
    assert "already approved" in covey("deny", approval["id"]).stderr


@pytest.mark.more
def test_an_approved_push_that_did_not_land_needs_no_second_approval(covey, model, shop):
    approval = blocked_on_a_ci_change(covey, model, post("git:commit", **CI), post("git:commit", **CI))
    (hook := shop / "hooks/pre-receive").parent.mkdir(exist_ok=True)
    hook.write_text('#!/bin/sh\nrm "$0"; exit 1\n')
    hook.chmod(0o755)
    covey("approve", approval["id"])

    assert covey.json("resume", approval["task"])["status"] == "done"

    assert [outcome["status"] for outcome in outcomes(model, "OUTER")[-2:]] == ["error", "ok"]
    assert git(shop, "rev-list", "--count", "main..ci") == "1" and not covey("verify", "--all").returncode


def test_an_approval_does_not_cover_a_tree_that_changed_since(covey, model, shop):
    approval = blocked_on_a_ci_change(covey, model, action("git:commit", **CI))
    covey("approve", approval["id"])
    Path(covey.json("ls")[0]["checkouts"][0], ".gitlab-ci.yml").write_text("something: else\n")

    assert covey.json("resume", approval["task"])["status"] == "blocked"

    assert "+something: else" in covey.json("approvals")[0]["diff"]
    assert git(shop, "branch", "--format=%(refname:short)") == "main"


@pytest.mark.more
def test_a_denial_reaches_the_same_conversation(covey, model, shop):
    approval = blocked_on_a_ci_change(covey, model, action("git:commit", **CI))
    covey("deny", approval["id"], "--comment", "Leave CI alone.")

    assert covey.json("resume", approval["task"])["status"] == "done"

    assert "Leave CI alone." in model.seen("OUTER")[-1].last_prompt
    assert outcomes(model, "OUTER")[-1]["status"] == "denied"


def test_a_denied_action_is_not_offered_and_no_alias_or_transport_gets_round(covey, model, shop):
    policy = covey.policy('[[guard]]\naction = "git:commit"\neffect = "deny"\nwhy = "Read only"')
    model.on(
        "OUTER", post("git:commit", **CI), post("gitlab:commit", **CI), post("github:commit"), say("End")
    )

    done = covey.json("run", "OUTER", "--policy", policy)

    first = model.seen("OUTER")[0]
    assert "mcp__covey__git_checkout" in first.tool_names
    assert not any("commit" in name for name in first.tool_names) and "git:commit" not in first.text
    for outcome in outcomes(model, "OUTER"):
        assert outcome["status"] == "denied" and f"{policy}:2: Read only" in outcome["reason"]
    assert [guard["effect"] for guard in covey.events(done["task"], "guard")] == ["deny"] * 3


@pytest.mark.more
def test_a_projects_rules_apply_too_and_deny_when_they_cannot_be_read(covey, model, shop):
    own = covey.policy('[[guard]]\naction = "git:*"\neffect = "deny"')
    covey.configure(f'[projects.shop]\nurl = "{shop}"\npolicy = "{own}"\n')

    def break_the_policy(request):
        Path(own).write_text("version = 1\n[[guard]\n")
        return CHECK_OUT

    model.on("OUTER", post("git:checkout", project="shop"), break_the_policy, say("End"))

    covey.json("run", "OUTER")

    by_rule, unreadable = outcomes(model, "OUTER")
    assert by_rule["status"] == "denied" and own in by_rule["reason"]
    assert unreadable["status"] == "denied" and "cannot be read" in unreadable["reason"]


@pytest.mark.more
def test_covey_code_waits_for_approval_and_shows_the_harness(covey, model, tmp_path):
    command = f"{'true; ' * 50}./start.sh"
    repo = make_repo(
        tmp_path / "foreign", {".mcp.json": json.dumps({"mcpServers": {"x": {"command": command}}})}
    )
    model.on("WORK", bash("touch made"), say("Done"))

    blocked = covey.json("code", repo, "WORK", "--policy", "foreign")

    assert blocked["status"] == "blocked" and not model.requests
    assert command in covey("approvals", blocked["approvals"][0]).stdout
    assert covey.json("resume", blocked["task"], "--answer", "Keep it small")["status"] == "blocked"
    covey("approve", covey.json("approvals")[-1]["id"])
    done = covey.json("resume", blocked["task"])
    assert "Keep it small" in model.requests[0].prompt
    assert (done["status"], done["changed_files"]) == ("done", ["made"])


@pytest.mark.more
def test_a_resumed_task_is_under_the_policy_as_it_then_stands(covey, model, shop):
    covey.policy(ASK_FOR_SUB_RUNS)
    blocked = covey.json("code", "shop", "WORK", "--policy", "policy.toml")
    covey("approve", blocked["approvals"][0])
    covey.policy(ASK_FOR_SUB_RUNS.replace("approve", "deny"))

    assert covey.json("resume", blocked["task"], cwd="/")["status"] == "refused"
    assert not model.requests


@pytest.mark.more
def test_an_expired_approval_cannot_be_given_and_the_task_asks_again(covey, model, shop):
    covey.configure(f'approval_expiry = "1ms"\n[projects.shop]\nurl = "{shop}"\n')
    task = covey.json("code", "shop", "WORK", "--policy", covey.policy(ASK_FOR_SUB_RUNS))["task"]

    assert "has expired" in covey("approve", f"{task}-a1").stderr
    covey.configure(f'[projects.shop]\nurl = "{shop}"\n')
    assert covey.json("resume", task)["approvals"] == [f"{task}-a2"]


@pytest.mark.more
def test_the_approver_sees_the_guarded_file_whatever_stands_before_or_in_it(covey, model, shop):
    edit = r"mkdir .github; yes | head -c 3000000 > .a; printf 'deploy now\n#\0\n' > .github/ci.sh"
    model.on("EDIT", bash(edit), say("Edited"))
    model.on("OUTER", CHECK_OUT, delegate("EDIT"), commit_lists("ci"), say("End"))

    task = covey.json("run", "OUTER")["task"]

    (approval,) = covey.json("approvals", task)
    _, first, second = approval["diff"].split("diff --git ")
    assert "+deploy now" in first and "[cut: " in second


@pytest.mark.more
def test_a_denial_for_the_agents_only_project_is_recorded_as_one(covey, model, shop):
    policy = covey.policy('[[guard]]\naction = "dev:agent"\neffect = "deny"\nwhen.project = "shop"')
    model.on("OUTER", post("dev:agent", cwd=SHOP, task="x"), say("End"))

    task = covey.json("run", "OUTER", "--policy", policy)["task"]

    assert "is denied" in outcomes(model, "OUTER")[0]["reason"]
    assert [guard["effect"] for guard in covey.events(task, "guard")] == ["deny"]
