"""What is booked beside tokens, and that it reaches the disk."""

import os

import pytest

from runner.policy.tables import Models
from tests.support.gateway import ask, gateway, until


async def test_a_request_that_may_run_code_is_booked_an_hour_of_the_container(tmp_path):
    async with gateway(tmp_path, usd=10, models=Models(provider_tools=("code_execution",))) as rig:
        await rig.post(ask())
        await rig.post(ask(tools=[{"type": "code_execution_20250825", "name": "code_execution"}]))
        await until(lambda: len(rig.events("spend_settled")) == 2)

    plain, with_code = (event["usd"] for event in rig.events("spend_settled"))
    assert with_code - plain == pytest.approx(0.05)


async def test_what_was_spent_is_synced_while_the_run_goes_on(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.pread(fd, 1 << 20, 0)))

    async with gateway(tmp_path) as rig:
        await rig.post()
        await until(lambda: synced and b"spend_settled" in synced[-1])

    assert b"spend_reserved" in synced[0]
