"""Copies changed files out of a checkout into a private tree, and has git store them from there."""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

from runner.base.errors import is_no_room
from runner.base.nofollow import open_file, read_link
from runner.base.text import one_line
from runner.checkout.core import limits
from runner.checkout.core.git import Git, GitError, join_nul, split_nul
from runner.checkout.core.manifest import chunks, entry_of, is_blob, is_directory, size_of
from runner.checkout.core.trees import EXECUTABLE, FILE, LINK

# The common spellings of `.git` on other file systems. Git itself refuses the rare ones.
_RESERVED = re.compile(r"(?i)(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])")
_MAX_REFUSALS = 100


def git_mode(status: os.stat_result) -> str:
    if stat.S_ISLNK(status.st_mode):
        return LINK
    return EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE


def is_unchanged(root: Path, path: str, status: os.stat_result, line: str | None) -> bool:
    """Whether the file has the baseline's very bytes, which git's conversions might still alter."""
    if line is None or is_directory(line):
        return False
    entry = entry_of(line)
    if entry.mode != git_mode(status) or size_of(line) != status.st_size:
        return False
    try:
        if entry.mode == LINK:
            return is_blob(entry.id, status.st_size, [read_link(root, path)])
        with open_file(root, path) as file:
            return is_blob(entry.id, status.st_size, chunks(file, status.st_size))
    except OSError:
        return False


def copy_out(
    root: Path, files: Mapping[str, os.stat_result], stage: Path
) -> tuple[list[str], dict[str, str]]:
    """The paths that were copied, and the problems of the others."""
    problems = {path: problem for path, status in files.items() if (problem := _problem(path, status))}
    wanted = {path: status for path, status in files.items() if path not in problems}
    if len(wanted) > limits.CHANGED_FILES:
        return [], problems | {".": f"more than {limits.CHANGED_FILES} files changed"}
    if sum(status.st_size for status in wanted.values()) > limits.TOTAL_BYTES:
        return [], problems | {
            ".": f"the changed files hold more than {limits.TOTAL_BYTES // limits.MIB} MiB"
        }
    # Links come last, so that nothing can be written through one.
    for path in sorted(wanted, key=lambda path: (git_mode(wanted[path]) == LINK, -len(path))):
        try:
            _copy(root, path, wanted[path], stage / path)
        except OSError as error:
            if is_no_room(error):  # That is no fault of the path's.
                raise
            problems[path] = f"cannot be copied ({error.strerror})"
    return sorted(wanted.keys() - problems.keys()), problems


def add_to_index(git: Git, paths: list[str]) -> dict[str, str]:
    """Add the staged files, and return the problems of those that git refuses."""
    problems: dict[str, str] = {}
    pending = [paths] if paths else []
    refusals = 0
    while pending:
        batch = pending.pop()
        done = git.attempt("update-index", "--add", "--replace", "-z", "--stdin", stdin=join_nul(batch))
        # Git skips some paths with a line on stderr, and still exits with 0.
        if done.returncode == 0 and not re.search(rb"(?m)^(Ignoring path|error:)", done.stderr):
            continue
        if is_no_room(error := GitError("update-index", os.fsdecode(done.stderr))):
            raise error
        refusals += 1
        if len(batch) > 1 and refusals < _MAX_REFUSALS:
            pending += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        else:
            reason = one_line(os.fsdecode(done.stderr).removeprefix("fatal: "), 120)
            problems |= dict.fromkeys(batch, f"git refuses to store it ({reason})")
    return problems


def filters_of(git: Git, paths: list[str], *options: str) -> dict[str, str]:
    """Those of the paths that .gitattributes gives a filter, each with its name."""
    fields = split_nul(git.run("check-attr", *options, "-z", "--stdin", "filter", stdin=join_nul(paths)))
    named = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in named if name not in ("unspecified", "unset", "set", "")}


def filter_problem(name: str) -> str:
    """A filter may encrypt. Stored without it, the file would reach the remote as plain text."""
    if name == "lfs":
        return "tracked by Git LFS, which is not supported"
    return f"it needs the git filter {one_line(name, 60)}, which the runner does not run"


def _problem(path: str, status: os.stat_result) -> str | None:
    if _RESERVED.search(path):
        return "git reserves this name"
    if status.st_size > limits.FILE_BYTES:
        return f"larger than {limits.FILE_BYTES // limits.MIB} MiB"
    return None


def _copy(root: Path, path: str, status: os.stat_result, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if git_mode(status) == LINK:
        os.symlink(read_link(root, path), target)
        return
    with open_file(root, path) as source, target.open("xb") as copy:
        copy.writelines(chunks(source, status.st_size))
        os.fchmod(copy.fileno(), 0o700 if git_mode(status) == EXECUTABLE else 0o600)
