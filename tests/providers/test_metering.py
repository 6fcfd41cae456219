import json
import os
import random

import pytest

from runner.providers.metering import EventBuffer, Meter
from runner.providers.prices import Usage
from tests.support.gateway import block, event, finish, start

SEEDS = range(300 if os.environ.get("COVEY_SOAK") else 5)
DECOY = event("content_block_delta", delta={"text": finish(0).decode() + "\u2028é"})
OPENING = start(cache_read_input_tokens=7, cache_creation_input_tokens=5) + event("ping") + block() + DECOY
WHOLE = OPENING + b": a comment\n\n" + finish(100)
USAGE = Usage(input=1000, output=100, cache_write_5m=5, cache_read=7)


def metered(stream, rng=None):
    meter, buffer, passed, at = Meter(), EventBuffer(), b"", 0
    while at < len(stream):
        size = rng.choice([1, 2, 3, 50, 500]) if rng else len(stream)
        events = buffer.feed(stream[at : at + size])
        meter.read_events(events)
        passed, at = passed + events, at + size
    assert passed + buffer.rest == stream
    return meter


def test_later_counts_replace_earlier_ones_and_blanks_do_not():
    opening = start(
        cache_creation_input_tokens=30, cache_creation={"ephemeral_1h_input_tokens": 20}, speed="fast"
    )
    closing = finish(
        9,
        input_tokens=0,
        cache_creation_input_tokens=None,
        cache_read_input_tokens=4,
        server_tool_use={"web_search_requests": 2},
    )
    assert metered(opening + closing).usage == Usage(1000, 9, 10, 20, 4, web_searches=2, fast=True)


@pytest.mark.parametrize("bad", [-1, "5", 1.5, True, 10**30, [1], {"a": 1}])
@pytest.mark.parametrize("key", ["input_tokens", "output_tokens", "cache_read_input_tokens"])
def test_a_garbled_count_makes_the_usage_unknown(key, bad):
    meter = Meter()
    meter.read_message(json.dumps({"usage": {"input_tokens": 1, "output_tokens": 1, key: bad}}).encode())
    assert meter.usage is None


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_the_reading_is_the_same_however_the_stream_is_cut_up(seed, line_end):
    meter = metered(WHOLE.replace(b"\n", line_end), random.Random(seed))
    assert (meter.usage, meter.complete, meter.ended) == (USAGE, True, True)


def test_a_stream_cut_at_any_byte_is_either_incomplete_or_right():
    meters = [metered(WHOLE[:end]) for end in range(len(WHOLE))]
    assert {meter.usage for meter in meters if meter.complete} == {USAGE}
    assert not any(meter.complete for meter in meters[: len(OPENING) + 20])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_stream_never_raises_and_never_reads_as_less(seed):
    rng = random.Random(seed)
    events = [part + b"\n\n" for part in WHOLE.split(b"\n\n")]
    values = [None, [], "x", -1, {}, {"usage": []}, {"type": []}, {"output_tokens": "1"}]
    for _ in range(200):
        damaged = list(events)
        at = rng.randrange(len(events))
        kind = rng.choice(["message_start", "message_delta", "content_block_start"])
        odd = event(
            kind, **{key: rng.choice(values) for key in ("message", "delta", "usage", "content_block")}
        )
        cut = rng.randrange(len(events[at]))
        damaged[at] = rng.choice([b"", odd, events[at][:cut], events[at][:cut] + rng.randbytes(20)])
        meter = metered(b"".join(damaged), rng)
        assert not meter.complete or meter.usage in (None, USAGE)
