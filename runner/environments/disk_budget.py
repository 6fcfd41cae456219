"""Keeps tools, snapshots and caches within their share of the disk, also while tasks run."""

from contextlib import suppress
from functools import lru_cache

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
    """One that is being made counts once it is finished."""
    is_unfinished = snapshot.is_busy() and snapshot.record() is None
    return 0 if is_unfinished else _size_as_of(snapshot, snapshot.last_used)


@lru_cache(4096)
def _size_as_of(snapshot: Snapshot, last_used: float) -> int:
    """Records alone, such as a target branch's results, count as nothing."""
    if "size" in (record := snapshot.record() or {}):
        return int(record["size"])
    return sum(sizes_below(snapshot.path)) if any(snapshot.path.glob("*/")) else 0
