"""SELinux labels for what a sandbox mounts and connects to.

The runs of one workspace see each other's files, so they share a level. What several workspaces mount, such
as a project's tools, gets the level without categories, which every level may use.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runner.base.errors import SandboxError
from runner.base.nofollow import open_directory, path_of
from runner.base.state import StateDir
from runner.base.stop import give_up_if_stopped
from runner.base.stored import digest
from runner.wall.spec import RUN_DIR, SYSTEM_PATH, Mount, SandboxSpec

INIT = f"{RUN_DIR}/init"
_ATTRIBUTE = "security.selinux"
_SOCKET_CONTEXT = Path("/proc/thread-self/attr/sockcreate")
_PROCESS, _FILE = "container_t", "container_file_t"
_SHARED = "s0"
_CATEGORIES = 1024
_LONGEST_PATH = 4096


@dataclass(frozen=True)
class Labels:
    state: StateDir
    level: str
    workspace: Path | None
    confines: bool
    """Otherwise only the files get labels, since the policy may keep the engine itself from any others."""

    @classmethod
    def of(cls, state: StateDir, spec: SandboxSpec, *, confines: bool) -> Self:
        """A sandbox that writes to no workspace has a level of its own."""
        written = (one.source for one in spec.mounts if one.writable)
        owner = next(
            (path.relative_to(state.work).parts[0] for path in written if state.work in path.parents), None
        )
        rest, first = divmod(int(digest(str(state.root), owner or spec.name), 16), _CATEGORIES)
        second = (first + 1 + rest % (_CATEGORIES - 1)) % _CATEGORIES
        level = f"{_SHARED}:c{min(first, second)},c{max(first, second)}"
        return cls(state, level, state.work / owner if owner else None, confines)

    @property
    def options(self) -> list[str]:
        """For the container's `SecurityOpt`."""
        return [f"label=type:{_PROCESS}", f"label=level:{self.level}"]

    @contextmanager
    def on_sockets(self) -> Iterator[None]:
        """Those that this thread makes meanwhile. A container may connect only to one with its own label."""
        if not self.confines:
            yield
            return
        with _explained("a socket"):
            _SOCKET_CONTEXT.write_text(f"system_u:system_r:{_PROCESS}:{self.level}")
            try:
                yield
            finally:
                _SOCKET_CONTEXT.write_text("\n")

    def put_on(self, mounts: Sequence[Mount]) -> None:
        """At every start, since a file that the host moved or copied in has kept its former label."""
        try:
            self._label(mounts)
        except SandboxError:
            if self.confines:
                raise

    def _label(self, mounts: Sequence[Mount]) -> None:
        ours = {self.state.root, self.state.work.resolve(), self.state.snapshots.resolve(), self.state.shared}
        if self.workspace:
            with _explained(self.workspace):
                set_level(self.workspace, self.level)
        for mount in mounts:
            source, real = mount.source, mount.source.resolve()
            if not ours & {*real.parents}:
                raise SandboxError(
                    f"{source} leads out of the state directory, where the runner changes no SELinux label. "
                    "Put a folder in the link's place."
                )
            is_own = mount.writable or {self.workspace, self.state.sandboxes} & {*source.parents}
            level = self.level if is_own else _SHARED
            # The host prepares files in these, and moves them into a mount while a run is using it.
            between = [folder for folder in source.parents if self.workspace in folder.parents]
            with _explained(source):
                for path in (*between, real):
                    _make_usable(path, level)
            _make_usable_below(real, level)


def copy_init(run_dir: Path) -> bool:
    """Whether Podman's init is now at INIT. Debian's policy lets no container start with the original."""
    if original := shutil.which("catatonit", path=f"/usr/libexec/podman:{SYSTEM_PATH}"):
        shutil.copy(original, run_dir / Path(INIT).name)
    return bool(original)


def set_level(path: Path | str, level: str) -> None:
    os.setxattr(path, _ATTRIBUTE, f"system_u:object_r:{_FILE}:{level}\0".encode(), follow_symlinks=False)


def _make_usable(path: Path | str, level: str) -> None:
    """A label that will do is left alone: a new one changes the ctime, which the change lists go by."""
    with suppress(OSError):
        found = os.getxattr(path, _ATTRIBUTE, follow_symlinks=False).rstrip(b"\0").decode(errors="replace")
        if found.split(":", 3)[2:] in ([_FILE, level], [_FILE, _SHARED]):
            return
    set_level(path, level)


def _make_usable_below(top: Path, level: str) -> None:
    """Another run may be writing here, so no link is followed. What cannot be labelled stays closed."""
    folders = [""]
    while folders:
        give_up_if_stopped()
        with suppress(OSError), open_directory(top, folder := folders.pop()) as directory:
            for entry in list(os.scandir(directory)):
                with suppress(OSError):
                    _make_usable(f"{path_of(directory)}/{entry.name}", level)
                    if entry.is_dir(follow_symlinks=False) and len(folder) < _LONGEST_PATH:
                        folders.append(f"{folder}/{entry.name}")


@contextmanager
def _explained(what: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SandboxError(f"Cannot give {what} an SELinux label: {error.strerror}.") from error
