"""A checkout, and where its parts lie on the host."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import UnionType

from runner.base.errors import RefusedError
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.base.stored import digest, read_record, slug, write_record
from runner.checkout.core.git import Git

SANDBOX_HOME = "/home/agent"
SANDBOX_REPOS = f"{SANDBOX_HOME}/repos"
BASELINE_REF = "refs/covey-baseline"
"""Git finds it by its short name. As a tag, it would be what `git describe` reports."""
FORCE_ADDED = "covey-force-added"
"""In the sub-run's .git: the ignored files that its index holds, each ended by NUL."""
MERGED = "covey-merged"
"""In the sub-run's .git: the newest commit of the target branch that the run's HEAD holds."""

RECORD = "checkout.json"
_STORED: dict[str, type | UnionType] = {
    **dict.fromkeys(("project", "upstream"), str | None),
    **dict.fromkeys(("url", "ref", "baseline", "generation"), str),
    **dict.fromkeys(("published", "from_head"), bool),
    **dict.fromkeys(("mirrors", "user"), list),
}


@dataclass(frozen=True)
class Checkout:
    state: StateDir
    owner: str
    name: str
    project: str | None
    url: str
    ref: str
    baseline: str
    upstream: str | None
    """The source's commit: the baseline, unless that adds uncommitted changes. None for an empty source."""
    published: bool
    """Whether a branch or tag of the source held `upstream`. Any other commit may be a stranger's."""
    from_head: bool
    """No ref was asked for."""
    generation: str
    """Differs after `fresh`."""
    mirrors: tuple[str, ...]
    """Its own mirror's name, then those of its submodules."""
    user: tuple[int, int]

    @property
    def id(self) -> str:
        return f"{slug(self.name, 30)}-{digest(self.owner, self.name)}"

    @property
    def path(self) -> Path:
        return self.state.work / self.owner / "repos" / self.name

    @property
    def sandbox_path(self) -> str:
        return f"{SANDBOX_REPOS}/{self.name}"

    @property
    def store(self) -> Path:
        """All of the checkout but its tree. No container sees this directory itself."""
        return self.state.work / self.owner / "checkouts" / self.name

    @property
    def git_dir(self) -> Path:
        """The sub-run's .git. Untrusted: host git never opens it."""
        return self.store / "git"

    @property
    def home_dir(self) -> Path:
        return self.store / "home"

    @property
    def setup_marker(self) -> Path:
        """Left by the first release, which ran the setup in each checkout."""
        return self.store / "setup-done"

    @property
    def setup_record(self) -> Path:
        """Which setup the checkout has had, and the files that it changed."""
        return self.store / "setup.json"

    @property
    def filling_marker(self) -> Path:
        """There while a snapshot takes the place of the files, so that half a tree is not taken for work."""
        return self.store / "filling"

    @property
    def conflict_marker(self) -> Path:
        """There once the host has written conflict markers into the files."""
        return self.store / "conflicted"

    @property
    def branch_record(self) -> Path:
        """The branch that its files were last brought up to."""
        return self.store / "branch.json"

    @property
    def listing_record(self) -> Path:
        """Its changes as the last run left them. Whatever writes to its files removes this first."""
        return self.store / "listing.json"

    @property
    def private_dir(self) -> Path:
        """The host's git directory: the baseline's index, and the objects of lists and commits."""
        return self.store / "private"

    @property
    def lock_file(self) -> Path:
        return self.state.work / self.owner / "locks" / self.name

    @property
    def pin(self) -> str:
        """The mirror's ref that keeps the baseline from being pruned."""
        return pin_ref(self.generation)

    @property
    def git(self) -> Git:
        return Git.at(self.private_dir)

    @property
    def git_with_submodules(self) -> Git:
        """It also finds the objects of the submodules."""
        mirrors = os.pathsep.join(f'"{self.state.mirrors / name}/objects"' for name in self.mirrors)
        return self.git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=mirrors)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private directory for one operation. A full disk in it is an error for the user."""
        try:
            directory = Path(tempfile.mkdtemp(dir=self.store, prefix="scratch-"))
            try:
                yield directory
            finally:
                remove_tree(directory)
        except OSError as error:
            raise RefusedError(
                f"Cannot write {error.filename or self.store}: {error.strerror}. Check that disk."
            ) from error

    def save(self, store: Path) -> None:
        write_record(store / RECORD, {key: getattr(self, key) for key in _STORED})


def pin_ref(generation: str) -> str:
    return f"refs/covey/{generation}"


def load_checkout(state: StateDir, owner: str, name: str) -> Checkout | None:
    record = read_record(state.work / owner / "checkouts" / name / RECORD, **_STORED)
    if record is None:
        return None
    record |= {"mirrors": tuple(record["mirrors"]), "user": tuple(record["user"])}
    return Checkout(state, owner, name, **{key: record[key] for key in _STORED})


def load_checkouts(state: StateDir, owner: str) -> list[Checkout]:
    stores = sorted((state.work / owner / "checkouts").glob("*"))
    return [checkout for store in stores if (checkout := load_checkout(state, owner, store.name))]
