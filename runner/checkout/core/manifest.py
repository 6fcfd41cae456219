"""What the tree held before any run: a file whose stamp is still the same has not changed."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import BinaryIO

from runner.base.errors import UsageError
from runner.base.nofollow import open_directory, opened_regular
from runner.base.stored import read_record, write_record
from runner.checkout.core import limits
from runner.checkout.core.git import Git, object_format, split_nul
from runner.checkout.core.trees import DIRECTORY, EXECUTABLE, FILE, SUBMODULE, Entry

MANIFEST = "manifest.json"
_CLOCK_WAIT = 5


def stamp(status: os.stat_result) -> str:
    """Changes whenever the file does: no run can set a ctime, and the inode shows swapped directories."""
    return f"{status.st_ino} {status.st_ctime_ns} {status.st_size} "


@dataclass(frozen=True)
class Manifest:
    tree: str
    directories: dict[str, dict[str, str]]
    """By directory (`` or `a/b/`) and name: a file's stamp, mode and id; else only the mode and id."""
    submodules: list[str]
    """As directories."""
    ignore_files: dict[str, str]
    """The text of each .gitignore, by directory."""

    def line(self, path: str) -> str | None:
        directory, slash, name = path.rpartition("/")
        return self.directories.get(directory + slash, {}).get(name)

    def listing(self) -> dict[str, str]:
        """As `list_tree` gives it, with the files of the submodules."""
        return {
            directory + name: "{} - {}".format(*entry_of(line))
            for directory, lines in self.directories.items()
            for name, line in lines.items()
        }

    def submodule_of(self, path: str) -> str | None:
        """The outermost submodule that holds this path."""
        return next((directory[:-1] for directory in self.submodules if path.startswith(directory)), None)


def entry_of(line: str) -> Entry:
    return Entry(*line.split()[-2:])


def holds(directory: int, name: str, line: str) -> bool:
    """Whether the file has the manifest's very bytes and mode. Opening it makes a network client ask anew."""
    mode, object_id = entry_of(line)
    try:
        with opened_regular(name, os.O_RDONLY, directory) as file, open(file, "rb", closefd=False) as content:
            status = os.fstat(file)
            if status.st_size != size_of(line) or mode != (EXECUTABLE if status.st_mode & 0o100 else FILE):
                return False
            return is_blob(object_id, status.st_size, chunks(content, status.st_size))
    except OSError:
        return False


def is_blob(object_id: str, size: int, content: Iterable[bytes]) -> bool:
    """Whether git would give this content that id."""
    blob = hashlib.new(object_format(object_id), b"blob %d\0" % size)
    for chunk in content:
        blob.update(chunk)
    return blob.hexdigest() == object_id


def chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Read at most the size that was checked, even if the file has grown since."""
    while chunk := file.read(min(size, limits.MIB)):
        size -= len(chunk)
        yield chunk


def size_of(line: str) -> int:
    return int(line.split()[2])


def is_directory(line: str) -> bool:
    return line.startswith((f"{DIRECTORY} ", f"{SUBMODULE} ")) and line.count(" ") == 1


def list_tree(git: Git, commit: str) -> dict[str, str]:
    """Every path of the commit, parents first, with git's `mode type id`."""
    rows = (row.partition("\t") for row in split_nul(git.run("ls-tree", "-r", "-t", "-z", commit)))
    return {path: summary for summary, _, path in rows}


def write_manifest(
    store: Path, root: Path, tree: str, listing: Mapping[str, str], user: tuple[int, int]
) -> None:
    """Hand a tree that no run has seen yet to `user`, and record it."""
    manifest = Manifest(tree, {"": {}}, [], {})
    hand_over = user[0] != os.geteuid()
    top = os.open(root, os.O_DIRECTORY)
    try:
        for path, summary in listing.items():
            mode, _, object_id = summary.split()
            parent, slash, name = path.rpartition("/")
            if mode == DIRECTORY and not os.access(path, os.F_OK, dir_fd=top):
                continue  # A tree without any file is not checked out.
            if hand_over:
                os.chown(path, *user, dir_fd=top, follow_symlinks=False)
            if mode in (DIRECTORY, SUBMODULE):
                manifest.directories[f"{path}/"] = {}
                manifest.directories[parent + slash][name] = f"{mode} {object_id}"
                if mode == SUBMODULE:
                    manifest.submodules.append(f"{path}/")
                continue
            manifest.directories[parent + slash][name] = (
                f"{stamp(os.lstat(path, dir_fd=top))}{mode} {object_id}"
            )
            if name == ".gitignore" and mode in (FILE, EXECUTABLE):
                manifest.ignore_files[parent + slash] = os.fsdecode((root / path).read_bytes())
    finally:
        os.close(top)
    save_manifest(store, manifest)


def set_times(store: Path, root: Path, modified_ns: int) -> None:
    """Give the folders and the unchanged files this time, and mark them as never read."""
    manifest = read_manifest(store)
    for directory, lines in manifest.directories.items():
        with suppress(OSError), open_directory(root, directory) as folder:
            for name, line in lines.items():
                with suppress(FileNotFoundError):
                    if line.startswith(before := stamp(os.lstat(name, dir_fd=folder))):
                        os.utime(name, ns=(0, modified_ns), dir_fd=folder, follow_symlinks=False)
                        lines[name] = stamp(os.lstat(name, dir_fd=folder)) + line.removeprefix(before)
            os.utime(folder, ns=(0, modified_ns))
    save_manifest(store, manifest)


def is_untouched(store: Path, root: Path) -> bool:
    """Whether the tree is as it was written, with no further file, not even an ignored one."""
    for directory, lines in read_manifest(store).directories.items():
        found = _stamps(root, directory)
        if found.keys() - ({".git"} if not directory else set()) != lines.keys():
            return False
        if not all(is_directory(line) or line.startswith(found[name]) for name, line in lines.items()):
            return False
    return True


def _stamps(root: Path, directory: str) -> dict[str, str]:
    try:
        with open_directory(root, directory) as descriptor, os.scandir(descriptor) as entries:
            return {entry.name: stamp(entry.stat(follow_symlinks=False)) for entry in entries}
    except OSError:
        return {}


def save_manifest(store: Path, manifest: Manifest) -> None:
    write_record(store / MANIFEST, vars(manifest))
    _await_next_tick(store / MANIFEST)


def read_manifest(store: Path) -> Manifest:
    record = read_record(
        store / MANIFEST,
        **{field.name: dict | list | str | int for field in fields(Manifest) if field.default is MISSING},
    )
    if record is None:
        raise UsageError(f"The checkout {store.name} has been removed. Check the project out again.")
    return Manifest(**record)


def _await_next_tick(path: Path) -> None:
    """Wait for the file system's clock to move on, so that any later write changes a ctime."""
    written = path.stat().st_ctime_ns
    deadline = time.monotonic() + _CLOCK_WAIT
    while time.monotonic() < deadline:
        path.touch()
        if path.stat().st_ctime_ns > written:
            return
        time.sleep(0.001)
    raise UsageError(f"The file system of {path} keeps no change times. Set COVEY_STATE_DIR to a local disk.")
