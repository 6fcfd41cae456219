"""`gc` removes no work that exists nowhere else."""

import os
import subprocess
import tarfile
import time

import pytest

from runner.base.errors import RefusedError
from runner.checkout.changes.lists import compute_changes
from runner.checkout.publish import home_files
from runner.checkout.publish.apply import apply_changes
from runner.config.settings import Retention
from runner.store.events.task import ReplySent, RequestOpened, RunStarted, TriesJudged
from runner.store.events.team import MemberHired
from runner.store.people import Person
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from runner.upkeep.garbage import Collector
from tests.support import timelines
from tests.support.git import commit_files, git, write_files
from tests.support.git_site import Site
from tests.support.power import mounted_disk


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve())


def garbage(site, **options):
    return Collector(site.state, Retention(checkouts=0, records=0), site.reaped.append, **options).find()


def collect(site):
    return [folder for one in garbage(site) if one.kind != "mirror" and (folder := one.remove())]


def contents(root):
    files = (path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts)
    return {
        path.relative_to(root): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in files
        if path.is_symlink() or path.is_file()
    }


def restored(script, into):
    into.mkdir()
    subprocess.run(["sh", script], cwd=into, check=True, capture_output=True)
    return next(into.glob("restored-*"))


@pytest.mark.parametrize("include_uncommitted", [False, True])
def test_saved_work_restores_to_the_same_files_and_commits(site, tmp_path, include_uncommitted):
    task, repo = timelines.ended(site.state).id, site.repo()
    (repo / "mine.txt").write_text("not committed\n")
    checkout = site.checkout(repo, task, include_uncommitted=include_uncommitted)
    run = ("--git-dir", checkout.git_dir, "--work-tree", checkout.path)
    write_files(checkout.path, {"aside.txt": "only in a commit\n"})
    for command in ("switch -c aside", "add -A", "commit -m Aside", "switch main"):
        git(checkout.path, *run, *command.split())
    write_files(checkout.path, {"a.txt": "new \r\n", ".gitignore": "hidden\n", "hidden": "h", "empty": ""})
    (checkout.path / "image.bin").write_bytes(os.urandom(5000) + b"\0")
    (checkout.path / "src/main.py").chmod(0o755)
    (checkout.path / "link").symlink_to("src/main.py")
    (checkout.path / "b.txt").unlink()
    before = contents(checkout.path)

    (folder,) = collect(site)

    assert not checkout.path.exists() and not (site.state.tasks / task).exists() and not collect(site)
    clone = restored(*folder.glob("*.restore.sh"), tmp_path / "later")
    assert contents(clone) == before
    assert git(clone, "show", "saved/heads/aside:aside.txt") == "only in a commit"
    assert git(clone, "log", "--format=%s", "saved/heads/aside").startswith("Aside\n")


def test_each_checkout_and_what_fresh_had_saved_is_kept(site):
    task, repo = timelines.ended(site.state).id, site.repo()
    write_files(site.checkout(repo, task).path, {"first.txt": "1\n"})
    write_files(site.checkout(repo, task, fresh=True).path, {"second.txt": "2\n"})
    write_files(site.checkout(repo, f"{task}.try-2").path, {"third.txt": "3\n"})

    collect(site)

    saved = "".join(path.read_text() for path in site.state.saved(task).glob("*.patch"))
    assert all(name in saved for name in ("first.txt", "second.txt", "third.txt"))


@pytest.mark.parametrize("goes_on", [False, True])
@pytest.mark.parametrize("how", ["pushed", "applied"])
def test_work_that_is_elsewhere_is_saved_only_if_it_has_changed_since(site, how, goes_on):
    checkout = site.checkout(repo := site.repo(), timelines.ended(site.state).id)
    write_files(checkout.path, {"new.txt": "1\n"})
    if how == "pushed":
        site.commit(checkout)
    else:
        apply_changes(checkout, compute_changes(checkout), repo)
    write_files(checkout.path, {"new.txt": "2\n"} if goes_on else {})

    assert bool(collect(site)) == goes_on and not checkout.path.exists()


def test_what_cannot_be_saved_stays_with_its_record(site):
    checkout = site.checkout(site.repo(), task := timelines.ended(site.state).id)
    write_files(checkout.path, {".gitattributes": "*.bin filter=lfs\n", "large.bin": "x"})

    for one in garbage(site):
        with pytest.raises(RefusedError):
            one.remove()

    assert (checkout.path / "large.bin").exists() and (site.state.tasks / task).exists()


def test_a_reply_that_comes_after_the_listing_keeps_everything(site):
    task = timelines.ended(site.state)
    checkout, found = site.checkout(site.repo(), task.id), garbage(site)
    task.record.log.append(ReplySent(id="n-1", text="More", who=Person("pat")))

    for one in found:
        with pytest.raises(RefusedError, match="in use again"):
            one.remove()

    assert len(found) == 2 and checkout.path.exists()


def test_a_task_is_kept_while_its_request_is_open(site):
    opened = RequestOpened(project="shop", number=7, url="u", draft=False, branch="fix", target="main")
    timelines.ended(site.state).record.log.append(opened)

    assert not garbage(site, may_be_open=lambda *request: request == ("shop", 7))
    assert [one.kind for one in garbage(site, may_be_open=lambda *_: False)] == ["record"]


def test_each_try_restores_from_a_moved_folder_and_never_into_the_callers_repository(site, tmp_path):
    repo = site.repo()
    with TaskStore(site.state).begin(TaskRequest("code", "Fix", tries=2)) as record:
        tries = [site.checkout(repo, record.id + part) for part in ("", ".try2")]
        record.log.append(TriesJudged(best=str(tries[1].path)))
        record.end(Outcome("done"))
    for number, checkout in enumerate(tries, 1):
        write_files(checkout.path, {"try.txt": str(number)})
    collect(site)
    scripts = sorted(site.state.saved(record.id).rename(tmp_path / "it's moved").glob("*.restore.sh"))
    env, head = os.environ | {"GIT_DIR": str(repo / ".git")}, git(repo, "symbolic-ref", "HEAD")

    def run(script):
        command = ["sh", os.path.relpath(script, repo)]
        return subprocess.run(command, cwd=repo, env=env, capture_output=True).returncode

    assert [run(script) == 0 for script in scripts * 2] == [True, True, False, False]
    found = {path.parent.name.split("-shop")[0]: path.read_text() for path in repo.glob("*/try.txt")}
    assert found == {"restored-try1": "1", "restored-try2-best": "2"}
    assert git(repo, "symbolic-ref", "HEAD") == head and not git(repo, "status", "-s", "-uno")


@pytest.mark.parametrize("commits", [False, True])
def test_saved_work_restores_once_its_branch_is_squashed_and_pruned(site, tmp_path, commits):
    git(own := site.repo(), "switch", "-c", "feat")
    commit_files(own, {"feat.txt": "f\n"})
    git(own, "switch", "main")
    git(tmp_path, "clone", "--bare", own, remote := tmp_path / "remote.git")
    checkout = site.checkout(f"file://{remote}", timelines.ended(site.state).id, ref="feat")
    write_files(checkout.path, {"feat.txt": "more\n"})
    if commits:
        git(checkout.path, "--git-dir", checkout.git_dir, "--work-tree", checkout.path, "commit", "-am", "C")
    before = contents(checkout.path)
    git(remote, "branch", "-D", "feat")
    git(remote, "gc", "--prune=now")

    (folder,) = collect(site)

    clone = restored(*folder.glob("*.restore.sh"), tmp_path / "later")
    assert contents(clone) == before
    assert git(clone, "rev-list", "--count", "--glob=refs/saved", "^origin/main") == str(1 + commits)


def archived(folder, pattern):
    with tarfile.open(*folder.glob(pattern)) as archive:
        return {one.name: one.linkname or archive.extractfile(one).read().decode() for one in archive}


def test_what_runs_made_in_their_homes_is_saved_and_the_rest_is_named(site, monkeypatch):
    monkeypatch.setattr(home_files, "MAX_HOME_BYTES", 10_000)
    with timelines.running(site.state, "Fix") as task:
        home = (checkout := site.checkout(site.repo(), task.id)).home_dir
        write_files(home, {"by-setup": "s"})
        time.sleep(0.02)  # Change times follow a coarser clock.
        task.record.log.append(
            RunStarted(run="r", kind="sub", assignment="", dir="/", checkout=str(checkout.path))
        )
        task.record.log.append(
            MemberHired(member="m2", name="Ann B", supervisor=None, task="", budget_usd=None, model=None)
        )
        task.end("done")
    time.sleep(0.02)
    tools = dict.fromkeys((".cache/x", "env/pyvenv.cfg", "wt/node_modules/y", ".claude/talk"), "t")
    write_files(home, {"wt/new.txt": "w", "wt/.git": "g", ".notes": "n", "large": "x" * 10_000, **tools})
    (home / "link").symlink_to("/etc")
    write_files(site.workspace(f"{task.id}.m2").home_dir, {"report.md": "r"})

    folder, _ = collect(site)

    assert archived(folder, "Ann-B-m2-home-*.tar") == {"report.md": "r"}
    own = {"wt/new.txt": "w", "wt/.git.saved": "g", ".notes": "n", "link": "/etc"}
    assert archived(folder, "shop-*.home-*.tar") == own
    left_out = [line.split(":")[0] for line in next(folder.glob("*.left-out.txt")).read_text().splitlines()]
    assert left_out == [".cache", "by-setup", "env", "large", "wt/node_modules"]


@pytest.mark.parametrize("reports", [{}, {"wiki/audit.md": "findings", "go/run.log": "r"}])
def test_ignored_files_that_a_run_made_are_saved_and_the_rest_is_named(site, reports):
    repo = site.repo()
    with timelines.running(site.state, "Fix") as task:
        commit_files(repo, {".gitignore": "wiki/\n*.log\nenv/\nnode_modules/\ndist/\n", "go/a.go": "a"})
        checkout = site.checkout(repo, task.id)
        write_files(checkout.path, {"setup.log": "s"})
        time.sleep(0.02)
        task.record.log.append(
            RunStarted(run="r", kind="sub", assignment="", dir="/", checkout=str(checkout.path))
        )
        task.end("done")
    time.sleep(0.02)
    write_files(checkout.path, {"env/pyvenv.cfg": "t", "node_modules/y": "t", "dist/a.js": "t", **reports})

    folders = collect(site)

    assert len(folders) == bool(reports)
    for folder in folders:
        assert archived(folder, "shop-*.ignored-*.tar") == reports
        lines = next(folder.glob("*.left-out.txt")).read_text().splitlines()
        assert [line.split(":")[0] for line in lines] == ["dist", "env", "node_modules", "setup.log"]


def test_a_scratch_folder_is_saved_before_it_goes_and_caches_alone_are_not(site):
    noted, idle = (timelines.ended(site.state).id for _ in range(2))
    write_files(site.workspace(noted).home_dir, {"scratch/notes.md": "n"})
    write_files(site.workspace(idle).home_dir, {".cache/x": "x"})

    (scratch,) = Collector(site.state, Retention(), site.reaped.append).find()

    assert archived(scratch.remove(), "home-*.tar") == {"scratch/notes.md": "n"} and not collect(site)


@pytest.mark.more
def test_on_a_full_disk_the_work_stays_and_the_advice_is_to_make_room(tmp_path):
    with mounted_disk(tmp_path, "256M") as disk:
        site, filler = Site(disk.path), disk.path / "filler"
        checkout = site.checkout(site.repo(), timelines.ended(site.state).id)
        (checkout.path / "b.bin").write_bytes(os.urandom(4 << 20))
        for mib in (0, 1, 6):  # Each fails at another step.
            subprocess.run(["fallocate", "-l", "1G", filler], capture_output=True)
            os.truncate(filler, filler.stat().st_size - (mib << 20))
            with pytest.raises(RefusedError, match="no room to save its work"):
                collect(site)
        filler.unlink()
        assert collect(site)
