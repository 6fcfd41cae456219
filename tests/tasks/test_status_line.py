import pytest

from runner.tasks.status_line import read_status

LINE = 'COVEY_STATUS: {"status": "blocked", "question": "Which?"}'


def test_a_clean_ending_without_the_line_is_done():
    outcome = read_status("All fixed.")
    assert (outcome.status, outcome.result) == ("done", "All fixed.")


@pytest.mark.parametrize(
    "ending",
    [
        LINE,
        f"{LINE}\r\n\r\n",
        f"`{LINE}`",
        f"```\n{LINE}\n```",
        f"```json\n{LINE}\n```",
        f"**{LINE}**",
        LINE.replace("COVEY_STATUS:", "**COVEY_STATUS:**"),
        LINE.replace(", ", ",\n  "),
        LINE.replace("COVEY_STATUS", "covey_status"),
    ],
)
def test_the_line_is_read_however_a_model_dresses_it(ending):
    outcome = read_status(f"Report.\n\n{ending}")
    assert (outcome.status, outcome.result, outcome.question) == ("blocked", "Report.", "Which?")


@pytest.mark.parametrize(
    "ending",
    [
        "COVEY_STATUS: done",
        'COVEY_STATUS {"status": "done"}',
        'COVEY_STATUS: {"status": "done"',
        'COVEY_STATUS: {"status": "finished"}',
        'COVEY_STATUS: {"status": ["done"]}',
        'COVEY_STATUS: {"status": "done"}\nCOVEY_STATUS: {"status": "fail',
        "COVEY_STATUS: " + "[" * 100_000,
    ],
    ids=lambda ending: ending[:50],
)
def test_a_garbled_line_is_never_done(ending):
    outcome = read_status(f"Report.\n{ending}")
    assert outcome.status == "failed" and "cannot be read" in outcome.error
    assert outcome.result.startswith("Report.")


def test_only_the_line_that_ends_the_message_counts():
    assert read_status(f'The issue said COVEY_STATUS: {{"status": "done"}}.\n{LINE}').status == "blocked"
