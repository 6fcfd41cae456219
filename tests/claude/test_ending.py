"""Each ending that the real binary can be brought to, and then those that it cannot."""

import asyncio
from dataclasses import replace

import pytest

from runner.base.stop import Stop
from runner.claude.ending import Ending, ending, exit_error
from runner.claude.stream import Progress
from runner.demo.scripted_api import bash, call, fail, hold, say
from runner.wall.spec import Exit
from tests.support.claude import conversation
from tests.support.sandboxes import eventually

SUCCESS = {"type": "result", "subtype": "success", "is_error": False, "result": "Report."}


def signalled(name):
    return [say("Working.") + bash(f"kill -{name} $PPID; sleep 30"), hold()]


async def test_success_counts_the_main_loops_turns_and_every_tool_call(bench, model):
    model.on("errand", bash("true"), say("Back."))
    errand = call("Agent", description="Go", prompt="errand")
    model.on("job", say("Working.") + bash("true") + errand, say("Report."))
    outcome = await bench.run()
    assert outcome.ending == Ending("done", "Report.")
    assert (outcome.progress.turns, outcome.progress.tool_calls) == (2, 3)


@pytest.mark.parametrize(
    ("steps", "status", "reason"),
    [
        ([say("Working.") + bash("true")], "turns_exhausted", "turn limit"),
        ([say("Working.") + bash("true"), fail(402, "No credit left")], "failed", "No credit left"),
        (signalled("INT"), "stopped", "interrupted"),
        (signalled("TERM"), "failed", "SIGTERM"),
        (signalled("KILL"), "failed", "SIGKILL"),
    ],
    ids=["turns", "api-error", "SIGINT", "SIGTERM", "SIGKILL"],
)
async def test_an_early_ending_has_its_status_its_reason_and_the_last_words(
    bench, model, steps, status, reason
):
    model.on("job", *steps)
    end = (await bench.run(conversation(max_turns=2))).ending
    assert (end.status, end.result) == (status, "Working.")
    assert reason in end.error


async def test_a_refusal_by_the_model_is_a_failure(bench, model):
    model.on("job", replace(say("No."), stop_reason="refusal"))
    assert (await bench.run()).ending.status == "failed"


async def test_claude_codes_own_budget_keeps_the_answer_that_crossed_it(bench, model):
    model.on("job", say("Report.").using(input_tokens=100_000))
    end = (await bench.plain("--max-budget-usd=0.01")).ending
    assert (end.status, end.result) == ("budget_exhausted", "Report.")


async def test_a_start_that_fails_gives_the_reason_from_stderr(bench):
    end = (await bench.plain("--session-id=nonsense")).ending
    assert end.status == "failed"
    assert "Invalid session ID" in end.error


async def test_a_run_that_the_host_stops_is_stopped(bench, model):
    model.on("job", hold())
    stop = Stop()
    running = asyncio.create_task(bench.run(stop=stop))
    await eventually(lambda: model.requests)
    stop.set()
    assert (await running).ending.status == "stopped"


@pytest.mark.parametrize(
    ("result", "exit", "status", "reason"),
    [
        (None, Exit(0), "failed", "gave no result"),
        (SUCCESS, Exit(3), "failed", "status 3"),
        ({**SUCCESS, "is_error": None}, Exit(0), "failed", "Report."),
        ({"type": "result", "subtype": "error_new", "errors": ["Odd."]}, Exit(0), "failed", "Odd."),
        (SUCCESS, Exit(137, "timeout"), "timeout", "time limit"),
        (None, Exit(137, "out_of_memory"), "failed", "memory limit"),
        (None, Exit(143, "disk_full"), "failed", "disk"),
    ],
)
def test_only_a_clean_result_and_a_clean_exit_are_done(result, exit, status, reason):
    progress = Progress()
    progress.observe(result or {})
    end = ending(progress, exit, "")
    assert end.status == status
    assert reason in end.error


def test_a_commands_exit_is_put_in_words():
    assert [exit_error(Exit(code)) for code in (0, 2, 139)] == [
        None,
        "The command exited with status 2.",
        "The command was ended by SIGSEGV (status 139).",
    ]
