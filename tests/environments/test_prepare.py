"""Tools and setup: run once behind the wall, and kept where no run can change them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from runner.demo.script import action, bash, say
from tests.support.covey_fixtures import wait_for
from tests.support.environment_fixtures import FILE, kinds_of_runs, sh
from tests.support.git import git, push_files, write_files
from tests.support.shop_fixtures import outcomes

FETCH = "curl -fsS http://packages.test/dependency"


def setups(covey):
    return sum(kinds_of_runs(covey, task["task"]).count("setup") for task in covey.json("ls"))


@pytest.mark.everywhere
def test_tools_are_installed_once_read_only_and_with_their_variables(covey, project, channel):
    project('tools = ["greeter=1.0"]')

    first = covey("exec", "--repo", "app", "--", "greeter")
    asked = len(channel.requests)
    later = sh(
        covey,
        "app",
        "greeter; echo $GREETER_HOME $ANTHROPIC_MODEL $CONDA_PREFIX; test ! -w $(command -v greeter)",
    )

    assert first.stdout == "greeter 1.0\n" and "tools: greeter=1.0" in first.stderr
    assert later.split() == ["greeter", "1.0", "/opt/covey/tools"]
    assert len(channel.requests) == asked


def test_a_stated_path_can_go_before_the_tools(covey, project):
    project('tools = "greeter"\nenv.PATH = "bin:$PATH"')

    assert sh(covey, "app", "echo $PATH").startswith("bin:/opt/covey/tools/bin:/usr/local/sbin:")


@pytest.mark.parametrize("tool", ["no-such-tool", "greeter=9"])
def test_a_tool_that_does_not_exist_is_named_before_any_money_is_spent(covey, model, project, state, tool):
    project(f'\ntools = ["{tool}"]')

    done = covey.json("code", "app", "Anything")

    assert done["status"] == "failed" and not model.requests
    assert done["error"].startswith(f"{FILE}:2: tools: {tool} could not be installed from conda-forge")
    assert "Check the name and the version" in done["error"]
    assert not list(state.snapshots.glob("tools-*"))


def test_setup_has_its_own_egress_and_no_model_and_the_run_has_not_that_egress(covey, project):
    project(f'setup = "{FETCH} > ~/got; ls /run/covey > ~/gates"')

    said = sh(covey, "app", f"cat ~/got; grep -c 18702 ~/gates || true; {FETCH} 2>&1 || true")

    assert said.startswith("fetched\n0\n") and "403" in said


@pytest.mark.everywhere
def test_a_snapshot_holds_all_that_setup_left_and_no_run_can_poison_it(covey, project):
    places = "built ~/built ~/.cache/built .git/built"
    project(f'setup = "for f in {places}; do echo clean >> $f; done"', {".gitignore": "built"})

    sh(covey, "app", f"for f in {places}; do echo poison >> $f; done")

    assert sh(covey, "app", f"cat {places}; git status --porcelain") == "clean\n" * 4
    assert setups(covey) == 1


def test_tasks_that_start_together_prepare_once(covey, project):
    project('tools = "greeter"\nsetup = "greeter > ~/said"')

    with ThreadPoolExecutor(2) as pool:
        said = list(pool.map(lambda _: sh(covey, "app", "cat ~/said"), range(2)))

    assert said == ["greeter 2.0\n"] * 2 and setups(covey) == 1


@pytest.mark.more
def test_a_new_baseline_starts_from_the_cache_that_only_the_default_branch_writes(covey, project):
    remote = project('setup = "mkdir -p ~/.cache/go-mod; cat a.txt >> ~/.cache/go-mod/seen"')
    git(remote, "branch", "stranger")
    push_files(remote, {"a.txt": "stranger\n"}, "stranger")
    show = ("--", "cat", "/home/agent/.cache/go-mod/seen")

    assert covey("exec", "--repo", "app", *show).stdout == "a\n"
    assert covey("exec", "--repo", "app", "--ref", "stranger", *show).stdout == "a\nstranger\n"
    push_files(remote, {"a.txt": "second\n"})
    assert covey("exec", "--repo", "app", *show).stdout == "a\nsecond\n"


@pytest.mark.more
def test_what_only_setup_changed_is_told_apart(covey, model, project):
    files = {"deps.lock": "1", "both.txt": "1", "a.py": "1"}
    project('setup = "echo 2 | tee deps.lock both.txt built.txt"', files)
    model.on("EDIT", bash("echo 3 | tee a.py both.txt"), say("Done"))
    cwd = "/home/agent/repos/app-main"
    model.on(
        "OUTER", action("git:checkout", project="app"), action("dev:agent", cwd=cwd, task="EDIT"), say("End")
    )

    covey.json("run", "OUTER")
    summary = covey("code", "app", "EDIT").stdout

    told = outcomes(model, "OUTER")[1]["data"]
    assert told["changed_files"] == ["a.py", "both.txt", "built.txt", "deps.lock"]
    assert told["from_setup"] == ["built.txt", "deps.lock"]
    assert "setup    deps.lock" in summary and "changed  both.txt" in summary


def test_a_failed_setup_shows_its_output_the_refused_hosts_and_the_next_step(covey, model, project):
    project('setup = "touch litter; echo first words; curl -fsS http://other.test/"')

    done = covey.json("code", "app", "Anything")

    assert (done["status"], done["changed_files"], model.requests) == ("failed", [], [])
    for part in (
        f"{FILE}:1: setup:",
        "first words",
        "refused other.test:80",
        f"covey policy learn {done['task']}",
    ):
        assert part in done["error"]
    assert [row["section"] for row in covey.json("policy", "learn", done["task"])["refused"]] == ["setup"]


def test_a_daemon_that_setup_starts_is_a_note_and_its_output_shows_live(covey, project):
    project('setup = "echo working; nohup sleep 600 >/dev/null 2>&1 &"')

    said = covey("exec", "--repo", "app", "--", "true").stderr

    assert "│ working" in said
    assert "Setup left a process running (sleep)" in said and "declare it as a service" in said


@pytest.mark.more
def test_a_stop_during_setup_leaves_nothing_half_made(covey, project, state):
    project('setup = "echo begun; sleep 600"')
    process = covey.start("code", "app", "Anything")
    task = wait_for(lambda: covey.json("ls"))[0]["task"]
    wait_for(lambda: "begun" in covey("logs", task).stdout)

    covey("stop", task)
    process.communicate(timeout=60)

    assert covey.json("show", task)["status"] == "stopped"
    assert not list(state.snapshots.glob("setup-*")) and [path.name for path in state.work.iterdir()] == [
        task
    ]


def test_a_detected_step_that_fails_is_a_note_and_the_run_goes_on(covey, model, project):
    project(files={"Cargo.toml": "[package]"})
    model.on("WORK", bash("touch made"), say("Done"))

    done = covey.json("code", "app", "WORK")

    assert (done["status"], done["changed_files"], done["check"]["verdict"]) == ("done", ["made"], "not_run")
    failed = [text for text in done["notices"] if "The run goes on without" in text]
    assert [text.partition(" ")[0] for text in failed] == ["tools", "setup"]


def test_without_egress_or_an_environment_no_further_sandbox_starts(covey, project):
    project(files={"pyproject.toml": '[project]\nname = "a"', "uv.lock": ""})

    done = covey("exec", "--repo", "app", "--policy", "default", "--", "true")

    assert done.returncode == 0 and "allows no egress" in done.stderr
    assert kinds_of_runs(covey, covey.json("ls")[0]["task"]) == ["exec"]


def test_under_a_tighter_harness_only_the_settings_count(covey, model, project):
    declared = 'setup = "touch ran"\ncheck = "false"\nenv.FROM = "file"\n'
    declared += 'services.x = { command = "false", port = 80 }'
    project(declared, settings='env.OWN = "settings"')
    model.on("WORK", bash("echo $FROM $OWN"), say("Done"))

    done = covey.json("code", "app", "WORK", "--harness", "instructions")

    assert (done["changed_files"], done["check"], model.requests[-1].last_result) == ([], None, "settings")
    assert kinds_of_runs(covey, done["task"]) == ["sub"]
    assert any("is left out" in text for text in done["notices"])


def test_a_checkout_that_holds_work_keeps_it_and_gets_no_setup_egress(covey, project):
    project(f'setup = "{FETCH} > got || echo refused > got"', {".gitignore": ".env"})
    checkout = covey.json("checkout", "app")["path"]
    write_files(checkout, {".env": "mine\n"})

    assert sh(covey, checkout, "cat .env got") == "mine\nrefused\n"
    assert covey.json("changes", checkout)["from_setup"] == ["got"]
    assert sh(covey, "app", "ls -A").split() == [".covey", ".git", ".gitignore", "a.txt", "got"]


def test_links_that_setup_leaves_lead_the_host_nowhere(covey, project, tmp_path):
    outside = tmp_path / "outside"
    write_files(outside, {"pip/keep": "mine", "file": "mine"})
    links = f"rm -r lib; ln -s {outside} lib; rm -rf ~/.cache; "
    links += f"ln -s {outside} ~/.cache; ln -sfn {outside} ~/.cargo"
    project(f'setup = "{links}"\ncheck = "test -L lib"', {"lib/file": "old"})
    checkout = covey.json("checkout", "app")["path"]
    sh(covey, checkout, "rm lib; mkdir lib; echo new > lib/file")

    assert covey.json("check", checkout)["passed"]
    assert {path.read_text() for path in outside.rglob("*") if path.is_file()} == {"mine"}
    assert sorted(path.name for path in outside.rglob("*")) == ["file", "keep", "pip"]


@pytest.mark.more
def test_gc_ages_snapshots_and_a_checkout_gets_its_tools_again(covey, project, state):
    project('tools = "greeter"\nsetup = "echo once >> ~/setups"')
    checkout = covey.json("checkout", "app")["path"]
    sh(covey, checkout, "true")

    assert covey.json("gc") == []
    removed = covey.json("gc", "--caches", "--yes")

    assert {Path(row["path"]).name.partition("-")[0] for row in removed} == {"tools", "setup", "cache"}
    assert not list(state.snapshots.glob("*-*"))
    assert sh(covey, checkout, "greeter; cat ~/setups") == "greeter 2.0\nonce\n"


@pytest.mark.more
def test_a_snapshot_that_was_damaged_is_made_again(covey, project, state):
    project('setup = "echo made > ~/made"')
    sh(covey, "app", "true")
    shutil.rmtree(next(state.snapshots.glob("setup-*/own/home")))
    next(state.snapshots.glob("setup-*/snapshot.json")).write_text("{")

    assert sh(covey, "app", "cat ~/made") == "made\n"


@pytest.mark.more
def test_debians_packages_come_in_an_image_of_their_own(covey, project, engine):
    project(settings='packages = ["hello"]')

    done = covey("exec", "--repo", "app", "--", "hello")
    again = covey("exec", "--repo", "app", "--", "hello")

    assert done.stdout == again.stdout == "Hello, world!\n", done.stderr
    assert "Building" not in again.stderr
    engine.daemon.api.remove_image(engine.with_packages(engine.image(None), ["hello"], print).name)
