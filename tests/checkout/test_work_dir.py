"""`work_dir`: what sandboxes mount lies apart from the records, perhaps on a network file system."""

import os

import pytest

from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.checkout.changes import lists as listing
from runner.checkout.changes import walk
from runner.checkout.core.layout import load_checkout
from tests.support.git import git
from tests.support.git_site import Site, lists


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.configure(work_dir=tmp_path / "shared")
    return site


def test_a_checkout_lies_there_and_can_be_committed(site, tmp_path):
    checkout = site.checkout(repo := site.repo(bare=True))
    (checkout.path / "b.txt").write_text("new\n")

    site.commit(checkout)

    assert checkout.path.is_relative_to(tmp_path / "shared") and not (site.state.root / "work").exists()
    assert git(repo, "show", "fix:b.txt") == "new"


def test_where_times_may_be_stale_a_change_is_found_by_its_bytes(site, monkeypatch):
    checkout = site.checkout(site.repo())
    stale = {os.stat(path).st_ino: walk.stamp(path.stat()) for path in checkout.path.rglob("*.txt")}
    true_stamp = walk.stamp
    monkeypatch.setattr(walk, "stamp", lambda status: stale.get(status.st_ino) or true_stamp(status))
    (checkout.path / "b.txt").write_text("c\n")
    assert lists(checkout) == ([], [])

    monkeypatch.setattr(listing, "keeps_change_times", lambda _: False)

    assert lists(checkout) == (["b.txt"], [])


def test_it_belongs_to_one_state_directory_and_follows_one_that_has_moved(site, tmp_path):
    with pytest.raises(UsageError, match="belongs to the state directory"):
        StateDir.create(tmp_path / "other", tmp_path / "shared")

    moved = StateDir.create(site.state.root.rename(tmp_path / "moved"), tmp_path / "shared")

    assert (tmp_path / "shared/mirrors").readlink() == moved.mirrors


def test_work_that_is_out_of_sight_is_never_taken_for_gone(site, tmp_path):
    assert StateDir.create(site.state.root).shared == tmp_path / "shared"
    with pytest.raises(UsageError, match="Mount or restore it"):
        StateDir.create(site.state.root, tmp_path / "unmounted")


def test_an_install_can_move_its_work_there(tmp_path):
    site = Site(tmp_path)
    checkout = site.checkout(site.repo())
    (checkout.path / "b.txt").write_text("new\n")
    with pytest.raises(UsageError, match="Move its work/"):
        site.configure(work_dir=tmp_path / "shared")

    os.renames(site.state.work, tmp_path / "shared/work")
    site.configure(work_dir=tmp_path / "shared")

    assert lists(load_checkout(site.state, checkout.owner, checkout.name)) == (["b.txt"], [])
