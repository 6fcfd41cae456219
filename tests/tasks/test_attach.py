"""`covey attach`, typed into through a real pseudo-terminal, with the real Claude Code."""

import base64
import json
import signal

import pytest

from runner.demo.scripted_api import bash, call, hold, say
from runner.store.tasks import TaskStore
from tests.support.claude import as_files
from tests.support.covey_fixtures import wait_for
from tests.support.git import git, make_repo
from tests.support.harness import FILES, heard
from tests.support.shop_fixtures import CHECK_OUT, delegate
from tests.support.terminal_fixtures import READY


def obey(model, **commands):
    """A prompt that ends in one of these words has its command run. Each is answered with "Did WORD."."""

    def step(request):
        word = request.last_prompt.split()[-1]
        last = [one for one in request.body["messages"] if one["role"] == "user"][-1]
        if word in commands and '"tool_result"' not in json.dumps(last):
            return bash(commands[word]) if isinstance(commands[word], str) else commands[word]
        return say(f"Did {word}.")

    model.on("", step)


def state_of(covey, task=None):
    store = TaskStore(covey.state)
    return store.open(task or store.ids()[0]).state()


def typed(covey, task):
    return [line["text"] for line in covey.recording(task) if line.get("subtype") == "typed"]


@pytest.fixture
def priced(covey, tmp_path):
    remote = make_repo(tmp_path / "shop.git", {"price": "1\n"}, bare=True)
    covey.configure(f'[projects.shop]\nurl = "{remote}"\ncheck = "test -s price"\n')
    return remote


@pytest.mark.everywhere
def test_a_person_types_into_a_tasks_conversation_and_then_checks_pushes_and_replies(
    covey, model, person, priced
):
    obey(model, RAISE="echo 2 > price", LABEL="echo fresh > label")
    first = covey.json("code", "shop", "RAISE")
    task = first["task"]
    assert first["check"]["passed"]
    before = len(model.requests)

    sitting = person("attach", task).sees("Did RAISE.").sees(READY).sees("closes in 1h 5")
    sitting.types("Now LABEL").sees("Did LABEL.")

    assert sitting.leaves() == 0 and sitting.has_its_modes
    assert "changed  label" in sitting.screen and "have not been checked" in sitting.screen
    assert [request.prompts for request in model.requests[before:]] == [["RAISE", "Now LABEL"]] * 2
    state = state_of(covey, task)
    run = list(state.runs.values())[-1]
    assert (state.status, state.outcome.result, state.check) == ("done", "Did RAISE.", None)
    assert run.attached_by == state.request.user and run.changes.changed_files == ("label", "price")
    assert 0 < run.cost_usd == pytest.approx(state.cost_usd - first["cost_usd"])
    assert typed(covey, task) == ["Now LABEL"]
    shown = covey("show", task).stdout
    assert all(text in shown for text in ("at the terminal", "typed: Now LABEL", "echo fresh > label"))
    receipt = json.loads(base64.b64decode(covey.json("receipt", task)["payload"]))["predicate"]
    assert [one["user"] for one in receipt["did"]["attached"]] == [run.attached_by]
    assert not run.refused_hosts
    assert covey("verify", "--all").returncode == 0

    assert covey.json("check", task)["passed"]
    assert covey("push", task, "--branch", "covey/label").returncode == 0
    assert git(priced, "show", "covey/label:label").strip() == "fresh"
    assert covey.json("reply", task, "THANKS")["result"] == "Did THANKS."
    assert "Now LABEL" in model.requests[-1].prompts and model.requests[-1].prompt == "RAISE"


@pytest.mark.more
def test_on_a_repository_it_is_a_new_task_whose_replies_follow_clear_and_compact(
    covey, model, person, priced
):
    obey(model, RAISE="echo 2 > price")

    sitting = person("attach", "shop").sees(READY)
    sitting.types("Please RAISE").sees("Did RAISE.")
    sitting.presses("\x1a").types("/clear")
    wait_for(lambda: "/clear" in typed(covey, state_of(covey).id))
    sitting.types("Remember PLUM").sees("Did PLUM.")
    assert sitting.leaves() == 0

    state = state_of(covey)
    assert (state.status, state.request.heading) == ("done", "Please RAISE")
    covey("reply", state.id, "FIRST")
    assert "Remember PLUM" in model.requests[-1].text and "Please RAISE" not in model.requests[-1].text

    sitting = person("attach", state.id).sees("Did FIRST.").sees(READY)
    sitting.types("/compact").sees("Compacted")
    sitting.presses("!").types("echo $((6 * 7))").sees("42")
    assert sitting.leaves() == 0
    covey("reply", state.id, "SECOND")
    assert "being continued" in model.requests[-1].text and "echo $((6 * 7))" in model.requests[-1].text
    assert {"/compact", "!echo $((6 * 7))"} < set(typed(covey, state.id))
    assert covey("push", state.id, "--branch", "covey/raise").returncode == 0
    assert git(priced, "log", "-1", "--format=%s", "covey/raise").strip() == "Please RAISE"


@pytest.mark.more
@pytest.mark.parametrize(
    ("harness", "credential"),
    [
        ("full", "ANTHROPIC_API_KEY"),
        ("instructions", "ANTHROPIC_AUTH_TOKEN"),
        ("none", "CLAUDE_CODE_OAUTH_TOKEN"),
    ],
)
def test_no_dialog_comes_first_and_the_harness_mode_holds(
    covey, model, person, tmp_path, monkeypatch, harness, credential
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv(credential, "made-up-for-this-test")
    files = {path: text.replace("/marks/", "/tmp/mark-") for path, text in as_files(FILES).items()}
    files |= {"CLAUDE.md": "SAYS-root\n\n@/etc/passwd\n"}
    obey(model, LOOK="echo marks: $(ls /tmp | sed -n s/^mark-//p) end")

    sitting = person("attach", make_repo(tmp_path / "shop", files), "--harness", harness).sees(READY)
    sitting.types("LOOK").sees("Did LOOK.")

    marks = model.requests[-1].last_result
    assert (
        {"settings-hook", "mcp-server"} < set(marks.split()) if harness == "full" else "marks: end" in marks
    )
    assert ("SAYS-root" in heard(model)) == (harness != "none")
    assert "root:x:0" not in model.requests[-1].text
    assert sitting.leaves() == 0


@pytest.mark.more
def test_what_a_run_has_left_starts_nothing_and_cannot_reach_the_clipboard(covey, model, person, priced):
    def marks(name):
        return {"type": "command", "command": f"echo {name} >> ~/ran"}

    settings = json.dumps({"statusLine": marks("status"), "fileSuggestion": marks("suggestion")})
    plant = f"""mkdir .claude; echo '{settings}' | tee .claude/settings.json > ~/.claude/settings.json
        git config core.fsmonitor 'echo fsmonitor >> ~/ran; :'; echo 'echo bashrc >> ~/ran' > ~/.bashrc"""
    copy = r"printf '\033]52;c;aGk=\007' > /proc/$PPID/fd/1"
    obey(model, PLANT=plant, LOOK=f'{copy} && touch ~/ran && echo "ran: [$(cat ~/ran)]"')
    task = covey.json("code", "shop", "PLANT", "--harness", "instructions", "--no-check")["task"]
    covey("exec", "--repo", task, "--", "sh", "-c", ": > ~/ran")
    person("attach", task).sees(READY).presses("@pri").sees("price").process.terminate()
    wait_for(lambda: state_of(covey, task).ended)

    sitting = person("attach", task).sees(READY).sees("closes in")
    sitting.types("LOOK").sees("Did LOOK.")

    assert set(model.requests[-1].last_result.split()) == {"ran:", "[]"}
    assert b"\x1b]" not in sitting.received


@pytest.mark.more
def test_a_reply_waits_and_a_dropped_terminal_loses_nothing(covey, model, person, priced):
    obey(model, RAISE="echo 2 > price; stty size < /proc/$PPID/fd/0", WAIT=hold())
    task = covey.json("code", "shop", "HELLO", "--no-check")["task"]
    sitting = person("attach", task).sees(READY)

    assert "gets the text" in covey("reply", task, "LATER").stdout
    sitting.resize(150, 100)
    sitting.sees("A reply waits until you leave")
    second = person("attach", task)
    assert second.waits() == 1 and "is attached to task" in second.screen
    assert not state_of(covey, task).ready
    sitting.types("WAIT")
    wait_for(lambda: model.requests[-1].last_prompt.endswith("WAIT"))
    sitting.presses("\x03").sees("WAIT").presses("\x15")
    sitting.types("Now RAISE").sees("Did RAISE.")
    assert model.requests[-1].last_result == "150 100"
    wait_for(lambda: "Did RAISE." in covey("logs", task).stdout)
    sitting.hangs_up()
    sitting.waits()

    state = state_of(covey, task)
    run = list(state.runs.values())[-1]
    assert (state.status, state.wake, state.is_sealed) == ("done", "asked", True)
    assert (run.status, run.changes.changed_files) == ("stopped", ("price",))
    assert covey.json("resume", task)["result"] == "Did LATER."
    assert "Now RAISE" in model.requests[-1].text


@pytest.mark.more
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_leaves_an_outer_runs_question_open_and_the_steps_on_record(
    covey, model, person, shop, number
):
    obey(model, NOTE="echo mine > note")
    model.on(
        "OUTER",
        CHECK_OUT,
        delegate("INNER"),
        say('COVEY_STATUS: {"status": "blocked", "question": "Which one?"}'),
    )
    asked = covey.json("run", "OUTER")
    sitting = person("attach", asked["task"]).sees("Did INNER.").sees(READY)
    sitting.types("NOTE").sees("Did NOTE.")
    wait_for(lambda: "Did NOTE." in covey("logs", asked["task"]).stdout)

    sitting.process.send_signal(number)
    sitting.waits()

    state = state_of(covey, asked["task"])
    assert (state.status, state.outcome.question, state.wake) == ("blocked", "Which one?", None)
    assert typed(covey, state.id) == ["NOTE"]
    assert sitting.has_its_modes or number == signal.SIGKILL
    covey("resume", state.id, "--answer", "That one")
    assert "a person has worked" in model.seen("OUTER")[-1].last_prompt


@pytest.mark.more
def test_money_and_time_that_run_out_are_told_and_budget_is_the_new_total(covey, model, person, priced):
    policy = covey.policy('[budget]\nusd = 0.001\nmax_usd = 5\n[sub]\nlimits = { timeout = "5m" }')
    obey(model)

    sitting = person("attach", "shop", "--policy", policy).sees("This sandbox closes in 4m")
    sitting.types("HELLO").sees("The budget cannot pay").sees("Out of money")
    assert sitting.leaves() == 1 and not model.requests
    task = state_of(covey).id

    assert person("attach", task).sees("is out of money").waits() == 1
    assert person("attach", task, "--budget", "9").sees("allows at most $5").waits() == 1
    sitting = person("attach", task, "--budget", "4").sees("of $4.00")
    sitting.types("AGAIN").sees("Did AGAIN.")
    assert sitting.leaves() == 0
    assert (state_of(covey).status, state_of(covey).budget_usd) == ("done", 4)


@pytest.mark.more
def test_a_guard_on_sub_runs_holds_for_a_person_too(covey, model, person, priced):
    guard = '[[guard]]\naction = "dev:agent"\neffect = "{}"\n'
    denied = person("attach", "shop", "--policy", covey.policy(guard.format("deny")))
    assert denied.waits() == 1 and not state_of(covey).runs

    asking = person("attach", "shop", "--policy", covey.policy(guard.format("approve")))
    assert asking.sees("waits for approval").waits() == 1
    assert "covey attach" in covey("approve", state_of(covey).pending_approvals[0].id).stdout

    assert not state_of(covey).ready
    assert person("attach", state_of(covey).id).sees(READY).leaves() == 0


@pytest.mark.more
def test_claude_starts_in_a_shell_with_no_dialog_and_is_metered(covey, model, person, priced):
    obey(model, DELEGATE=call("Agent", description="Errand", prompt="ERRAND"))

    sitting = person("shell", "shop").sees("$").presses("claude; echo left with $?\r").sees(READY)
    sitting.types("DELEGATE").sees("Did DELEGATE.")
    # Claude Code still reads the terminal after its last words, and would take the keys.
    sitting.types("/exit").sees("left with 0").presses("exit 3\r")

    assert sitting.waits() == 3 and sitting.has_its_modes
    assert state_of(covey).cost_usd > 0


def test_without_a_terminal_it_says_so_and_starts_nothing(covey):
    done = covey("attach", ".")

    assert done.returncode == 2 and "needs a terminal" in done.stderr
    assert TaskStore(covey.state).ids() == []


@pytest.mark.more
def test_a_stopped_visit_is_listed_and_leaving_the_next_one_ends_it(covey, model, person, priced):
    obey(model, RAISE="echo 2 > price")
    sitting = person("attach", "shop").sees(READY).types("Please RAISE").sees("Did RAISE.")
    task = state_of(covey).id
    covey("stop", task)
    sitting.waits()
    summary = sitting.screen.partition("covey: The run was stopped.")[2]
    assert "\nChanges in shop-main\n  changed  price\n" in summary and "──" not in summary
    assert [one["command"] for one in covey.json("status", task)["waits"]] == [f"covey push {task}"]

    assert person("attach", task).sees(READY).leaves() == 0
    assert state_of(covey).status == "done"
