"""What is booked beside the provider's own bill, when one request in ten meets a trouble."""

from contextlib import suppress
from itertools import cycle

import pytest
from aiohttp import ClientError

from runner.demo.script import say
from runner.wall.model import patience
from tests.support.gateway import ask, gateway
from tests.support.weather import TROUBLES, Provider

SYSTEM = [{"type": "text", "text": "word " * 12_000, "cache_control": {"type": "ephemeral"}}]


@pytest.mark.more
async def test_the_total_is_never_below_the_bill_and_within_a_twentieth_of_it(tmp_path, model, monkeypatch):
    monkeypatch.setattr(patience, "FIRST_PAUSE", 0)
    model.on("WORK", say("Going on"))
    troubles = cycle([one for kind in TROUBLES for one in (*[None] * 9, kind)])
    with Provider(model, lambda *_: next(troubles)) as provider:
        provider.retry_after = 0
        async with gateway(tmp_path, waits=True, base_url=provider.url) as rig:
            for number in range(7 * 36):  # So that each trouble meets each of the seven turns once.
                # Each request is of another conversation than the one before, as with subagents.
                turns = [{"role": role, "content": "WORK"} for role in ["user", "assistant"] * 7]
                body = ask(stream=True, system=SYSTEM, messages=turns[: 1 + 2 * (number % 7)])
                for _ in range(2):
                    with suppress(ClientError):
                        await rig.post(body, headers={"x-claude-code-agent-id": str(number)})
                        break

    assert min(provider.met[kind] for kind in TROUBLES) >= 6
    assert provider.bill <= rig.budget.spent() <= 1.05 * provider.bill
