"""What a setup read and wrote, and so which other commits it would have treated alike.

A read of a file and a listing of a folder move its access time. A look at a name or a size leaves no trace,
so those are judged by the words of the setup's command and scripts. In doubt, setup runs again.
"""

import os
import posixpath
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from runner.base.disk import keeps_change_times
from runner.base.nofollow import open_directory
from runner.checkout.core.git import Git, split_nul
from runner.checkout.core.layout import Checkout
from runner.checkout.core.manifest import Manifest, entry_of, is_blob, is_directory, size_of, stamp
from runner.checkout.core.trees import ABSENT, DIRECTORY, EXECUTABLE, FILE, differences, parents_of

Listing = Mapping[str, Mapping[str, str]]
"""As `Manifest.directories`."""

_MOST_SCRIPT_BYTES = 4 << 20
_HISTORY = re.compile(r"index|packed-refs|shallow|(refs|objects|logs)(/.*)?")
_NO_SCRIPT = re.compile(r"(?i).*([.-]lock(\.\w+)?|shrinkwrap\.json|(?<!build)\.rs|\.(sum|go|java|kt|md|rst))")
_ASKS_FOR_SIZES = re.compile(
    r"\b(stat|du|wc (-c|--bytes)|ls -\w*[ls]\w*|getsize|st_size|l?statSync)\b|-size\b"
)
_PROSE = (".md", ".rst", ".adoc")
_CODE = (
    ".py",
    ".js",
    ".jsx",
    ".ts",
    ".tsx",
    ".vue",
    ".css",
    ".go",
    ".rs",
    ".java",
    ".kt",
    ".c",
    ".cpp",
    ".rb",
)
# Tools look for these by name, without listing the folder.
_SOUGHT = re.compile(r"(?i)[._].*|.*\.config|(readme|licen[cs]e).*|setup|build|conftest|index|main|lib|mod")


@dataclass(frozen=True)
class Traces:
    """What a setup did in one directory. A folder's path has no final slash, and the top's is empty."""

    read: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What is new or changed. A new folder stands for all in it."""
    gone: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Inputs:
    """What the result of a setup depends on in its commit."""

    paths: list[str]
    """Each with all that is below it."""
    listed: list[str]
    words: list[str] | None
    """Of its command and the scripts that it read. None where those are too long."""
    asks_for_sizes: bool

    @classmethod
    def of(cls, traces: Traces, command: str, git: Git, manifest: Manifest) -> "Inputs":
        paths = [*traces.read, *traces.left, *traces.gone]
        lines = (manifest.line(path) for path in paths if not _NO_SCRIPT.fullmatch(path))
        scripts = [line for line in lines if line and not is_directory(line)]
        if sum(map(size_of, scripts)) > _MOST_SCRIPT_BYTES:
            return cls(paths, traces.listed, None, True)
        ids = "".join(f"{entry_of(line).id}\n" for line in scripts)
        text = f"{command}\n{os.fsdecode(git.run('cat-file', '--batch=', stdin=ids.encode()))}"
        return cls(paths, traces.listed, sorted(_words(text)), bool(_ASKS_FOR_SIZES.search(text)))

    def are_alike(self, git: Git, own: str, other: str) -> bool:
        """Whether the setup that ran on the commit `own` would leave the same on `other`."""
        paths, listed, words = set(self.paths), set(self.listed), set(self.words or ())
        in_both: set[str] | None = None
        for path, (old, new) in differences(git, own, other).items():
            folder, name = posixpath.split(path)
            stem, suffix = posixpath.splitext(name)
            if not paths.isdisjoint([path, *parents_of(path)]) or name.startswith(".git"):
                return False
            is_in_sight = folder in listed or self.words is None or _words(stem) <= words
            is_plain = (suffix in _PROSE or (suffix in _CODE and folder)) and not _SOUGHT.fullmatch(stem)
            if old.mode == new.mode and old.mode in (FILE, EXECUTABLE):
                # A program that finds a file empty need not read it.
                is_empty = is_blob(old.id, 0, ()) or is_blob(new.id, 0, ())
                if (is_in_sight and self.asks_for_sizes) or (is_empty and (is_in_sight or not is_plain)):
                    return False
                continue
            if {old.mode, new.mode} != {ABSENT, FILE} or is_in_sight or not is_plain:
                return False
            in_both = in_both or _folders(git, own) & _folders(git, other)
            if folder not in in_both:
                return False
        return True


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def _folders(git: Git, commit: str) -> set[str]:
    return {"", *split_nul(git.run("ls-tree", "-r", "-d", "-z", "--name-only", commit))}


def shows_reads(checkout: Checkout) -> bool:
    """False on a disk without access times, and on one where `cp` shares a file's blocks and reads none."""
    with checkout.scratch() as scratch:
        (probe := scratch / "probe").write_bytes(bytes(1 << 16))
        for path in (probe, scratch):
            os.utime(path, (0, path.stat().st_mtime))
        os.listdir(scratch)
        with probe.open("rb") as source, (scratch / "copy").open("wb") as target:
            try:
                os.copy_file_range(source.fileno(), target.fileno(), 1 << 16)
            except OSError:
                source.read()
        return keeps_change_times(checkout.state) and all(path.stat().st_atime for path in (probe, scratch))


def watch_git_dir(git_dir: Path) -> Listing:
    """Clear the access times of a .git that no run has seen yet, and list it."""
    listing: dict[str, dict[str, str]] = {}
    for folder, folders, files in list(os.walk(git_dir)):
        for name in (*files, "."):
            os.utime(f"{folder}/{name}", ns=(0, os.stat(f"{folder}/{name}").st_mtime_ns))
        lines = {name: stamp(os.stat(f"{folder}/{name}")) for name in files}
        listing[f"{folder}/".removeprefix(f"{git_dir}/")] = lines | dict.fromkeys(folders, f"{DIRECTORY} -")
    return listing


def traces_in(root: Path, before: Listing) -> Traces:
    """Call it before anything else looks into `root`."""
    traces, pending = Traces(), [""]
    while pending:
        directory = pending.pop()
        try:
            with open_directory(root, directory) as descriptor:
                if os.fstat(descriptor).st_atime:
                    traces.listed.append(directory[:-1])
                found = {name: os.lstat(name, dir_fd=descriptor) for name in os.listdir(descriptor)}
        except PermissionError:
            traces.left.append(directory[:-1])
            continue
        traces.gone.extend(directory + name for name in before[directory].keys() - found.keys())
        for name, status in found.items():
            path, line = directory + name, before[directory].get(name, "")
            if is_directory(line) and stat.S_ISDIR(status.st_mode):
                pending.append(f"{path}/")
            elif line.startswith(stamp(status)):
                traces.read.extend([path] if status.st_atime else [])
            elif path != ".git":
                traces.left.append(path)
    return traces


def saw_history(traces: Traces, head: bytes) -> bool:
    """Whether setup may know its commit. Any call of git reads `head`, which mostly names a branch."""
    touched = (*traces.read, *traces.listed, *traces.left, *traces.gone)
    knows_head = "HEAD" in (*traces.left, *traces.gone) or (
        "HEAD" in touched and not head.startswith(b"ref:")
    )
    return knows_head or any(map(_HISTORY.fullmatch, touched))
