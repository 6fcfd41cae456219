"""Receipts of tasks that the test writes. The real ones are in tests/tasks/test_evidence.py."""

import json
import shutil
import subprocess
from base64 import b64decode, b64encode

import pytest

from runner.store.receipts.envelope import MAX_BYTES
from runner.store.task_state import Outcome
from tests.support import timelines


def sealed(state):
    with timelines.running(state) as task:
        run = task.run()
        run.egress("docs.test", True)
        run.say("Done.")
        run.spend(0.5)
        task.record.end(Outcome("done"))
    return task.record


@pytest.fixture
def files(state, offline_covey, tmp_path):
    (tmp_path / "receipt.json").write_text(offline_covey("receipt", sealed(state).id).out)
    (tmp_path / "key.pem").write_text(offline_covey("key").out)
    return tmp_path / "receipt.json", tmp_path / "key.pem"


def test_openssl_verifies_a_receipt_by_the_dsse_specification(files, tmp_path):
    envelope = json.loads(files[0].read_text())
    payload, kind = b64decode(envelope["payload"]), envelope["payloadType"]
    (tmp_path / "signed").write_bytes(f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload)
    (tmp_path / "sig").write_bytes(b64decode(envelope["signatures"][0]["sig"]))
    verify = "openssl pkeyutl -verify -pubin -inkey key.pem -rawin -in signed -sigfile sig"
    subprocess.run(verify.split(), cwd=tmp_path, check=True)

    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1" and statement["subject"]
    said = statement["predicate"]
    assert (said["did"]["hosts_reached"], said["spent"]["usd"]) == ({"docs.test:443": 1}, 0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_verifying_needs_no_state_and_takes_files_as_people_save_them(files, state, offline_covey, encoding):
    receipt, key = files
    receipt.write_text(json.dumps(json.loads(receipt.read_text()), indent=2), encoding, newline="\r\n")
    key.write_text(key.read_text(), encoding, newline="\r\n")
    shutil.rmtree(state.root)

    assert offline_covey("verify", receipt, "--key", key, "--json").json["valid"]
    assert not state.root.exists()


def edited(raw):
    envelope = json.loads(raw)
    payload = b64decode(envelope["payload"]).replace(b"0.5", b"0.1")
    return json.dumps(envelope | {"payload": b64encode(payload).decode()}).encode()


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda raw: raw[:-40], "cut short"),
        (lambda raw: b"", "cut short"),
        (edited, "was edited"),
        (lambda raw: raw + b" " * MAX_BYTES, "larger than"),
        (lambda raw: b'{"hello": 1}', "no DSSE envelope"),
        (lambda raw: b"[" * 100_000, "cannot be read"),
        (lambda raw: json.dumps(json.loads(raw) | {"signatures": []}).encode(), "does not hold"),
        (lambda raw: json.dumps(json.loads(raw) | {"signatures": [None]}).encode(), "cannot be read"),
    ],
)
def test_a_bad_receipt_is_not_valid_with_the_reason(files, offline_covey, damage, reason):
    files[0].write_bytes(damage(files[0].read_bytes()))
    done = offline_covey("verify", files[0], "--key", files[1])
    assert (done.status, done.err) == (1, "") and done.out.startswith("not valid") and reason in done.out


def test_another_installs_key_or_no_key_at_all_is_not_valid(files, offline_covey, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_STATE_DIR", str(tmp_path / "other"))
    for text, reason in ((offline_covey("key").out, "another key signed it"), ("no key", "no Ed25519")):
        files[1].write_text(text)
        done = offline_covey("verify", files[0], "--key", files[1])
        assert done.status == 1 and reason in done.out


def test_a_lost_task_gets_a_receipt_too(state, offline_covey):
    with timelines.running(state) as task:
        task.run()
    payload = json.loads(b64decode(offline_covey("receipt", task.id).json["payload"]))
    assert payload["predicate"]["task"]["status"] == "lost"
    assert "Cost: $0" in offline_covey("show", task.id).out


def rewrite(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    "tamper",
    [
        lambda record, receipt: rewrite(record.log.path, b"docs.test", b"safe.test"),
        lambda record, receipt: rewrite(record.recording_path, b"Done.", b"Fine."),
        lambda record, receipt: record.log.path.write_bytes(record.log.path.read_bytes()[:200]),
        lambda record, receipt: shutil.rmtree(record.dir),
        lambda record, receipt: receipt.unlink(),
        lambda record, receipt: (shutil.rmtree(record.dir), receipt.unlink()),
        lambda record, receipt: shutil.copy(receipt.with_name("00000001.json"), receipt),
    ],
)
def test_the_whole_record_is_held_against_its_receipts(state, offline_covey, tamper):
    _, middle, _ = (sealed(state) for _ in range(3))
    assert offline_covey("verify", "--all", "--json").json["valid"]

    tamper(middle, state.receipts / "00000002.json")

    done = offline_covey("verify", "--all", "--json")
    assert (done.status, done.json["valid"]) == (1, False)


def test_gc_leaves_a_mark_and_a_task_without_a_receipt_is_named(state, offline_covey, settings_file):
    removed = sealed(state)
    settings_file("[retention]\nrecords = 0\ncheckouts = 0")
    offline_covey("gc", "--yes")
    unsealed = timelines.ended(state)

    verdict = offline_covey("verify", "--all", "--json").json
    assert (verdict["valid"], verdict["removed"], verdict["unsealed"]) == (True, [removed.id], [unsealed.id])
    assert "unsealed" in offline_covey("receipt", unsealed.id).err


def test_a_receipts_cost_is_rounded_as_the_summary_rounds_it(state, offline_covey):
    with timelines.running(state) as task:
        task.run().spend(0.10337)
        task.record.end(Outcome("done"))
    assert "Cost: $0.1034" in offline_covey("show", task.id).out
