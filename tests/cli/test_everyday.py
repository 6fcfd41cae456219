"""Help, the last task, and the commands that need no engine."""

import re
from dataclasses import replace

import pytest

from runner.base.errors import UsageError
from runner.base.locks import flocked
from runner.base.units import parse_usd
from runner.cli.main import COMMANDS, load_command
from runner.store.people import at_the_terminal
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore
from tests.support import week
from tests.support.git import make_repo


@pytest.fixture
def queue(state):
    def add(text, kind="run", **fields):
        request = replace(TaskRequest(kind, text, user=at_the_terminal().user), **fields)
        return TaskStore(state).enqueue(request)

    return add


def test_the_help_is_grouped_and_names_every_command(offline_covey):
    said = offline_covey("help")

    assert said.status == 0 and said.out == offline_covey("--help").out
    assert "Start a task:" in said.out and set(re.findall(r"(?m)^  ([a-z]+)  ", said.out)) == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_explains_every_parameter_without_placeholders(offline_covey, name):
    command = load_command(name)
    leaves = {(name, sub): leaf for sub, leaf in getattr(command, "commands", {}).items()}

    for words, leaf in (leaves or {(name,): command}).items():
        said = offline_covey("help", *words, "stray")
        assert said.status == 0 and said.out.startswith(f"Usage: covey {' '.join(words)} [OPTIONS]")
        assert not re.search(r"\{\S+\}|<\S+>", said.out.partition("Examples:")[0])
        assert [param.name for param in leaf.params if not param.help] == []


@pytest.mark.parametrize(
    ("text", "usd"), [("$2", 2), ("2,50", 2.5), (" 2.5 USD", 2.5), (".5$", 0.5), ("0.000001", 1e-6)]
)
def test_money_is_read_as_people_write_it(text, usd):
    assert parse_usd(text) == usd


@pytest.mark.parametrize("text", ["1,000", "0", "-1", "nan", "2 euros", "€2", "1,000.50"])
def test_a_figure_that_is_in_doubt_is_refused(text):
    with pytest.raises(UsageError, match="Give dollars"):
        parse_usd(text)


def test_the_last_task_is_ones_own_and_no_shell_check_or_task_of_the_service(offline_covey, queue):
    assert "no task" in offline_covey("status").err
    theirs = queue("From the night", user="")
    assert theirs.id in offline_covey("status").err
    mine = queue("Fix the cart")
    for fields in ({"kind": "exec"}, {"kind": "check"}, {"user": "ann"}, {"parent": mine.id}):
        queue("Another", **fields)

    said = offline_covey("status", "--json")

    assert said.json["task"] == mine.id and mine.id in said.err and "Fix the cart" in said.err


@pytest.mark.parametrize(
    "words", [["stop"], ["resume"], ["apply"], ["shell"], ["push", "--branch", "x"], ["reply", "Go on"]]
)
def test_a_script_that_names_no_task_changes_none(offline_covey, queue, words):
    before = (mine := queue("Fix the cart")).log.path.read_bytes()

    said = offline_covey(*words)

    assert said.status == (125 if words == ["shell"] else 2)
    assert mine.id in said.err and mine.log.path.read_bytes() == before


@pytest.mark.parametrize(("answer", "status"), [("n", "queued"), ("", "stopped")])
def test_at_a_terminal_the_last_task_is_offered(offline_covey, queue, monkeypatch, answer, status):
    mine = queue("Fix the cart")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("typer._click.termui.visible_prompt_func", lambda _: answer)

    offline_covey("stop")

    assert mine.state().status == status


def test_an_id_alone_is_no_reply(offline_covey, queue):
    assert "The text is missing" in offline_covey("reply", queue("Fix the cart").id[-6:]).err


def test_submit_queues_a_code_task_and_says_when_no_service_runs(
    offline_covey, settings_file, state, tmp_path
):
    settings_file(f'[projects.shop]\nurl = "{make_repo(tmp_path / "shop", {"cart.py": ""})}"')
    (notes := tmp_path / "notes.txt").write_text("Round half up.")
    words = ["submit", "Fix it", "--project", "shop", "--ref", "main", "--tries", "2", "--budget", "$2"]

    said = offline_covey(*words, "--attach", notes)

    asked = TaskStore(state).open(task := said.out.strip()).fold().request
    assert (asked.kind, asked.repo, asked.ref, asked.tries, asked.budget_usd) == (
        "code",
        "shop",
        "main",
        2,
        2,
    )
    assert [path.read_text() for path in (state.work / task).rglob("*notes.txt")] == ["Round half up."]
    assert "No service runs" in said.err and "covey serve" in offline_covey("status").out
    with flocked(state.service / "lock"):
        assert offline_covey(*words).err == ""
    assert "Cannot attach" in offline_covey(*words, "--attach", tmp_path).err
    assert len(TaskStore(state).ids()) == 2


def test_code_refuses_a_project_that_its_agent_lacks_and_a_file_of_no_known_kind(
    offline_covey, settings_file, state, tmp_path
):
    settings_file('[projects.shop]\nurl = "https://git.test/shop"\n[agents.night]\nprojects = []')
    (program := tmp_path / "a.out").write_bytes(b"\x7fELF\0\0")

    assert "night has no project 'shop'" in offline_covey("code", "shop", "Fix it", "--agent", "night").err
    assert "cannot be attached" in offline_covey("code", "shop", "Fix it", "--attach", program).err
    assert TaskStore(state).ids() == []


def test_status_leads_with_the_heads_verdict_and_the_pull_request(offline_covey, state):
    task = TaskStore(state).open(week.week(state).id)
    (change,) = task.fold().changes.values()

    said = offline_covey("status", task.id).out

    assert task.fold().request.heading in said and change.request_url in said and "check failed" in said


def test_diff_prints_the_recorded_change_of_a_try_whose_checkout_is_gone(offline_covey, state):
    task = TaskStore(state).open(week.tries(state).id)

    diffs = [offline_covey("diff", task.id, "--try", number).out for number in (1, 2, 3)]

    assert [text.startswith("diff --git") for text in diffs] == [True, False, True] and diffs[0] != diffs[2]
    assert offline_covey("diff", task.id).out == diffs[2]
    assert "from 1 to 3" in offline_covey("diff", task.id, "--try", 4).err
