"""Each sandbox's directory on the host: its sockets, its files, and the lock that shows its runner lives.

A directory is made before its container and removed after it, so an unlocked one marks an orphan.
"""

import fcntl
import hashlib
import os
import re
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from runner.config.reserved import HOSTNAME
from runner.errors import CoveyError, RefusedError, SandboxError
from runner.sandbox.spec import FILES_DIR, HOME, RUN_DIR, Mount, SandboxSpec, sandbox_user
from runner.state import StateDir


def container_name(state: StateDir, name: str) -> str:
    """Unique on an engine that several state directories share. Also the name of the sandbox's directory."""
    unique = hashlib.sha256(os.fsencode(f"{state.root}\0{name}")).hexdigest()[:12]
    return f"covey-{re.sub(r'[^A-Za-z0-9_.-]', '-', name)[:60]}-{unique}"


@contextmanager
def _opened(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _is_orphan(directory: Path) -> bool:
    try:
        with _opened(directory) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError, NotADirectoryError):
        return False
    return directory.exists()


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


class Slot:
    """One sandbox's directory, locked until `close`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        # Only this child is mounted, or a container could hold the lock and pass for one with a runner.
        self._shared = directory / "shared"
        self._held = ExitStack()
        fcntl.flock(self._held.enter_context(_opened(directory)), fcntl.LOCK_EX)

    def furnish(self, spec: SandboxSpec) -> list[Mount]:
        """Write the sandbox's files, and give the mounts that show them."""
        entry = {f"{RUN_DIR}/entry.sh": Path(__file__).with_name("entry.sh").read_bytes()}
        mounts = [Mount(self._shared, RUN_DIR)]
        for number, (target, content) in enumerate({**_system_files(), **spec.files, **entry}.items()):
            inside = PurePosixPath(os.path.normpath(target))
            if target in entry or inside.is_relative_to(FILES_DIR):
                self._write(self._shared / inside.relative_to(RUN_DIR), content)
            else:
                mounts.append(Mount(self._write(self.directory / f"file-{number}", content), str(inside)))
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
        with _opened(self._shared) as shared:
            # A socket's path holds 107 bytes, and the state directory alone may be longer.
            path = f"/proc/self/fd/{shared}/{name}.sock"
            listener.bind(path)
            os.chown(path, *sandbox_user())
            os.chmod(path, 0o600)
        listener.listen(1024)
        listener.setblocking(False)
        return listener

    def close(self, *, container_gone: bool) -> None:
        """Where the container may be left, so is the directory, and the next command reaps both."""
        with self._held:
            if container_gone:
                shutil.rmtree(self.directory, ignore_errors=True)


class Slots:
    def __init__(self, state: StateDir, remove_container: Callable[[str], None]) -> None:
        self._state = state
        self._remove_container = remove_container

    def _directory(self, name: str) -> Path:
        return self._state.sandboxes / container_name(self._state, name)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Keeps a directory that is being made from passing for an orphan, and one being reaped for alive."""
        self._state.sandboxes.mkdir(0o700, parents=True, exist_ok=True)
        with _opened(self._state.sandboxes) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def _sweep(self) -> dict[Path, CoveyError]:
        """Reap every orphan, and give those that the engine would not remove."""
        failures: dict[Path, CoveyError] = {}
        for directory in filter(_is_orphan, self._state.sandboxes.iterdir()):
            try:
                self._remove_container(directory.name)
            except SandboxError as error:
                failures[directory] = error
            else:
                shutil.rmtree(directory, ignore_errors=True)
        return failures

    def claim(self, name: str) -> Slot:
        directory = self._directory(name)
        with self._exclusive():
            if failure := self._sweep().get(directory):
                raise failure
            try:
                directory.mkdir(0o700)
            except FileExistsError:
                raise RefusedError(f"The sandbox {name} is running. Wait for it, or stop its task.") from None
            return Slot(directory)

    def reap(self, name: str) -> None:
        directory = self._directory(name)
        with self._exclusive():
            if directory.exists():
                self._remove_container(directory.name)
            if _is_orphan(directory):
                shutil.rmtree(directory, ignore_errors=True)

    def reap_orphans(self) -> None:
        with self._exclusive():
            for failure in self._sweep().values():
                raise failure
