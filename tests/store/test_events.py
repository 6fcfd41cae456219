import fcntl
import hashlib
import os
import random
import subprocess
import sys
from collections import defaultdict

import pytest

from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.store import jsonl
from runner.store.check import Check
from runner.store.events.decisions import Egress
from runner.store.events.log import EventCursor, EventLog
from runner.store.events.task import CheckEnded, CheckoutOpened, Notice, RunStarted
from runner.store.task_request import TaskRequest
from runner.store.tasks import TaskStore

# Each append is acknowledged by a byte in a file of the writer's own.
WRITER = """
import os, sys, time
from pathlib import Path
from runner.store.events.decisions import Egress
from runner.store.events.log import EventLog
log, writer, victim = EventLog(Path(sys.argv[1])), int(sys.argv[2]), sys.argv[3] == "victim"
acks = os.open(f"{log.path}.{writer}", os.O_WRONLY | os.O_APPEND)
sys.stdin.read()
for number in range(10_000):
    log.append(Egress(run=str(writer), host="", port=number, allowed=True))
    os.write(acks, b".")
    if victim and number == 9_000:
        time.sleep(200)
"""


@pytest.fixture
def log(tmp_path):
    return EventLog(tmp_path / "events.jsonl")


def tear(log, data):
    with log.path.open("ab", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # A writer holds it until it dies.
        file.write(data)


def digest(events):
    return hashlib.sha256(repr(list(map(vars, events))).encode()).digest()


@pytest.mark.slow
def test_twelve_writers_lose_no_acknowledged_event_though_some_are_killed(log):
    acks = [log.path.with_name(f"{log.path.name}.{writer}") for writer in range(12)]
    kill_at = {0: 500, 5: 2500, 11: 6000}
    writers = []
    for writer, path in enumerate(acks):
        path.touch()
        argv = [sys.executable, "-c", WRITER, log.path, str(writer), "victim" if writer in kill_at else ""]
        writers.append(subprocess.Popen(argv, stdin=subprocess.PIPE))
    cursor, followed = EventCursor(log, Egress), []
    try:
        for process in writers:
            process.stdin.close()
        while any(process.poll() is None for process in writers):
            for writer in [writer for writer, at in kill_at.items() if acks[writer].stat().st_size >= at]:
                writers[writer].kill()
                del kill_at[writer]
                # A kill seldom lands inside a write, so leave what one that did would leave.
                tear(log, b'{"v":1,"type":"egress","at":1.0,"data":{"run":')
            followed += [event for _, event in zip(range(1000), cursor.new(), strict=False)]
    finally:
        for process in writers:
            process.kill()
    followed += cursor.new()

    assert sorted(process.wait() for process in writers) == [-9] * 3 + [0] * 9
    numbers = defaultdict(list)
    for event in followed:
        numbers[int(event.run)].append(event.port)
    for writer, path in enumerate(acks):
        assert numbers[writer] == list(range(len(numbers[writer])))
        assert len(numbers[writer]) - path.stat().st_size in (0, 1)
    assert len(followed) >= 99_000
    assert len({event.at for event in followed}) < len(followed), "no two events shared a millisecond"
    assert digest(followed) == digest(log.read(Egress))


@pytest.mark.parametrize("seed", range(200 if os.environ.get("COVEY_SOAK") else 10))
def test_torn_and_garbled_lines_never_lose_or_invent_an_event(log, seed):
    rng = random.Random(seed)
    cursor, written, followed = EventCursor(log, Notice), [], []
    whole = jsonl.encode({"v": 1, "type": "notice", "at": 1, "data": {"text": 'a"\\\n{', "list": [{}, 1]}})
    junk = [
        b"\0" * 50,
        b"[" * 5000 + b"\n",
        b"[]\n",
        b'{"type":1}\n',
        b"\n",
        b"\xff\xfe{\n",
        b"9" * 5000 + b"\n",
    ]
    for number in range(200):
        match rng.randrange(5):
            case 0:
                tear(log, whole[: rng.randrange(1, len(whole) - 1)])
            case 1:
                tear(log, rng.choice([*junk, rng.randbytes(rng.randrange(1, 80))]))
            case 2:
                followed += cursor.new()
            case _:
                written.append(f"{number} " + rng.randbytes(9).decode(errors="surrogateescape"))
                log.append(Notice(text=written[-1]))
    followed += cursor.new()
    assert [event.text for event in followed] == written
    assert digest(log.read(Notice)) == digest(followed)


def test_a_line_still_being_written_is_read_once_it_is_whole(log):
    cursor, line = (
        EventCursor(log, Notice),
        jsonl.encode({"v": 1, "type": "notice", "at": 1, "data": {"text": "late"}}),
    )
    tear(log, line[:-1])
    assert list(cursor.new()) == []
    tear(log, line[-1:])
    assert [event.text for event in cursor.new()] == ["late"]


def test_a_log_from_a_newer_version_is_refused_and_never_half_read(log):
    tear(log, jsonl.encode({"v": 2, "type": "new", "at": 1, "data": {}}))
    cursor = EventCursor(log, Notice)
    for _ in range(2):
        with pytest.raises(UsageError, match="Upgrade"):
            list(cursor.new())


def test_a_line_that_lacks_a_needed_field_is_passed_over_like_a_torn_one(log):
    tear(log, jsonl.encode({"v": 1, "type": "notice", "at": 1, "data": {}}))
    log.append(Notice(text="whole"))
    assert [event.text for event in log.read(Notice)] == ["whole"]


def test_a_checkouts_path_is_read_below_the_state_directory_as_it_lies_now(tmp_path):
    before = StateDir.create(tmp_path / "before")
    record = TaskStore(before).enqueue(TaskRequest("code", "x"))
    path = f"{before.work}/{record.id}/repos/shop-main"
    record.log.append(CheckoutOpened(path=path))
    record.log.append(RunStarted(run="r", kind="sub", checkout=path))
    record.log.append(CheckEnded(check=Check(path, "baseline", "true", "tree")))

    task = TaskStore(StateDir(before.root.rename(tmp_path / "after"))).open(record.id).fold()

    moved = path.replace("/before/", "/after/")
    assert (task.checkouts, task.runs["r"].checkout, list(task.current_checks)) == ([moved], moved, [moved])
