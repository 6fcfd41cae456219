"""The home and the checkouts of one task or member."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner.base.errors import RefusedError, TargetError, UsageError
from runner.base.locks import flocked
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.base.stored import digest, slug
from runner.base.syncing import sync
from runner.base.text import one_line
from runner.checkout.core.layout import SANDBOX_HOME, SANDBOX_REPOS, Checkout, load_checkout, load_checkouts
from runner.checkout.core.lock import Reap, hold_lock
from runner.checkout.core.source import Source, Veto
from runner.checkout.sources.mirror import doubt_mirror, keeping_mirrors, remove_mirror, unpin, unused_mirrors
from runner.checkout.sources.revision import find_revision

if TYPE_CHECKING:
    from runner.checkout.build import Order
    from runner.config.settings import Settings

__all__ = ["CheckedOut", "Workspace", "find_checkout", "remove_mirror", "sandbox_path", "unused_mirrors"]

_NAME_WIDTH = 80


@dataclass(frozen=True)
class CheckedOut:
    checkout: Checkout
    new: bool
    notes: tuple[str, ...] = ()
    saved_patch: Path | None = None


@dataclass(frozen=True)
class Workspace:
    state: StateDir
    owner: str
    """A task's id, or `<task>.<member>`."""
    user: tuple[int, int]
    """The sandbox's uid and gid."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,200}", self.owner):
            raise UsageError(f"'{one_line(self.owner)}' is not a task's id. `covey ls` lists them.")

    @property
    def root(self) -> Path:
        return self.state.work / self.owner

    @property
    def home_dir(self) -> Path:
        """The outer run's home."""
        return self.root / "home"

    @property
    def repos_dir(self) -> Path:
        """The trees, and nothing else. Made on first use, as it is mounted before any checkout exists."""
        path = self.root / "repos"
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o755)
        return path

    def all(self) -> list[Checkout]:
        return load_checkouts(self.state, self.owner)

    def find(self, inside: str) -> Checkout:
        """The checkout that holds this path inside a container."""
        path = sandbox_path(inside)
        checkouts = self.all()
        for checkout in checkouts:
            if f"{path}/".startswith(f"{checkout.sandbox_path}/"):
                return checkout
        known = ", ".join(checkout.sandbox_path for checkout in checkouts)
        advice = (
            f"Use one of: {known}." if known else f"There is none in {SANDBOX_REPOS} yet: call git:checkout."
        )
        raise UsageError(f"'{one_line(inside)}' is not a checkout. {advice}")

    def checkout(
        self,
        source: Source,
        settings: Settings,
        reap: Reap,
        ref: str | None = None,
        fresh: bool = False,
        include_uncommitted: bool = False,
        veto: Veto = lambda project, _: project and "nothing here can ask the guards about that project",
        at: str | None = None,
        only_published: bool = False,
    ) -> CheckedOut:
        """The checkout of this ref: the one there is, with its work, unless `fresh`.

        With `at`, a new one is of that commit, wherever the ref is now.
        """
        # Here and below, so that a run that only needs its home does not load all this.
        from runner.checkout.build import Order

        ref = None if ref in ("", "HEAD") else ref
        with flocked(self.root / "lock"):
            mine = [
                known for known in self.all() if (known.url, known.project) == (source.url, source.project)
            ]
            old = next((known for known in mine if (known.ref == ref if ref else known.from_head)), None)
            if old and not fresh:
                return CheckedOut(old, new=False)
            revision = find_revision(source, at or ref)
            if at and ref:
                revision = replace(revision, ref=ref)
            old = next((known for known in mine if known.ref == revision.ref), None)
            if old and not fresh:
                return CheckedOut(old, new=False)
            name = old.name if old else self._free_name(source, revision.ref)
            from_head = ref is None or bool(old and old.from_head)
            order = Order(
                self.state,
                self.owner,
                self.user,
                name,
                source,
                revision,
                from_head,
                include_uncommitted,
                veto,
                only_published,
            )
            try:
                return self._make(order, settings, old, reap)
            except OSError as error:
                raise RefusedError(
                    f"Cannot write {name} in {self.state.shared}: {error.strerror}. Check that disk."
                ) from error

    def remove(self, reap: Reap, save: Callable[[list[Checkout]], bool] = lambda _: False) -> bool:
        """Remove the home and every checkout, or nothing if one is busy or `save` raises.

        Gives whether `save` has saved any work.
        """
        if not self.root.exists():
            return False
        with ExitStack() as stack:
            stack.enter_context(flocked(self.root / "lock"))
            checkouts = self.all()
            for checkout in checkouts:
                stack.enter_context(hold_lock(checkout, reap))
            saved = save(checkouts)
            # The records go first and at once, so a removal that breaks off leaves no half of a checkout.
            if checkouts:
                remove_tree(self.root / "draft")
                (self.root / "checkouts").rename(self.root / "draft")
            for checkout in checkouts:
                unpin(checkout)
            remove_tree(self.root)
        return saved

    def _free_name(self, source: Source, ref: str) -> str:
        plain = f"{source.name}-{ref}"
        name = slug(plain, _NAME_WIDTH)
        if name == plain and load_checkout(self.state, self.owner, name) is None:
            return name
        return f"{name}-{digest(source.name, source.url, ref)[:8]}"

    def _make(self, order: Order, settings: Settings, old: Checkout | None, reap: Reap) -> CheckedOut:
        from runner.checkout.build import build
        from runner.checkout.publish.unpushed import save_unpushed

        draft = self.root / "draft"
        with ExitStack() as stack:
            if old:
                stack.enter_context(hold_lock(old, reap))
            stack.enter_context(keeping_mirrors(self.state))
            patch = save_unpushed(old) if old else None
            remove_tree(draft)
            draft.mkdir()
            stack.callback(remove_tree, draft)
            try:
                checkout, notes = build(order, settings, draft)
            except TargetError as error:
                if not doubt_mirror(self.state, order.source, order.revision.object_format, error):
                    raise
                remove_tree(draft)
                draft.mkdir()
                checkout, notes = build(order, settings, draft)
            self._install(checkout, draft)
            if old:
                unpin(old)
        return CheckedOut(checkout, True, tuple(notes), patch)

    def _install(self, checkout: Checkout, draft: Path) -> None:
        """Move the draft into place. The store marks a whole checkout, so it goes first and comes last."""
        for path, name in ((checkout.store, "old-store"), (checkout.path, "old-tree")):
            if path.exists():
                path.rename(draft / name)
        (draft / "tree").rename(self.repos_dir / checkout.name)
        checkout.store.parent.mkdir(exist_ok=True)
        (draft / "store").rename(checkout.store)
        sync(self.repos_dir, checkout.store.parent, self.root, self.state.work)


def sandbox_path(path: str) -> str:
    """A path inside a container, in one spelling."""
    return re.sub(r"^/+", "/", posixpath.normpath(re.sub(r"^~(?=/)", SANDBOX_HOME, path)))


def find_checkout(state: StateDir, host_path: str | Path) -> Checkout | None:
    """The checkout that holds this host path, however it is spelt."""
    if "\0" in str(host_path):
        return None
    path = Path(os.path.expanduser(host_path)).absolute()
    # From the top down, so that a link which a run left in its checkout cannot lead to another one.
    for step in (*reversed(path.parents), path) if ".." not in path.parts else (path,):
        real = Path(os.path.realpath(step))
        parts = real.relative_to(state.work).parts if real.is_relative_to(state.work) else ()
        if len(parts) >= 3 and parts[1] == "repos":
            return load_checkout(state, parts[0], parts[2])
    return None
