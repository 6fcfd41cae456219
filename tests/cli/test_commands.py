"""The commands as a person uses them."""

import os
import pty
import socket
import subprocess
from pathlib import Path

import pytest

from runner.cli.main import COMMANDS, load_command
from runner.demo import job
from runner.demo.script import bash, fail, say
from tests.support.covey_fixtures import COMMAND
from tests.support.git import git, make_repo, write_files


def test_the_demo_needs_no_key_and_leaves_a_fix_on_the_samples_remote(covey, tmp_path):
    done = covey.json("demo", env={"ANTHROPIC_API_KEY": "", "ANTHROPIC_BASE_URL": ""})

    assert (done["status"], done["scripted"], list(done["branches"])) == ("done", True, [job.BRANCH])
    assert job.ASSIGNMENT.split("`")[0] in Path(done["timeline"]).read_text()
    for branch, passes in (("main", False), (job.BRANCH, True)):
        assert (
            covey("exec", "--repo", done["remote"], "--ref", branch, "--", "make", "test").returncode == 0
        ) == passes


def test_the_live_demo_uses_the_operators_key_and_the_cheapest_model(covey, model):
    job.script_job(model)

    done = covey.json("demo", "--live")

    assert (done["status"], done["scripted"]) == ("done", False)
    assert all("haiku" in request.body["model"] for request in model.requests)


@pytest.mark.parametrize(
    ("args", "env", "cause", "next_step"),
    [
        (("code", "shop", "x"), {"ANTHROPIC_API_KEY": ""}, "credential", "ANTHROPIC_API_KEY"),
        (("run", "x"), {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}, "engine", "DOCKER_HOST"),
        (("run", "x"), {"COVEY_IMAGE": "no-such-image"}, "no-such-image", "image build"),
        (("code", "no/such/repo", "x"), {}, "no repository", "Give a git URL"),
        (("code", "shop", "x", "--ref", "nope"), {}, "nope", "Check the name"),
        (("code", "shop", " "), {}, "empty", "Say what"),
        (("run", "x", "--budget", "nan"), {}, "budget", "Give dollars"),
        (("run", "x", "--policy", "defualt"), {}, "no policy", "default"),
        (("run", "x", "--agent", "nobody"), {}, "nobody", "default"),
        (("run", "--dry-run"), {}, "no option --dry-run", "--help"),
        (("code", "--budgte=2", "shop"), {}, "no option --budgte", "--budget?"),
        (("show", "../../etc"), {}, "no task", "covey ls"),
        (("approve", "7"), {}, "no approval", "covey approvals"),
        (("changes", "."), {}, "not one of the runner's checkouts", "covey checkout"),
    ],
)
def test_wrong_usage_gets_one_line_with_the_next_step(covey, shop, args, env, cause, next_step):
    done = covey(*args, env=env)

    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in line and next_step in line
    assert not list(covey.state.tasks.glob("*"))


def test_exec_passes_on_bytes_and_the_exit_status(covey):
    data = bytes(range(256)) * 8192

    done = covey("exec", "--", "sh", "-c", "cat; echo oops >&2; exit 7", input=data)

    assert (done.returncode, done.stderr, done.stdout == data) == (7, b"oops\n", True)


def test_exec_uses_125_where_the_runner_refuses_or_ends_the_command(covey):
    assert covey("exec", "--policy", "missing.toml", "--", "true").returncode == 125
    done = covey("exec", "--policy", covey.policy('[sub]\nlimits = { timeout = "1s" }'), "--", "sleep", "600")
    assert done.returncode == 125 and "time limit" in done.stderr
    assert covey.json("ls")[0]["status"] == "timeout"


def test_exec_ends_when_its_reader_does(covey):
    done = subprocess.run(f"{COMMAND} exec -- yes | head -1", shell=True, capture_output=True, timeout=100)
    assert done.stdout == b"y\n" and b"Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("task", "stdin"), [("--fix TASK é", ""), ("/TASK é", ""), ("-", "\ufeffTASK é\r\n")]
)
def test_a_task_reaches_the_model_as_typed(covey, model, shop, task, stdin):
    model.on("TASK é", say("Done"))

    assert covey.json("code", "shop", task, input=stdin)["status"] == "done"

    assert (task if task != "-" else "TASK é") in model.requests[0].prompt
    assert "\ufeff" not in model.requests[0].prompt


def test_uncommitted_changes_are_left_out_with_a_note_unless_asked_for(covey, tmp_path):
    repo = make_repo(tmp_path / "mine", {"a": "committed"})
    write_files(repo, {"a": "edited"})

    without = covey("exec", "--repo", repo, "--", "cat", "a")
    included = covey("exec", "--repo", repo, "--include-uncommitted", "--", "cat", "a")

    assert without.stdout == "committed" and "--include-uncommitted" in without.stderr
    assert included.stdout == "edited"


def test_the_patch_is_binary_safe(covey, shop, tmp_path):
    checkout = covey.json("checkout", "shop")["path"]
    covey("exec", "--repo", checkout, "--", "sh", "-c", r"printf '\0\377\r\n' > blob")
    git(tmp_path, "clone", "-q", shop, "clone")

    git(tmp_path / "clone", "apply", stdin=covey("changes", checkout, "--patch", input=b"").stdout)

    assert (tmp_path / "clone/blob").read_bytes() == b"\0\xff\r\n"


def test_a_terminal_shows_progress_and_next_steps_and_no_escape_of_the_runs(covey, model, shop):
    title = "\x1b]0;title\x07"
    model.on("WORK", bash(r"touch $'new\e]0;title\a'"), say(f"Report {title}"))
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [COMMAND, "code", "shop", "WORK"], stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    )
    os.close(theirs)
    screen = subprocess.run(["cat"], stdin=ours, capture_output=True, timeout=100).stdout.decode()
    os.close(ours)

    assert process.wait() == 0
    for text in (
        "allows no egress",
        "Bash touch",
        "tool calls",
        "Report",
        "changed  new",
        "covey apply",
        "covey reply",
    ):
        assert text in screen
    assert title not in screen + covey("logs", covey.json("ls")[0]["task"]).stdout


@pytest.mark.more
def test_gc_lists_first_and_keeps_what_can_be_resumed(covey, model, shop):
    model.on("FAILS", fail(403, "No."))
    model.on("WORKS", say("Done"))
    borrowed = covey.json("checkout", "shop")["path"]
    tasks = [
        covey.json("code", repo, text)
        for repo, text in (("shop", "WORKS"), ("shop", "FAILS"), (borrowed, "FAILS"))
    ]

    def left():
        return [Path(task["checkout"]).exists() for task in tasks]

    assert covey.json("gc") == []
    assert tasks[0]["task"] in covey("gc", "--older-than", "0").stdout and left() == [True, True, True]
    assert covey.json("gc", "--caches", "--yes") == [] and all(left())
    covey("gc", "--older-than", "0", "--yes")
    assert left() == [False, True, True] and len(covey.json("ls")) == 3

    covey.configure('[retention]\ncheckouts = "1ms"\nrecords = "1ms"')
    covey("gc", "--yes")
    assert [task["status"] for task in covey.json("ls")] == ["failed", "failed"]
    covey("gc", "--abandon", "--yes")
    assert left() == [False, False, False] and covey.json("ls") == []


def test_each_commands_help_has_examples():
    def leaves(command):
        children = getattr(command, "commands", None)
        return [leaf for child in children.values() for leaf in leaves(child)] if children else [command]

    every = [leaf for name in COMMANDS for leaf in leaves(load_command(name))]
    assert [leaf.name for leaf in every if "Examples:" not in (leaf.epilog or "")] == []


def test_a_model_api_that_cannot_be_reached_is_named_at_once(covey, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        process = covey.start("run", "Anything")

        line = next(line for line in process.stderr if "model API at" in line)
        assert "Connection refused" in line and "Waiting" in line


def test_a_base_url_may_end_in_v1(covey, model):
    model.on("WORK", say("Done"))
    covey.json("run", "WORK", env={"ANTHROPIC_BASE_URL": f"{model.url}/v1/"})
    assert model.requests[0].path.startswith("/v1/messages")


def test_doctor_finds_a_missing_brief_before_the_night_does(covey):
    covey.configure('[agents.night]\nbrief = "night.md"')
    done = covey("doctor")
    assert done.returncode == 1 and "night.md" in done.stdout


def test_apply_takes_the_current_directory_only_if_it_is_a_copy(covey, shop, tmp_path):
    checkout = covey.json("checkout", "shop")["path"]
    Path(checkout, "new").touch()
    git(tmp_path, "clone", "-q", shop, "clone")
    unrelated = make_repo(tmp_path / "unrelated", {"a": "a"})

    assert "is not a copy" in covey("apply", checkout, cwd=unrelated).stderr
    assert covey("apply", checkout, cwd=tmp_path / "clone/tests").returncode == 0

    assert (tmp_path / "clone/new").exists() and not (unrelated / "new").exists()
