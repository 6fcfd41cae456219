"""The disk of the state directory fills up."""

import errno
import subprocess
import tempfile

import pytest

from runner.demo.script import bash, say
from tests.support.faults import STAY, WORK, quick


def mount(directory):
    command = ["mount", "-t", "tmpfs", "-o", "size=48m", "covey-test", directory]
    return subprocess.run(command, capture_output=True).returncode == 0


def unmount(directory):
    return subprocess.run(["umount", "--lazy", directory]).returncode == 0


def may_mount():
    with tempfile.TemporaryDirectory() as directory:
        return mount(directory) and unmount(directory)


def fill(path):
    with pytest.raises(OSError) as refusal, path.open("ab", buffering=0) as file:
        for _ in range(64):
            file.write(bytes(1 << 20))
    assert refusal.value.errno == errno.ENOSPC


def test_below_the_floor_of_free_space_nothing_starts(covey, model, shop):
    covey.configure(f'min_free_disk = {1 << 60}\n[projects.shop]\nurl = "{shop}"\n')

    task = covey.json("code", "shop", "FIX")

    assert task["status"] == "refused" and "covey gc" in task["error"]
    assert not model.requests


@pytest.mark.more
def test_below_the_floor_a_task_that_waits_is_kept(covey, model):
    model.on("ASK", say('COVEY_STATUS: {"status": "blocked", "question": "Which?"}'))
    blocked = covey.json("run", "ASK")["task"]
    queued = covey.json("submit", "ASK")["task"]
    covey.configure(f"min_free_disk = {1 << 60}")

    refusal = covey("resume", blocked, "--answer", "That one")
    service = covey.start("serve", "--port", 0)

    assert refusal.returncode == 1 and "min_free_disk" in refusal.stderr
    assert any("Tasks are held back" in line and "min_free_disk" in line for line in service.stderr)
    assert {task["task"]: task["status"] for task in covey.json("ls")} == {
        blocked: "blocked",
        queued: "queued",
    }


class TestOnASmallDisk:
    __test__ = may_mount()

    @pytest.fixture
    def disk(self, scene, tmp_path):
        disk = tmp_path / "disk"
        disk.mkdir()
        assert mount(disk)
        scene.use_state(disk / "state")
        yield disk
        unmount(disk)

    def start(self, scene, shop, floor, *steps):
        scene.covey.configure(f'min_free_disk = {floor}\n[projects.shop]\nurl = "{shop}"\n')
        scene.model.on("FIX", bash(WORK), *steps)
        scene.start("code", "shop", "FIX")

    @pytest.mark.soak
    def test_a_run_that_fills_it_is_ended_at_the_floor_with_its_lists(self, scene, shop, disk):
        self.start(scene, shop, 16 << 20, bash(f"head -c 36m /dev/zero > ~/big; {STAY}"))
        scene.ended()

        assert "filling the disk" in scene.aftermath("failed")["error"]
        assert "changed  work.txt" in scene.victim.stdout

    @pytest.mark.parametrize("floor", quick(1, soak=[16 << 20]))
    def test_with_no_byte_left_the_task_still_records_why_it_ended(self, scene, shop, disk, floor):
        self.start(scene, shop, floor, bash(STAY))
        scene.wait_until_it_stays()
        use_up_the_last_page(scene.record)
        fill(disk / "filler")
        scene.ended()
        (disk / "filler").unlink()

        assert "disk" in scene.aftermath("failed")["error"]

    def test_a_full_disk_hinders_neither_ls_nor_gc_and_spend_is_booked_later(self, scene, shop, disk):
        self.start(scene, shop, 1, lambda _: (scene.victim.process.kill(), say("Unheard"))[1])
        scene.ended()
        spare = scene.json("checkout", "shop")["path"]
        for reserve in scene.record.dir.glob("reserve"):
            reserve.unlink()
        use_up_the_last_page(scene.record)
        fill(disk / "filler")

        assert [task["status"] for task in scene.json("ls")] == ["lost"]
        removed = scene.json("gc", "--older-than", "0", "--yes")
        assert any(spare.startswith(item["path"]) and item["removed"] for item in removed)

        (disk / "filler").unlink()
        scene.aftermath("lost")


def use_up_the_last_page(record):
    """Else the log would go on growing into the page that it has begun. Readers pass over a blank line."""
    with record.log.path.open("ab") as log:
        log.write(b" " * (-(log.tell() + 1) % 4096) + b"\n")
