"""A push is no new life of its task, and is judged by what holds now."""

import pytest

import runner
from runner.store.task_record import TaskRecord
from tests.support.cart_fixtures import DECLARED, MEND, rounds
from tests.support.covey_fixtures import wait_for
from tests.support.environment_fixtures import kinds_of_runs
from tests.support.forge_fixtures import only_github
from tests.support.git import git
from tests.support.service_fixtures import Service

pytestmark = [only_github, pytest.mark.more]

GATE = 'extends = "default"\n[[guard]]\naction = "git:commit"\neffect = "deny"\nwhen.check = "failed"\n'


def test_what_setup_does_to_a_tracked_file_is_neither_pushed_nor_in_the_way(cart, forge_project, tmp_path):
    cart.covey.configure(f'{forge_project}{DECLARED}setup = "echo pinned >> notes"')
    cart.code(MEND)

    pushed = cart.push()

    assert git(cart.repo, "diff", "--name-only", "main", "fix") == "cart.py"
    (tmp_path / "receipt").write_text(cart.covey("receipt", cart.task).stdout)
    (tmp_path / "key").write_text(cart.covey("key").stdout)
    proof = (tmp_path / "receipt", "--key", tmp_path / "key", "--repo", cart.repo)
    assert cart.covey.json("verify", *proof, "--checked", pushed["commit"])["valid"]


def test_a_gate_takes_no_result_of_another_command(cart, forge_project):
    gated = f'policy = "{cart.covey.policy(GATE)}"\n{forge_project}'
    cart.covey.configure(gated + DECLARED)
    assert cart.code(MEND)["check"]["passed"]

    cart.covey.configure(f'{gated}check = "false"')
    assert "is denied" in cart.covey(*cart.pushing).stderr
    cart.covey.configure(f'{gated}check = "true"')
    assert cart.push()["check"]["command"] == "true"


def test_the_receipt_names_the_policy_of_the_runs_apart_from_that_of_the_push(cart, forge_project):
    wide, tight = (cart.covey.policy(f'extends = "default"\nbudget.usd = {usd}', f"p{usd}") for usd in (9, 1))
    cart.covey.configure(f'policy = "{wide}"\n{forge_project}{DECLARED}')
    cart.code(MEND)
    cart.covey.configure(f'policy = "{tight}"\nceiling = "{tight}"\n{forge_project}{DECLARED}')

    cart.push()

    assert "Policy: p9.toml (" in cart.request.body and "judged under p1.toml" in cart.request.body


def test_a_reply_during_a_push_is_acted_on(cart, forge_project):
    cart.code(MEND, "touch replied")
    cart.covey.configure(f'{forge_project}check = "sleep 4"')
    service, before = Service(cart.covey), len(kinds_of_runs(cart.covey, cart.task))
    pushing = cart.covey.start(*cart.pushing)
    wait_for(lambda: kinds_of_runs(cart.covey, cart.task)[before:])

    assert service.status(cart.task) == "done"
    assert service("POST", f"/api/tasks/{cart.task}/reply", text="Also this").ok

    assert pushing.wait(120) == 0
    wait_for(lambda: "Also this" in cart.model.requests[-1].text and service.status(cart.task) == "done")
    assert "replied" not in git(cart.repo, "ls-tree", "fix")


def test_a_stop_ends_a_push_in_its_check_and_the_task_stays_done(cart, forge_project):
    cart.code(MEND)
    cart.covey.configure(f'{forge_project}check = "sleep 100"')
    before = len(kinds_of_runs(cart.covey, cart.task))
    pushing = cart.covey.start(*cart.pushing)
    wait_for(lambda: kinds_of_runs(cart.covey, cart.task)[before:])

    assert cart.covey.json("stop", cart.task)["status"] == "done"

    said = pushing.communicate(timeout=60)[1]
    assert pushing.returncode and "fix" not in git(cart.repo, "branch") and "Unexpected" not in said, said
    cart.covey.configure(forge_project + DECLARED)
    assert cart.push()["check"]["passed"]


def test_a_refused_command_leaves_the_budget_as_it_was(cart):
    cart.code(MEND)

    for command in (("reply", cart.task, " "), ("resume", cart.task)):
        assert cart.covey(*command, "--budget", 9).returncode != 0

    assert not cart.covey.events(cart.task, "limits_changed")


def test_an_ending_that_missed_its_receipt_is_sealed_by_whoever_finds_it(cart, monkeypatch):
    rounds(cart.model, MEND)
    monkeypatch.setattr(TaskRecord, "_seal", lambda *_: None)

    task = runner.code("shop", "WORK", check=False).task

    assert not cart.covey.events(task, "receipt_sealed")
    assert cart.covey("receipt", task).returncode == 0 and cart.covey.json("verify", "--all")["valid"]


def test_a_label_becomes_a_checked_request_with_no_outer_run(cart, forge_project):
    cart.covey.configure(
        f'{forge_project}{DECLARED}triggers = {{ label = "agent", start = "code", poll = "1s" }}'
    )
    rounds(cart.model, MEND)
    service = Service(cart.covey)
    cart.forge.add("WORK on the total").label("agent", "maintainer")

    (task,) = wait_for(lambda: service.ended(1), 120)

    assert task["status"] == "done" and "outer" not in kinds_of_runs(cart.covey, task["task"])
    assert "Check: passed on commit" in cart.request.body and not cart.request.draft
