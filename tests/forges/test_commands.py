"""What counts as a command, a figure, a demand or only talk."""

import pytest

from runner.forges.commands import Command, command_in, command_of, is_label
from runner.forges.cues import comment_cues
from runner.forges.interface import Comment

NOON = "2026-05-04T12:00:00Z"
NOON_SECONDS = 1777896000


@pytest.mark.parametrize(
    ("text", "command"),
    [
        *(
            (text, Command("stop"))
            for text in ("@covey stop", "@Covey, STOP!", "\ufeff\r\n@covey\u00a0stop \r\nWrong")
        ),
        *((text, Command("stop")) for text in ("@covey please stop", "@covey stop, please.")),
        ("@covey status?", Command("status")),
        ("@covey status\n@covey and rename it", Command("status", asks_for_work=True)),
        *(
            (f"@covey budget{figure}", Command("budget", 20))
            for figure in (
                " 20",
                " $20",
                " 20$",
                " $ 20",
                " 20 USD",
                ": 20.00",
                " to 20 dollars.",
                " 20\r\n\r\n",
            )
        ),
        ("@covey BUDGET 2,50", Command("budget", 2.5)),
        ("@covey budget 20\r\nAnd add a test", Command("budget", 20, asks_for_work=True)),
        *(
            (f"@covey budget {figure}", Command("budget"))
            for figure in (
                "",
                "0",
                "-5",
                "+5",
                "nan",
                "1e9",
                "1,000",
                "20€",
                "ten dollars",
                "٢٠",
                "5 or 6",
                "9" * 400,
            )
        ),
        *(
            (text, None)
            for text in ("@covey stop using floats", "@covey stopwatch", "@covey status codes are wrong")
        ),
        *(
            (text, None)
            for text in ("@covey budget rounding is off", "@covey budget.py is slow", "@coveys stop")
        ),
        ("Thanks.\n@covey stop", None),
    ],
)
def test_a_command_is_a_first_line_that_says_nothing_else(text, command):
    assert command_in(text, "@covey") == command


@pytest.mark.parametrize(
    ("label", "counts", "usd"),
    [
        ("Agent", True, None),
        *((label, True, 5) for label in ("agent:$5", "AGENT: $5.00", "agent::$5", "agent:5$")),
        ("agent:$lots", True, None),
        *((label, False, None) for label in ("agent:urgent", "agents")),
        ("other:$5", False, 5),
    ],
)
def test_a_label_may_carry_a_figure(label, counts, usd):
    command = command_of(label)
    assert (is_label(label, "agent"), command and command.usd) == (counts, usd)


@pytest.mark.parametrize(
    ("body", "more", "on_own_request", "after_a_question"),
    [
        ("Looks odd", {}, None, "answer"),
        ("@ann can you look on Monday?", {}, None, None),
        ("@ann, @covey: rename it", {}, "mention", "mention"),
        ("> @covey do it\n\nNo", {}, None, "answer"),
        ("Off by one", {"path": "a.py"}, "review", "answer"),
        ("Use @property here", {"path": "a.py"}, "review", "answer"),
        ("@ann is this right?", {"path": "a.py"}, None, None),
        ("Is this right, @ann?", {"path": "a.py"}, None, None),
        ("Off by one", {"path": "a.py", "resolved": True}, None, None),
        ("Needs a test", {"review": "changes_requested"}, "review", "answer"),
        ("Nice", {"review": "approved"}, None, None),
        ("Nice", {"review": "commented"}, None, "answer"),
    ],
)
def test_only_some_comments_are_demands(body, more, on_own_request, after_a_question):
    def kind(**scene):
        comment = Comment(id=1, author="ann", body=body, created_at=NOON, **more)
        return next((cue.kind for cue in comment_cues([comment], "@covey", **scene)), None)

    assert kind(takes_reviews=True, asked_at=None) == on_own_request
    assert kind(takes_reviews=False, asked_at=NOON_SECONDS + 0.5) == after_a_question
    assert kind(takes_reviews=False, asked_at=NOON_SECONDS + 1) in (None, "mention")
