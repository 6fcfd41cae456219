"""Which parts of a snapshot lie below a checkout's tree and home, in each of its sandboxes."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record
from runner.checkout.core.layout import Checkout
from runner.environments.snapshots import Snapshot

_RECORD = "layers.json"


def lay_below(checkout: Checkout, snapshot: Snapshot, parts: Iterable[str]) -> None:
    write_record(checkout.store / _RECORD, {"snapshot": snapshot.path.name, "parts": list(parts)})


def take_away(checkout: Checkout) -> None:
    (checkout.store / _RECORD).unlink(missing_ok=True)


def snapshot_below(checkout: Checkout) -> Snapshot | None:
    laid = _laid(checkout.store)
    return Snapshot(checkout.state.snapshots / laid["snapshot"]) if laid else None


def layers_of(checkout: Checkout, root: Literal["tree", "home"]) -> tuple[Path, ...]:
    laid = _laid(checkout.store) or {"parts": ()}
    paths = (checkout.state.snapshots / laid["snapshot"] / part / root for part in laid["parts"])
    return tuple(filter(Path.exists, paths))


def below_checkouts(state: StateDir) -> dict[Snapshot, set[Path]]:
    """The snapshots that lie below a checkout, each with the workspaces of those."""
    found: dict[Snapshot, set[Path]] = {}
    for path in state.work.glob(f"*/checkouts/*/{_RECORD}"):
        with suppress(DamagedError):
            if laid := _laid(path.parent):
                found.setdefault(Snapshot(state.snapshots / laid["snapshot"]), set()).add(path.parents[2])
    return found


def _laid(store: Path) -> dict[str, Any] | None:
    return read_record(store / _RECORD, snapshot=str, parts=list)
