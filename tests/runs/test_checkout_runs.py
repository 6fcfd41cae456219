"""What surrounds a run in a checkout: setup, caches, the project's policy and the lists."""

from pathlib import Path

from runner.demo.script import bash, say
from tests.support.git import git
from tests.support.shop_fixtures import CHECK_OUT, delegate, outcomes


def test_a_failed_setup_spends_nothing_and_says_why(covey, model, shop):
    covey.configure(f'[projects.shop]\nurl = "{shop}"\nsetup = "echo no such package >&2; exit 3"\n')

    done = covey.json("code", "shop", "Anything")

    assert done["status"] == "failed" and "exited with 3: no such package" in done["error"]
    assert not model.requests


def test_a_force_added_file_shows_in_hidden(covey, shop):
    checkout = covey.json("checkout", "shop")["path"]
    covey(
        "exec", "--repo", checkout, "--", "sh", "-c", "mkdir __pycache__; touch __pycache__/x; git add -f ."
    )

    lists = covey.json("changes", checkout)

    assert (lists["changed_files"], lists["hidden"]) == ([], ["__pycache__/x"])


def test_a_projects_policy_holds_however_the_repository_is_spelt(covey, shop, tmp_path):
    git(tmp_path, "clone", "-q", shop, "clone")
    covey.configure("")
    made_before = covey.json("checkout", shop)["path"]
    own = covey.policy('[sub]\nenv = { WHOSE = "project" }', "own")
    flag = covey.policy('[sub]\nenv = { WHOSE = "flag" }', "flag")
    covey.configure(f'[projects.shop]\nurl = "{shop}"\npolicy = "{own}"\n')

    for repo in ("shop", f"file://{shop}", tmp_path / "clone", made_before):
        done = covey("exec", "--repo", repo, "--policy", flag, "--", "printenv", "WHOSE")
        assert done.stdout == "project\n", done.stderr


def test_flags_only_tighten_a_projects_policy(covey, model, shop):
    own = covey.policy('[budget]\nusd = 3\n[sub]\nharness = "none"\nmax_turns = 2')
    covey.configure(f'[projects.shop]\nurl = "{shop}"\npolicy = "{own}"\n')
    model.on("WORK", bash("true"))

    done = covey.json("code", "shop", "WORK", "--harness", "full", "--max-turns", 50, "--budget", 8)

    assert (done["status"], len(model.requests)) == ("turns_exhausted", 2)
    assert "Money is whole cents" not in model.requests[0].text
    assert [account["usd"] for account in covey.events(done["task"], "account_opened")] == [8, 3, None]


def test_instructions_only_and_git_add_leave_empty_lists(covey, model, shop):
    model.on("ADD", bash("git add . && echo added"), say("Done"))

    done = covey.json("code", "shop", "ADD", "--harness", "instructions")

    assert model.requests[-1].last_result == "added"
    assert (done["status"], done["changed_files"], done["deleted"], done["hidden"]) == ("done", [], [], [])


def test_links_that_a_run_leaves_lead_nowhere_for_the_next_run_or_for_gc(covey, shop, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    checkout = covey.json("checkout", "shop")["path"]
    leave = f"for d in . ~ ~/.cache; do ln -s {outside} $d/out; done; ln -s {outside} ~/.claude;"
    leave += " mkdir d; touch d/a; chmod 000 d"

    assert covey("exec", "--repo", checkout, "--", "sh", "-c", leave).returncode == 0
    again = covey("exec", "--repo", checkout, "--", "sh", "-c", "cat out/file ~/out/file ~/.claude/file 2>&1")
    assert "mine" not in again.stdout and "No such file" in again.stdout
    assert covey("gc", "--older-than", "0", "--yes").returncode == 0

    assert not Path(checkout).exists()
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "mine")]


def test_no_cache_that_a_run_wrote_reaches_another_task(covey, shop):
    for where in (("--repo", "shop"), ()):
        assert covey("exec", *where, "--", "touch", "/home/agent/.cache/planted").returncode == 0

        assert covey("exec", *where, "--", "ls", "-A", "/home/agent/.cache").stdout == ""


def test_gc_clears_the_caches_that_an_earlier_release_shared(covey, state):
    (old := state.agent_files("default") / "caches" / "0123456789abcdef" / "pip").mkdir(parents=True)

    assert [row["kind"] for row in covey.json("gc", "--yes")] == ["cache"] and not old.parent.exists()


def test_a_program_left_in_the_home_does_not_stand_in_for_the_systems(covey, shop):
    checkout = covey.json("checkout", "shop")["path"]
    leave = "mkdir -p ~/.local/bin; cp /bin/false ~/.local/bin/sh; cp /bin/true ~/.local/bin/own-tool"
    covey("exec", "--repo", checkout, "--", "sh", "-c", leave)

    assert covey("exec", "--repo", checkout, "--", "sh", "-c", "own-tool").returncode == 0


def test_a_projects_budget_is_not_renewed_by_a_resume(covey, model, shop):
    own = covey.policy("[budget]\nusd = 1")
    covey.configure(f'[projects.shop]\nurl = "{shop}"\npolicy = "{own}"\n')
    model.on("DEAR", say("Done").using(output_tokens=48_000))
    model.on(
        "OUTER",
        CHECK_OUT,
        delegate("DEAR"),
        say('COVEY_STATUS: {"status": "blocked"}'),
        delegate("DEAR"),
        say("End"),
    )

    covey.json("resume", covey.json("run", "OUTER")["task"])

    assert [reply["data"]["status"] for reply in outcomes(model, "OUTER")[1:]] == ["done", "budget_exhausted"]


def test_a_wiki_that_the_operator_linked_stays_linked(covey, state, tmp_path):
    notes = tmp_path / "notes"
    notes.mkdir()
    (notes / "page.md").write_text("mine")
    state.agent("default").mkdir(parents=True)
    (state.agent("default") / "wiki").symlink_to(notes)

    assert covey("exec", "--", "cat", "wiki/page.md").stdout == "mine"


def test_a_key_that_is_a_plain_word_stays_in_file_names(covey, model, shop):
    model.on("SUB", bash("touch test_new.py"), say("Done"))
    model.on("OUTER", CHECK_OUT, delegate("SUB"), say("End"))

    covey.json("run", "OUTER", env={"ANTHROPIC_API_KEY": "test"})

    assert outcomes(model, "OUTER")[1]["data"]["changed_files"] == ["test_new.py"]
