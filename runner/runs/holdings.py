"""What a task holds from its first need of it until the task ends."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from runner.environments.snapshots import Snapshot


class Holdings:
    """Its methods block, except `later`."""

    def __init__(self) -> None:
        self.failures: dict[Snapshot, Exception] = {}
        """Why a snapshot could not be made, for the task's other tries."""
        self._snapshots: set[Snapshot] = set()
        self._locks = ExitStack()
        self._chores = ThreadPoolExecutor(1, thread_name_prefix="chore")

    def hold(self, snapshot: Snapshot) -> None:
        """From now on nothing removes it. It may be gone already."""
        if snapshot not in self._snapshots:
            self._locks.enter_context(snapshot.in_use())
            self._snapshots.add(snapshot)

    def later(self, chore: Callable[[], object]) -> None:
        """Clean up beside the task's next steps. What a chore fails to remove is left for `covey gc`."""
        self._chores.submit(chore)

    def settle(self) -> None:
        """Wait for the chores so far."""
        self._chores.submit(int).result()

    def close(self) -> None:
        self._chores.shutdown()
        self._locks.close()
