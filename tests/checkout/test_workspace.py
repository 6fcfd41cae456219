import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.base.errors import CoveyError, RefusedError, UsageError
from runner.checkout.core.lock import CheckoutBusy, lock_checkout, lock_for_reading
from runner.checkout.sources.mirror import keeping_mirrors, remove_mirror, unused_mirrors
from runner.checkout.workspace import find_checkout
from tests.support.git import commit_files, git, write_files
from tests.support.git_site import fingerprint, lists, python

pytestmark = pytest.mark.slow


def test_a_checkout_has_the_tag_an_identity_and_as_much_history_as_set(site):
    repo = site.repo()
    for number in range(4):
        head = commit_files(repo, {"b.txt": str(number)})
    git(repo, "tag", "-a", "v1", "-m", "One")
    site.configure(history_depth=3)
    checkout = site.checkout(repo)
    assert (checkout.sandbox_path, checkout.baseline) == ("/home/agent/repos/shop-main", head)
    assert git(checkout.path, "rev-parse", "covey-baseline", "main").split() == [head, head]
    assert git(checkout.path, "rev-list", "--count", "HEAD") == "3"
    assert git(checkout.path, "tag").split() == ["v1"]
    assert git(checkout.path, "config", "user.name") == "covey-runner"
    assert not git(checkout.path, "status", "--porcelain")
    git(checkout.path, "fsck", "--strict")
    assert os.listdir(site.workspace().repos_dir) == ["shop-main"]


def test_the_sandboxs_user_can_use_the_checkout_whatever_the_umask(site):
    repo = site.repo()
    previous = os.umask(0o077)
    try:
        checkout = site.checkout(repo)
    finally:
        os.umask(previous)
    for path in (checkout.path.parent, checkout.path, *(checkout.path / ".git").rglob("*")):
        assert path.stat().st_mode & 0o004, path
    for path in (
        checkout.path / "src",
        checkout.path / "src/main.py",
        checkout.git_dir,
        *checkout.git_dir.rglob("*"),
    ):
        assert path.stat().st_uid == checkout.user[0], path


def test_refs_that_look_alike_or_are_long_get_different_valid_directories(site):
    repo = site.repo()
    refs = ["a/b", "a-b", "x" * 200, "x" * 199 + "y", "größe"]
    for ref in refs:
        git(repo, "branch", ref)
    checkouts = [site.checkout(repo, ref=ref) for ref in refs] + [site.checkout(site.repo(name="other/shop"))]
    checkouts.append(site.checkout(repo))
    assert len({checkout.path for checkout in checkouts}) == len({checkout.id for checkout in checkouts}) == 7
    assert all(re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{1,62}", checkout.id) for checkout in checkouts)


def test_checking_out_again_keeps_the_work_even_where_the_source_is_gone(site):
    repo = site.repo()
    source, first = site.source(repo), site.check_out(repo)
    write_files(first.checkout.path, {"b.txt": "work"})
    shutil.rmtree(repo)
    for ref in (None, "main"):
        again = site.workspace().checkout(source, site.settings, print, ref=ref)
        assert (first.new, again.new, again.checkout) == (True, False, first.checkout)
    assert lists(first.checkout) == (["b.txt"], [])


def test_fresh_saves_unpushed_work_with_hidden_files_and_starts_from_upstream(site):
    repo = site.repo()
    old = site.checkout(repo, "t1.ann")
    old.setup_marker.touch()
    work = {"b.txt": "work\n", ".gitignore": "notes/\n", "notes/deep/n": "hidden\n"}
    write_files(old.path, work | {".venv/.gitignore": "*", ".venv/pyvenv.cfg": "", ".venv/lib/x": ""})
    head = commit_files(repo, {"c": "upstream"})
    result = site.check_out(repo, "t1.ann", fresh=True)
    assert (result.checkout.baseline, lists(result.checkout)) == (head, ([], []))
    assert result.saved_patch.parent == site.state.tasks / "t1" / "patches"
    assert not result.checkout.setup_marker.exists()
    git(repo, "apply", result.saved_patch)
    assert {name: (repo / name).read_text() for name in work} == work
    assert not (repo / ".venv").exists()
    with pytest.raises(RefusedError, match="replaced"), lock_checkout(old, print):
        pass


@pytest.mark.parametrize("cause", ["problem", "fetch"])
def test_a_fresh_that_would_lose_work_or_cannot_fetch_leaves_the_old_tree_whole(site, cause):
    repo = site.repo()
    checkout = site.checkout(repo)
    write_files(checkout.path, {"git~1" if cause == "problem" else "new": "work"})
    if cause == "fetch":
        commit_files(repo, {"c": "lost"})
        blob = git(repo, "rev-parse", "HEAD:c")
        (repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    before = fingerprint(checkout.path)
    with pytest.raises(CoveyError, match="reserves this name" if cause == "problem" else "Cannot read"):
        site.check_out(repo, fresh=True)
    assert (fingerprint(checkout.path), site.workspace().all()) == (before, [checkout])


def test_links_that_a_run_left_lead_neither_fresh_nor_removal_outside(site):
    repo = site.repo()
    write_files(site.root, {"outside/f": "kept"})
    before = fingerprint(site.root / "outside")
    for _ in range(2):
        checkout = site.checkout(repo, fresh=True)
        checkout.home_dir.mkdir()
        shutil.rmtree(checkout.path / "src")
        for link in (checkout.path / "src", checkout.home_dir / "link", checkout.git_dir / "link"):
            link.symlink_to(site.root / "outside")
    site.workspace().remove(print)
    assert fingerprint(site.root / "outside") == before
    assert not list(site.state.work.iterdir())


def test_a_checkout_is_found_however_its_path_is_spelt(site):
    checkout = site.checkout(site.repo())
    inside = checkout.sandbox_path
    for spelling in (
        f"{inside}//",
        f"/{inside}",
        f"{inside}/src",
        f"{inside}/../shop-main",
        "~/repos/shop-main",
    ):
        assert site.workspace().find(spelling) == checkout
    for spelling in (f"{inside}-2", f"{inside}/..", "", "/etc"):
        with pytest.raises(UsageError, match=f"Use one of: {inside}"):
            site.workspace().find(spelling)
    (site.root / "link").symlink_to(checkout.path)
    (checkout.path / "out").symlink_to(site.root)
    for path in (
        site.root / "link",
        checkout.path / "src/..",
        checkout.path / "out",
        os.path.relpath(checkout.path),
    ):
        assert find_checkout(site.state, path) == checkout
    assert find_checkout(site.state, site.root / "shop") is None


def test_a_second_holder_is_refused_while_other_checkouts_stay_free(site):
    repo = site.repo()
    checkout, other = site.checkout(repo), site.checkout(repo, "t2")

    def enter(which):
        with lock_checkout(which, site.reaped.append):
            return True

    with lock_checkout(checkout, site.reaped.append), ThreadPoolExecutor() as pool:
        assert pool.submit(enter, other).result()
        for attempt in (
            pool.submit(enter, checkout).result,
            lambda: site.check_out(repo, fresh=True),
            lambda: site.workspace().remove(print),
        ):
            with pytest.raises(CheckoutBusy, match="read the running sub-run's report first"):
                attempt()
    assert enter(checkout)
    assert site.reaped == []


def test_readers_share_a_checkout_with_each_other_and_with_no_writer(site):
    checkout, reap = site.checkout(site.repo()), site.reaped.append
    with pytest.raises(KeyError), lock_checkout(checkout, reap):
        with pytest.raises(CheckoutBusy, match="already running"), lock_for_reading(checkout, reap):
            pass
        raise KeyError
    with lock_for_reading(checkout, reap), lock_for_reading(checkout, reap):
        assert site.reaped == [checkout.id]
        with pytest.raises(CheckoutBusy, match="is reading"), lock_checkout(checkout, reap):
            pass


HOLDER = """
import pathlib, sys
from runner.checkout.core.lock import lock_checkout
from runner.checkout.workspace import find_checkout
from runner.base.state import StateDir
with lock_checkout(find_checkout(StateDir(pathlib.Path(sys.argv[1])), sys.argv[2]), print):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_after_a_holder_was_killed_or_failed_its_container_is_reaped_first(site):
    checkout = site.checkout(site.repo())
    with python(HOLDER, site.state.root, checkout.path, stdin=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(CheckoutBusy), lock_checkout(checkout, site.reaped.append):
            pass
        holder.kill()
    with pytest.raises(KeyError), lock_checkout(checkout, site.reaped.append):
        raise KeyError
    for _ in range(2):
        with lock_checkout(checkout, site.reaped.append):
            assert site.reaped == [checkout.id] * 2


def test_the_next_sub_run_gets_a_new_git_where_the_last_destroyed_its_own(site):
    checkout = site.checkout(site.repo())
    shutil.rmtree(checkout.git_dir / "objects")
    with lock_checkout(checkout, print):
        assert (
            git(site.root, f"--git-dir={checkout.git_dir}", "log", "-1", "--format=%H") == checkout.baseline
        )


def test_several_processes_share_one_new_mirror(site):
    repo = site.repo()
    code = (
        "import pathlib, sys; from tests.support.git_site import Site;"
        "print(Site(pathlib.Path(sys.argv[1])).checkout(sys.argv[2], sys.argv[3]).baseline)"
    )
    processes = [python(code, site.root, repo, owner) for owner in ("t1", "t1", "t2", "t3")]
    assert {process.communicate()[0].strip() for process in processes} == {git(repo, "rev-parse", "HEAD")}
    assert len(list(site.state.mirrors.glob("*.git"))) == 1


def test_a_baseline_outlives_its_branch_a_killed_fetch_and_the_mirrors_gc(site):
    repo = site.repo()
    git(repo, "switch", "-qc", "topic")
    commit_files(repo, {"c": "c"})
    checkout = site.checkout(repo)
    git(repo, "switch", "-q", "main")
    git(repo, "branch", "-D", "topic")
    commit_files(repo, {"d": "d"})
    (mirror,) = site.state.mirrors.glob("*.git")
    (mirror / "refs/heads/main.lock").touch()
    site.checkout(repo, "t2")
    git(mirror, "gc", "-q", "--prune=now")
    write_files(checkout.path, {"c": "edited"})
    assert lists(checkout) == (["c"], [])


def test_only_a_mirror_that_nothing_uses_is_removed(site):
    site.checkout(site.repo())
    (mirror,) = site.state.mirrors.glob("*.git")
    assert (unused_mirrors(site.state), remove_mirror(site.state, mirror)) == ([], False)
    site.workspace().remove(print)
    assert not git(mirror, "for-each-ref", "refs/covey")
    with keeping_mirrors(site.state):
        assert not remove_mirror(site.state, mirror)
    assert remove_mirror(site.state, mirror)
    assert not mirror.exists()


def test_a_record_of_a_later_version_is_refused(site):
    checkout = site.checkout(site.repo())
    (checkout.store / "checkout.json").write_text('{"version": 2}')
    with pytest.raises(UsageError, match="newer covey-runner"):
        site.workspace().all()
