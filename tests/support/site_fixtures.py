"""The whole site in this process. Its queue stands still, so that a test's tasks stay as they are."""

from contextlib import asynccontextmanager
from unittest.mock import Mock

import pytest
from aiohttp import DummyCookieJar
from aiohttp.test_utils import TestClient, TestServer
from loguru import logger

from runner.base.background import alongside
from runner.config.load import load_settings
from runner.service.loop import Loop
from runner.service.server import whole_site
from runner.service.triggers.voice.rounds import Voice

ADMIN = {"Authorization": "Bearer token"}


@asynccontextmanager
async def serving():
    loop = Loop(load_settings(), Mock())
    site = whole_site(loop, loop.settings.service, "token")
    voice = Voice(lambda: loop.settings, loop.index)
    async with (
        TestClient(TestServer(site), cookie_jar=DummyCookieJar()) as client,
        alongside(loop.triggers.run(), voice.run()),
    ):
        yield client


@pytest.fixture
def service_log():
    lines = []
    logger.enable("runner")
    sink = logger.add(lambda line: lines.append(line.record["message"]))
    yield lines
    logger.remove(sink)
    logger.disable("runner")
