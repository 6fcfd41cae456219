"""Who is blamed when the free space falls to the floor."""

import time
from types import SimpleNamespace

import pytest

from runner.runs import disk_watch

MIB = 1 << 20


@pytest.mark.parametrize(("pause", "taken_by_others", "fault"), [(0.2, 14, None), (0, 0, "filled")])
def test_a_run_is_blamed_only_if_it_wrote_while_the_free_space_fell(
    state, tmp_path, monkeypatch, pause, taken_by_others, fault
):
    free = (32 + 12 + taken_by_others - 1) * MIB
    monkeypatch.setattr(disk_watch, "free_disk", lambda _: free)
    monkeypatch.setattr(disk_watch, "_FALL_SECONDS", 0.1)
    (home := tmp_path / "run").mkdir()
    mount = SimpleNamespace(source=home, target="/home/agent", writable=True)
    sandbox = SimpleNamespace(limits=SimpleNamespace(disk=None), min_free_disk=32 * MIB, mounts=[mount])
    watch = disk_watch.DiskWatch(SimpleNamespace(settings=SimpleNamespace(state=state)), sandbox, None)
    time.sleep(0.02)  # Change times follow a coarser clock.

    (home / "results.bin").write_bytes(b"x" * 12 * MIB)
    free -= 12 * MIB
    for _ in range(3):
        time.sleep(pause)
        watch._look(False)
    free -= taken_by_others * MIB
    with watch._clearing:
        watch._look(False)
        watch._look(True)

    assert watch.fault == fault
