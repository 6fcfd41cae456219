"""What is wrong with the service itself, in each form of the report."""

from unittest.mock import Mock

from aiohttp.test_utils import TestClient, TestServer

from runner.base.errors import RefusedError
from runner.base.locks import flocked
from runner.base.threads import in_thread
from runner.config.load import load_settings
from runner.service.loop import Loop
from runner.service.server import whole_site
from runner.service.triggers.schedule import Schedule
from tests.support.site_fixtures import ADMIN

HOLD, TROUBLE = "The engine does not answer.", "The token was refused."


async def test_a_hold_without_a_task_and_a_triggers_trouble_are_reported_while_they_last(
    state, offline_covey, monkeypatch
):
    backend, troubles = Mock(**{"reap_orphans.side_effect": RefusedError(HOLD)}), {"shop": TROUBLE}
    monkeypatch.setattr(Schedule, "troubles", property(lambda _: dict(troubles)))
    loop = Loop(load_settings(), backend)

    async def report(*flags):
        return await in_thread(offline_covey, "report", *flags)

    with flocked(state.service / "lock"):
        await loop.round()
        printed, stored = (await report()).out, (await report("--json")).json
        async with TestClient(TestServer(whole_site(loop, loop.settings.service, "token"))) as client:
            page = await (await client.get("/", headers=ADMIN)).text()
            served = await (await client.get("/api/report", headers=ADMIN)).json()
    for text in (printed, page):
        assert HOLD in text and TROUBLE in text and "Nothing waits" not in text
    for data in (stored, served):
        assert (data["holds"], data["troubles"], data["waiting"]) == ([HOLD], troubles, [])

    assert "Nothing waits for you." in (await report()).out  # The service has ended.
    backend.reap_orphans.side_effect = None
    troubles.clear()
    with flocked(state.service / "lock"):
        await loop.round()
        await loop.round()
        assert "Nothing waits for you." in (await report()).out
