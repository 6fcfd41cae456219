"""Keeps tools, snapshots and caches within their share of the disk, also while tasks run."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from runner.base.errors import RefusedError
from runner.base.state import StateDir
from runner.environments.layers import below_checkouts
from runner.environments.snapshots import Snapshot, all_snapshots, sizes_below


def trim(state: StateDir, budget: int) -> list[Snapshot]:
    """Remove what has gone unused the longest until the rest fits, and return it. What a task holds stays."""
    sizes = {snapshot: _size(snapshot) for snapshot in reversed(all_snapshots(state))}
    excess, removed = sum(sizes.values()) - budget, []
    # A checkout whose layers are gone gets them again at its next run, so those go last.
    layers = below_checkouts(state) if excess > 0 else {}
    for snapshot in sorted(sizes, key=lambda one: one in layers):
        if excess > 0 and sizes[snapshot]:
            with suppress(RefusedError):
                snapshot.remove()
                excess -= sizes[snapshot]
                removed.append(snapshot)
    return removed


def _size(snapshot: Snapshot) -> int:
    """Records alone, such as a target branch's results, count as nothing."""
    record = snapshot.record()
    if record is not None and "size" in record:
        return int(record["size"])
    if (record is None and snapshot.is_busy()) or not any(snapshot.path.glob("*/")):
        return 0
    return _measured(snapshot.path, snapshot.last_used)


@lru_cache(1024)
def _measured(path: Path, last_used: float) -> int:
    return sum(sizes_below(path))
