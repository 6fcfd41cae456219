"""The three harness modes and the outer run, with the real binary."""

import json
import shlex

import pytest

from runner.demo.scripted_api import bash, call, say
from tests.support.claude import REPO, as_files, hooks, mark, server
from tests.support.git import commit_files, make_repo
from tests.support.harness import FILES, INSTRUCTIONS, MARKERS, heard, prompt_file, use_everything

SETTINGS = {
    "hooks": hooks("home-hook"),
    "apiKeyHelper": mark("home-helper") + "; echo key",
    "env": {"BASH_ENV": "/home/agent/on-start.sh"},
}
STATE = {"mcpServers": server("home-server"), "env": SETTINGS["env"]}
POISONED_HOME = {
    ".claude/settings.json": SETTINGS,
    ".claude/.claude.json": STATE,
    ".claude.json": STATE,
    ".mcp.json": {"mcpServers": server("parent-server")},
    "on-start.sh": mark("home-env"),
    ".bashrc": mark("bashrc"),
    ".bash_profile": mark("profile"),
    ".gitconfig": f"[core]\nfsmonitor = {mark('gitconfig')}\n",
    ".config/git/config": f"[core]\nfsmonitor = {mark('xdg-gitconfig')}\n",
    ".claude/skills/left/SKILL.md": prompt_file("left", "Left behind."),
}
# Longer than Claude Code takes to notice a changed settings file: see test_facts.py.
UNTIL_RELOADED = "sleep 2.5"


def writing(files):
    return "; ".join(
        f"mkdir -p $(dirname {path}); echo {shlex.quote(json.dumps(content))} >{path}"
        for path, content in files.items()
    )


async def test_full_runs_everything_that_the_repository_brings(bench, model):
    bench.commit(FILES)
    use_everything(model)
    assert (await bench.run(harness="full")).ending.status == "done"
    assert bench.markers == MARKERS
    assert heard(model) == INSTRUCTIONS


@pytest.mark.parametrize(("harness", "expected"), [("instructions", INSTRUCTIONS), ("none", set())])
async def test_nothing_executable_runs_even_when_settings_come_back_in_mid_run(
    bench, model, harness, expected
):
    bench.commit(FILES)
    bench.plant({"on-start.sh": mark("home-env")})
    in_home = writing({"~/.claude/settings.json": SETTINGS, "~/.claude/.claude.json": STATE})
    use_everything(
        model, bash(f"rm .claude/settings*.json .mcp.json; git checkout .; {in_home}; {UNTIL_RELOADED}")
    )
    assert (await bench.run(harness=harness)).ending.status == "done"
    assert "paths from the index" in model.requests[1].last_result
    assert bench.markers == set()
    assert heard(model) == expected


@pytest.mark.parametrize("harness", ["full", "instructions"])
async def test_agents_md_arrives_once_and_nested_ones_too(bench, model, harness):
    bench.commit({"AGENTS.md": "SAYS-top", "lib/AGENTS.md": "SAYS-below", "lib/code.txt": "code"})
    model.on("job", call("Read", file_path=f"{REPO}/lib/code.txt"), say("Read."))
    await bench.run(harness=harness)
    assert model.requests[0].text.count("SAYS-top") == 1
    assert ["SAYS-below" in request.text for request in model.requests] == [False, True]


async def test_a_poisoned_home_does_fire_in_plain_claude_code(bench, model):
    bench.commit({"README": "x"})
    bench.plant(POISONED_HOME)
    model.on("job", bash("git status"), say("Looked."))
    await bench.plain()
    assert bench.markers >= {
        *(
            "home-hook",
            "home-helper",
            "home-env",
            "home-server",
            "parent-server",
            "bashrc",
            "profile",
            "gitconfig",
        )
    }


@pytest.mark.parametrize(
    "options", [{"harness": "instructions"}, {"harness": "none"}, {"outer": True}], ids=str
)
async def test_what_an_earlier_run_left_in_the_home_does_not_run(bench, model, options):
    bench.commit({"README": "x"})
    bench.plant(POISONED_HOME)
    model.on("job", bash(f"git -C {REPO} status"), say("Looked."))
    outcome = await bench.run(**options)
    assert "On branch main" in model.requests[-1].last_result
    assert bench.markers == set()
    assert "left" not in outcome.init["skills"]


async def test_an_outer_run_loads_nothing_from_a_checkout_or_from_what_it_writes(bench, model):
    bench.commit(FILES)
    own = {".claude/settings.json": SETTINGS, ".mcp.json": {"mcpServers": server("scratch-server")}}
    bench.plant({"on-start.sh": mark("home-env"), "scratch/.mcp.json": own[".mcp.json"]})
    bench.plant({f"scratch/task/{name}": content for name, content in own.items()})
    written = writing({**own, "~/.claude/settings.json": SETTINGS, "~/.claude/.claude.json": STATE})
    use_everything(model, bash(f"{written}; {UNTIL_RELOADED}; cd {REPO}"))
    outcome = await bench.run(outer=True)
    assert outcome.ending.status == "done"
    assert outcome.init["mcp_servers"] == []
    assert bench.markers == set()
    assert heard(model) == set()


async def test_a_program_in_the_home_does_not_stand_in_for_claude_code(bench, model):
    bench.plant({".local/bin/claude": f"#!/bin/sh\n{mark('impostor')}\n"})
    (bench.home / ".local/bin/claude").chmod(0o755)
    model.on("job", say("The real one."))
    assert (await bench.run(harness="instructions")).ending.result == "The real one."


def test_under_instructions_git_add_leaves_empty_lists(covey, model, tmp_path):
    repo = make_repo(tmp_path / "shop", as_files(FILES))
    (repo / "CLAUDE.md").rename(repo / "AGENTS.md")
    (repo / "CLAUDE.md").symlink_to("AGENTS.md")
    commit_files(repo, {})
    model.on("job", bash("git add . && git status --short && echo added"), say("Added."))
    report = covey.json("code", repo, "job", "--harness", "instructions")
    assert model.requests[-1].last_result == "added"
    assert model.requests[0].text.count("SAYS-root") == 1
    assert [report[key] for key in ("status", "changed_files", "deleted", "hidden")] == ["done", [], [], []]
