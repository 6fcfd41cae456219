"""Each sandbox's directory on the host: its sockets, its files, and the lock that shows its runner lives.

A directory is made before its container and removed after it, so an unlocked one marks an orphan.
"""

import hashlib
import os
import re
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from runner.base.errors import RefusedError, SandboxError
from runner.base.locks import flocked, flocked_directory
from runner.base.nofollow import opened, path_of
from runner.base.state import StateDir
from runner.wall.spec import sandbox_user


def container_name(state: StateDir, name: str) -> str:
    """Unique on an engine that several state directories share. Also the name of the sandbox's directory."""
    unique = hashlib.sha256(os.fsencode(f"{state.root}\0{name}")).hexdigest()[:12]
    return f"covey-{re.sub(r'[^A-Za-z0-9_.-]', '-', name)[:60]}-{unique}"


def _is_orphan(directory: Path) -> bool:
    try:
        with flocked_directory(directory, wait=False, shared=True):
            return directory.exists()
    except (BlockingIOError, FileNotFoundError, NotADirectoryError):
        return False


class SandboxDirectory:
    """One sandbox's directory, locked until `close`."""

    def __init__(self, directory: Path) -> None:
        self.path = directory
        # Only this child is mounted, or a container could hold the lock and pass for one with a runner.
        self._shared = directory / "shared"
        self._held = ExitStack()
        self._held.enter_context(flocked_directory(directory))

    def listen(self, name: str) -> socket.socket:
        """A listening socket, which is RUN_DIR/<name>.sock inside."""
        self._shared.mkdir(exist_ok=True)
        listener = self._held.enter_context(socket.socket(socket.AF_UNIX))
        with opened(self._shared, os.O_DIRECTORY) as shared:
            # A socket's path holds 107 bytes, and the state directory alone may be longer.
            path = f"{path_of(shared)}/{name}.sock"
            listener.bind(path)
            os.chown(path, *sandbox_user())
            os.chmod(path, 0o600)
        listener.listen(1024)
        listener.setblocking(False)
        return listener

    def connect(self, name: str) -> socket.socket:
        """For a back end that carries a sandbox's connections here."""
        with ExitStack() as stack, opened(self._shared, os.O_DIRECTORY) as shared:
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.setblocking(False)
            connection.connect(f"{path_of(shared)}/{name}.sock")
            stack.pop_all()
            return connection

    def close(self, *, container_gone: bool) -> None:
        """Release the lock. If the container may still exist, keep the directory for the next reaping."""
        with self._held:
            if container_gone:
                shutil.rmtree(self.path, ignore_errors=True)


class Directories:
    def __init__(self, state: StateDir, remove_container: Callable[[str], None]) -> None:
        self._state = state
        self._remove_container = remove_container

    def name_of(self, name: str) -> str:
        return container_name(self._state, name)

    def _directory(self, name: str) -> Path:
        return self._state.sandboxes / self.name_of(name)

    @contextmanager
    def _turn(self, directory: Path, *, wait: bool = True) -> Iterator[None]:
        """Stops one sandbox's creation and clean-up from racing. No other sandbox waits for this lock."""
        lock = self._state.sandbox_locks / directory.name
        with flocked(lock, wait=wait):
            try:
                yield
            finally:
                lock.unlink()

    def _reap_if_orphan(self, directory: Path) -> None:
        if _is_orphan(directory):
            self._remove_container(directory.name)
            shutil.rmtree(directory, ignore_errors=True)

    def _sweep(self, *, wait: bool) -> list[SandboxError]:
        """Reap every orphan, and give the errors for those that the engine would not remove."""
        failures = []
        for directory in filter(_is_orphan, self._state.sandboxes.glob("*")):
            try:
                with suppress(BlockingIOError), self._turn(directory, wait=wait):
                    self._reap_if_orphan(directory)
            except SandboxError as error:
                failures.append(error)
        return failures

    def claim(self, name: str) -> SandboxDirectory:
        directory = self._directory(name)
        self._state.sandboxes.mkdir(0o700, parents=True, exist_ok=True)
        self._sweep(wait=False)
        with self._turn(directory):
            self._reap_if_orphan(directory)
            try:
                directory.mkdir(0o700)
            except FileExistsError:
                raise RefusedError(f"The sandbox {name} is running. Wait for it, or stop its task.") from None
            return SandboxDirectory(directory)

    def reap(self, name: str) -> None:
        directory = self._directory(name)
        with self._turn(directory):
            if directory.exists():
                self._remove_container(directory.name)
            if _is_orphan(directory):
                shutil.rmtree(directory, ignore_errors=True)

    def reap_orphans(self) -> None:
        for failure in self._sweep(wait=True):
            raise failure
