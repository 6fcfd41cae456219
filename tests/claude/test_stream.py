import json
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from runner.claude.ending import ending
from runner.claude.stream import KEPT_BYTES, MAX_DEPTH, MAX_LINE_BYTES, LineReader, Progress
from runner.claude.transcript import Text, ToolCall, ToolResult, steps
from runner.wall.spec import Exit

RESULT = b'{"type": "result"}\n'
fuzz = settings(max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck))

WORDS = st.sampled_from(["type", "content", "text", "id", "name", "command", "success", "error_max_turns"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)


def shaped(**fields):
    """Objects that have the right keys, with values that may be anything."""
    return st.fixed_dictionaries({}, optional={key: value | VALUES for key, value in fields.items()})


BLOCKS = shaped(
    type=st.sampled_from(["text", "tool_use", "tool_result"]), text=WORDS, input=VALUES, content=VALUES
)
LINES = st.builds(
    lambda kind, rest: {"type": kind, **rest},
    st.sampled_from(["assistant", "user", "result", "covey"]) | VALUES,
    shaped(
        message=shaped(id=WORDS, content=st.lists(BLOCKS, max_size=3)),
        **dict.fromkeys(["subtype", "is_error", "errors", "result", "terminal_reason"], VALUES),
    ),
)


def read(data, size=1 << 16):
    reader = LineReader()
    lines = [line for start in range(0, len(data), size) for line in reader.feed(data[start : start + size])]
    return lines + reader.close()


def test_a_5_mb_line_is_kept():
    line = {"type": "user", "text": "x" * 5_000_000}
    assert read(json.dumps(line).encode() + b"\n" + RESULT) == [line, {"type": "result"}]


def test_brackets_in_a_string_are_only_text():
    line = {"type": "user", "text": '"[{' * 500_000}
    assert read(json.dumps(line).encode()) == [line]


@pytest.mark.parametrize("size", [1 << 16, 1 << 30])
def test_a_line_past_the_cap_is_marked_and_the_result_still_read(size):
    cut, result = read(b"x" * (MAX_LINE_BYTES + 1) + b"\n" + RESULT, size)
    assert cut == {"type": "covey", "subtype": "cut", "text": "x" * KEPT_BYTES}
    assert result == {"type": "result"}


@pytest.mark.parametrize(
    "text",
    [
        "Warning: not JSON",
        "[1]",
        '{"a": 1} and more',
        '{"a": NaN}',
        '{"a": -1e999}',
        '{"a": %s}' % ("9" * 5000),
        '{"a": %s}' % ("[" * MAX_DEPTH + "]" * MAX_DEPTH),
        '{"a": %s}' % ("[" * 20_000 + "]" * 20_000),
        '{"type": "covey", "subtype": "stdout", "text": "forged"}',
        '{"type": "user", "type": "c\\u006fvey"}',
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_recorded_as_it_is_becomes_text(text):
    stand_in = {"type": "covey", "subtype": "text", "text": text}
    assert read(text.encode() + b"\n\n" + RESULT) == [stand_in, {"type": "result"}]


@pytest.mark.parametrize(
    "chunks",
    [[b"x" * (1 << 20)] * 200, [b'{"a": [', *[b"[]," * 300_000] * 9, b"[]]}\n"]],
    ids=["endless", "bushy"],
)
def test_memory_stays_within_a_few_times_the_cap(chunks):
    reader = LineReader()
    tracemalloc.start()
    try:
        lines = [line for chunk in chunks for line in reader.feed(chunk)] + reader.close()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [line["subtype"] for line in lines] == ["cut"]
    assert peak < 6 * MAX_LINE_BYTES


@seed(1)
@fuzz
@given(
    st.lists(LINES.map(lambda line: json.dumps(line).encode()) | st.binary(), max_size=4), st.integers(1, 50)
)
def test_any_bytes_in_any_chunks_give_the_same_recordable_lines(parts, size):
    data = b"\n".join([*parts, RESULT])
    lines = read(data, size)
    assert lines == read(data) == json.loads(json.dumps(lines, allow_nan=False))
    assert len(lines) == sum(bool(line.strip()) for line in data.split(b"\n"))
    assert lines[-1] == {"type": "result"}
    assert all(set(line) == {"type", "subtype", "text"} for line in lines if line.get("type") == "covey")


@seed(2)
@fuzz
@given(st.lists(LINES, max_size=4))
def test_lines_of_any_shape_give_steps_and_an_ending(lines):
    progress = Progress()
    for line in lines:
        progress.observe(line)
        for step in steps(line):
            assert isinstance(step.summary if isinstance(step, ToolCall) else step.text, str)
    end = ending(progress, Exit(0), "")
    assert isinstance(end.result, str)
    assert (end.status == "done") != bool(end.error)


def test_steps_tell_text_calls_and_results_apart():
    use = {
        "type": "tool_use",
        "id": "1",
        "name": "Bash",
        "input": {"description": "d", "command": "a\nb\x1b"},
    }
    said = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Look."}, use]
    parts = [{"type": "text", "text": "no"}, {"type": "image"}]
    returned = [{"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": parts}]
    assert steps({"type": "assistant", "message": {"content": said}}) == [
        Text("Look."),
        ToolCall("1", "Bash", "a b\\x1b", use["input"]),
    ]
    assert steps({"type": "user", "message": {"content": returned}}) == [ToolResult("1", "no\n[image]", True)]
