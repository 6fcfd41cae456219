"""The host's check: on exactly the tree that would be committed, and out of the run's reach."""

import pytest

import runner
from runner.demo.script import action, bash, say
from tests.support.environment_fixtures import FILE, kinds_of_runs, sh
from tests.support.git import commit_files, git, make_repo
from tests.support.shop_fixtures import outcomes

APP = "/home/agent/repos/app-main"
CHECK_OUT = action("git:checkout", project="app")


def worked_on(covey, script):
    checkout = covey.json("checkout", "app")["path"]
    sh(covey, checkout, script)
    return checkout


def test_a_check_gives_the_tree_the_status_and_the_end_of_the_output(covey, project):
    remote = project('check = "seq 100000; exit 3"')

    done = covey("check", "app")
    result = runner.check("app")

    assert done.returncode == 1 and "│ 100000" in done.stdout and "the baseline's own result" in done.stdout
    assert (result.passed, result.exit_code, result.baseline_passed) == (False, 3, False)
    assert result.tree == git(remote, "rev-parse", "main^{tree}")
    assert result.output.endswith("100000") and len(result.output) < 5000 and result.seconds > 0
    assert kinds_of_runs(covey, result.task) == ["check"]


@pytest.mark.everywhere
def test_the_checked_tree_is_the_one_that_is_pushed_and_the_approver_sees_that(covey, model, project):
    remote = project('check = "test -x bin/new && test ! -e old && test -L link"', {"old/file": "x"})
    edit = "mkdir bin; echo > bin/new; chmod +x bin/new; rm -r old; ln -s a.txt link; touch CLAUDE.md"
    lists = {"changed_files": ["CLAUDE.md", "bin/new", "link"], "deleted": ["old/file"]}
    commit = action("git:commit", checkout_path=APP, branch="fix", message="Fix", **lists)
    model.on("EDIT", bash(edit), say("Done"))
    steps = [action("dev:check", cwd=APP), action("dev:agent", cwd=APP, task="EDIT"), commit, say("Waiting")]
    model.on("OUTER", CHECK_OUT, *steps, commit, say("Pushed"))

    blocked = covey.json("run", "OUTER")
    (approval,) = covey.json("approvals")
    shown = covey("approvals").stdout
    covey("approve", approval["id"])
    covey("resume", blocked["task"])

    before, after = outcomes(model, "OUTER")[1]["data"], outcomes(model, "OUTER")[2]["data"]["check"]
    assert (before["passed"], after["passed"]) == (False, True)
    assert after["tree"] == approval["check"]["tree"] == git(remote, "rev-parse", "fix^{tree}")
    assert "on exactly this tree. The check passed." in shown
    assert "The check passed." in covey("show", blocked["task"]).stdout
    covey("timeline", blocked["task"], "--html", covey.home / "page.html")
    assert "The check passed." in (covey.home / "page.html").read_text()


def test_nothing_but_the_listed_changes_can_make_it_pass(covey, project):
    cheats = "ignored ~/cheat ~/.cache/cheat .git/cheat"
    declared = f'setup = "true"\ncheck = "for f in {cheats}; do [ ! -e $f ] || exit 0; done; exit 1"'
    project(declared, {".gitignore": "ignored"})
    checkout = worked_on(covey, f"mkdir -p ~/.cache; touch {cheats}; echo 'check = \"true\"' > {FILE}")

    assert covey.json("check", checkout)["exit_code"] == 1


def test_a_check_leaves_the_checkout_alone_and_has_no_model_and_no_setup_egress(covey, project):
    project(
        'check = "rm a.txt; test ! -e /run/covey/18702.sock && ! curl -fs http://packages.test/dependency"'
    )
    checkout = covey.json("checkout", "app")["path"]

    assert covey.json("check", checkout)["passed"]
    assert covey.json("changes", checkout)["deleted"] == []


def test_a_failure_says_that_the_baseline_passes_and_names_changed_tests(covey, model, project):
    project('check = "sh tests/all.sh | tail"', {"tests/all.sh": "true"})
    model.on("BREAK", bash("echo false > tests/all.sh; touch other.py"), say("All tests pass."))

    done = covey.json("code", "app", "BREAK")

    check = done["check"]
    assert (done["status"], check["passed"], check["baseline_passed"]) == ("done", False, True)
    assert check["changed_tests"] == ["tests/all.sh"]
    assert "Afterwards the host runs this" in model.requests[0].text


def test_a_check_that_hangs_ends_at_its_time_limit(covey, project):
    project('check = "sleep 600"\ncheck_timeout = "1s"')

    result = covey.json("check", "app")

    assert (result["passed"], result["exit_code"]) == (False, None)
    assert "did not end within 1s" in result["error"]


def test_setup_runs_on_the_change_with_the_targets_downloads_and_without_its_egress(covey, project, channel):
    setup = "cp deps.lock ~/installed; curl -fs http://packages.test/dependency > ~/got; echo setup > a.txt"
    project(f'setup = "{setup}"\ncheck = "cat ~/installed ~/got a.txt"', {"deps.lock": "old\n"})
    checkout = worked_on(covey, "echo new > deps.lock; echo mine > a.txt")

    assert covey.json("check", checkout)["output"].split() == ["new", "fetched", "setup"]
    assert covey.json("check", "app")["output"].split() == ["old", "fetched", "setup"]


def test_a_check_has_services_of_its_own(covey, project):
    service = '{ command = "python3 -m http.server 8123", port = 8123 }'
    project(f'check = "curl -fsS localhost:8123/new"\nservices.api = {service}')

    assert covey.json("check", worked_on(covey, "echo served > new"))["output"] == "served"


@pytest.mark.more
def test_a_detected_check_runs_only_when_asked_and_a_declared_one_unless_skipped(covey, model, project, shop):
    model.on("LOOK", say("Done"))
    assert covey.json("code", "shop", "LOOK")["check"] is None
    assert runner.code("shop", "LOOK", check=True).check.exit_code == 2

    project('check = "true"')
    assert covey.json("code", "app", "LOOK", "--no-check")["check"] is None
    assert "The check passed." in covey("code", "app", "LOOK").stdout


def test_asking_for_a_check_that_does_not_exist_spends_nothing(covey, model, project):
    project()

    for command in (("check", "app"), ("code", "app", "Anything", "--check")):
        done = covey(*command)
        assert done.returncode == 2 and "has no check. Set `check`" in done.stderr
    assert not model.requests


def test_under_a_tighter_harness_only_a_person_can_ask_for_the_repositorys_check(covey, model, project):
    project('setup = "touch ran"\ncheck = "test -e a.txt"', policy='sub.harness = "none"')
    model.on("OUTER", CHECK_OUT, action("dev:check", cwd=APP), say("End"))

    task = covey.json("run", "OUTER")["task"]

    assert "has no check" in outcomes(model, "OUTER")[1]["error"] and kinds_of_runs(covey, task) == ["outer"]
    assert covey.json("check", task)["passed"]
    assert covey.json("changes", task)["changed_files"] == []


def test_a_guard_on_the_sub_run_holds_the_check_too_and_shows_its_command(covey, model, project):
    project('check = "make all"', policy='guard = [{ action = "dev:agent", effect = "approve" }]')
    model.on("OUTER", CHECK_OUT, action("dev:check", cwd=APP), say("Waiting"))

    assert covey.json("run", "OUTER")["status"] == "blocked"
    assert covey.json("approvals")[0]["harness"][0]["command"] == "check: make all"


def test_a_guard_that_denies_the_repositorys_code_holds_for_a_person_too(covey, project):
    project('check = "true"', policy='guard = [{ action = "dev:agent", effect = "deny" }]')

    assert covey("check", "app").returncode != 0

    (task,) = covey.json("ls")
    assert task["status"] == "refused" and not covey.events(task["task"], "run_started")


def test_changes_that_cannot_be_committed_do_not_pass(covey, project):
    project('check = "true"', {".gitattributes": "*.key filter=crypt"})

    result = covey.json("check", worked_on(covey, "echo secret > new.key"))

    assert not result["passed"] and "new.key" in result["error"]


def test_a_check_has_the_files_of_the_submodules(covey, tmp_path):
    inner = make_repo(tmp_path / "inner", {"lib.txt": "from the submodule"})
    repo = make_repo(tmp_path / "outer", {FILE: 'check = "cat vendor/lib.txt"'})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", inner, "vendor")
    commit_files(repo, {})

    assert covey.json("check", repo)["output"] == "from the submodule"
