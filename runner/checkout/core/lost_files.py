"""Makes again what a power cut took from a checkout. The baseline's files are not synced, as git has them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from runner.base.locks import flocked
from runner.base.nofollow import open_directory, opened_regular
from runner.checkout.core.git import join_nul
from runner.checkout.core.layout import Checkout
from runner.checkout.core.manifest import entry_of, holds, read_manifest, save_manifest, size_of, stamp
from runner.checkout.core.trees import EXECUTABLE, FILE

_WHOLE: set[str] = set()
"""The generations that this process has made or looked through. No power cut has come since."""


def note_whole(checkout: Checkout) -> None:
    _WHOLE.add(checkout.generation)


def is_cut_short(status: os.stat_result, line: str | None) -> bool:
    """Whether the file lacks bytes although nobody has written to it, which would have changed its ctime."""
    is_unwritten = line and line.startswith(f"{status.st_ino} {status.st_ctime_ns} ")
    return bool(line and is_unwritten and status.st_size < size_of(line))


def restore_lost_files(checkout: Checkout, *, thorough: bool = False) -> None:
    """A `thorough` look also reads the files, since a cut can leave zeros of the right length."""
    if checkout.generation in _WHOLE:
        return
    with flocked(checkout.store / "restore.lock"):
        manifest = read_manifest(checkout.store)
        lost = {
            folder + name: line
            for folder, lines in manifest.directories.items()
            for name, line in _lost_in(checkout, folder, lines, thorough)
        }
        if lost:
            for path, line in written_again(checkout, lost):
                folder, slash, name = path.rpartition("/")
                manifest.directories[folder + slash][name] = line
            save_manifest(checkout.store, manifest)
    note_whole(checkout)


def _lost_in(
    checkout: Checkout, folder: str, lines: dict[str, str], thorough: bool
) -> Iterator[tuple[str, str]]:
    # A fill changes the times before it stores the new stamps, and no run has seen such a checkout.
    is_filling = thorough and checkout.filling_marker.exists()
    with suppress(OSError), open_directory(checkout.path, folder) as inside:
        for name, line in lines.items():
            with suppress(FileNotFoundError):
                status = os.lstat(name, dir_fd=inside)
                is_read = thorough and (is_filling or line.startswith(stamp(status)))
                if entry_of(line).mode in (FILE, EXECUTABLE) and (
                    is_cut_short(status, line) or (is_read and not holds(inside, name, line))
                ):
                    yield name, line


def written_again(checkout: Checkout, lost: dict[str, str]) -> Iterator[tuple[str, str]]:
    """In place, which keeps the owner. Gives each file's new line of the manifest."""
    with checkout.scratch() as scratch:
        (stage := scratch / "stage").mkdir()
        shutil.copyfile(checkout.private_dir / "index", scratch / "index")
        git = checkout.git_with_submodules.with_env(GIT_INDEX_FILE=scratch / "index").in_tree(stage)
        entries = {path: " ".join(entry_of(line)) for path, line in lost.items()}
        listed = join_nul(f"{entry}\t{path}" for path, entry in entries.items())
        git.run("update-index", "-z", "--index-info", stdin=listed)
        git.run("checkout-index", "-z", "--stdin", stdin=join_nul(lost))
        for path, entry in entries.items():
            folder, _, name = path.rpartition("/")
            with (
                open_directory(checkout.path, folder) as inside,
                opened_regular(name, os.O_WRONLY, inside) as descriptor,
                open(descriptor, "wb", closefd=False) as target,
                (stage / path).open("rb") as source,
            ):
                shutil.copyfileobj(source, target)
                target.truncate()
                yield path, stamp(os.fstat(descriptor)) + entry
