"""One bare mirror for each source, shared by all its checkouts."""

import re
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from runner.base.errors import DamagedError, OutageError, TargetError, UsageError
from runner.base.locks import flocked, flocked_unless_stopped
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.base.stored import digest, slug, write_whole
from runner.base.syncing import sync, sync_tree
from runner.checkout.core.blanks import blank_files
from runner.checkout.core.git import Git, init_bare
from runner.checkout.core.layout import Checkout, load_checkout, load_checkouts
from runner.checkout.core.source import Source
from runner.checkout.sources.lookup import is_partial_clone
from runner.checkout.sources.remote import download, fetch

_IN_DOUBT = "covey-in-doubt"
"""There while a mirror may lack objects that its refs need."""
_DAMAGE = re.compile(
    r"\bbad |corrupt|broken|packfile|inflate|unable to read|necessary objects|not a git repo"
)


@dataclass(frozen=True)
class Mirror:
    path: Path
    git: Git

    def update(self, source: Source, wanted: str) -> str | None:
        """Fetch what is new, and return the commit that the object id names, if the source has it."""
        if is_partial_clone(source):
            self._fetch_without_history(source, wanted)
        else:
            # Not `refs/*`: pruning would remove the pins.
            fetch(self.git, source, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        if self.holds(wanted):
            return self.git.commit_id(wanted)
        if len(wanted) >= 40:
            # A detached HEAD or a merge request's commit is on no branch.
            try:
                fetch(self.git, source, f"+{wanted}:refs/fetched")
            except TargetError as error:
                if isinstance(error, OutageError):
                    raise
        return self.git.commit_id(wanted) if self.holds(wanted) else None

    def _fetch_without_history(self, source: Source, commit: str) -> None:
        command = ["fetch", "--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head"]
        try:
            download(self.git, source, command, f"+{commit}:refs/fetched")
        except TargetError:
            raise UsageError(
                f"{source.url} is a partial clone that lacks files of this commit. Name its remote's URL."
            ) from None

    def pin(self, ref: str, commit: str) -> None:
        """Keep the commit from being pruned, also after a power cut."""
        Git.at(self.path).run("update-ref", ref, commit)
        sync(self.path / "shallow")

    def publishes(self, commit: str) -> bool:
        """Whether the commit is on one of the source's branches or tags."""
        return not self.git.text("rev-list", "--max-count=1", commit, "--not", "--branches", "--tags")

    def holds(self, commit: str) -> bool:
        """Whether the commit is here with all that it needs; a fetch that broke off can leave a part."""
        return self.git.succeeds("rev-list", "--quiet", "--objects", f"{commit}^{{commit}}", "--not", "--all")


def mirror_path(state: StateDir, name: str, url: str, object_format: str) -> Path:
    return state.mirrors / f"{slug(name, 40)}-{digest(url, object_format)}.git"


@contextmanager
def open_mirror(state: StateDir, source: Source, object_format: str) -> Iterator[Mirror]:
    """The source's mirror, made if need be, with every other writer waiting."""
    path = mirror_path(state, source.name, source.url, object_format)
    with flocked_unless_stopped(path.with_suffix(".lock")):
        if not path.exists():
            draft = path.with_suffix(".new")
            remove_tree(draft)
            init_bare(draft, object_format)
            sync_tree(draft)
            draft.rename(path)
        # A git that was killed leaves these, and they would fail every later fetch.
        for stale in [*path.glob("*.lock"), *path.glob("refs/**/*.lock")]:
            stale.unlink(missing_ok=True)
        mirror = Mirror(path, Git.at(path).without_syncing_refs())
        _mend(state, mirror, source, object_format)
        yield mirror


def _mend(state: StateDir, mirror: Mirror, source: Source, object_format: str) -> None:
    """Fetch again what a power cut took. That is done in place, since checkouts borrow the objects."""
    marker, blank = mirror.path / _IN_DOUBT, list(blank_files(mirror.path))
    if not all(path.startswith("refs/") for path in blank):
        write_whole(marker, b"")
    elif not (blank or marker.exists()):
        return
    for path in blank:
        (mirror.path / path).unlink()
    if is_in_doubt := marker.exists():
        _strip_to_sound_objects(mirror, object_format)
        mirror = Mirror(
            mirror.path, mirror.git.with_config({"maintenance.auto": "false"})
        )  # Nothing is pinned.
    for checkout in _users(state, mirror.path):
        if checkout.upstream and not mirror.holds(checkout.upstream):
            mirror.update(source, checkout.upstream)
        if mirror.holds(checkout.baseline):
            mirror.pin(checkout.pin, checkout.baseline)
    if is_in_doubt:
        marker.unlink()


def _strip_to_sound_objects(mirror: Mirror, object_format: str) -> None:
    """Git would not fetch what a ref says that it has, nor write over a damaged object."""
    for name in ("HEAD", "config", "refs", "packed-refs", "objects/info"):
        remove_tree(mirror.path / name)
    init_bare(mirror.path, object_format)
    sync(mirror.path / "HEAD", mirror.path / "config")
    for pack in {path.with_suffix("") for path in mirror.path.glob("objects/pack/pack-*")}:
        if not mirror.git.succeeds("verify-pack", str(pack)):
            for part in pack.parent.glob(f"{pack.name}.*"):
                part.unlink()
    for path in mirror.path.glob("objects/??/*"):
        try:
            zlib.decompress(path.read_bytes())
        except zlib.error:
            path.unlink()


def doubt_mirror(state: StateDir, source: Source, object_format: str, error: TargetError) -> bool:
    """Whether git's error came from damage to the mirror, which its next opening then mends."""
    path = mirror_path(state, source.name, source.url, object_format)
    if not (_DAMAGE.search(str(error)) and path.exists()):
        return False
    with _locked(path):
        if is_damaged := not Git.at(path).succeeds("fsck", "--no-dangling"):
            write_whole(path / _IN_DOUBT, b"")
    return is_damaged


def _users(state: StateDir, mirror: Path) -> Iterator[Checkout]:
    for store in state.work.glob("*/checkouts/*"):
        with suppress(DamagedError):
            checkout = load_checkout(state, store.parents[1].name, store.name)
            if checkout and checkout.mirrors[0] == mirror.name:
                yield checkout


def keeping_mirrors(state: StateDir) -> AbstractContextManager[int]:
    """Keep `gc` from the mirrors while a checkout is made, when no record yet says which it uses."""
    return flocked(state.mirrors / "in-use", shared=True)


def unpin(checkout: Checkout) -> None:
    path = checkout.state.mirrors / checkout.mirrors[0]
    with _locked(path):
        Git.at(path).attempt("update-ref", "-d", checkout.pin)


def unused_mirrors(state: StateDir) -> list[Path]:
    try:
        checkouts = [one for owner in state.work.glob("*") for one in load_checkouts(state, owner.name)]
    except DamagedError:
        return []  # That checkout may need any of them.
    used = {name for checkout in checkouts for name in checkout.mirrors}
    return sorted(path for path in state.mirrors.glob("*.git") if path.name not in used)


def remove_mirror(state: StateDir, path: Path) -> bool:
    """Remove an unused mirror. False where it has come into use, or a checkout is being made."""
    with suppress(BlockingIOError), flocked(state.mirrors / "in-use", wait=False):
        if path in unused_mirrors(state):
            with _locked(path):
                # Renamed first, so that a removal that breaks off leaves no half of a mirror.
                remove_tree(path.with_suffix(".new"))
                remove_tree(path.rename(path.with_suffix(".new")))
                path.with_suffix(".lock").unlink()
            return True
    return False


def _locked(path: Path) -> AbstractContextManager[int]:
    return flocked(path.with_suffix(".lock"))
