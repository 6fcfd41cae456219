"""Prepares host directories that a container has written to before, without following its links."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from runner.base.errors import SandboxError
from runner.base.nofollow import accessible_directory, opened, path_of
from runner.wall.spec import HOME, Mount, sandbox_user


def own_directory(path: Path, mount_points: Iterable[str] = ()) -> Path:
    """Make `path`, and each named child, a real directory that the sandbox's user can write to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _opened(path.parent) as parent, _owned(parent, path.name) as directory:
        for name in mount_points:
            _make_below(directory, PurePosixPath(name).parts)
    return path


def prepare_mount_points(mounts: Sequence[Mount], work_dir: str) -> None:
    """Make the places for mounts that nest. The engine would make them as root, and follow links."""
    for mount in mounts:
        if mount.target == HOME and mount.writable:
            own_directory(mount.source)
    for mount in mounts:
        outer = _enclosing(mount.target, [other for other in mounts if other is not mount])
        if outer is None:
            continue
        parts = PurePosixPath(mount.target).relative_to(outer.target).parts
        with _opened(outer.source) as directory:
            # A home is ours to repair. Anything else may hold someone's work.
            if outer.target != HOME and _is_obstructed(outer.source, parts, mount.source.is_dir()):
                raise SandboxError(
                    f"A link or file is in the way of {mount.target}. Remove it from {outer.source}."
                )
            if outer.target == HOME or not os.path.lexists(outer.source.joinpath(*parts)):
                _make_below(directory, parts, file=not mount.source.is_dir())
    outer = _enclosing(work_dir, mounts)
    if outer and outer.target == HOME:
        with _opened(outer.source) as directory:
            _make_below(directory, PurePosixPath(work_dir).relative_to(HOME).parts)


def _enclosing(target: str, mounts: Iterable[Mount]) -> Mount | None:
    around = (mount for mount in mounts if PurePosixPath(target).is_relative_to(mount.target))
    return max(around, key=lambda mount: len(mount.target), default=None)


def _is_obstructed(root: Path, parts: Sequence[str], wants_directory: bool) -> bool:
    for depth, part in enumerate(parts, 1):
        root /= part
        try:
            mode = root.lstat().st_mode
        except FileNotFoundError:
            return False
        if not (stat.S_ISDIR(mode) if wants_directory or depth < len(parts) else stat.S_ISREG(mode)):
            return True
    return False


def _opened(source: Path) -> AbstractContextManager[int]:
    """A mount's source, which no container can replace, so the operator may have linked it."""
    return opened(source.resolve(), os.O_PATH | os.O_DIRECTORY)


def _mode(parent: int, name: str) -> int:
    try:
        return os.lstat(name, dir_fd=parent).st_mode
    except FileNotFoundError:
        return 0


@contextmanager
def _owned(parent: int, name: str) -> Iterator[int]:
    mode = _mode(parent, name)
    if not stat.S_ISDIR(mode):
        # Another run may be making the same repair.
        with suppress(FileNotFoundError, IsADirectoryError):
            os.unlink(name, dir_fd=parent)
        with suppress(FileExistsError):
            os.mkdir(name, 0o755, dir_fd=parent)
    with accessible_directory(name, parent) as directory:
        if os.fstat(directory).st_uid != sandbox_user()[0]:
            os.chown(path_of(directory), *sandbox_user())
        yield directory


def _make_file(parent: int, name: str) -> None:
    mode = _mode(parent, name)
    if stat.S_ISREG(mode):
        return
    if stat.S_ISDIR(mode):
        aside = f"{name}.moved-{os.urandom(4).hex()}"
        os.rename(name, aside, src_dir_fd=parent, dst_dir_fd=parent)
    elif mode:
        os.unlink(name, dir_fd=parent)
    with suppress(FileExistsError):
        descriptor = os.open(name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o644, dir_fd=parent)
        os.fchown(descriptor, *sandbox_user())
        os.close(descriptor)


def _make_below(directory: int, parts: Sequence[str], *, file: bool = False) -> None:
    if {"..", "/"} & set(parts):
        raise SandboxError(f"The mount point {PurePosixPath(*parts)} lies outside its directory.")
    with ExitStack() as stack:
        for part in parts[:-1] if file else parts:
            directory = stack.enter_context(_owned(directory, part))
        if file:
            _make_file(directory, parts[-1])
