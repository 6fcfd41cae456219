"""Saves the files that runs have made in a home, or where git ignores them, such as a report."""

import os
import re
import stat
import tarfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from runner.base.nofollow import accessible_directory, open_directory, open_file, read_link
from runner.base.stored import digest, write_whole
from runner.base.syncing import naming_folders, sync
from runner.base.text import one_line

MAX_HOME_BYTES = 256 << 20
_LEAST = 1024
"""What any file counts as."""
_OF_THE_HOST = re.compile(r"repos|wiki|\.claude(\.json.*)?|\.covey-.*")
_OF_TOOLS = re.compile(
    r"go|target|\.(cache|config|local|venv.*|npm|yarn|bun|deno|nvm|node-gyp|cargo|rustup|m2|gradle|ivy2|sbt"
    r"|java|gem|bundle|composer|nuget|dotnet|conda|mamba|pki|gitconfig|lesshst|viminfo|wget-hsts|\w+_history)"
)
_INSTALLED = ("node_modules", "__pycache__")
_BUILT = re.compile(
    r"_?build|dist|out|target|bin|obj|(html)?cov(erage)?|\.(next|nuxt|turbo|tox|nox|gradle|coverage|hypothesis)"
    r"|.*\.(egg-info|o|a|so|class|jar|pyc|tsbuildinfo)"
)
"""What git ignores under these names, a build makes again. Saved for each task, it would fill the disk."""
_MARKS = {"CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"}
_A_TOOLS = "a cache, a build, a tool or an environment"


def save_home(home: Path, stem: Path, since: float = 0, top: str = "") -> bool:
    """Gives whether there was anything to save. What has not changed `since` then is the setup's."""
    left_out: dict[str, str] = {}
    found = dict(_files(home, top, left_out)) if home.is_dir() else {}
    return _save(home, stem, since, found, left_out)


def save_ignored(tree: Path, ignored: Collection[str], stem: Path, since: float) -> bool:
    """As `save_home`, for these files and folders of a checkout."""
    names: dict[str, set[str]] = {}
    left_out: dict[str, str] = {}
    for path in ignored:
        folder, _, name = path.rstrip("/").rpartition("/")
        if _BUILT.fullmatch(name):
            left_out[path.rstrip("/")] = _A_TOOLS
        else:
            names.setdefault(folder, set()).add(name)
    return bool(names) and _save(tree, stem, since, dict(_files(tree, "", left_out, names)), left_out)


def _save(
    home: Path, stem: Path, since: float, found: Mapping[str, os.stat_result], left_out: dict[str, str]
) -> bool:
    files = {path: status for path, status in found.items() if status.st_ctime >= since}
    if not files and set(left_out.values()) <= {_A_TOOLS}:
        return False
    left_out |= dict.fromkeys(found.keys() - files.keys(), "made by the setup")
    # A task that goes on may fill its home again, and must not replace what was saved before.
    name = f"{stem}-{digest(*(f'{path} {files[path].st_mtime_ns}' for path in sorted(files)))[:8]}"
    room = MAX_HOME_BYTES
    with new_archive(Path(f"{name}.tar")) as archive:
        for path in sorted(files, key=lambda path: (path.startswith("."), files[path].st_size)):
            if (size := max(files[path].st_size, _LEAST)) > room:
                left_out[path] = f"{size} bytes, and only {MAX_HOME_BYTES >> 20} MiB are saved"
                continue
            try:
                _add(archive, home, path, files[path])
                room -= size
            except PermissionError:
                left_out[path] = "cannot be read"
    if left_out:
        lines = (f"{one_line(path, 1000)}: {why}\n" for path, why in sorted(left_out.items()))
        write_whole(Path(f"{name}.left-out.txt"), "".join(lines).encode(errors="backslashreplace"))
    return True


@contextmanager
def new_archive(path: Path) -> Iterator[tarfile.TarFile]:
    """It gets its name only once it is whole and on the disk."""
    folders, draft = naming_folders(path), path.with_name(f".{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(draft, "w") as archive:
            yield archive
        sync(draft)
        draft.replace(path)
        sync(*folders)
    finally:
        draft.unlink(missing_ok=True)


def member(name: str, size: int = 0) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size, entry.uid, entry.gid = size, os.getuid(), os.getgid()
    return entry


def _files(
    home: Path, top: str, left_out: dict[str, str], only: Mapping[str, set[str]] | None = None
) -> Iterator[tuple[str, os.stat_result]]:
    """Regular files and links. `left_out` gets what it passes over, with the reason.

    With `only`, it starts from those names in those folders.
    """
    folders = list(only or [top])
    for folder in folders:
        parent, _, last = folder.rpartition("/")
        try:
            with (
                open_directory(home, parent) as above,
                accessible_directory(last or ".", above),
                open_directory(home, folder) as inside,
            ):
                entries = {name: os.lstat(name, dir_fd=inside) for name in os.listdir(inside)}
        except (PermissionError, NotADirectoryError):
            left_out[folder] = "cannot be read"
            continue
        if folder != top and _MARKS & entries.keys():
            left_out[folder] = _A_TOOLS
            continue
        for name, status in entries.items():
            path = os.path.join(folder, name)
            if name not in only.get(folder, entries) if only else _OF_THE_HOST.fullmatch(path):
                continue
            if _OF_TOOLS.fullmatch(path) or name in _INSTALLED:
                left_out[path] = _A_TOOLS
            elif stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status


def _add(archive: tarfile.TarFile, home: Path, path: str, status: os.stat_result) -> None:
    """A run's `.git` gets another name, since git would run what its config and its hooks say."""
    entry = member(re.sub(r"(?i)(?<![^/])\.git(?![^/])", ".git.saved", path))
    entry.mtime, entry.mode = int(status.st_mtime), 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    if stat.S_ISLNK(status.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(read_link(home, path))
        archive.addfile(entry)
    else:
        entry.size = status.st_size
        with open_file(home, path) as file:
            archive.addfile(entry, file)
