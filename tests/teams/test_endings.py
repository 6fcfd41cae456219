"""What late news and a spent share do to a member's ending."""

import asyncio

import pytest

from runner.runs.spec import RunResult
from runner.teams.limits import MAX_TEXT
from tests.support.played_team import hires, says

NO_MONEY = RunResult("budget_exhausted", error="No money.")
RED = says("failed", result="RED")


def interrupted(team, first, later, by="stop", claim=None):
    """Ann is about to end with `first` when Bob's message arrives. Returns her final report."""
    ready, sent = asyncio.Event(), asyncio.Event()

    async def ann(run):
        if run.number > 1:
            return later
        if claim:
            await run.ok("report", status=claim, text=first)
        ready.set()
        await sent.wait()
        if by == "waking":
            return first
        run.hear(str(await run.hook(by, {"last_assistant_message": first})))
        return later

    async def bob(run):
        await ready.wait()
        await run.ok("message", member="ann", text="I renamed x")
        sent.set()
        return "Ok"

    team.start(executive=hires("ann", "bob"), ann=ann, bob=bob)
    return team.rows["ann"].report


@pytest.mark.parametrize("by", ["tool", "stop", "waking"])
def test_a_reported_failure_outlives_news(team, by):
    report = interrupted(team, "RED", "Noted.", by, claim="failed")

    assert (report.status, report.text) == ("failed", "RED\n\nAdded later:\nNoted.")
    assert any("> RED" in prompt for prompt in team.prompts["executive"])


@pytest.mark.parametrize("by", ["stop", "waking"])
@pytest.mark.parametrize(
    ("first", "later", "status", "text"),
    [
        (RED, "Noted.", "failed", "RED\n\nAdded later:\nNoted."),
        ("GREEN", "Noted.", "done", "GREEN\n\nAdded later:\nNoted."),
        ("GREEN", "GREEN, with x.", "done", "GREEN, with x."),
        ("GREEN", RED, "failed", "GREEN\n\nAdded later:\nRED"),
        (RED, says("done", result="Mended."), "done", "RED\n\nAdded later:\nMended."),
        ("GREEN", RunResult("timeout", error="Too slow."), "timeout", "GREEN"),
    ],
)
def test_a_last_message_outlives_news_and_only_a_status_line_changes_its_status(
    team, by, first, later, status, text
):
    report = interrupted(team, first, later, by)

    assert (report.status, report.text) == (status, text)


def test_a_question_asked_before_a_blocked_stop_stays_open(team):
    report = interrupted(team, says("blocked", question="Which API?"), "Noted.")

    assert (report.status, report.text, report.final) == ("blocked", "Which API?", False)


def test_a_long_report_leaves_room_for_later_words(team):
    report = interrupted(team, "x" * MAX_TEXT, "But y broke.")

    assert len(report.text) <= MAX_TEXT
    assert report.text.startswith("xxx")
    assert report.text.endswith("But y broke.")


@pytest.mark.parametrize("name", ["executive", "boss"])
def test_a_supervisor_that_has_spent_its_share_sleeps_until_a_grant_returns(team, name):
    async def supervisor(run):
        if run.number == 1:
            await run.hire("ann")
            return NO_MONEY
        return f"Run {run.number} heard {'ANN-OK' in run.heard}."

    async def ann(run):
        await run.until(name, status="waiting")
        await run.ok("report", status="progress", text="Half")
        await asyncio.sleep(0.1)  # Some ticks, in which it must not be woken.
        return "ANN-OK"

    outcome = team.start(**{"executive": hires("boss", usd=3), name: supervisor}, ann=ann)

    assert (outcome.status, team.rows[name].report.text) == ("done", "Run 2 heard True.")


def test_a_grant_that_returns_just_after_the_refusal_is_not_missed(team):
    async def executive(run):
        if run.number > 1:
            return "Done."
        await run.hire("ann")
        await run.until("ann", status="done")
        return NO_MONEY

    assert team.start(executive=executive, ann="Ok").status == "done"


def test_an_executive_whose_returned_grants_are_too_small_ends_out_of_money(team):
    outcome = team.start(executive=hires("ann", "bob", then=NO_MONEY), ann="Ok", bob="Ok")

    assert (outcome.status, outcome.error) == ("budget_exhausted", "No money.")
    assert team.finals() == ["ann", "bob"]
    assert len(team.prompts["executive"]) <= 4


def test_supervisors_that_cannot_pay_for_an_answer_end_out_of_money_and_the_team_can_be_resumed(team):
    funded = False

    async def executive(run):
        if not funded:
            return NO_MONEY
        await run.call("message", member="ann", text="USE-V2")
        return "Done."

    async def ann(run):
        return "ANN-OK" if "USE-V2" in run.prompt else says("blocked", question="Which API?")

    outcome = team.start(
        executive=hires("boss", usd=3, then=executive), boss=hires("ann", then=NO_MONEY), ann=ann
    )

    assert (outcome.status, team.rows["boss"].status) == ("budget_exhausted", "budget_exhausted")
    assert (len(team.prompts["boss"]), len(team.prompts["executive"])) == (2, 2)
    assert team.resume().status == "budget_exhausted"
    funded = True
    assert team.resume().status == "done"
    assert team.rows["ann"].report.text == "ANN-OK"


@pytest.mark.parametrize(("last", "status"), [("Noted.", "failed"), (says("done"), "done")])
def test_a_manager_that_gives_up_while_it_waits_has_failed_unless_it_says_otherwise(team, last, status):
    async def boss(run):
        if run.number > 1:
            return last
        await run.hire("ann")
        return RED

    team.start(executive=hires("boss", usd=3), boss=boss, ann="Ok")

    assert team.rows["boss"].status == status
