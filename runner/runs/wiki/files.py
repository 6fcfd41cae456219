"""The files of a wiki or of a run's copy. A container may change them at any moment, so none is trusted.

Each step opens one name below a directory that is already open, without following links and without
blocking. No file is locked: a container could hold that lock for ever.
"""

import errno
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from runner.base.errors import CoveyError, RefusedError, TargetError, UsageError
from runner.base.nofollow import opened, opened_regular
from runner.base.stored import digest, slug
from runner.base.text import decode, one_line
from runner.wall.spec import sandbox_user

MAX_PAGE_BYTES = 64 << 10
MAX_PAGES = 1000
MAX_DEPTH = 4
MAX_NAME_BYTES = 200
MAX_ENTRIES = 10_000

_NOT_PLAIN = (errno.ELOOP, errno.ENOTDIR, errno.EISDIR, errno.ENXIO, errno.EINVAL)


@dataclass(frozen=True)
class Listing:
    pages: list[str]
    complete: bool


def page_name(text: str) -> str:
    """The one spelling of a page: its path in the wiki, without `.md`."""
    name = text.removesuffix(".md")
    if not _is_page_name(name):
        raise UsageError(
            f"{one_line(text, 80)!r} is not a page name. Use one such as shop/testing: at most {MAX_DEPTH} "
            f"parts and {MAX_NAME_BYTES} bytes, and no part empty or starting with a dot."
        )
    return name


def page_in(folder: str, page: str) -> str:
    """The page below that folder, under a shorter name if it would be too deep or too long there."""
    if _is_page_name(name := f"{folder}/{page}"):
        return name
    return page_name(f"{folder}/{slug(page, 60)}-{digest(page)}".replace("/.", "/"))


def _is_page_name(name: str) -> bool:
    parts = name.split("/")
    plain = name.isprintable() and all(part and not part.startswith(".") for part in parts)
    return plain and len(parts) <= MAX_DEPTH and len(name.encode()) <= MAX_NAME_BYTES


def list_pages(root: Path) -> Listing:
    pages: list[str] = []
    folders: list[tuple[str, ...]] = [()]
    room = MAX_ENTRIES
    while folders and room > 0:
        folder = folders.pop(0)
        with suppress(OSError), _folder(root, folder) as fd, os.scandir(fd) as entries:
            for entry in islice(entries, room):
                room -= 1
                path = "/".join((*folder, entry.name))
                if entry.is_dir(follow_symlinks=False) and _is_page_name(f"{path}/x"):
                    folders.append((*folder, entry.name))
                elif (
                    entry.is_file(follow_symlinks=False) and path.endswith(".md") and _is_page_name(path[:-3])
                ):
                    pages.append(path[:-3])
    return Listing(sorted(pages)[:MAX_PAGES], room > 0 and len(pages) <= MAX_PAGES)


def read_page(root: Path, name: str, limit: int = MAX_PAGE_BYTES) -> tuple[str, bool]:
    """The text of a page's first `limit` bytes, and whether that is all of it."""
    *folder, file = f"{name}.md".split("/")
    with _explained(name), _folder(root, folder) as parent, opened_regular(file, os.O_RDONLY, parent) as fd:
        data = os.pread(fd, limit + 1, 0)
    text = decode(data[:limit], errors="replace")
    return text.replace("\r\n", "\n"), len(data) <= limit


def has_page(root: Path, name: str) -> bool:
    return name in list_pages(root).pages


def remove_page(root: Path, name: str) -> None:
    *folder, file = f"{name}.md".split("/")
    with _explained(name), _folder(root, folder) as parent:
        os.unlink(file, dir_fd=parent)


def write_page(root: Path, name: str, text: str) -> int:
    """Returns its size."""
    data = text.encode(errors="replace")
    _require_size(name, len(data))
    _require_room(root, name)
    put_page(root, name, data, sync=True)
    return len(data)


def put_page(root: Path, name: str, data: bytes, *, sync: bool = False) -> None:
    """Replace a page in one step, so that no reader sees half of it."""
    *folder, file = f"{name}.md".split("/")
    draft = f".{secrets.token_hex(8)}.tmp"
    with _explained(name), _folder(root, folder, create=True) as parent:
        try:
            with opened_regular(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, parent) as fd:
                _write(fd, data, sync)
            os.rename(draft, file, src_dir_fd=parent, dst_dir_fd=parent)
            if sync:
                os.fsync(parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)


def append_page(root: Path, name: str, text: str) -> int:
    """Add whole lines in one write, which the kernel keeps apart from other appends. Returns the size."""
    *folder, file = f"{name}.md".split("/")
    data = text.encode(errors="replace").removesuffix(b"\n") + b"\n"
    _require_size(name, len(data))
    _require_room(root, name)
    with (
        _explained(name),
        _folder(root, folder, create=True) as parent,
        opened_regular(file, os.O_RDWR | os.O_CREAT | os.O_APPEND, parent) as fd,
    ):
        size = os.fstat(fd).st_size
        if size and os.pread(fd, 1, size - 1) != b"\n":
            data = b"\n" + data
        _require_size(name, size + len(data))
        _write(fd, data, sync=True)
        os.fsync(parent)
    return size + len(data)


def too_large(name: str) -> RefusedError:
    return RefusedError(f"The page {name} would exceed {MAX_PAGE_BYTES >> 10} KiB. Shorten it or split it.")


def _require_size(name: str, size: int) -> None:
    if size > MAX_PAGE_BYTES:
        raise too_large(name)


def _require_room(root: Path, name: str) -> None:
    listing = list_pages(root)
    full = len(listing.pages) >= MAX_PAGES or not listing.complete
    if full and name not in listing.pages:
        raise RefusedError(f"The wiki is full at {MAX_PAGES} pages. Add to a page, or remove some in ~/wiki.")


def _write(fd: int, data: bytes, sync: bool) -> None:
    os.fchown(fd, *sandbox_user())
    if os.write(fd, data) < len(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if sync:
        os.fsync(fd)


@contextmanager
def _folder(root: Path, parts: Sequence[str], *, create: bool = False) -> Iterator[int]:
    if create:
        root.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:

        def enter(parent: int | None, name: str | Path) -> int:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o755, dir_fd=parent)
            fd = stack.enter_context(opened(name, os.O_DIRECTORY, parent))
            if create:
                os.fchown(fd, *sandbox_user())
            return fd

        # The root is a mount's source, which no container can replace, so the operator may link it.
        fd = enter(None, root.resolve())
        for part in parts:
            fd = enter(fd, part)
        yield fd


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _explain(name, error) from error


def _explain(name: str, error: OSError) -> CoveyError:
    if error.errno == errno.ENOENT:
        return UsageError(f"The wiki has no page {name}. Find pages with covey:wiki_search.")
    if error.errno in _NOT_PLAIN:
        return RefusedError(f"The page {name} is not a plain file in plain folders. Remove it in ~/wiki.")
    return TargetError(f"Cannot use the wiki page {name}: {error.strerror}. Look at it in ~/wiki.")
