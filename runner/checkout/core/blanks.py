"""Finds the files of a git directory whose content a power cut has taken."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runner.base.nofollow import entries_below, open_file

_NEVER_BLANK = ("HEAD", "config", "index", "packed-refs", "shallow", "refs", "objects")
_MAY_BE_EMPTY = (".keep", ".promisor", ".lock", "/packs", "/alternates")


def blank_files(git_dir: Path) -> Iterator[str]:
    """Those that are empty or begin with zeros, as none of git's does. A run may have written the folder."""
    for path in (path for top in _NEVER_BLANK for path in entries_below(git_dir, top)):
        if not path.endswith(_MAY_BE_EMPTY) and "/tmp_" not in path:
            with suppress(OSError), open_file(git_dir, path) as file:
                if not file.read(4).strip(b"\0"):
                    yield path


def short_packs(copy: Path, original: Path) -> Iterator[str]:
    """Those of a copied git directory that were only partly written."""
    for pack in original.glob("objects/pack/*"):
        with suppress(OSError), open_file(copy, path := str(pack.relative_to(original))) as file:
            if os.fstat(file.fileno()).st_size < pack.stat().st_size:
                yield path
