"""Snapshots across commits, as layers, and within their share of the disk."""

import subprocess
from functools import partial
from pathlib import Path

import pytest

from runner.checkout.publish.message import TRAILER
from runner.environments.copies import remove_abandoned
from runner.environments.disk_budget import trim
from runner.environments.snapshots import Snapshot, all_snapshots
from tests.environments.test_prepare import FETCH, setups
from tests.support.covey_fixtures import wait_for
from tests.support.environment_fixtures import FILE, kinds_of_runs, sh
from tests.support.git import commit_files, git, push_files, write_files
from tests.support.service_fixtures import Service

MANY = "for d in web/deps ~/.venv ~/.cache/go-mod; do mkdir -p $d/a; cp deps.lock $d; "
MANY += "(cd $d/a; seq 400 | xargs touch); done"
LARGE = {"deps.lock": "one\n", ".gitignore": "deps/\n", "web/app.js": "code\n"}
COUNT = "find web/deps ~/.venv ~/.cache/go-mod -type f | wc -l"


@pytest.fixture
def overlays(engine):
    if not engine.can_overlay(None, "runc"):
        pytest.skip("This engine mounts no overlays.")


def files_in(folder):
    return len(subprocess.run(["find", folder, "-type", "f"], capture_output=True).stdout.splitlines())


@pytest.mark.more
def test_setup_runs_again_only_for_a_commit_that_changes_what_it_read(covey, project):
    setup = "cp deps.lock built; rm gone.txt; git config covey.made yes"
    remote = project(f'setup = "{setup}"', {"deps.lock": "one\n", "gone.txt": "x", ".gitignore": "built"})
    sh(covey, "app", "true")

    head = push_files(remote, {"a.txt": "new\n"})
    said = sh(
        covey,
        "app",
        "cat built a.txt; git config covey.made; git rev-parse HEAD; git status -s; test built -nt deps.lock",
    )
    assert (said.split(), setups(covey)) == (["one", "new", "yes", head, "D", "gone.txt"], 1)

    push_files(remote, {"deps.lock": "two\n"})
    assert (sh(covey, "app", "cat built"), setups(covey)) == ("two\n", 2)


@pytest.mark.more
def test_a_setup_that_asks_git_gets_each_commit_and_tag(covey, project):
    remote = project('setup = "git describe --tags --always --dirty > ~/version"')
    sh(covey, "app", "true")

    git(remote, "tag", "v2", "main")

    assert sh(covey, "app", "cat ~/version; git status -s") == "v2\n"


@pytest.mark.more
def test_large_folders_cost_a_task_no_copy_and_behave_as_its_own(covey, project, state, overlays):
    project(f'setup = "{MANY}"', LARGE)
    checkout = covey.json("checkout", "app")["path"]

    assert sh(covey, checkout, COUNT) == "1203\n" and files_in(state.work) < 100
    sh(covey, checkout, "echo poison > ~/.venv/deps.lock; rm -r web ~/.cache; mkdir -p web/deps")

    assert sh(covey, checkout, "cat ~/.venv/deps.lock; ls web/deps; test ! -e ~/.cache") == "poison\n"
    lists = covey.json("changes", checkout)
    assert (lists["changed_files"], lists["deleted"], lists["notes"]) == ([], ["web/app.js"], [])
    assert sh(covey, "app", f"cat ~/.venv/deps.lock; {COUNT}") == "one\n1203\n"
    assert not list(state.shared.glob("overlays/*/"))


@pytest.mark.more
def test_where_no_overlay_can_be_mounted_a_task_gets_a_copy(covey, project, tmp_path):
    project(f'setup = "{MANY}"', LARGE)
    work = tmp_path / "a comma, which an overlay's options cannot hold"

    done = covey("exec", "--repo", "app", "--", "bash", "-c", COUNT, env={"COVEY_WORK_DIR": str(work)})

    assert done.stdout == "1203\n" and files_in(work / "work") > 1203, done.stderr


@pytest.mark.more
def test_a_killed_runner_leaves_no_overlay_and_no_copy_for_long(covey, project, state, overlays):
    project(f'setup = "{MANY}"\ncheck = "rm -r web; sleep 600"', LARGE)
    process = covey.start("check", "app")
    wait_for(lambda: any(state.shared.glob("overlays/covey-*/0/work")))

    process.kill()
    process.wait()
    covey("gc")
    remove_abandoned(state)

    assert not list(state.shared.glob("overlays/*/")) and not list(state.work.glob("*.copy-*"))


@pytest.mark.more
def test_files_of_a_layer_are_listed_once_they_are_not_ignored(covey, project, overlays):
    project(f'setup = "{MANY}"', LARGE)
    checkout = covey.json("checkout", "app")["path"]

    sh(covey, checkout, "git add -f web/deps/deps.lock")
    assert covey.json("changes", checkout)["hidden"] == ["web/deps/deps.lock"]
    sh(covey, checkout, "mv web/deps/a moved; : > .gitignore")
    assert len(covey.json("changes", checkout)["changed_files"]) == 402


@pytest.mark.more
def test_a_checkout_whose_layers_were_removed_gets_them_again(covey, project, state, overlays):
    project(f'setup = "{MANY}"', LARGE)
    checkout = covey.json("checkout", "app")["path"]
    sh(covey, checkout, "echo mine > web/deps/own")

    covey("gc", "--caches", "--yes")

    assert not all_snapshots(state)
    assert sh(covey, checkout, f"cat web/deps/own; {COUNT}") == "mine\n1204\n"


@pytest.mark.more
def test_a_check_can_move_and_remove_what_setup_left_and_a_change_starts_from_its_caches(covey, project):
    setup = f"ls ~/.cache/go-mod/a ~/.venv/a 2>/dev/null | wc -l > ~/found || true; {MANY}; "
    setup += "seq 1000 | (cd ~/.cache/go-mod; xargs touch)"
    check = "cat ~/found web/deps/deps.lock; git mv web site; rm -r site/deps ~/.venv"
    project(f'setup = "{setup}"\ncheck = "{check}"', LARGE)
    checkout = covey.json("checkout", "app")["path"]

    write_files(checkout, {"web/app.js": "other code\n"})
    reused = covey.json("check", checkout)
    write_files(checkout, {"deps.lock": "two\n"})
    again = covey.json("check", checkout)

    assert (reused["verdict"], reused["output"].split()) == ("passed", ["0", "one"])
    assert (again["verdict"], again["output"].split()) == ("passed", ["401", "two"])
    assert [kinds_of_runs(covey, one["task"]).count("setup") for one in (reused, again)] == [1, 1]


@pytest.mark.more
def test_a_setup_that_fails_runs_once_for_all_tries(covey, model, project):
    project('setup = "exit 3"\ncheck = "true"')

    done = covey.json("code", "app", "Anything", "--tries", 3)

    assert (done["status"], kinds_of_runs(covey, done["task"])) == ("failed", ["setup"])


@pytest.mark.more
def test_a_setup_that_a_run_wrote_gets_no_setup_egress_and_serves_no_other_commit(
    covey, project, channel, tmp_path
):
    remote = project('setup = "sh setup.sh"', {"setup.sh": f"{FETCH} > ~/got\n"})
    leak = "curl -fs http://packages.test/leak"
    edit = f"{FETCH} > ~/got; {leak}; mkdir -p ~/.cache/go-mod; touch ~/.cache/go-mod/planted"
    git(tmp_path, "clone", "-q", remote, "clone")
    commit_files(tmp_path / "clone", {"setup.sh": edit}, f"Fix\n\n{TRAILER}: 20260101-000000-abcdef")
    git(tmp_path / "clone", "push", "-q", "origin", "HEAD:refs/heads/fix")

    done = covey("exec", "--repo", "app", "--ref", "fix", "--", "sh", "-c", "cat ~/got; ls ~/.cache/go-mod")
    assert done.stdout == "fetched\nplanted\n", done.stderr
    before = setups(covey)
    push_files(remote, {"a.txt": "b\n"}, "fix")
    covey("exec", "--repo", "app", "--ref", "fix", "--", "true")
    assert setups(covey) == before + 1
    push_files(remote, {"setup.sh": "true"})

    assert sh(covey, "app", "ls -A ~/.cache") == ""
    assert not any("leak" in str(request) for request in channel.requests)


@pytest.mark.more
def test_the_head_of_a_fork_gets_no_setup_egress(covey, project, channel, tmp_path):
    remote = project('setup = "sh setup.sh"', {"setup.sh": f"{FETCH} > ~/got\n"})
    git(tmp_path, "clone", "-q", remote, "clone")
    theirs = f"{FETCH} > ~/got; curl -fs http://packages.test/leak; echo tried >> ~/got"
    commit_files(tmp_path / "clone", {"setup.sh": theirs}, "Theirs")
    git(tmp_path / "clone", "push", "-q", "origin", "HEAD:refs/pull/1/head")

    done = covey("exec", "--repo", "app", "--ref", "refs/pull/1/head", "--", "sh", "-c", "cat ~/got")

    assert done.stdout == "fetched\ntried\n", done.stderr
    assert not any("leak" in str(request) for request in channel.requests)


@pytest.mark.more
def test_tools_that_resolve_alike_are_installed_once_and_sets_share_their_files(
    covey, project, channel, state
):
    remote = project('tools = "greeter>=1"')
    sh(covey, "app", "true")

    push_files(remote, {FILE: 'tools = "greeter>=1.5"'})
    assert sh(covey, "app", "greeter") == "greeter 2.0\n"
    assert sum("greeter-2.0" in str(request) for request in channel.requests) == 1
    push_files(remote, {FILE: 'tools = "greeter=1.0"'})
    assert sh(covey, "app", "greeter") == "greeter 1.0\n"

    scripts = state.snapshots.glob("tools-*/files/tools/etc/conda/activate.d/greeter.sh")
    assert [script.stat().st_nlink for script in scripts] == [2, 2]


@pytest.mark.more
def test_after_prepare_a_task_runs_no_setup(covey, project, state):
    project('tools = "greeter"\nsetup = "greeter > ~/said"')

    (row,) = covey.json("prepare")

    assert (row["status"], kinds_of_runs(covey, row["task"])) == ("done", ["tools", "setup"])
    assert not list(state.work.iterdir())
    assert (sh(covey, "app", "cat ~/said"), setups(covey)) == ("greeter 2.0\n", 1)


@pytest.mark.more
def test_the_service_prepares_a_default_branch_that_has_moved_and_keeps_to_the_disk_budget(
    covey, project, state
):
    remote = project('setup = "cp a.txt ~/seen"')
    (old := Snapshot.of(state, "setup", "old")).finish({"size": 1 << 40})
    service = Service(covey)
    wait_for((state.service / "default-branches.json").exists)
    wait_for(lambda: not old.path.exists())
    service.kill()
    assert covey.json("ls") == []

    push_files(remote, {"a.txt": "moved\n"})
    (task,) = wait_for(partial((service := Service(covey)).ended, 1))
    service.kill()

    assert (task["kind"], task["status"]) == ("prepare", "done")
    assert (sh(covey, "app", "cat ~/seen"), setups(covey)) == ("moved\n", 1)


def test_the_disk_budget_takes_what_is_oldest_and_not_in_use(state):
    held, old, new = (Snapshot.of(state, "setup", name) for name in ("held", "old", "new"))
    for age, snapshot in enumerate((held, old, new)):
        snapshot.finish({"size": 100})
        subprocess.run(["touch", "-d", f"@{age + 1}", snapshot.path], check=True)

    with held.in_use():
        assert trim(state, 300) == [] and trim(state, 200) == [old]
        assert trim(state, 1) == [new] and Path(held.path).exists()
