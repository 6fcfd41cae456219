import itertools
from types import SimpleNamespace

import pytest

from runner.timeline import words
from runner.timeline.build import build_timeline
from runner.timeline.diffs.parse import parse_diff
from runner.timeline.excerpt import SCREEN, Window, both_ends
from runner.timeline.export import write_timeline
from tests.support import stored_events, timelines


def outline(block):
    return [outline(item) if item.kind == "block" else getattr(item, "text", "GAP") for item in block.items]


def test_a_sub_run_is_one_block_at_its_place_in_the_outer_run(state):
    timeline = build_timeline(timelines.night(state).record, SCREEN)
    (outer,) = timeline.top
    assert [item.kind for item in outer.items] == ["text", "call", "block", "text"]
    sub = outer.items[2]
    assert (sub.checkout, sub.tool_calls, sub.turns, sub.run.cost_usd) == ("shop-main", 1, 2, 0.25)
    assert [(step.text, step.result, step.failed) for step in sub.items] == [
        ("make test", "1 failed: test_total", True)
    ]
    assert [(one.host, one.count) for one in sub.refused] == [("tracker.example.net", 3)]


def test_parallel_sub_runs_stay_apart_and_a_silent_one_keeps_its_place(state):
    with timelines.running(state) as task:
        outer = task.run()
        _silent, first, second = outer.sub("silent"), outer.sub("a"), outer.sub("b")
        for run, text in ((second, "b1"), (first, "a1"), (outer, "meanwhile"), (second, "b2"), (first, "a2")):
            run.say(text)
        (block,) = build_timeline(task.record, SCREEN).top
    assert outline(block) == [[], ["a1", "a2"], ["b1", "b2"], "meanwhile"]


def test_a_killed_run_is_neither_green_nor_running_whatever_it_printed(state, tmp_path):
    with timelines.running(state) as task:
        sub = task.run().sub("Mend it")
        sub.call("Bash", command="sleep 100")
        sub.line({"type": "result", "subtype": "success", "is_error": False, "result": "All done."})
    block = build_timeline(task.record, SCREEN).blocks[sub.id]
    assert (block.run.status, block.report, block.tool_calls) == ("lost", "", 1)
    write_timeline(task.record, tmp_path / "t.html")
    body = (tmp_path / "t.html").read_text().partition("<body")[2]
    assert "pill bad" in body and not any(look in body for look in ("good", "pill live", "under way"))


@pytest.mark.parametrize("status", ["failed", "lost", "stopped", "timeout", "turns_exhausted", "a new one"])
def test_no_failure_has_a_friendly_colour(status):
    assert words.tone(status) == "bad"


def test_odd_lines_from_a_container_do_not_break_the_timeline(state, tmp_path):
    contents = [None, 1, "x", [None], [{"type": "tool_use", "id": [], "name": {}, "input": 1}]]
    contents += [[{"type": "tool_result", "tool_use_id": {}, "content": [1]}], [{"type": "text", "text": 1}]]
    with timelines.running(state) as task:
        outer = task.run()
        for kind in ("assistant", "user", "covey", "result", "system", [], None):
            for content in contents:
                outer.line(
                    {"type": kind, "subtype": content, "text": content, "message": {"content": content}}
                )
                outer.line({"type": kind, "message": content, "parent_tool_use_id": content})
        with task.record.recording_path.open("a") as file:
            file.write('{"torn\n{"no": "label"}\n')
        outer.say("Still readable.")
    write_timeline(task.record, tmp_path / "t.html")
    assert "Still readable." in (tmp_path / "t.html").read_text()


@pytest.mark.parametrize("window", [Window(5, 10**6), Window(10**6, 700)])
def test_an_excerpt_loses_no_line_without_saying_so(state, window):
    with timelines.running(state) as task:
        outer = task.run()
        assert both_ends(task.record.recording_path, window).head == []
        for count in range(1, 30):
            outer.line({"n": count, "padding": "x" * 100})
            excerpt = both_ends(task.record.recording_path, window)
            numbers = [placed.line["n"] for placed in excerpt.head + excerpt.tail]
            assert numbers == sorted(set(numbers)) and numbers[-1] == count and len(numbers) <= 12
            assert (excerpt.gap is None) == (len(numbers) == count)


def test_a_long_recording_keeps_every_block_and_the_ending(state, monkeypatch):
    monkeypatch.setattr(stored_events, "time", SimpleNamespace(time=itertools.count().__next__))
    with timelines.running(state) as task:
        outer = task.run()
        outer.say("first")
        subs = []
        for name in "abc":
            subs.append(outer.sub(name))
            for number in range(50):
                subs[-1].say(f"{name}{number}")
            subs[-1].end(result=f"report {name}")
        outer.say("last")
        (block,) = build_timeline(task.record, Window(3, 10**6)).top
    assert outline(block) == ["first", ["a0", "a1", "GAP"], "GAP", ["GAP"], ["GAP", "c48", "c49"], "last"]
    assert [item.report for item in block.items if item.kind == "block"] == [
        "report a",
        "report b",
        "report c",
    ]


def test_bars_span_the_task_and_stay_inside_the_chart(state, monkeypatch):
    monkeypatch.setattr(stored_events, "time", SimpleNamespace(time=itertools.count().__next__))
    bars = build_timeline(timelines.night(state).record, None).bars
    assert (bars[0].start, bars[0].width) == (0, 100)
    assert bars[1].width > 0 and bars[1].start + bars[1].width <= 100.01


def test_a_files_content_cannot_pass_for_a_header_in_a_diff():
    diff = timelines.DIFF.replace("cart.py", "a b/c.py") + "+x\rdiff --git a/y b/y\n--- gone\n+++ new\n"
    (file,) = parse_diff(diff).files
    assert (file.path, file.added, file.removed) == ("a b/c.py", 3, 2)
