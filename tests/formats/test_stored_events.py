"""The event classes hold every line that version 1 wrote, and write it again with the same fields."""

import json
import tarfile
from contextlib import suppress
from pathlib import Path

from runner.store.events import agent, decisions, spending, task, team
from runner.store.events.event import data_of, declared_in, from_data

KINDS = [kind for module in (task, decisions, spending, team, agent) for kind in declared_in(module)]


def stored_lines():
    for archive in Path(__file__).parent.glob("*.tar*"):
        with tarfile.open(archive) as files:
            for file in files:
                if file.name.endswith(".jsonl") and not file.name.endswith("recording.jsonl"):
                    yield from map(json.loads, files.extractfile(file))


def written_again(line):
    for kind in KINDS:
        if line["type"] == kind.TYPE:
            with suppress(TypeError):
                yield json.loads(json.dumps(data_of(from_data(kind, line["data"], str))))


def test_no_stored_field_is_lost_or_changed():
    lines = list(stored_lines())
    assert len({line["type"] for line in lines}) >= 20
    for line in lines:
        assert any(line["data"].items() <= again.items() for again in written_again(line)), line
