import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.backends.directories import Directories
from runner.base.errors import RefusedError


def test_a_slow_removal_holds_up_only_the_sandbox_that_is_removed(state):
    removing, removed = threading.Event(), threading.Event()

    def remove(_):
        removing.set()
        assert removed.wait(60)

    directories = Directories(state, remove)
    directories.claim("orphan").close(container_gone=False)
    with ThreadPoolExecutor() as pool:
        reaping = pool.submit(directories.reap_orphans)
        assert removing.wait(60)
        same = pool.submit(directories.claim, "orphan")
        directories.claim("other").close(container_gone=True)
        assert not same.done()
        removed.set()
        reaping.result()
        taken = same.result()
    with pytest.raises(RefusedError, match="is running"):
        directories.claim("orphan")
    taken.close(container_gone=True)
    assert [*state.sandboxes.iterdir(), *state.sandbox_locks.iterdir()] == []
