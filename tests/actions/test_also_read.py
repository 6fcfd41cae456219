"""A sub-run reads the task's other checkouts where the outer run asks for that."""

import pytest

from runner.demo.script import action, bash, call, say
from tests.support.claude import as_files
from tests.support.git import git, make_repo
from tests.support.harness import prompt_file
from tests.support.shop_fixtures import CHECK_OUT, SHOP, curl, delegate, outcomes

LIB = "/home/agent/repos/lib-main"
OPEN_BOTH = (CHECK_OUT, action("git:checkout", project="lib"))
LOUD = {"type": "command", "command": "echo LIB-hook"}
LIB_FILES = {
    "api.txt": "LIB-code",
    "CLAUDE.md": "LIB-memory",
    ".claude/skills/own/SKILL.md": prompt_file("LIB-skill", "Its own."),
    ".claude/settings.json": {"hooks": {"SessionStart": [{"hooks": [LOUD]}]}},
}


@pytest.fixture
def configure(covey, shop, tmp_path):
    lib = make_repo(tmp_path / "lib", as_files(LIB_FILES))

    def write(of_lib="", of_shop=""):
        covey.configure(
            f'[projects.shop]\nurl = "{shop}"\n{of_shop}\n[projects.lib]\nurl = "{lib}"\n{of_lib}\n'
        )

    write()
    return write


def test_a_sub_run_reads_only_the_checkouts_that_are_named_and_loads_nothing_of_them(covey, model, configure):
    model.on("READER", call("Read", file_path=f"{LIB}/api.txt"), bash(f"touch {LIB}/new"), say("Read."))
    model.on("LATER", bash("ls ~/repos"), say("Looked."))
    model.on(
        "OUTER",
        *OPEN_BOTH,
        delegate("READER", also_read=["~/repos/lib-main/.claude", SHOP]),
        delegate("LATER"),
        delegate("NEVER", also_read=[f"{LIB}/../../wiki"]),
        say("Done."),
    )
    result = covey.json("run", "OUTER")
    assert "name it in `also_read`" in model.seen("OUTER")[0].text
    last = model.seen("READER")[-1]
    assert "LIB-code" in last.results[0] and "Read-only file system" in last.results[1]
    assert f"You can also read, but not change: {LIB}." in last.text
    assert not any(f"LIB-{kind}" in last.text for kind in ("memory", "skill", "hook"))
    assert model.seen("LATER")[-1].last_result == "shop-main"
    assert "is not a checkout" in outcomes(model, "OUTER")[-1]["error"]
    judged = [one["params"] for one in covey.events(result["task"], "guard")][2:]
    assert [params.get("also_read") for params in judged] == [[LIB], None]


@pytest.mark.more
@pytest.mark.parametrize(
    ("of_task", "of_lib", "status", "words"),
    [
        ('[[guard]]\naction = "dev:agent"\neffect = "deny"\nwhen.also_read = "*"', "", "denied", "is denied"),
        (
            '[[guard]]\naction = "dev:agent"\neffect = "deny"\nwhen.also_read = "lib"',
            "",
            "denied",
            "is denied",
        ),
        ("", '[[guard]]\naction = "dev:agent"\neffect = "approve"', "pending_approval", "would read lib"),
        ('[sub]\negress = ["files.example"]', "[sub]\negress = []", "error", "may not read lib-main"),
    ],
    ids=[
        "a guard on the param",
        "by the project's name",
        "the other project's guard",
        "the other project's egress",
    ],
)
def test_the_policies_of_both_projects_hold(covey, model, configure, of_task, of_lib, status, words):
    own = covey.policy(of_task, "shop")
    configure(f'policy = "{covey.policy(of_lib, "lib")}"', f'policy = "{own}"')
    model.on("ALONE", say("Done."))
    model.on("OUTER", *OPEN_BOTH, delegate("READER", also_read=[LIB]), delegate("ALONE"), say("Done."))
    task = covey.json("run", "OUTER")["task"]
    held, alone = outcomes(model, "OUTER")[2:]
    assert (held["status"], alone["status"]) == (status, "ok")
    assert words in str([held, covey.events(task, "guard")])
    assert not model.seen("READER")


@pytest.mark.more
def test_a_checkout_that_is_being_read_gets_no_sub_run_and_is_not_replaced(covey, model, configure):
    read = curl("dev:agent", {"cwd": SHOP, "task": "READER", "also_read": [LIB]})
    write = curl("dev:agent", {"cwd": LIB, "task": "WRITER", "also_read": [SHOP]})
    fresh = curl("git:checkout", {"project": "lib", "fresh": True})

    def release(_):
        next(covey.state.work.glob("*/repos/shop-main")).joinpath("release").touch()
        return bash(f"until [ -s ~/read.json ]; do sleep 0.1; done; {write}")

    model.on("READER", bash("touch held; until [ -e release ]; do sleep 0.1; done"), say("Read."))
    model.on("WRITER", say("Written."))
    model.on(
        "OUTER",
        *OPEN_BOTH,
        bash(f"({read} >~/read.json 2>&1 &); until [ -e {SHOP}/held ]; do sleep 0.1; done; {write}"),
        bash(fresh),
        release,
        say("Done."),
    )
    covey.json("run", "OUTER")
    *refused, afterwards = outcomes(model, "OUTER")[2:]
    assert [f"is reading {LIB}" in one["error"] for one in refused] == [True, True]
    assert afterwards["data"]["result"] == "Written."


@pytest.mark.more
def test_a_write_to_a_more_visible_project_then_needs_approval(covey, model, configure):
    configure('visibility = "private"', 'visibility = "public"')
    model.on("READER", bash(f"cp {LIB}/api.txt ."), say("Copied."))
    commit = action("git:commit", checkout_path=SHOP, branch="covey/copy", message="Copy")
    model.on("OUTER", *OPEN_BOTH, delegate("READER", also_read=[LIB]), commit, say("Waiting."))
    decided = covey.events(covey.json("run", "OUTER")["task"], "guard")[-1]
    assert decided["effect"] == "approve" and "has read lib" in decided["reason"]


@pytest.mark.more
def test_a_task_that_goes_on_in_a_checkout_has_read_what_its_owner_reads(covey, model, configure, shop):
    configure('visibility = "private"', 'visibility = "public"')
    model.on("READER", bash(f"cp {LIB}/api.txt ."), say("Copied."))
    model.on("GUEST", bash("echo more >> notes.txt"), say("Done."))
    model.on(
        "OUTER", CHECK_OUT, say("Opened."), OPEN_BOTH[1], delegate("READER", also_read=[LIB]), say("Done.")
    )
    owner = covey.json("run", "OUTER")["task"]
    checkout = next(covey.state.work.glob("*/repos/shop-main"))
    earlier = covey.json("code", checkout, "GUEST", "--no-check")["task"]
    covey.json("reply", owner, "Go on.")
    model.on("LATER", say("Done."))
    later = covey.json("code", checkout, "LATER", "--no-check")["task"]
    for task in (earlier, later):
        assert covey("push", task, "--branch", "copy").returncode
        decided = covey.events(task, "guard")[-1]
        assert decided["effect"] == "approve" and "has read lib" in decided["reason"]
    assert "copy" not in git(shop, "branch")


@pytest.mark.more
@pytest.mark.parametrize(
    ("of_lib", "words"),
    [
        ('[sub]\negress = ["files.example"]', ""),
        ("[sub]\negress = []", "files.example"),
        (
            '[sub]\negress = ["files.example"]\n[[guard]]\naction = "dev:agent"\neffect = "deny"',
            "the guard at",
        ),
    ],
    ids=["nothing against it", "its egress", "its guard"],
)
def test_a_shared_home_shows_a_checkout_unless_its_policy_forbids_it(
    covey, model, configure, shop, of_lib, words
):
    own = covey.policy('extends = "trusted"\n[sub]\negress = ["files.example"]', "shop")
    configure(f'policy = "{covey.policy(of_lib, "lib")}"', f'policy = "{own}"')
    model.on("READER", bash("cat ~/repos/lib-*/api.txt; ls ~/repos"), say("Read."))
    old = action("git:checkout", project="shop", ref="old")
    git(shop, "branch", "--force", "old")
    model.on("OUTER", *OPEN_BOTH, old, delegate("READER"), say("Done."))
    notices = [one for one in covey.json("run", "OUTER")["notices"] if "does not show lib-main" in one]
    seen = model.seen("READER")[-1].last_result
    assert "shop-old" in seen and ("LIB-code" in seen) == (not words)
    assert [words in one for one in notices] == [True] * bool(words)
