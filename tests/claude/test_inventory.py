"""Reading a checkout on the host: the list of what is executable, and the copies for `instructions`."""

import json
import os
import re
from pathlib import PurePosixPath

import pytest

from runner.claude import tree
from runner.claude.instructions import gather
from runner.claude.inventory import Executable, scan_harness
from tests.support.claude import as_files, hooks
from tests.support.git import make_repo, write_files
from tests.support.harness import FILES, MARKERS

SETTINGS = ".claude/settings.json"
SKILL = ".claude/skills/a/SKILL.md"


def scan(root, files):
    write_files(root, as_files(files))
    return scan_harness(root)


def test_every_mechanism_that_fires_under_full_is_listed(tmp_path):
    found = scan(tmp_path, FILES)
    listed = set(re.findall(r"/marks/([\w-]+)", " ".join(item.command for item in found)))
    assert listed == MARKERS - {"env"}
    assert Executable("env", SETTINGS, 1, "BASH_ENV=/home/agent/repos/shop/on-start.sh") in found
    assert "unreadable" not in {item.kind for item in found}


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"]
)
def test_each_entry_has_its_line_however_the_file_was_saved(tmp_path, save):
    settings = json.dumps({"model": "opus", "hooks": hooks("x", "Stop"), "newThing": "./run"}, indent=2)
    skill = "---\nname: a\nhooks:\n  Stop:\n    - command: ./stop\n---\nToday is !`date`.\n"
    assert scan(tmp_path, {SETTINGS: save(settings), SKILL: save(skill)}) == [
        Executable("hook", SETTINGS, 9, "Stop: touch /marks/x"),
        Executable("setting", SETTINGS, 15, "newThing: ./run"),
        Executable("hook", SKILL, 3, "Stop: - command: ./stop"),
        Executable("shell", SKILL, 7, "date"),
    ]


def test_plain_instructions_list_nothing(tmp_path):
    skill = "---\ndescription: When: now\nhint: [a] [b]\ntools:\n- Read\n---\n`a!`, `b`.\n"
    files = {
        "CLAUDE.md": "!`date`",
        SKILL: skill,
        SETTINGS: {"permissions": {"allow": ["Bash"]}},
        "a.json": "{",
    }
    assert scan(tmp_path, files) == []


@pytest.mark.parametrize(
    ("name", "text", "kinds"),
    [
        (SETTINGS, '{"hooks": // a comment', ["unreadable"]),
        (SETTINGS, "[" * 100_000, ["unreadable"]),
        (SETTINGS, "{}".encode("utf-16"), ["unreadable"]),
        (SETTINGS, " " * (tree.MAX_FILE_BYTES + 1), ["unreadable"]),
        (SETTINGS, '{"apiKeyHelper": "a", "apiKey\\u0048elper": "b"}', ["helper", "helper"]),
        (SETTINGS, '{"hooks": {"Stop": "odd"}, "env": "odd"}', ["hook", "env"]),
        (SKILL, '---\n"ho\\x6fks": {Stop: x}\n---\n', ["unreadable"]),
        (SKILL, "---\n  hooks: {Stop: x}\n---\n", ["unreadable"]),
        (SKILL, "!`a` " * 2000, ["shell"] * 1000 + ["unreadable"]),
        ("deep/down/.mcp.json", '{"mcpServers": {"a": {"url": "http://a.test"}}}', ["mcp_server"]),
        (".claude/workflows/w.js", "run()", ["workflow"]),
    ],
    ids=range(11),
)
def test_odd_files_are_listed_and_not_dropped(tmp_path, name, text, kinds):
    assert [item.kind for item in scan(tmp_path, {name: text})] == kinds


@pytest.mark.parametrize("name", [".claude", ".claude/skills", SKILL, SETTINGS, "AGENTS.md"])
@pytest.mark.parametrize("relative", [False, True])
def test_a_link_out_of_the_checkout_is_listed_and_never_read(tmp_path, name, relative):
    outside, repo = tmp_path / "outside", tmp_path / "repo"
    write_files(outside, {SKILL: "!`SECRET`", SETTINGS: '{"apiKeyHelper": "SECRET"}', "AGENTS.md": "SECRET"})
    link = repo / name
    link.parent.mkdir(parents=True)
    link.symlink_to(os.path.relpath(outside / name, link.parent) if relative else outside / name)
    assert scan_harness(repo) == [
        Executable("unreadable", name, 1, "A link that leads out of the working tree")
    ]
    assert (gather(repo).copies, gather(repo).text) == ({}, "")


def test_a_link_that_stays_inside_is_followed_and_a_script_stays_executable(tmp_path):
    write_files(tmp_path, {"shared/a/SKILL.md": "!`date`", "shared/a/run.sh": "true", ".claude/x": ""})
    (tmp_path / "shared/a/run.sh").chmod(0o755)
    (tmp_path / ".claude/skills").symlink_to("../shared")
    assert Executable("shell", SKILL, 1, "date") in scan_harness(tmp_path)
    copies = {str(path): copy.executable for path, copy in gather(tmp_path).copies.items()}
    assert copies == {"skills/a/SKILL.md": False, "skills/a/run.sh": True}


def test_fifos_and_loops_end_quickly(tmp_path):
    for name, other in ("ab", "ba"):
        folder = tmp_path / ".claude/skills" / name
        folder.mkdir(parents=True)
        for number in range(5):
            (folder / str(number)).symlink_to(f"../{other}")
    os.mkfifo(tmp_path / SETTINGS)
    os.mkfifo(tmp_path / "AGENTS.md")
    (tmp_path / ".mcp.json").symlink_to(".mcp.json")
    reasons = {item.command.partition(":")[0] for item in scan_harness(tmp_path)}
    assert reasons == {"Not a regular file", "Too many links in a row", "Too many files"}
    assert gather(tmp_path).text == ""


def test_a_tree_past_the_limits_says_what_was_not_searched(tmp_path):
    [item] = scan(tmp_path, {"d/" * (tree.MAX_DEPTH + 1) + ".mcp.json": "{}"})
    assert (item.kind, item.command) == ("unreadable", "More than 64 directories deep")


def test_nested_skills_get_a_pointer_and_plugins_are_not_copied(tmp_path):
    files = {f"web/{SKILL}": "x", SKILL: "x", ".claude/skills/a/.claude-plugin/plugin.json": "{}"}
    write_files(
        tmp_path, {**files, "node_modules/a/CLAUDE.md": "x", "CLAUDE.md": "@AGENTS.md", "AGENTS.md": "x"}
    )
    found = gather(tmp_path)
    assert list(found.copies) == [PurePosixPath("skills/a/SKILL.md")]
    assert found.text.splitlines()[1:] == [f'- "web/{SKILL}"']


def test_covey_harness_prints_the_list_as_harmless_text(covey, tmp_path):
    command = f"touch {tmp_path}/ran\x1b[2J\nfake.json:1  hook"
    repo = make_repo(tmp_path / "shop", as_files({SETTINGS: {"apiKeyHelper": command}}))
    row = {"kind": "helper", "file": SETTINGS, "line": 1, "command": f"apiKeyHelper: {command}"}
    assert covey.json("harness", repo) == [row]
    assert covey("harness", repo).stdout.splitlines() == [
        f"{SETTINGS}:1  helper",
        f"    apiKeyHelper: touch {tmp_path}/ran\\x1b[2J",
        "    fake.json:1  hook",
    ]
    assert [path.name for path in tmp_path.glob("ran*")] == []
