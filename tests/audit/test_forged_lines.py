"""The host signs no receipt for lines that it did not write."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from runner.base.errors import DamagedError, RefusedError
from runner.store.check import Check
from runner.store.events.log import EventLog
from runner.store.events.task import CheckEnded, CommitPushed, Notice, TaskCreated, TaskEnded, TaskStarted
from runner.store.receipts.chain import Chain
from runner.store.receipts.envelope import sign, unpacked
from runner.store.receipts.sealing import signed_extract, stored_receipt
from runner.store.receipts.vouched import vouched
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome
from runner.store.tasks import TaskStore
from tests.audit.test_failing_closed import PUSH, append, last_line
from tests.audit.test_receipts import sealed
from tests.support import stored_events

REQUEST = TaskRequest("run", "Work")


def ship(log):
    """Logs a check that passed, and its push."""
    check = {"checkout": PUSH.checkout, "baseline": "", "command": "true", "passed": True}
    log.append(CheckEnded(check=Check(**check, tree=PUSH.tree, commit=PUSH.commit)))
    log.append(CommitPushed(push=PUSH))


def unsigned_task(state):
    (record := TaskRecord(state, "20261230-000000-abcdef")).dir.mkdir(parents=True)
    (log := EventLog(record.log.path)).append(TaskCreated(request=REQUEST, queued=False))
    ship(log)
    return record


def shipped(record):
    did = stored_receipt(record.state_dir, record.log).says["did"]
    return len(did["checks"]), len(did["pushes"])


@pytest.mark.parametrize("ending", [TaskEnded(outcome=Outcome("done")), TaskStarted()])
def test_appended_lines_get_no_receipt_from_a_listing_or_a_recovery(state, offline_covey, ending):
    record = sealed(state)
    ship(forged := EventLog(record.log.path))
    forged.append(ending)

    offline_covey("ls", "--all")
    record.seal("push")

    assert Chain(state).numbers() == [1] and offline_covey("verify", "--all").status == 1
    assert "did not sign" in record.fold().notices[-1]


def test_a_whole_forged_log_gets_no_receipt_nor_does_a_copy_of_a_real_one(state):
    real, forged = sealed(state), unsigned_task(state)
    forged.state()
    shutil.copy(real.log.path, forged.log.path)
    TaskRecord(state, forged.id).seal("ending")
    (state.receipts / "stock.json").unlink()
    TaskRecord(state, forged.id).seal("ending")

    assert Chain(state).numbers() == [1]


@pytest.mark.parametrize(
    "edit",
    [
        lambda one, two: [one, one, two],
        lambda one, two: [two, one],
        lambda one, two: [two],
        lambda one, two: [b"x" * (len(one) - 1) + b"\n", two],
        lambda one, two: [one.replace(b"One", b"Won"), two],
    ],
)
def test_a_running_tasks_lines_cannot_be_repeated_moved_dropped_or_changed(state, edit):
    with TaskStore(state).begin(REQUEST) as record:
        for text in ("One", "Two"):
            record.log.append(Notice(text=text))
        *start, one, two = record.log.path.read_bytes().splitlines(keepends=True)
        record.log.path.write_bytes(b"".join([*start, *edit(one, two)]))

        with pytest.raises(DamagedError, match="did not sign"):
            vouched(state, record.log)


def test_lines_that_were_read_and_then_taken_out_again_are_not_in_the_receipt(state):
    record = sealed(state)
    sound, before = record.log.path.read_bytes(), shipped(record)
    ship(EventLog(record.log.path))
    record.fold()
    record.log.path.write_bytes(sound)

    record.seal("ending")

    assert Chain(state).numbers() == [1, 2] and shipped(record) == before


def test_no_extract_is_signed_of_a_receipt_that_someone_else_made(state):
    receipt = stored_receipt(state, sealed(state).log)
    forged, _ = sign(json.loads(unpacked(receipt.envelope)[0]), Ed25519PrivateKey.generate())
    Chain(state).rotate("ann")

    assert signed_extract(state, receipt, PUSH.url)
    with pytest.raises(RefusedError, match="not this host's"):
        signed_extract(state, receipt._replace(envelope=forged), PUSH.url)


def test_many_writers_and_a_torn_line_do_not_cost_the_receipt(state):
    with TaskStore(state).begin(REQUEST) as record, ThreadPoolExecutor(4) as pool:
        append(record.log.path, b'{"v":1,"ty')
        logs = [record.log, TaskRecord(state, record.id).log] * 100
        list(pool.map(lambda log: log.append(Notice(text="At work")), logs))
        ship(record.log)
        record.end(Outcome("done"))

    assert shipped(record) == (1, 1) and len(record.fold().notices) == 200


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_task_is_vouched_for_across_a_new_key_and_the_old_key_adds_nothing(state, is_lost):
    chain = Chain(state)
    with TaskStore(state).begin(REQUEST) as record:
        ship(record.log)
        old = chain.keys.path.read_bytes()
        if is_lost:
            chain.keys.path.unlink()
        chain.rotate("ann")
        record.end(Outcome("done"))
    assert shipped(record) == (1, 1) and not vouched(state, record.log).unvouched

    chain.keys.path.rename(aside := state.root / "aside")
    chain.keys.path.write_bytes(old)
    ship(TaskRecord(state, record.id).log)
    aside.rename(chain.keys.path)

    assert b'"sig"' in last_line(record)
    with pytest.raises(DamagedError, match="did not sign"):
        vouched(state, record.log)


def test_what_the_last_release_left_unsealed_is_sealed_without_its_checks_and_pushes(state, offline_covey):
    record = unsigned_task(state)

    assert record.state().status == "lost" and shipped(record) == (0, 0)
    ship(record.log)
    record.seal("push")

    verdict = json.loads(offline_covey("verify", "--all", "--json").out)
    assert shipped(record) == (1, 1) and (verdict["valid"], verdict["unvouched"]) == (True, [record.id])
    stored_events.forge(record.log, "notice", text="Later")
    with pytest.raises(DamagedError, match="did not sign"):
        vouched(state, record.log)
