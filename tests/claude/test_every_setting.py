"""Each settings key, hook event and key of an agent that the pinned Claude Code has, one by one.

With each, the work is done and in the checkout, or the run is not `done`, or the user is told.
"""

import asyncio
import json

import pytest

from runner.claude.notices import Notices
from runner.demo.scripted_api import bash, call, say
from tests.support.claude import Bench
from tests.support.harness import prompt_file

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]

AGENT = ".claude/agents/helper.md"
FRONT_MATTER = {
    "tools": ["Bash"],
    "disallowedTools": ["Write"],
    "model": ["haiku", "inherit", "no-such-model"],
    "permissionMode": ["default", "plan", "dontAsk", "acceptEdits", "auto"],
    "maxTurns": [1],
    "skills": [["missing"]],
    "mcpServers": [["missing"]],
    "hooks": [{"Stop": [{"hooks": [{"type": "command", "command": "missing"}]}]}],
    "memory": ["user", "project", "local"],
    "background": [True],
    "isolation": ["worktree", "remote"],
    "effort": ["max"],
    "color": ["red"],
    "initialPrompt": ["/context", "/clear"],
    "omitClaudeMd": [True],
}


@pytest.fixture
async def schema(bench, model):
    """The settings' JSON Schema, which one of Claude Code's own skills carries."""
    bench.commit({"a": ""})
    model.on("job", call("Skill", skill="update-config"), say("Read."))
    await bench.run()
    text = model.requests[-1].text
    return json.JSONDecoder().raw_decode(text[text.index('{\n  "$schema"') :])[0]["properties"]


def samples(schema):
    """A few values of that shape. For an object, those of each of its keys."""
    if options := schema.get("anyOf"):
        return samples(options[0])
    if "enum" in schema or "const" in schema:
        return schema.get("enum") or [schema["const"]]
    match schema.get("type"):
        case "boolean":
            return [True, False]
        case "integer" | "number":
            return [max(schema.get("minimum", 1), 1)]
        case "array":
            return [[], samples(schema.get("items", {}))[:1]]
        case "object":
            keys = schema.get("properties", {})
            needed = {key: samples(keys[key])[0] for key in schema.get("required", ())}
            return [needed, *({**needed, key: samples(inner)[0]} for key, inner in keys.items())]
    return ["x"]


async def silent_losses(engine, model, folder, cases):
    model.on("errand", bash("touch by-helper"), say("Helped."))
    delegate = call("Agent", subagent_type="helper", description="Help", prompt="errand")
    model.on("job", bash("touch by-main") + delegate, say("Finished."))
    two_at_a_time = asyncio.Semaphore(2)

    async def is_silent_loss(number, files):
        async with two_at_a_time:
            bench = Bench(engine, model, folder / str(number))
            bench.commit({AGENT: prompt_file("helper", "Help."), **files})
            outcome, notices = await bench.run(), Notices()
        for line in outcome.lines:
            notices.observe(line)
        worked = all((bench.repo / name).exists() for name in ("by-main", "by-helper"))
        return not (worked or outcome.ending.status != "done" or notices.all(outcome.stderr))

    lost = await asyncio.gather(*(is_silent_loss(number, files) for number, files in enumerate(cases)))
    print(f"{len(cases)} cases")
    return [files for files, is_lost in zip(cases, lost, strict=True) if is_lost]


async def test_each_settings_key(engine, model, tmp_path, schema):
    cases = [{".claude/settings.json": {key: value}} for key in schema for value in samples(schema[key])]

    assert len(schema) > 150 and await silent_losses(engine, model, tmp_path, cases) == []


async def test_each_hook_event(engine, model, tmp_path, schema):
    cases = [
        {".claude/settings.json": {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}}
        for event in schema["hooks"]["propertyNames"]["enum"]
        for command in ("missing", "echo No. >&2; exit 2", """echo '{"continue": false}'""")
    ]

    assert len(cases) > 100 and await silent_losses(engine, model, tmp_path, cases) == []


async def test_each_key_of_an_agent_as_a_subagent_and_as_the_main_one(engine, model, tmp_path):
    cases = [
        {AGENT: prompt_file("helper", "Help.", **{key: value}), ".claude/settings.json": settings}
        for key, values in FRONT_MATTER.items()
        for value in values
        for settings in ({}, {"agent": "helper"})
    ]

    assert await silent_losses(engine, model, tmp_path, cases) == []
