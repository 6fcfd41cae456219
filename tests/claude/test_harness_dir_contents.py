"""What is taken from a `harness_dir`, and what never is."""

import os

import pytest

from runner.base.errors import UsageError
from runner.claude.harness_dir import survey
from runner.claude.harness_dir.contents import read_contents
from runner.claude.harness_dir.placing import with_harness
from runner.claude.launch import Launch
from runner.config.load import load_settings
from runner.config.settings import Settings
from tests.support.harness import prompt_file
from tests.support.team_harness import FILES, make_harness

SKILL = prompt_file("tidy", "Tidy up.")
HOST_SECRET = "the-hosts-own-key-0123456789"


@pytest.fixture
def settings(tmp_path):
    return Settings(state_dir=tmp_path / "state", api_key=HOST_SECRET, agents={"default": {}})


def given(settings, folder, checkout=None):
    """The files by their paths below the managed folder, the digest and the warning."""
    contents = read_contents(settings, folder)
    start, digest = with_harness(Launch((), {}, {}, b"", ()), contents, checkout, "")
    files = {path.removeprefix("/etc/claude-code/"): text.decode() for path, text in start.files.items()}
    return files, digest, contents.warning


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def test_nothing_private_comes_from_a_persons_config_folder_or_a_clone(settings, tmp_path):
    private = (
        *(
            ".credentials.json",
            "settings.json",
            "history.jsonl",
            "projects/x/memory/MEMORY.md",
            ".git/config",
        ),
        *("skills/tidy/.git/config", "skills/tidy/.env", "skills/tidy/settings.local.json"),
        *("plugins/data/kit/token", "plugins/marketplaces/own/README.md", "agents/notes.txt"),
    )
    secrets = {
        "CLAUDE.md": "@.credentials.json @../outside/notes.md @~/notes.md @projects/x/memory/MEMORY.md",
        "skills/tidy/run.sh": f"KEY={HOST_SECRET} # PRIVATE",
        "skills/tidy/deploy": f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\n",
        "plugins/kit/.mcp.json": {"mcpServers": {"db": {"env": {"DB_PASSWORD": "PRIVATE-word"}}}},
        "plugins/other/.mcp.json": {"mcpServers": {"db": {"env": {"DB_PASSWORD": "${DB_PASSWORD}"}}}},
    }
    team = make_harness(tmp_path / "team", dict.fromkeys(private, "PRIVATE") | secrets)
    make_harness(team, {"skills/tidy/SKILL.md": SKILL})
    outside = make_harness(tmp_path / "outside", {"notes.md": "PRIVATE", "token": "PRIVATE"})
    links = {
        "skills/tidy/inside": "../../.credentials.json",
        "skills/tidy/hidden": ".env",
        "skills/tidy/token": outside / "token",
        "skills/tidy/notes.md": outside / "notes.md",
        "skills/all": outside,
        "skills/tidy/top": team,
        "rules/memory.md": "../projects/x/memory/MEMORY.md",
        "rules/shared": outside,
    }
    for name, target in links.items():
        link(team / name, target)
    os.mkfifo(team / "skills/tidy/pipe")
    files, _, warning = given(settings, team)
    assert set(files) - {"managed-settings.d/plugins.json"} == {
        "CLAUDE.md",
        ".claude/skills/tidy/SKILL.md",
        ".claude/plugins/other/.mcp.json",
    }
    assert "PRIVATE" not in "".join(files.values())
    assert read_contents(settings, team).left_out.keys() >= {*links, "skills/tidy/run.sh", "skills/tidy/.env"}
    assert "skills/all" in read_contents(settings, team).left_out and "put a copy in its place" in warning


@pytest.mark.parametrize("depth", [1, 2, 9], ids=["each kind", "each part", "each file"])
def test_a_folder_of_a_dotfile_managers_links_gives_the_same_as_the_files(settings, tmp_path, depth):
    source, team = make_harness(tmp_path / "dotfiles/claude"), tmp_path / "team"
    for name in {"/".join(name.split("/")[:depth]) for name in FILES}:
        link(team / name, source / name)
    assert given(settings, team) == given(settings, source)
    assert given(settings, team)[2] == ""


def test_a_linked_skill_may_have_another_name_and_a_dead_or_circular_link_is_named(settings, tmp_path):
    team = make_harness(tmp_path / "team", {"AGENTS.md": "The rules."})
    link(team / "CLAUDE.md", "AGENTS.md")
    link(team / "skills/tidy", make_harness(tmp_path / "tidy-skill", {"SKILL.md": SKILL}))
    link(team / "skills/gone", tmp_path / "gone")
    link(team / "skills/loop", "loop")
    link(team / "skills/tidy/again", ".")
    files, _, warning = given(settings, team)
    assert set(files) == {"CLAUDE.md", ".claude/skills/tidy/SKILL.md"}
    assert all(f"skills/{name} (a link" in warning for name in ("gone", "loop", "tidy/again"))


def test_a_clone_may_keep_its_parts_in_dot_claude_and_a_skill_still_finds_its_scripts(settings, tmp_path):
    parts = {
        "CLAUDE.md": "\ufeffTop\r\n@.claude/a.md\r\n`@b.md`\r\n",
        ".claude/a.md": "Imported @../CLAUDE.md",
        ".claude/CLAUDE.md": "Inner",
        ".claude/skills/tidy/SKILL.md": "Run ~/.claude/skills/tidy/go.sh",
    }
    files, _, warning = given(settings, make_harness(tmp_path / "team", parts))
    assert [files["CLAUDE.md"].count(word) for word in ("Top", "Imported", "Inner", "\ufeff")] == [1, 1, 1, 0]
    assert files[".claude/skills/tidy/SKILL.md"] == "Run /etc/claude-code/.claude/skills/tidy/go.sh"
    assert warning == ""


def test_the_digest_is_of_what_a_run_gets_and_of_nothing_else(settings, tmp_path):
    team = make_harness(tmp_path / "team")
    digests = [given(settings, team)[1]]
    make_harness(team, {"history.jsonl": "more", ".git/HEAD": "moved"})
    assert given(settings, team)[1] == given(settings, make_harness(tmp_path / "copy"))[1] == digests[0]
    project = make_harness(
        tmp_path / "repo", {".claude/settings.json": {"enabledPlugins": {"kit@own": True}}}
    )
    files, digest, _ = given(settings, team, project)
    assert not any("plugins" in path for path in files)
    (team / "plugins/kit/greet").chmod(0o644)
    assert len({*digests, digest, given(settings, team)[1]}) == 3


def test_a_folder_that_cannot_be_used_is_an_error_that_names_the_cause(settings, tmp_path, monkeypatch):
    def refused(folder, words):
        with pytest.raises(UsageError, match=words):
            survey.survey(settings, folder)

    team = make_harness(tmp_path / "team")
    refused(tmp_path / "absent", "absent: No such file")
    refused(team / "CLAUDE.md", "Not a directory")
    checkout = make_harness(settings.state.work / "t/repos/shop", {"SKILL.md": SKILL})
    refused(checkout, "Runs can write to")
    link(tmp_path / "linked/skills/tidy", checkout)
    refused(tmp_path / "linked", "Runs can write to")
    link(
        settings.state.agent_files("default") / "wiki", make_harness(tmp_path / "pages/rules", {"a.md": "x"})
    )
    refused(tmp_path / "pages", "Runs can write to")
    with open(team / "skills/sweep/model.bin", "wb") as file:
        file.truncate(1 << 30)
    refused(team, "more than 64 MB.*starting with skills/sweep")
    monkeypatch.setattr(survey, "MAX_ENTRIES", 3)
    refused(team, "more than 3 files")


def test_an_agents_folder_takes_the_place_of_the_installs(tmp_path):
    (path := tmp_path / "covey.toml").write_text(
        'harness_dir = "all"\n[agents.a]\n[agents.b]\nharness_dir = "b"\n[agents.c]\nharness_dir = ""'
    )
    settings = load_settings(path)
    assert list(map(settings.harness_dir_of, settings.agents.values())) == [
        tmp_path / "all",
        tmp_path / "b",
        None,
    ]
    path.write_text("[agents.a]\nharness_dir = 3")
    with pytest.raises(UsageError, match=r"agents.a.harness_dir: Write a path in quotes"):
        load_settings(path)


def test_a_persons_own_links_to_markdown_are_followed_and_those_in_a_clone_are_not(settings, tmp_path):
    own = {"global.md": "OWN-memory", "claude-rules/a.md": "OWN-rule", "token": "PRIVATE"}
    dotfiles = make_harness(tmp_path / "dotfiles", own)
    team = make_harness(tmp_path / "team", {"projects/x/MEMORY.md": "PRIVATE"})
    link(team / "CLAUDE.md", dotfiles / "global.md")
    link(team / "rules/shared", dotfiles / "claude-rules")
    link(team / "rules/token.md", dotfiles / "token")
    link(team / "rules/sessions", team / "projects")
    link(team / "rules/home", tmp_path)
    text = "".join(given(settings, team)[0].values())
    assert "OWN-memory" in text and "OWN-rule" in text and "PRIVATE" not in text
    (team / ".git").mkdir()
    assert given(settings, team)[0] == {}


def test_files_as_windows_saves_them_arrive_as_linux_reads_them(settings, tmp_path):
    parts = {
        "AGENTS.md": "@docs/a\\ b.md, and ask @some.one",
        "docs/a b.md": "Imported",
        "skills/tidy/skill.md": SKILL,
        "plugins/kit/hooks/hooks.json": "\ufeff{}",
        "plugins/kit/go": "#!/bin/sh\r\ntrue\r\n",
        "rules/wide.md": "",
    }
    team = make_harness(tmp_path / "team", parts)
    (team / "rules/wide.md").write_bytes("Caf\xe9".encode("utf-16"))
    files, _, warning = given(settings, team)
    assert "Imported" in files["CLAUDE.md"] and warning == ""
    assert files[".claude/rules/wide.md"] == "Caf\xe9"
    assert files[".claude/skills/tidy/SKILL.md"] == SKILL
    assert files[".claude/plugins/kit/hooks/hooks.json"] == "{}"
    assert files[".claude/plugins/kit/go"] == "#!/bin/sh\ntrue\n"


def test_what_would_not_load_is_named_and_not_counted(settings, tmp_path):
    named = (".claude-plugin/plugin.json", "hooks/hooks.json", ".mcp.json", "skills/a.md", "commands/go.sh")
    parts = dict.fromkeys((*named, "data.json", "skills/shared/notes.md"), "{}") | {"CLAUDE.md": "@data.json"}
    contents = read_contents(settings, make_harness(tmp_path / "team", parts))
    assert contents.summary == "CLAUDE.md"
    assert set(contents.left_out) == {".claude-plugin", "hooks", *named[2:], "@data.json in CLAUDE.md"}


def test_a_saved_token_and_a_copy_of_the_folders_own_login_stay_out(settings, tmp_path):
    login, variable = "made-up-login-for-this-test", "made-up-variable-for-this-test"
    secrets = {
        "skills/tidy/token.json": {"refresh_token": "made-up"},
        "skills/tidy/state.json": {"api_key": "madeUp0123456789madeUp"},
        "skills/tidy/login.txt": login,
        "skills/tidy/run.sh": f"curl -u {variable}",
    }
    others = {
        ".credentials.json": {"mcpOAuth": {"refreshToken": login}},
        "settings.json": {"env": {"API_TOKEN": variable}},
        "skills/tidy/data.json": {"key": "customer_name"},
    }
    contents = read_contents(settings, make_harness(tmp_path / "team", secrets | others))
    assert contents.left_out == dict.fromkeys(secrets, "it seems to hold a secret")
