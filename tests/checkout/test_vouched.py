import pytest

from runner.checkout.publish.message import naming_task
from runner.checkout.publish.plan import plan_commit
from runner.checkout.publish.vouched import is_vouched, vouched_ancestor
from tests.support.git import git, write_files
from tests.support.git_site import push_plan

pytestmark = pytest.mark.slow


@pytest.fixture
def remote(site):
    remote = site.repo(name="shop.git", bare=True)
    site.configure({"shop": {"url": str(remote)}})
    return remote


def push_as_a_run(site, branch, ref=None):
    checkout = site.checkout("shop", f"for-{branch}", ref=ref)
    write_files(checkout.path, {"setup.sh": branch})
    plan = plan_commit(checkout, ["setup.sh"], [])
    return push_plan(checkout, site.source("shop"), plan, branch, naming_task("Edit", "t1"))


def is_vouched_at(site, ref, owner="later"):
    checkout = site.checkout("shop", owner, ref=ref)
    return is_vouched(checkout, checkout.baseline)


def test_a_runs_commit_stays_a_runs_under_any_name_until_it_is_merged(site, remote):
    main, commit = git(remote, "rev-parse", "main"), push_as_a_run(site, "fix")
    on_top = git(remote, "commit-tree", "-p", commit, "-m", "A person's", f"{commit}^{{tree}}")
    git(remote, "branch", "copy", on_top)
    git(remote, "tag", "v1", commit)

    assert [is_vouched_at(site, ref) for ref in ("fix", "copy", "v1", commit)] == [False] * 4
    assert is_vouched_at(site, None)
    assert vouched_ancestor(site.checkout("shop", "later", ref="copy"), on_top) == main

    git(remote, "update-ref", "refs/heads/main", on_top)
    assert [is_vouched_at(site, ref, "merged") for ref in (None, "v1")] == [True, True]


def test_work_that_was_merged_into_its_target_is_vouched_for(site, remote):
    git(remote, "branch", "old", "main")
    git(remote, "update-ref", "refs/heads/old", push_as_a_run(site, "fix", "old"))

    assert is_vouched_at(site, "old")


def test_a_persons_clone_of_a_runs_branch_does_not_vouch_for_it(site, remote):
    push_as_a_run(site, "fix")
    git(site.root, "clone", "-q", str(remote), "clone")
    git(site.root / "clone", "checkout", "-q", "fix")

    checkout = site.checkout(site.root / "clone", "later")

    assert not is_vouched(checkout, checkout.baseline)
    assert vouched_ancestor(checkout, checkout.baseline) == git(remote, "rev-parse", "main")


def test_a_forks_commit_is_not_vouched_for(site, remote):
    theirs = git(remote, "commit-tree", "-p", "main", "-m", "A stranger's", "main^{tree}")
    git(remote, "update-ref", "refs/pull/1/head", theirs)

    assert not is_vouched_at(site, "refs/pull/1/head")
