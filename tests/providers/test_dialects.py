"""What a cloud gets through the gateway, beside what the real Claude Code sends it in that cloud's mode."""

import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from runner.claude.launch import alias_env
from runner.config.provider import ProviderSettings
from runner.config.reserved import WAYS_OUT
from runner.config.settings import Settings
from runner.providers.call import MESSAGES, Envelope
from runner.providers.choice import provider_of
from runner.providers.dialect import aliases_at, default_tier, in_dialect
from runner.providers.vertex import Vertex
from tests.support.claude import Bench
from tests.support.gateway import upstream

pytestmark = pytest.mark.more

STAND_IN = WAYS_OUT["ANTHROPIC_BASE_URL"]
MODES = {
    "bedrock": {
        "CLAUDE_CODE_USE_MANTLE": "1",
        "CLAUDE_CODE_SKIP_MANTLE_AUTH": "1",
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": STAND_IN,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    },
    "vertex": {
        "CLAUDE_CODE_USE_VERTEX": "1",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
        "ANTHROPIC_VERTEX_BASE_URL": f"{STAND_IN}/v1",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_VERTEX_PROJECT_ID": "p",
    },
    "foundry": {
        "CLAUDE_CODE_USE_FOUNDRY": "1",
        "ANTHROPIC_FOUNDRY_API_KEY": "made-up",
        "ANTHROPIC_FOUNDRY_BASE_URL": STAND_IN,
    },
}


async def refuse(_):
    """Not with 403, which Claude Code retries for minutes on Bedrock."""
    return web.json_response({"error": {"message": "Seen"}}, status=400)


def essentials(path, headers, body):
    """The prompt and the metadata hold times and ids."""
    rest = {
        name: value for name, value in body.items() if name not in ("messages", "system", "tools", "metadata")
    }
    return path.partition("?")[0], set(headers["anthropic-beta"].split(",")), rest


@pytest.mark.parametrize("flags", [(), ("--model=haiku",)], ids=["default", "haiku"])
@pytest.mark.parametrize("kind", MODES)
async def test_a_cloud_gets_what_claude_code_would_send_it(engine, tmp_path, monkeypatch, kind, flags):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up")
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_API_KEY", "made-up")
    monkeypatch.setattr(Vertex, "_token", lambda _: "made-up")
    stated = ProviderSettings(kind=kind, url=STAND_IN, region="global", project="p")
    async with upstream(refuse) as (url, seen):
        bench = Bench(engine, SimpleNamespace(url=url), tmp_path)
        await bench.plain(*flags, env=MODES[kind])
        own = seen[0]
        seen.clear()
        await bench.plain(*flags, env=alias_env(aliases_at(stated), default_tier(stated)))

    fields = {name: json.dumps(value).encode() for name, value in seen[0].body.items()}
    call = in_dialect(kind, Envelope.of(seen[0].headers, {}), fields)
    ours = await provider_of(Settings(provider=stated)).request(MESSAGES, *call)
    assert essentials(ours.url.path, ours.headers, json.loads(ours.body)) == essentials(
        own.path, own.headers, own.body
    )
