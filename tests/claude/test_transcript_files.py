"""The transcripts that a terminal's steps are read from, which anything in the sandbox can write."""

import json
import os
import uuid

import pytest

from runner.claude.home import TRANSCRIPTS
from runner.claude.transcript_files import TranscriptFiles

FIRST, SECOND = str(uuid.uuid4()), str(uuid.uuid4())
HUMAN = {"kind": "human"}


def row(kind, content, **more):
    fields = {"type": kind, "uuid": str(uuid.uuid4()), "message": {"content": content}, **more}
    return json.dumps(fields) + "\n"


def answer(text, **more):
    return row("assistant", [{"type": "text", "text": text}], **more)


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / TRANSCRIPTS / "repo").mkdir(parents=True)
    return path


def add(path, *rows):
    with path.open("a") as file:
        file.writelines(rows)


def test_only_new_whole_lines_count_and_only_a_persons_words_are_typed(tmp_path, folder):
    add(own := folder / f"{FIRST}.jsonl", row("user", "Earlier", origin=HUMAN))
    files, last = TranscriptFiles(tmp_path), row("user", "Last", origin=HUMAN)
    queued = {"type": "queued_command", "prompt": "In mid-turn", "origin": HUMAN}
    add(
        own,
        row("user", "A summary", isCompactSummary=True),
        row("user", "Of a nested claude -p", origin=HUMAN, entrypoint="sdk-cli"),
        row("user", "Copied", origin=HUMAN, forkedFrom={}),
        row("attachment", None, attachment=queued),
        row("user", "<command-name>/model</command-name><command-args>sonnet</command-args>"),
        last[:20],
    )
    assert [line["text"] for line in files.new()] == ["In mid-turn", "/model sonnet"]

    add(own, last[20:], last)
    assert [line["text"] for line in files.new()] == ["Last"]


def test_the_session_is_the_one_in_which_the_model_last_answered(tmp_path, folder):
    files = TranscriptFiles(tmp_path)
    add(folder / f"{FIRST}.jsonl", answer("One"))
    add(folder / f"{SECOND}.jsonl", row("user", "<command-name>/clear</command-name>"))
    add(folder / "--no-session.jsonl", answer("Two"))
    files.new()
    assert files.session == FIRST

    add(folder / f"{SECOND}.jsonl", answer("Three"))
    files.new()
    assert files.session == SECOND


def test_links_pipes_and_rubbish_give_nothing(tmp_path, folder):
    files = TranscriptFiles(tmp_path)
    add(outside := tmp_path / "outside.jsonl", answer("The host's"))
    (folder / f"{FIRST}.jsonl").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / f"{SECOND}.jsonl")
    add(folder / "odd.jsonl", "[1]\n{\n", row("covey", "x"), row("user", 7, origin=[], attachment=3))

    assert (files.new(), files.session) == ([], None)


def test_an_endless_file_is_given_up(tmp_path, folder):
    files = TranscriptFiles(tmp_path)
    files.bytes_left = 5 << 20
    with (folder / "huge.jsonl").open("wb") as file:
        file.truncate(1 << 34)

    while files.new() or files.has_more:
        pass

    assert files.bytes_left == 0
