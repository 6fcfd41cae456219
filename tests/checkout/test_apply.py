import shutil

import pytest

from runner.base.errors import CoveyError
from runner.checkout.changes.lists import compute_changes
from runner.checkout.core.trees import Conflict
from runner.checkout.publish.apply import apply_changes
from tests.support.git import commit_files, git, write_files
from tests.support.git_site import FILES, LINES, fingerprint


def apply(checkout, target):
    apply_changes(checkout, compute_changes(checkout), target)


def test_changes_merge_into_a_dirty_copy_that_moved_on_and_its_git_is_untouched(site):
    repo = site.repo()
    checkout = site.checkout(repo)
    shutil.rmtree(checkout.path / "src")
    ours = LINES.replace("line 1\n", "run\n")
    write_files(checkout.path, {"a.txt": ours, "b.txt": None, "b.txt/f": b"\0\xff", "src": "file"})
    (checkout.path / "src").chmod(0o755)
    (checkout.path / "link").symlink_to("a.txt")
    commit_files(repo, {"a.txt": LINES.replace("line 10", "committed"), "docs/x": ""})
    write_files(repo, {"a.txt": LINES.replace("line 10", "committed").replace("line 20", "dirty")})
    before = fingerprint(repo / ".git")
    for _ in range(2):
        apply(checkout, repo / "docs")
        assert (repo / "a.txt").read_text() == ours.replace("line 10", "committed").replace(
            "line 20", "dirty"
        )
    assert (repo / "b.txt/f").read_bytes() == b"\0\xff"
    assert (repo / "src").stat().st_mode & 0o100
    assert (repo / "link").is_symlink()
    assert fingerprint(repo / ".git") == before


@pytest.mark.parametrize(
    ("run", "user"),
    [
        ({"b.txt": "run"}, {"b.txt": "user"}),
        ({"b.txt": None}, {"b.txt": "user"}),
        ({"b.txt": "run"}, {"b.txt": None}),
        ({"new": "run"}, {"new": "user"}),
        ({"new/f": "run"}, {"new": "user"}),
        ({"new": "run"}, {"new/ignored.o": "user"}),
    ],
)
def test_on_a_conflict_nothing_is_touched(site, run, user):
    repo = site.repo()
    checkout = site.checkout(repo)
    write_files(checkout.path, {"a.txt": "fine", **run})
    write_files(repo, user)
    before = fingerprint(repo)
    with pytest.raises(Conflict, match="Nothing was touched"):
        apply(checkout, repo)
    assert fingerprint(repo) == before


def test_nothing_is_written_through_a_link_in_the_working_copy(site):
    repo = site.repo()
    checkout = site.checkout(repo)
    write_files(checkout.path, {"out/f": "run"})
    (site.root / "outside").mkdir()
    (repo / "out").symlink_to(site.root / "outside")
    with pytest.raises(Conflict, match="in out"):
        apply(checkout, repo)
    assert not list((site.root / "outside").iterdir())


def test_a_working_copy_with_crlf_keeps_it(site):
    repo = site.repo()
    checkout = site.checkout(repo)
    git(repo, "config", "core.autocrlf", "true")
    write_files(repo, {"b.txt": "b\r\n"})
    write_files(checkout.path, {"b.txt": "b\nmore\n"})
    apply(checkout, repo)
    assert (repo / "b.txt").read_bytes() == b"b\r\nmore\r\n"


def test_a_write_that_fails_leaves_the_users_files_as_they_were(site):
    repo = site.repo({**FILES, ".gitattributes": "a.txt filter=broken\n"})
    checkout = site.checkout(repo)
    for key, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        git(repo, "config", f"filter.broken.{key}", value)
    write_files(checkout.path, {"a.txt": LINES + "run\n", "b.txt": None})
    write_files(repo, {"a.txt": "mine\n" + LINES})
    before = fingerprint(repo)

    with pytest.raises(CoveyError, match="broken"):
        apply(checkout, repo)

    assert fingerprint(repo) == before and not list(repo.glob(".covey*"))
