"""The verdict of a request is the one against the target that it has now."""

from dataclasses import replace

import pytest

from runner.store.change import Pushed
from runner.store.check import Check
from runner.store.events.task import CheckEnded, CommitPushed
from runner.store.receipts.statement import _check
from runner.store.receipts.words import check_of_push
from runner.tasks.recheck import Recheck
from tests.service.test_steering import shop, shop_with  # noqa: F401
from tests.support.forge_fixtures import only_github

# ruff: noqa: F811
pytestmark = only_github

HEAD = Pushed("/checkouts/shop", "shop", "https://forge.test/shop.git", "fix", "c" * 40, "t" * 40, "main")


def check(record, target, verdict):
    made = Check(HEAD.checkout, target, "true", HEAD.tree, verdict=verdict, commit=HEAD.commit, target=target)
    record.log.append(CheckEnded(check=made))


def standing(record):
    """The status and the receipt must agree."""
    task = record.fold()
    own = task.changes[HEAD.url, HEAD.branch].check
    push = {"checkout": _check(own)["checkout"], "commit": HEAD.commit, "tree": HEAD.tree}
    assert check_of_push([_check(one) for one in task.checks], push) == _check(own)
    return own.target, own.verdict


@pytest.fixture
def record(shop):
    shop.with_request()
    check(record := shop.record, "main", "passed")
    record.log.append(CommitPushed(push=HEAD))
    return record


@pytest.mark.parametrize("against_rel", ["passed", "failed"])
def test_each_change_of_the_target_is_checked_also_a_change_back(record, against_rel):
    for target, verdict in [("rel", against_rel), ("main", "passed")] * 3:
        recheck = Recheck(record.id, HEAD, target)
        recheck.withdraw_verdict(record)
        assert standing(record) == (target, "not_run") and recheck.is_due(record.fold())

        check(record, target, verdict)
        recheck.withdraw_verdict(record)
        assert standing(record) == (target, verdict) and not recheck.is_due(record.fold())


def test_a_target_still_counts_while_another_branch_with_that_commit_has_it(record):
    record.log.append(CommitPushed(push=replace(HEAD, branch="twin")))
    check(record, "main", "failed")
    Recheck(record.id, HEAD, "rel").withdraw_verdict(record)
    check(record, "rel", "passed")
    assert standing(record) == ("main", "failed")
