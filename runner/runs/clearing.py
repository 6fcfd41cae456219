"""Takes back the room that a stopped run has taken, by removing the fewest of its own large files."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runner.base.errors import CoveyError
from runner.base.nofollow import accessible_directory, open_directory, opened_regular
from runner.base.text import one_line
from runner.base.written import LARGE, LargeFile
from runner.checkout.changes.ignore import IgnoreRules
from runner.checkout.core.layout import Checkout
from runner.checkout.core.lost_files import written_again
from runner.checkout.core.manifest import entry_of, read_manifest, size_of
from runner.checkout.core.trees import EXECUTABLE, FILE

# A conversation, and git's objects, without which a repository's other commits would be lost too.
_KEPT = re.compile(
    r"(?s)\.claude/projects/.*\.jsonl|((.*/)?\.git/)?(index|objects/([0-9a-f]{2}/[0-9a-f]+|pack/pack-[^/]*))"
)


def made_by_the_run(files: Iterable[LargeFile], before: Sequence[LargeFile]) -> list[LargeFile]:
    """Those that are new or have more than doubled. To rename or edit a large file is neither."""
    by_inode, by_path = {one.inode: one.size for one in before}, {one.place: one.size for one in before}

    def is_blown_up(file: LargeFile) -> bool:
        return file.size > 2 * max(by_inode.get(file.inode, 0), by_path.get(file.place, 0))

    return [file for file in files if is_blown_up(file) and not _KEPT.fullmatch(file.path)]


def clear(
    files: Sequence[LargeFile], needed: int, checkout: Checkout | None, names: Mapping[Path, str]
) -> list[str]:
    """Gives a phrase for each file that went, under its root's name. No run may be at work. It blocks."""
    in_tree = [file for file in files if checkout and file.root == checkout.path]
    tracked, ignored = _as_git_sees(checkout, in_tree) if checkout and in_tree else ({}, set())
    work = set(in_tree) - ignored
    gains = {file: file.size - (size_of(tracked[file]) if file in tracked else 0) for file in files}
    ranked = sorted(files, key=lambda file: (file in work, -gains[file], file.place))
    inodes = _fewest({file.inode: gains[file] for file in ranked if gains[file] > LARGE}, needed)
    phrases = []
    # The tracked ones come last, since writing them again takes room.
    for file in sorted((file for file in ranked if file.inode in inodes), key=lambda file: file in tracked):
        with suppress(OSError):
            _empty(file, unlink=file not in tracked)
            fate = _reset(checkout, file, tracked[file]) if checkout and file in tracked else "removed"
            phrases.append(f"{fate} {names[file.root]}/{one_line(file.path, 300)} ({file.size >> 20} MiB)")
    return phrases


def _as_git_sees(
    checkout: Checkout, files: Sequence[LargeFile]
) -> tuple[dict[LargeFile, str], set[LargeFile]]:
    """The manifest's line for each that the baseline has as a file, and those that the baseline ignores."""
    manifest = read_manifest(checkout.store)
    lines = {file: line for file in files if (line := manifest.line(file.path))}
    tracked = {file: line for file, line in lines.items() if entry_of(line).mode in (FILE, EXECUTABLE)}
    others = {file.path: file for file in files if file not in tracked}
    with suppress(CoveyError, OSError), checkout.scratch() as scratch:  # There may be no room even for this.
        rules = IgnoreRules(checkout.git, scratch, manifest.ignore_files)
        return tracked, {others[path] for path in rules.ignored(others)}
    return tracked, set()


def _fewest(gains: Mapping[int, int], needed: int) -> set[int]:
    """The first of these that together give enough, less those that a later, larger one makes needless."""
    taken = []
    for inode, gain in gains.items():
        if needed > 0:
            taken.append(inode)
            needed -= gain
    chosen = set(taken)
    for inode in reversed(taken):
        if needed + gains[inode] <= 0:
            chosen.remove(inode)
            needed += gains[inode]
    return chosen


def _empty(file: LargeFile, *, unlink: bool) -> None:
    folder, _, name = file.path.rpartition("/")
    with open_directory(file.root, folder) as inside, accessible_directory(".", inside):
        if unlink:
            os.unlink(name, dir_fd=inside)
        else:
            with opened_regular(name, os.O_WRONLY, inside) as descriptor:
                os.ftruncate(descriptor, 0)


def _reset(checkout: Checkout, file: LargeFile, line: str) -> str:
    try:
        list(written_again(checkout, {file.path: line}))
    except CoveyError:
        return "emptied"
    return "put back the baseline's version of"
