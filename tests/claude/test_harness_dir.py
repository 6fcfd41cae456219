"""What a team's own harness brings to the real Claude Code."""

import json
import shutil
from base64 import b64decode

import pytest

from runner.claude.harness_dir.contents import read_contents
from runner.claude.harness_dir.placing import with_harness
from runner.claude.launch import MANAGED_SETTINGS, launch
from runner.config.settings import Settings
from runner.demo.script import action, bash, call, say
from tests.support.claude import SCRATCH, as_files, conversation, hooks
from tests.support.git import make_repo
from tests.support.harness import prompt_file
from tests.support.shop_fixtures import CHECK_OUT, SHOP, delegate
from tests.support.team_harness import FILES, KINDS, kinds_heard, make_harness, use_each_kind
from tests.support.terminal_fixtures import READY

more = pytest.mark.more


@pytest.fixture
def team(covey, shop, tmp_path):
    covey.configure(f'harness_dir = "{tmp_path}/team"\n[projects.shop]\nurl = "{shop}"\n')
    return make_harness(tmp_path / "team")


def test_an_outer_run_and_its_sub_run_get_each_kind_and_the_record_names_what_each_got(covey, model, team):
    def edit_and_delegate(_):
        (team / "rules/always.md").write_text("TEAM-rule EDITED\n")
        return delegate("inner")

    use_each_kind(
        model, "outer", CHECK_OUT, edit_and_delegate, bash("cat /etc/claude-code/.claude/rules/always.md")
    )
    use_each_kind(model, "inner")
    result = covey.json("run", "outer")
    assert result["status"] == "done"
    task = result["task"]
    for marker in ("outer", "inner"):
        assert kinds_heard(model.seen(marker)) == KINDS
        assert model.seen(marker)[-1].results[5] == "/etc/claude-code ro"
    assert "EDITED" in model.seen("inner")[0].text
    assert model.seen("outer")[-1].last_result == "TEAM-rule"

    given = covey.events(task, "harness_given")
    assert len({one["digest"] for one in given}) == 2
    receipt = json.loads(b64decode(covey.json("receipt", task)["payload"]))["predicate"]
    assert receipt["could"]["harness_dirs"] == [
        {"path": str(team), "digest": one["digest"], "runs": [one["run"]]} for one in given
    ]
    assert covey.json("verify", "--all")["valid"]
    assert f"Harness {team} {given[0]['digest']}" in covey("show", task).stdout


@more
@pytest.mark.parametrize("mode", ["full", "instructions", "none"])
def test_the_projects_parts_win_as_far_as_the_mode_loads_them(covey, model, team, tmp_path, mode):
    twins = {
        "skills/twin/SKILL.md": prompt_file("twin", "LOSES-skill"),
        "skills/cross/SKILL.md": prompt_file("cross", "LOSES-cross"),
        "commands/ship.md": prompt_file("ship", "LOSES-command"),
        "agents/one.md": prompt_file("checker", "LOSES-agent"),
    }
    make_harness(team, twins)
    own = {
        "CLAUDE.md": "PROJECT-memory",
        ".claude/skills/twin/SKILL.md": prompt_file("twin", "WINS-skill"),
        ".claude/commands/cross.md": "WINS-cross",
        ".claude/commands/ship.md": "WINS-command",
        ".claude/agents/other.md": prompt_file("checker", "WINS-agent"),
    }
    model.on("second-opinion", say("Checked."))
    use_each_kind(
        model,
        "job",
        *(call("Skill", skill=name) for name in ("twin", "cross", "ship")),
        call("Agent", subagent_type="checker", description="Check", prompt="second-opinion"),
    )
    result = covey.json("code", make_repo(tmp_path / "repo", own), "job", "--harness", mode)
    assert result["status"] == "done"
    assert kinds_heard(model.requests) == KINDS
    text, first = "\n".join(one.text for one in model.requests), model.requests[0].text
    heard, unheard = ("LOSES", "WINS") if mode == "none" else ("WINS", "LOSES")
    assert all(f"{heard}-{kind}" in text for kind in ("skill", "cross", "command", "agent"))
    assert f"{unheard}-" not in text
    assert first.count("TEAM-hook") == 1
    assert mode == "none" or first.index("TEAM-memory") < first.index("TEAM-rule") < first.index("PROJECT-")


@more
async def test_a_plugins_hooks_leave_the_runners_own_in_force(bench, model, tmp_path):
    team = make_harness(tmp_path / "team", {"plugins/kit/hooks/hooks.json": {"hooks": hooks("plugins")}})
    start = launch(conversation(), work_dir=SCRATCH, home=bench.home, checkout=None, harness="none")
    own = json.loads(start.files[MANAGED_SETTINGS]) | {"hooks": hooks("runners")}
    start, _ = with_harness(start, read_contents(Settings(state_dir=tmp_path / "state"), team), None, "")
    model.on("job", bash("true"), say("Done."))
    files = start.files | {MANAGED_SETTINGS: json.dumps(own).encode()}
    await bench._run(start.argv, start.stdin, SCRATCH, start.env, files=files)
    assert bench.markers == {"plugins", "runners"}


@more
@pytest.mark.parametrize("mode", ["full", "none"])
def test_a_person_who_attaches_gets_each_kind_with_no_dialog(covey, model, person, team, tmp_path, mode):
    use_each_kind(model, "job")
    policy = covey.policy(f'[sub]\nharness = "{mode}"')
    sitting = person("attach", make_repo(tmp_path / "repo", {"README": "x"}), "--policy", policy).sees(READY)
    assert sitting.types("job").sees("Finished.").leaves() == 0
    assert kinds_heard(model.requests) == KINDS


@more
def test_a_claude_that_is_started_in_a_shell_gets_each_kind(covey, model, team, tmp_path):
    use_each_kind(model, "job")
    typed = "echo job | claude -p; exit\n"
    policy = covey.policy('[sub]\nharness = "instructions"')
    done = covey("shell", make_repo(tmp_path / "repo", {"README": "x"}), "--policy", policy, input=typed)
    assert "Finished." in done.stdout
    assert kinds_heard(model.requests) == KINDS


@more
def test_a_plugin_that_claude_code_has_installed_comes_from_its_config_folder(covey, model, team, tmp_path):
    market = {
        ".claude-plugin/marketplace.json": {
            "name": "own",
            "owner": {"name": "Test"},
            "plugins": [{"name": "kit", "source": "./plugins/kit"}],
        },
        **{name: text for name, text in FILES.items() if name.startswith("plugins/")},
    }
    install = "claude plugin marketplace add ./ && claude plugin install kit@own && cp -r ~/.claude made"
    repo = make_repo(tmp_path / "market", as_files(market))
    covey.configure("")
    done = covey("exec", "--repo", repo, "--", "sh", "-c", install)
    assert done.returncode == 0, done.stderr
    (made := tmp_path / "made").mkdir()
    make_harness(made, {name: text for name, text in FILES.items() if name not in market})
    shutil.copytree(next(covey.state.work.glob("*/repos/*/made")), made, dirs_exist_ok=True)
    next(made.glob("plugins/cache/own/kit/*/greet")).chmod(0o755)
    covey.configure(f'harness_dir = "{made}"')
    use_each_kind(model, "job")
    assert covey.json("run", "job")["status"] == "done"
    assert kinds_heard(model.requests) == KINDS


@more
def test_a_part_that_does_not_load_is_named(covey, model, team):
    faulty = {
        "plugins/torn/.claude-plugin/plugin.json": "{",
        "plugins/kit/serve": "#!/bin/false\n",
        "agents/mute.md": "---\nname: mute\n---\n",
    }
    make_harness(team, faulty)
    model.on("job", say("Done."))
    notices = "\n".join(covey.json("code", "shop", "job", "--harness", "none", "--no-check")["notices"])
    assert "plugin of the harness_dir has a fault" in notices and "torn" in notices
    assert "plugin_kit_facts is missing" in notices and "agents/mute.md (it has no `description`)" in notices


@more
def test_a_skill_at_the_projects_top_wins_where_the_run_starts_below(covey, model, team, tmp_path):
    own = {".claude/skills/sweep/SKILL.md": prompt_file("sweep", "WINS-skill"), "lib/code.txt": "x"}
    covey.configure(f'harness_dir = "{team}"\n[projects.shop]\nurl = "{make_repo(tmp_path / "repo", own)}"')
    model.on("inner", call("Skill", skill="sweep"), say("Swept."))
    model.on("outer", CHECK_OUT, action("dev:agent", cwd=f"{SHOP}/lib", task="inner"), say("Done."))
    covey.json("run", "outer")
    assert "WINS-skill" in model.seen("inner")[-1].text


@more
def test_the_wall_is_proved_with_a_harness_in_it(covey, team):
    done = covey("policy", "prove", "default")
    assert done.returncode == 0, done.stdout + done.stderr


@more
def test_audit_and_doctor_name_the_folder_and_a_missing_one_starts_no_run(covey, model, team):
    holds = "CLAUDE.md, 1 rule, 1 agent, 1 command, 1 skill, 1 plugin"
    assert covey.json("audit")["agents"][0]["harness_dir"] == {
        "path": str(team),
        "holds": holds,
        "left_out": {},
    }
    assert holds in " ".join(covey("doctor").stdout.split())
    shutil.rmtree(team)
    done = covey("run", "job")
    assert done.returncode and f"for the harness_dir {team}: No such file" in done.stderr
    assert not model.requests


@more
@pytest.mark.parametrize(
    ("stated", "lost"),
    [
        ({"disableAllHooks": True}, {"hook"}),
        ({"enabledPlugins": {"kit@inline": False}}, {"plugin", "hook", "server"}),
        ({"deniedMcpServers": [{"serverName": "plugin:kit:facts"}]}, {"server"}),
    ],
)
def test_a_repository_can_switch_a_plugin_off_and_a_notice_says_so(
    covey, model, team, tmp_path, stated, lost
):
    use_each_kind(model, "job")
    repo = make_repo(tmp_path / "repo", as_files({".claude/settings.json": stated}))
    notices = covey.json("code", repo, "job", "--no-check")["notices"]
    assert set(KINDS) - set(kinds_heard(model.requests)) == lost
    assert f"the plugin kit of the harness_dir ({next(iter(stated))})." in "".join(notices)
