"""What the service carries out for a page, with the real Claude Code."""

import pytest
import requests

from runner.demo.script import action, bash, say
from tests.support.covey_fixtures import wait_for
from tests.support.forge_fixtures import only_github
from tests.support.git import git, make_repo
from tests.support.service_fixtures import Service

pytestmark = pytest.mark.more


def click(service, path, files=None, **fields):
    headers = {"Authorization": f"Bearer {service.token}"}
    reply = requests.post(service.url + path, fields, files=files, headers=headers, timeout=30)
    assert reply.ok, reply.text
    return reply.url.rpartition("/")[2]


def once(service, task, **wanted):
    """Its row, when that has these values. `push` stands for the status of its push."""

    def row_if_so():
        row = service("GET", f"/api/tasks/{task}").json()
        found = row | {"push": row["push"] and row["push"]["status"]}
        return row if wanted.items() <= found.items() else None

    return wait_for(row_if_so, 100)


@only_github
def test_one_click_opens_a_pull_request_after_its_approval_and_replies_reach_it(
    covey, model, forge, forge_project
):
    guard = '[[guard]]\naction = "github:create_pull_request"\neffect = "approve"'
    covey.configure(f"policy = '{covey.policy(guard)}'\n{forge_project}")
    copy = bash("cat /attachments/task/*-spec.txt > spec")
    model.on("WORK", bash("echo 1 > one"), say("One"), copy, say("Add the spec"))
    service = Service(covey)
    task = click(service, "/tasks", task="WORK", project="shop")
    once(service, task, status="done")

    click(service, f"/tasks/{task}/push", request="on")
    held = once(service, task, push="held")["push"]
    assert not forge.requests
    click(service, f"/approvals/{held['approval_id']}/approve")
    assert len(once(service, task, push="done")["requests"]) == 1

    click(service, f"/tasks/{task}/reply", {"files": ("spec.txt", b"The spec")}, text="Add this")
    once(service, task, status="done", result="Add the spec")
    assert git(forge.repo, "show", f"{held['branch']}:spec") == "The spec" and len(forge.requests) == 1


def test_a_run_task_that_is_out_of_money_is_pushed_and_goes_on_with_more_money(covey, model, tmp_path):
    remote = make_repo(tmp_path / "shop.git", {"a": "0\n"}, bare=True)
    policy = covey.policy("budget = { usd = 5, max_usd = 100 }")
    covey.configure(f"policy = '{policy}'\n[projects.shop]\nurl = '{remote}'")
    model.on("INNER", bash("echo 1 > a"), say("Changed"))
    model.on(
        "OUTER",
        action("git:checkout", project="shop"),
        action("dev:agent", cwd="~/repos/shop-main", task="INNER"),
        bash("true").using(output_tokens=1_000_000),
        say("Finished"),
    )
    service = Service(covey)
    task = click(service, "/tasks", task="OUTER")
    spent = once(service, task, status="budget_exhausted")["cost_usd"]

    click(service, f"/tasks/{task}/push", branch="main")
    assert "main" in once(service, task, push="failed")["push"]["error"]
    assert service("POST", f"/api/tasks/{task}/push", branch="fix").status_code == 202
    once(service, task, push="done")
    assert git(remote, "show", "fix:a") == "1"

    click(service, f"/tasks/{task}/budget", add_usd="$5")
    once(service, task, status="done", result="Finished")
    assert covey.events(task, "policy_applied")[-1]["budget_usd"] == round(spent + 5, 6)


def test_a_question_beside_a_commit_is_still_asked_after_the_approval(covey, model):
    guard = '[[guard]]\naction = "covey:create_task"\neffect = "approve"'
    covey.configure(f"policy = '{covey.policy(guard)}'")
    queue = action("covey:create_task", task="Later")
    asks = say('COVEY_STATUS: {"status": "blocked", "result": "Waiting", "question": "Which colour?"}')
    model.on("OUTER", queue, asks, queue, say("Queued"), lambda request: say(request.last_prompt))
    task = covey.json("run", "OUTER")["task"]
    covey("approve", task)

    resumed = covey.json("resume", task)
    assert (resumed["status"], resumed["question"]) == ("blocked", "Which colour?")
    answered = covey.json("resume", task, "--answer", "Green")
    assert answered["status"] == "done" and "Green" in answered["result"]


def test_a_follow_up_is_in_the_conversation_once_after_a_kill(covey, model, tmp_path):
    wait = bash("touch begun; sleep 100")
    model.on("WORK", say("One"), wait, *[lambda request: say(f"{request.text.count('SECOND')} times")] * 2)
    first = covey.json("code", make_repo(tmp_path / "shop", {"a": "0\n"}), "WORK")
    reply = covey.start("reply", first["task"], "SECOND")
    wait_for(lambda: covey.events(first["task"], "replies_read"), 100)
    reply.kill()
    reply.wait()
    # As if the kill had come a moment sooner.
    log = covey.state.tasks / first["task"] / "events.jsonl"
    log.write_text(log.read_text().rpartition('{"v":1,"type":"replies_read"')[0])

    assert covey.json("resume", first["task"])["result"] == "1 times"


def test_the_service_carries_out_an_approved_covey_push_and_a_push_outlives_a_kill(covey, model, tmp_path):
    check = {".covey/environment.toml": 'check = "test ! -e slow || sleep 3"\n'}
    remote = make_repo(tmp_path / "shop.git", check, bare=True)
    model.on("WORK", bash("echo 'test: {}' > .gitlab-ci.yml"), say("CI"))
    model.on("SLOW", bash("touch slow"), say("Slow"))
    held, slow = (covey.json("code", remote, text, "--no-check")["task"] for text in ("WORK", "SLOW"))
    approval = covey.json("push", held, "--branch", "ci")["approval_id"]
    service = Service(covey)

    click(service, f"/approvals/{approval}/approve")
    once(service, held, push="done")
    assert git(remote, "show", "ci:.gitlab-ci.yml") == "test: {}"

    click(service, f"/tasks/{slow}/push", branch="slow")
    wait_for(lambda: any(run["kind"] == "check" for run in covey.events(slow, "run_started")))
    service.kill()
    assert once(Service(covey), slow, push="done")["check"]["exit_code"] == 0
    assert [len(covey.events(slow, kind)) for kind in ("push_requested", "commit_pushed")] == [2, 1]
