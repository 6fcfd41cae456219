"""What a power cut leaves, made by hand. tests/faults/test_power.py has real ones."""

import errno
import os

import pytest

from runner.audit.verify_all import verify_state
from runner.checkout.core.lock import lock_checkout
from runner.store import jsonl
from runner.store.task_record import TaskRecord
from tests.support import timelines
from tests.support.git import commit_files, git, write_files
from tests.support.git_site import LINES, Site, lists

LEFT = {
    "nothing": lambda _: b"",
    "zeros": lambda data: bytes(len(data)),
    "half": lambda data: data[: len(data) // 2],
}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve())


def blank(paths, left="nothing"):
    files = [path for path in paths if path.is_file()]
    assert files
    for path in files:
        path.chmod(0o644)
        path.write_bytes(LEFT[left](path.read_bytes()))


@pytest.mark.parametrize(
    "lost, left",
    [("refs/covey/*", "nothing"), ("objects/*/*", "nothing"), ("**/*", "zeros"), ("**/*", "half")],
)
def test_a_broken_mirror_is_mended_with_the_checkouts_that_borrow_from_it(site, lost, left):
    old = site.checkout(repo := site.repo())
    write_files(old.path, {"b.txt": "mine\n"})
    commit_files(repo, {"c.txt": "c\n"})
    blank((mirror := site.state.mirrors / old.mirrors[0]).glob(lost), left)

    new = site.checkout(repo, "t2")

    assert (new.path / "a.txt").read_text() == LINES and (new.path / "c.txt").exists()
    assert git(mirror, "rev-parse", old.pin) == old.baseline and git(mirror, "fsck", "--no-dangling") == ""
    assert lists(old) == (["b.txt"], []) and site.commit(old)


@pytest.mark.parametrize("lost, left", [("refs/heads/*", "nothing"), ("objects/pack/*.pack", "half")])
def test_the_next_run_gets_a_sound_repository(site, lost, left):
    checkout = site.checkout(site.repo())
    blank(checkout.git_dir.glob(lost), left)

    with lock_checkout(checkout, site.reaped.append):
        assert git(checkout.store, "--git-dir", checkout.git_dir, "log", "--format=%H") == checkout.baseline


@pytest.mark.parametrize("tail", [bytes(300), b'{"v":1,"type":"egr', b'{"v":1,"type":"egr' + bytes(50)])
def test_the_torn_logs_of_a_task_that_was_cut_off_are_no_damage(site, tail):
    with timelines.running(site.state) as task:
        task.record.keep_reserve()
        task.run().say("Hello")
    for path in (task.record.log.path, task.record.recording_path):
        path.write_bytes(path.read_bytes() + tail)

    state = TaskRecord(site.state, task.id).state()

    assert (state.status, state.damage, state.resumable) == ("lost", None, True)
    assert task.record.recording_path.read_bytes().endswith(b"\n")
    assert (verdict := verify_state(site.state)).problems == [] and verdict.facts["unvouched"] == []


def test_zeros_after_an_ending_are_no_damage(site):
    path = (task := timelines.ended(site.state)).record.log.path
    task.record.seal("ending")
    path.write_bytes(path.read_bytes() + bytes(200))

    assert verify_state(site.state).problems == []
    assert TaskRecord(site.state, task.id).state().damage is None


def test_a_full_disk_leaves_no_half_line(tmp_path, monkeypatch):
    jsonl.append(path := tmp_path / "log", b"{}\n")
    write, room = os.write, [3]

    def fill(descriptor, data):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data[: room.pop()])

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "write", fill)
        jsonl.append(path, b'{"a":1}\n')

    assert path.read_bytes() == b"{}\n"
