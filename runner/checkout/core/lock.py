"""One sub-run per checkout, across threads and processes, and also after a runner was killed."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from runner.base.errors import RefusedError
from runner.base.locks import flocked
from runner.checkout.core.access import mend
from runner.checkout.core.layout import Checkout, load_checkout
from runner.checkout.core.lost_files import restore_lost_files
from runner.checkout.core.nested import set_aside

Reap = Callable[[str], None]
"""Ends the container that has this checkout id as its name."""


class CheckoutBusy(RefusedError):
    """Another sub-run, commit or removal holds the checkout."""


@contextmanager
def lock_checkout(checkout: Checkout, reap: Reap) -> Iterator[None]:
    """Hold the checkout, ready for a sub-run, or raise CheckoutBusy at once."""
    _require_current(checkout)
    with hold_lock(checkout, reap) as was_cut_off:
        _require_current(checkout)
        mend(checkout)
        restore_lost_files(checkout, thorough=was_cut_off)
        set_aside(checkout)
        yield


@contextmanager
def hold_lock(checkout: Checkout, reap: Reap) -> Iterator[bool]:
    """Gives whether its last holder was cut off: the file is empty only after a clean end."""
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(flocked(checkout.lock_file, wait=False))
        except BlockingIOError:
            raise _busy(checkout) from None
        if was_cut_off := os.fstat(lock).st_size > 0:
            reap(checkout.id)
        os.ftruncate(lock, 1)
        yield was_cut_off
        os.ftruncate(lock, 0)


@contextmanager
def lock_for_reading(checkout: Checkout, reap: Reap) -> Iterator[None]:
    """Keep the checkout as it is, beside any other readers, or raise CheckoutBusy at once."""
    while True:
        with ExitStack() as stack:
            try:
                lock = stack.enter_context(flocked(checkout.lock_file, wait=False, shared=True))
            except BlockingIOError:
                raise _busy(checkout) from None
            if not os.fstat(lock).st_size:
                _require_current(checkout)
                yield
                return
        # Its last holder was cut off, and may have left a sandbox that still writes.
        with lock_checkout(checkout, reap):
            pass


def _busy(checkout: Checkout) -> CheckoutBusy:
    with suppress(BlockingIOError), flocked(checkout.lock_file, wait=False, shared=True):
        return CheckoutBusy(
            f"A sub-run in another checkout is reading {checkout.sandbox_path}. Wait for it to end."
        )
    return CheckoutBusy(
        f"A sub-run is already running in {checkout.sandbox_path}. "
        "Wait for it to end, and read the running sub-run's report first."
    )


def _require_current(checkout: Checkout) -> None:
    stored = load_checkout(checkout.state, checkout.owner, checkout.name)
    if stored is None or stored.generation != checkout.generation:
        raise RefusedError(f"The checkout {checkout.name} has been replaced or removed. Check it out again.")
