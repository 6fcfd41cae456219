"""Looks at checkouts, kept between the updates of a page."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from runner.base.disk import is_low
from runner.base.errors import CoveyError, NoRoomError, reason
from runner.checkout.changes.listing import kept_listing
from runner.checkout.core.layout import Checkout
from runner.checkout.core.limits import MAX_REVIEWED_BYTES, TOTAL_BYTES
from runner.checkout.publish.pushes import Push, pushes_of
from runner.checkout.publish.standing import Standing, standing_change
from runner.store.change import Change
from runner.timeline.diffs.parse import Diff, parse_diff

BUSY_SECONDS = 8
"""How long a look holds while the files may be changing."""
IDLE_SECONDS = 30
"""And after a run has listed them. Only an edit by hand on the host changes them then."""
_SLOWNESS = 20
"""A look also holds for so many times as long as it took."""
_KEPT = 32


@dataclass(frozen=True)
class Look:
    standing: Standing | None
    diff: Diff
    error: str
    listing: int | None
    """When the checkout's listing was written."""
    pushes: tuple[list[Push], str]
    size: int
    at: float
    seconds: float
    has_read_files: bool
    """False where it took a run's listing for them."""

    @property
    def is_fresh(self) -> bool:
        holds = max(IDLE_SECONDS if self.listing else BUSY_SECONDS, _SLOWNESS * self.seconds)
        return 0 <= time.time() - self.at < holds


_looks: dict[Path, Look] = {}
_turns: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
_keeping = threading.Lock()


def look_at(checkout: Checkout, pushed: Change | None) -> Look:
    """However many pages ask, git works on a checkout for one at a time."""
    with _keeping:
        turn = _turns.setdefault(checkout.path, threading.Lock())
    with turn:
        last, listing = _looks.get(checkout.path), _written(checkout.listing_record)
        pushes = pushes_of(checkout), pushed.commit if pushed else ""
        if last and last.is_fresh and (last.listing, last.pushes) == (listing, pushes):
            return last
        began, standing, text, error, listed = time.monotonic(), None, "", "", None
        try:
            is_new = not last or last.listing != listing
            listed = kept_listing(checkout) if is_new or not has_room(checkout) else None
            if not (listed or has_room(checkout)):
                raise NoRoomError("The disk has too little room to read its files. `covey gc` frees some.")
            standing, text = standing_change(checkout, listed, pushed)
        except (CoveyError, OSError) as failure:
            error = reason(failure)
        seconds = time.monotonic() - began
        look = Look(
            standing, parse_diff(text), error, listing, pushes, len(text), time.time(), seconds, not listed
        )
        _keep(checkout.path, look)
        return look


def has_room(checkout: Checkout) -> bool:
    """Reading copies each changed file for a moment, and a full disk would stop the runs."""
    return not is_low(checkout.state, 2 * TOTAL_BYTES)


def _written(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def _keep(path: Path, look: Look) -> None:
    with _keeping:
        _looks.pop(path, None)
        _looks[path] = look
        while len(_looks) > _KEPT or sum(one.size for one in _looks.values()) > 2 * MAX_REVIEWED_BYTES:
            del _looks[next(iter(_looks))]
