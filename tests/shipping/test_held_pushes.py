"""What the host holds back though no guard names it, through real runs."""

import pytest

from runner.demo.script import action, say
from tests.permission.test_secrets import OWN, TOKEN
from tests.support.cart_fixtures import rounds
from tests.support.forge_fixtures import only_github
from tests.support.git import git, make_repo, push_files
from tests.support.shop_fixtures import CHECK_OUT, SHOP, delegate, outcomes

CI = {".gitlab-ci.yml": "include: ci/deploy.yml\n", "ci/deploy.yml": "a:\n  only: [demo]\n", "a.txt": "a\n"}


@pytest.fixture
def remote(covey, tmp_path):
    remote = make_repo(tmp_path / "shop.git", CI, bare=True)
    git(remote, "tag", "old", "main")
    push_files(remote, {"ci/deploy.yml": "mended:\n  only: [demo]\n"})
    covey.configure(f'[projects.shop]\nurl = "{remote}"\nenv = {{ SHOP_TOKEN = "{OWN}" }}\n')
    return remote


def commit(branch, *files, path=SHOP, message="Work"):
    return action("git:commit", checkout_path=path, branch=branch, message=message, changed_files=files)


def test_an_ordinary_push_passes_and_each_other_kind_waits_with_its_reason(covey, model, remote):
    image = r"(printf '\211PNG\0'; head -c 99995 /dev/urandom) > logo.png"
    rounds(model, f"echo b > a.txt; echo 'x: 1' >> ci/deploy.yml; echo $SHOP_TOKEN > log; {image}")
    held = {
        ".gitlab-ci.yml includes ci/deploy.yml": commit("one", "ci/deploy.yml", "logo.png"),
        "the value of SHOP_TOKEN in log:1": commit("two", "log"),
        "github-pat in its message": commit("three", "a.txt", message=f"Use {TOKEN}"),
        "production is commonly deployed": commit("production", "a.txt"),
        "ci/deploy.yml treats the branch demo specially": commit("demo", "a.txt"),
    }
    calls = (*held.values(), commit("old", "a.txt"), commit("fix", "a.txt"))
    model.on("OUTER", CHECK_OUT, delegate("WORK"), *calls, say("Done"))

    covey.json("run", "OUTER")

    *waiting, like_a_tag, ordinary = outcomes(model, "OUTER")[2:]
    assert {one["status"] for one in waiting} == {"pending_approval"} and ordinary["status"] == "ok"
    assert "names a tag" in like_a_tag["error"]
    assert git(remote, "branch", "--format=%(refname:short)").split() == ["fix", "main"]
    shown = covey("approvals").stdout
    assert all(reason in shown for reason in held), shown
    assert "not shown: new, 100,000 bytes" in shown.partition("logo.png (")[2] and len(shown) < 10_000
    assert "+[secret]" in shown and OWN not in shown and TOKEN not in shown


@pytest.mark.more
def test_a_push_from_an_old_tag_is_judged_against_the_default_branch(covey, model, remote):
    rounds(model, "echo new > new.txt")
    pushing = ("push", covey.json("code", "shop", "WORK", "--ref", "old")["task"], "--branch", "fix")

    waiting = covey.json(*pushing)

    shown = covey("approvals", waiting["approval_id"]).stdout
    assert "ci/deploy.yml (the new branch would not have the version that main has)" in shown
    assert "-mended:" in shown
    covey("approve", waiting["approval_id"])
    assert covey.json(*pushing)["commit"] == git(remote, "rev-parse", "fix")


@pytest.mark.more
@only_github
def test_another_tasks_branch_and_a_secret_in_a_comment_need_approval(cart):
    cart.code("echo first >> notes")
    cart.push()
    rounds(cart.model, "echo second > more", marker="MORE")
    comment = action("github:comment", project="shop", on="request", number=1, body=f"Try {TOKEN}")
    cart.model.on("OUTER", CHECK_OUT, delegate("MORE"), commit("fix", "more"), comment, say("Done"))

    cart.covey.json("run", "OUTER")

    shown = cart.covey("approvals").stdout
    assert "the branch fix is another task's" in shown and "github-pat in its body" in shown
    assert TOKEN not in shown and not cart.request.notes
