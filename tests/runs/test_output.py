"""What a run prints cannot keep it alive, or keep the event loop from other runs."""

import asyncio
from types import SimpleNamespace

import pytest

import runner
from runner.claude import launch
from runner.claude.launch import Launch
from runner.demo.script import bash, say
from runner.policy.load import load_policy
from runner.runs import run
from runner.runs.output import Output
from runner.runs.spec import RunSpec
from runner.store.recording import Recording, RecordingCursor
from tests.support.git import commit_files, make_repo


def test_claude_code_that_lingers_after_its_result_is_ended_and_the_result_kept(
    covey, model, tmp_path, monkeypatch
):
    repo = make_repo(tmp_path / "repo", {"linger": '#!/bin/sh\nclaude "$@"\nsleep 600\n'})
    (repo / "linger").chmod(0o755)
    commit_files(repo, {})
    monkeypatch.setattr(launch, "_CLAUDE", "./linger")
    monkeypatch.setattr(run, "LINGER_SECONDS", 0.2)
    model.on("WORK", bash("touch new"), say("Report"))

    done = runner.code(repo, "WORK")

    assert (done.status, done.result, done.changed_files) == ("done", "Report", ("new",))


@pytest.mark.parametrize(("stream", "chunks"), [("stdout", [b"x\n" * 5000]), ("stderr", [b"x"] * 5000)])
async def test_a_flood_of_tiny_lines_leaves_the_event_loop_its_turns(tmp_path, stream, chunks):
    path = tmp_path / "recording"
    conversation = launch.Conversation(prompt="Work", frame="", max_turns=1, session="one")
    spec = RunSpec("sub", conversation, load_policy("default"), "/")
    output = Output(SimpleNamespace(recording=Recording(path, 1 << 30)), spec)
    sink, cursor, lines_between_turns = (
        getattr(output.streams(Launch((), {}, {}, b"", ())), stream),
        RecordingCursor(path),
        [],
    )

    async def flood():
        for chunk in chunks:
            await sink(chunk)

    flooding = asyncio.create_task(flood())
    while not flooding.done():
        await asyncio.sleep(0)
        lines_between_turns.append(len(list(cursor.new())))

    assert sum(lines_between_turns) == 5000 and max(lines_between_turns) <= 256
