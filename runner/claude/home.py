"""Readies a home for a run. Earlier runs wrote to it, so no link is followed. None may be running in it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from runner.base.nofollow import open_directory, open_file
from runner.base.removal import remove_tree
from runner.base.syncing import sync_tree
from runner.claude.instructions import Copy
from runner.wall.mounts import own_directory
from runner.wall.spec import sandbox_user

CONFIG = ".claude"
_TRANSCRIPTS = "projects"
TRANSCRIPTS = f"{CONFIG}/{_TRANSCRIPTS}"
_MOST_SYNCED = 1000
_TRANSCRIPT_HEAD_BYTES = 32 << 20
_TAIL_BYTES = 64 << 20
_MAX_FOLDERS = 100

# What a shell, git or Claude Code runs from a home without being asked to.
_START_UP = (
    *(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile"),
    *(".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"),
    *(".gitconfig", ".git", ".claude.json", ".mcp.json"),
)


def reset_config(home: Path, files: Mapping[PurePosixPath, Copy]) -> None:
    """Leave nothing in the config directory but the transcripts and `files`."""
    own_directory(home, [TRANSCRIPTS])
    config = home / CONFIG
    _remove(config, set(os.listdir(config)) - {_TRANSCRIPTS})
    own_directory(config, {str(path.parent) for path in files})
    for path, copy in files.items():
        with open_directory(config, "/".join(path.parent.parts)) as directory:
            flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if copy.executable else 0o644
            with open(os.open(path.name, flags, mode, dir_fd=directory), "wb") as file:
                os.fchown(file.fileno(), *sandbox_user())
                file.write(copy.content)


def remove_start_up_files(home: Path) -> None:
    """For a sub-run, whose home also holds the tools that the project's set-up installed."""
    _remove(home, _START_UP)
    if os.path.lexists(home / ".config"):
        _remove(own_directory(home / ".config"), ["git"])


def remove_dot_files(home: Path) -> None:
    """For an outer run, which keeps its work in scratch/ and needs no tool's configuration."""
    _remove(home, [name for name in os.listdir(home) if name.startswith(".") and name != CONFIG])


def sync_conversations(home: Path) -> None:
    """With an outer run's notes. Each run's start removes the rest of the config directory."""
    sync_tree(home, (TRANSCRIPTS, "scratch"), _MOST_SYNCED)


def keep_transcript(home: Path, session: str) -> bool:
    """Whether the session can be resumed. If not, its remains go, since they would block a new start too."""
    transcripts, name = home / TRANSCRIPTS, f"{session}.jsonl"
    found = False
    for folder in transcripts.iterdir():
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink()
        elif _holds_a_prompt(own_directory(folder), name):
            found = True
        else:
            _remove(folder, [name])
    return found


def swap_transcript(home: Path, session: str, *, back: bool = False) -> None:
    """Put the session's transcript aside, so that it starts anew, or put that one back."""
    names = [f"{session}.jsonl", f"{session}.aside"]
    source, target = reversed(names) if back else names
    for folder in own_directory(home, [TRANSCRIPTS]).glob(f"{TRANSCRIPTS}/*"):
        if not folder.is_symlink() and folder.is_dir() and os.path.lexists(own_directory(folder) / source):
            _remove(folder, [target])
            (folder / source).rename(folder / target)


def _holds_a_prompt(folder: Path, name: str) -> bool:
    try:
        with open_file(folder, name) as file:
            head = file.read(_TRANSCRIPT_HEAD_BYTES)
    except OSError:
        return False
    start = head.find(b'"type":"user"')
    return start >= 0 and head.find(b"\n", start) >= 0


def _remove(directory: Path, names: Iterable[str]) -> None:
    for name in names:
        remove_tree(directory / name)


def remembered(home: Path, session: str) -> bytes:
    """The end of the file that Claude Code resumes from; empty if it would start afresh. Blocks.

    The run can write that file, and so can only deceive itself.
    """
    with (
        suppress(OSError),
        open_directory(home, TRANSCRIPTS) as directory,
        os.scandir(directory) as folders,
    ):
        for folder in islice(folders, _MAX_FOLDERS):
            with (
                suppress(OSError),
                open_file(home, f"{TRANSCRIPTS}/{folder.name}/{session}.jsonl") as file,
            ):
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
                if b'"type":"user"' in (content := file.read(_TAIL_BYTES)):
                    return content
    return b""
