import json
import subprocess
import sys
from pathlib import Path

import pytest

from runner.base.text import printable
from tests.support import timelines

pytestmark = pytest.mark.slow


def covey(*args, status=0):
    done = subprocess.run([Path(sys.executable).with_name("covey"), *args], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def test_show_folds_a_sub_run_to_its_header_and_report_and_lists_every_decision(state):
    task = timelines.night(state)
    folded, unfolded = covey("show", task.id), covey("show", task.id[-6:], "--unfold")
    for part in (
        "Sub-run shop-main: done · 1 tool call · 2 turns",
        "Assignment: Mend the sum",
        "The slice dropped the first price.",
        timelines.DIGEST,
        "allowed  docs.example.com:443",
        "refused  tracker.example.net:443 (3 times)",
        "allow    dev:agent shop  Allowed. Rule: guard 1",
        "approved by reviewer-on-call",
        "$0.75 of $10.00",
    ):
        assert part in folded
    for part in ("make test", "1 failed: test_total", "+    return sum(prices)"):
        assert part in unfolded and part not in folded


def test_show_gives_the_same_as_json(state):
    task = timelines.night(state)
    shown = json.loads(covey("show", task.id, "--json"))
    assert (shown["task"], shown["status"], shown["error"], shown["cost_usd"]) == (
        task.id,
        "done",
        None,
        0.75,
    )
    assert (shown["result"], shown["turns"], shown["policy_digest"]) == (
        "The total is fixed.",
        2,
        timelines.DIGEST,
    )
    assert [(run["kind"], run["changed_files"]) for run in shown["runs"]] == [
        ("outer", []),
        ("sub", ["cart.py"]),
    ]
    assert [one["allowed"] for one in shown["egress"]] == [True, False, False]
    assert shown["refused_hosts"] == {"tracker.example.net:443": 3}
    assert (shown["guards"][0]["rule"], shown["approvals"][0]["decided_by"]) == (
        "guard 1",
        "reviewer-on-call",
    )


def test_nothing_that_a_run_wrote_acts_on_the_terminal(state):
    shown = covey("show", timelines.hostile(state).id, "--unfold")
    assert shown == printable(shown) and r"\x1b[2J\x1b]0;title\x07\u202e\udcff\x9b" in shown


def test_a_run_cannot_print_one_of_the_hosts_lines(state):
    forged = "x\n└\n\nGuards\n"
    with timelines.running(state, forged) as task:
        sub = task.run().sub(forged)
        sub.say(forged)
        sub.call(forged, forged, command=forged)
        sub.end("failed", forged, forged, changed=[forged], diff=forged)
        task.end("failed", forged, error=forged)
    assert "Guards" not in covey("show", task.id, "--unfold").splitlines()


def test_the_file_stands_alone_and_names_no_path_of_the_host(state, tmp_path):
    covey("timeline", timelines.night(state).id, "--html", tmp_path / "t.html")
    page = (tmp_path / "t.html").read_text()
    assert "default-src 'none'" in page and "1 failed: test_total" in page
    assert not any(part in page for part in ("<script", "<form", 'href="/', 'href="http', "/host/only"))


def test_an_unknown_task_and_an_unwritable_file_get_one_line(state, tmp_path):
    assert "There is no task" in covey("show", "nothing", status=2)
    error = covey("timeline", timelines.ended(state).id, "--html", tmp_path / "no" / "t.html", status=2)
    assert error.startswith("covey: Cannot write the timeline") and error.count("\n") == 1


def test_a_teams_chart_is_in_the_terminal_the_json_and_the_file(state, tmp_path):
    task = timelines.team(state)
    shown = covey("show", task.id)
    assert "\n  └─ backend (manager): lost · health lost · $0.40 · grant $4.00\n     └─ <img" in shown
    assert "Outer run backend: lost" in shown and shown == printable(shown)
    members = json.loads(covey("show", task.id, "--json"))["members"]
    assert [(member["role"], member["cost_usd"]) for member in members] == [
        ("executive", 1),
        ("manager", 0.4),
        ("staff", 0.1),
    ]
    covey("timeline", task.id, "--html", tmp_path / "t.html")
    chart = (tmp_path / "t.html").read_text().partition('id="team"')[2].partition("</section>")[0]
    assert chart.count('class="branch"') == 2 and "grant $4.00" in chart and "<img" not in chart
