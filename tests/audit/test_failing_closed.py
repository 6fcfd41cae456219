"""What `verify` does not call valid, and what becomes of the chain when its key is lost or replaced."""

import json
import os
import shutil
from base64 import b64decode

import pytest

from runner.store import approvals
from runner.store.change import Pushed
from runner.store.events.task import Notice, TaskStarted
from runner.store.people import Person
from runner.store.receipts.chain import Chain
from runner.store.task_record import TaskRecord
from runner.store.task_state import Outcome
from tests.audit.test_receipts import sealed
from tests.support import stored_events, timelines
from tests.support.git import make_repo

PUSH = Pushed("/gone", None, "/gone.git", "fix", "1" * 40, "2" * 40)


@pytest.fixture
def problems(offline_covey):
    def verify(*more):
        done = offline_covey("verify", "--all", "--json", *more)
        assert done.status == (not done.json["valid"])
        return " ".join(done.json["problems"])

    return verify


@pytest.fixture
def blocked(state):
    """A sealed task that has a diff, and whose approval is decided after its receipt."""
    with timelines.running(state) as task:
        task.run().say("May I?")
        approval = task.ask_approval()
        task.record.end(Outcome("blocked"))
    approvals.decide(TaskRecord(state, task.id), approval.id, approved=False, who=Person("ann", "ann"))
    return task.record


def append(path, data):
    path.write_bytes(path.read_bytes() + data)


def last_line(record):
    return record.log.path.read_bytes().splitlines(keepends=True)[-1]


def change_the_decision(record):
    record.log.path.write_bytes(record.log.path.read_bytes().replace(b'"approved":false', b'"approved":true'))


@pytest.mark.parametrize(
    ("tamper", "reason"),
    [
        (lambda record: stored_events.forge(record.log, "notice", text="All is well"), "did not sign"),
        (lambda record: stored_events.forge(record.log, "task_started"), "did not sign"),
        (lambda record: append(record.log.path, last_line(record)), "did not sign"),
        (lambda record: append(record.log.path, b'{"v":1'), "did not sign"),
        (lambda record: stored_events.forge(record.log, "push_begun", **vars(PUSH)), "did not sign"),
        (change_the_decision, "did not sign"),
        (lambda record: append(record.recording_path, b"{}\n"), "was added to"),
        (lambda record: record.save_diff(f"{record.id}-a1", "+harmless\n"), "a1.diff is not as it was"),
        (lambda record: record.diff_path(f"{record.id}-a1").unlink(), "a1.diff is not as it was"),
        (lambda record: record.save_diff("r-1", "+new\n"), "r-1.diff is not as it was"),
    ],
)
def test_a_task_that_was_added_to_after_its_receipt_is_not_valid(blocked, problems, tamper, reason):
    assert not problems()
    tamper(blocked)
    assert reason in problems()


def test_a_signed_line_holds_only_in_its_own_task(state, blocked, problems):
    append(sealed(state).log.path, last_line(blocked))
    assert "did not sign" in problems()


def test_a_task_that_goes_on_is_valid_and_named_as_not_compared(blocked, offline_covey):
    assert offline_covey("verify", "--all", "--json").json["unsealed"] == []
    with blocked.started(lambda _: None):
        blocked.log.append(Notice(text="At work"))
        verdict = offline_covey("verify", "--all", "--json").json
        assert (verdict["valid"], verdict["unsealed"]) == (True, [blocked.id])
        blocked.end(Outcome("done"))
    assert offline_covey("verify", "--all", "--json").json["unsealed"] == []
    assert len(blocked.log.read(TaskStarted)) == 2


@pytest.mark.parametrize(("gone", "reason"), [("0*.json", "Receipt 3 is missing"), ("[0h]*", "no receipt")])
def test_it_is_not_valid_with_every_receipt_deleted(state, offline_covey, problems, tmp_path, gone, reason):
    for record in [sealed(state) for _ in range(3)]:
        record.log.path.write_bytes(record.log.path.read_bytes().removesuffix(last_line(record)))
    (tmp_path / "key.pem").write_text(offline_covey("key").out)
    for path in state.receipts.glob(gone):
        path.unlink()

    assert reason in problems() and reason in problems("--key", tmp_path / "key.pem")


def test_the_end_of_the_chain_cannot_be_cut_off_with_its_task(state, problems):
    sealed(state)
    shutil.rmtree(sealed(state).dir)
    Chain(state).path(2).unlink()
    assert "Receipt 2 is missing" in problems()

    Chain(state).head_path.rename(state.root / "aside")
    assert "end of the chain is not known" in problems()

    (state.root / "aside").rename(Chain(state).head_path)
    sealed(state)
    assert "Receipt 2 is missing" in problems()


def test_a_mistyped_state_directory_is_not_valid_and_gets_no_key(state, problems):
    assert "nothing was compared" in problems() and not state.receipts.exists()


def test_a_receipt_without_a_push_is_not_valid_for_a_repository(state, offline_covey, tmp_path):
    (tmp_path / "receipt").write_text(offline_covey("receipt", sealed(state).id).out)
    (tmp_path / "key").write_text(offline_covey("key").out)
    verify = ("verify", tmp_path / "receipt", "--key", tmp_path / "key")

    done = offline_covey(*verify, "--repo", make_repo(tmp_path / "any", {"a": "a"}))

    assert done.status == 1 and "nothing was compared" in done.out
    assert offline_covey(*verify, "--checked", "").status == 2


def test_any_receipt_is_found_by_its_digest(state, offline_covey, settings_file):
    record = sealed(state)
    first, envelope = record.fold().receipt, offline_covey("receipt", record.id).out
    record.seal("apply")

    assert offline_covey("receipt", record.id).out != envelope
    for name in (first, first[:19], first.removeprefix("sha256:")):
        assert offline_covey("receipt", name).out == envelope
    assert "has no receipt" in offline_covey("receipt", "sha256:" + "0" * 64).err
    settings_file("[retention]\nrecords = 0\ncheckouts = 0")
    offline_covey("gc", "--yes")
    assert "has removed that receipt" in offline_covey("receipt", first).err


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_new_key_is_marked_in_the_chain_and_both_verify(state, offline_covey, problems, tmp_path, is_lost):
    old, new, both, receipt = (tmp_path / name for name in ("old", "new", "both", "receipt"))
    receipt.write_text(offline_covey("receipt", sealed(state).id).out)
    old.write_text(offline_covey("key").out)
    if is_lost:
        Chain(state).keys.path.unlink()
        assert "covey key --rotate" in offline_covey("key").err

    new.write_text(offline_covey("key", "--rotate").out)
    sealed(state)

    assert new.read_text() == offline_covey("key").out != old.read_text()
    both.write_text(old.read_text() + new.read_text(), "utf-8-sig", newline="\r\n")
    assert not (problems() or problems("--key", old, "--key", new) or problems("--key", both))
    assert "another key signed it" in problems("--key", old) and "00000001.json" in problems("--key", new)
    assert offline_covey("verify", receipt, "--key", new, "--key", old).status == 0
    mark = f"new keys: receipt 2 ({'not signed' if is_lost else 'signed'} by the old key)"
    assert mark in offline_covey("verify", "--all").out
    assert "key_rotated" in offline_covey("audit", "--events").out


def test_a_replaced_key_signs_nothing_more(state, offline_covey, problems):
    sealed(state)
    chain = Chain(state)
    old = chain.keys.path.read_bytes()
    offline_covey("key", "--rotate")
    chain.keys.path.write_bytes(old)

    assert "is not the key that signed the last receipt" in sealed(state).fold().notices[0]

    head = json.loads(chain.head_path.read_text())
    signer = json.loads(chain.path(1).read_text())["signatures"][0]["keyid"]
    chain.head_path.write_text(json.dumps(head | {"key": signer}))
    sealed(state)
    assert "another key than the one that the chain had" in problems()


def test_an_ending_without_a_receipt_is_not_valid_until_it_has_one(state, offline_covey, problems):
    sealed(state)
    Chain(state).keys.path.write_text("")
    with timelines.running(state) as task:
        stored_events.write(task.record.log, "policy_read", policy="default", digest="sha256:0", texts={})
        task.record.end(Outcome("done"))
    assert "that has no receipt" in problems()

    offline_covey("key", "--rotate")
    said = json.loads(b64decode(offline_covey("receipt", task.id).json["payload"]))["predicate"]

    assert said["number"] == 3 and not problems()


def test_the_key_a_receipt_and_a_decision_are_synced(state, monkeypatch, request):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor)[1:7:5]))

    record = request.getfixturevalue("blocked")

    files = (Chain(state).keys.path, Chain(state).path(1), record.log.path, record.recording_path)
    assert {path.stat()[1:7:5] for path in files} <= synced  # Each inode, at its present size.
