"""The files that come with a task or a reply. Its runs read them, and cannot change them."""

import codecs
import hashlib
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from runner.base.errors import NotFoundError, UsageError
from runner.base.state import StateDir
from runner.base.stored import write_whole
from runner.base.text import one_line, printable
from runner.base.units import format_size

MOUNT = "/attachments"
MAX_FILE = 10 << 20
MAX_OF_A_TASK = 200 << 20
KINDS = "PNG, JPEG, GIF and WebP images, PDF files and text"
_NAME_BYTES = 180

# Claude Code takes a file for an image by its ending, and the model refuses one whose bytes disagree.
_ENDINGS = {
    ".png": rb"\x89PNG\r\n",
    ".jpg": rb"\xff\xd8\xff",
    ".gif": rb"GIF8[79]a",
    ".webp": rb"RIFF....WEBP",
    ".pdf": rb"%PDF-",
}
# Logs have bells, backspaces and escapes, and need not be UTF-8.
_BINARY = re.compile(rb"[\x00-\x06]")


@dataclass(frozen=True)
class File:
    name: str
    content: bytes = field(repr=False)
    project: str | None = None
    """Where it comes from. A sub-run in another project does not get it."""

    @property
    def place(self) -> PurePosixPath:
        """It begins with a digest, so no file replaces another."""
        given = PurePosixPath(_plain(self.name))
        true = next((end for end, start in _ENDINGS.items() if re.match(start, self.content, re.S)), None)
        if true:
            given = given.with_suffix(true)
        elif given.suffix.lower() in (*_ENDINGS, ".jpeg"):
            given = given.with_name(f"{given.name}.unknown")
        return folder_of(self.project) / f"{hashlib.sha256(self.content).hexdigest()[:12]}-{given}"

    @property
    def path(self) -> str:
        """Where a run finds it."""
        return f"{MOUNT}/{self.place}"


def _plain(name: str) -> str:
    """Letters and digits of any script stay. The end of a long name is kept, for its ending."""
    kept = (
        one if one in "._-" or (unicodedata.category(one)[0] in "LMN" and printable(one) == one) else "/"
        for one in unicodedata.normalize("NFC", name[-1000:])
    )
    plain = re.sub("/+", "-", "".join(kept)).lstrip(".")[-60:]
    return plain.encode()[-_NAME_BYTES:].decode(errors="ignore") or "file"


def from_a_person(name: str, content: bytes) -> File:
    """Refused unless it is of a kind that the model can read."""
    require_room([file := File(name, content)])
    is_known = any(re.match(start, content, re.S) for start in _ENDINGS.values())
    if not is_known and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(UnicodeError):  # As Windows saves text, which Claude Code's tools do not read.
            file = File(name, content.decode("utf-16").encode())
    if not is_known and _BINARY.search(file.content):
        raise UsageError(
            f"{one_line(name, 80)} is of a kind that cannot be attached. "
            f"Attach {KINDS}, of up to {format_size(MAX_FILE)} each."
        )
    return file


def names_of(files: Sequence[File]) -> tuple[str, ...]:
    """The stored names of those that belong to the whole task."""
    return tuple(dict.fromkeys(file.place.name for file in files if file.project is None))


def shown_name(name: str) -> str:
    """A stored name without its digest."""
    return name.partition("-")[2]


def with_paths(text: str, names: Sequence[str]) -> str:
    """A message as the model gets it."""
    paths = ", ".join(f"{MOUNT}/{folder_of(None)}/{name}" for name in names)
    return f"{text}\n\nAttached: {paths}" if paths else text


def folder_of(project: str | None) -> PurePosixPath:
    return PurePosixPath("projects", project) if project else PurePosixPath("task")


def require_room(files: Sequence[File], room: int = MAX_OF_A_TASK) -> None:
    for file in files:
        if len(file.content) > MAX_FILE:
            raise UsageError(
                f"{one_line(file.name, 80)} is larger than {format_size(MAX_FILE)}. Attach a part of it."
            )
    if sum(len(file.content) for file in files) > room:
        raise UsageError(f"A task takes {format_size(MAX_OF_A_TASK)} of attached files in all. Attach less.")


class Attachments:
    """They lie beside the task's checkouts, where a back end can mount them, and are removed with those."""

    def __init__(self, state: StateDir, task: str) -> None:
        self._root = state.work / task / "attachments"

    @property
    def room(self) -> int:
        """The bytes that the task can still take."""
        return MAX_OF_A_TASK - sum(path.stat().st_size for path in self.within(PurePosixPath()))

    def within(self, folder: PurePosixPath) -> list[Path]:
        return [path for path in (self._root / folder).rglob("[!.]*") if path.is_file()]

    def read(self, name: str) -> bytes:
        """One that a person attached, by its stored name."""
        for path in self.within(folder_of(None)):
            if path.name == name:
                return path.read_bytes()
        raise NotFoundError(f"The task has no file {one_line(name, 80)!r}. `covey gc` may have removed it.")

    def folder(self, folder: PurePosixPath) -> Path:
        """Made on first use. Its mode is spelt out, as the runner's umask may shut the sandbox's user out."""
        (self._root / folder).mkdir(parents=True, exist_ok=True)
        for part in (folder, *folder.parents):
            (self._root / part).chmod(0o755)
        return self._root / folder

    def keep(self, files: Sequence[File]) -> None:
        """All of them, or none where they pass a limit."""
        new = {place: file for file in files if not (self._root / (place := file.place)).exists()}
        require_room(list(new.values()), self.room)
        for place, file in new.items():
            write_whole(path := self.folder(place.parent) / place.name, file.content)
            path.chmod(0o444)
