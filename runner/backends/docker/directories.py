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
from pathlib import Path, PurePosixPath

from runner.base.errors import RefusedError, SandboxError
from runner.base.locks import flocked, flocked_directory
from runner.base.nofollow import opened, path_of
from runner.base.state import StateDir
from runner.config.reserved import HOSTNAME
from runner.wall.spec import FILES_DIR, HOME, RUN_DIR, Mount, SandboxSpec, sandbox_user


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


def _system_files() -> dict[str, bytes]:
    uid, gid = sandbox_user()
    texts = {
        "/etc/passwd": f"root:x:0:0::/root:/bin/sh\nagent:x:{uid}:{gid}::{HOME}:/bin/bash\n"
        "daemon:x:1:1::/usr/sbin:/usr/sbin/nologin\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
        "/etc/group": f"root:x:0:\nagent:x:{gid}:\ndaemon:x:1:\nnogroup:x:65534:\n",
        # The gates and the services listen on IPv4, so `localhost` has no other address.
        "/etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 ip6-localhost ip6-loopback\n",
    }
    return {path: text.encode() for path, text in texts.items()}


class SandboxDirectory:
    """One sandbox's directory, locked until `close`."""

    def __init__(self, directory: Path) -> None:
        self.path = directory
        # Only this child is mounted, or a container could hold the lock and pass for one with a runner.
        self._shared = directory / "shared"
        self._held = ExitStack()
        self._held.enter_context(flocked_directory(directory))

    def furnish(self, spec: SandboxSpec) -> list[Mount]:
        """Write the sandbox's files, and give the mounts that show them."""
        entry = {f"{RUN_DIR}/entry.sh": Path(__file__).with_name("entry.sh").read_bytes()}
        mounts = [Mount(self._shared, RUN_DIR)]
        for number, (target, content) in enumerate({**_system_files(), **spec.files, **entry}.items()):
            inside = PurePosixPath(os.path.normpath(target))
            if target in entry or inside.is_relative_to(FILES_DIR):
                self._write(self._shared / inside.relative_to(RUN_DIR), content)
            else:
                mounts.append(Mount(self._write(self.path / f"file-{number}", content), str(inside)))
        return mounts

    def _write(self, path: Path, content: bytes) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        # Spelt out, because the runner's umask may shut the sandbox's user out.
        path.chmod(0o444)
        for parent in path.parents:
            if parent.is_relative_to(self._shared):
                parent.chmod(0o755)
        return path

    def listen(self, name: str) -> socket.socket:
        """A listening socket, which is RUN_DIR/<name>.sock inside."""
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

    def close(self, *, container_gone: bool) -> None:
        """Release the lock. If the container may still exist, keep the directory for the next reaping."""
        with self._held:
            if container_gone:
                shutil.rmtree(self.path, ignore_errors=True)


class Directories:
    def __init__(self, state: StateDir, remove_container: Callable[[str], None]) -> None:
        self._state = state
        self._remove_container = remove_container

    def _directory(self, name: str) -> Path:
        return self._state.sandboxes / container_name(self._state, name)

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
