"""Builds a checkout in a draft directory, where no run can see it and a failure harms nothing."""

from __future__ import annotations

import os
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner.base.errors import RefusedError, UsageError
from runner.base.state import StateDir
from runner.base.syncing import sync_tree
from runner.base.text import one_line
from runner.checkout.core.access import copy_git_dir, share_top
from runner.checkout.core.git import Git, init_bare, object_format
from runner.checkout.core.layout import Checkout, pin_ref
from runner.checkout.core.lost_files import note_whole
from runner.checkout.core.manifest import list_tree, write_manifest
from runner.checkout.core.source import Source, Veto
from runner.checkout.core.trees import commit_tree, some, tree_of
from runner.checkout.history import filter_notes, leave_submodules, seal_submodules, write_history
from runner.checkout.sources.lookup import is_partial_clone
from runner.checkout.sources.mirror import Mirror, open_mirror, unpin
from runner.checkout.sources.revision import Revision, no_such_ref
from runner.checkout.sources.submodules import Submodules, declared_submodules, gitlinks
from runner.checkout.sources.working_copy import borrowed_git, snapshot, uncommitted_paths

if TYPE_CHECKING:
    from runner.config.settings import Settings


@dataclass(frozen=True)
class Order:
    """What to check out, and for whom."""

    state: StateDir
    owner: str
    user: tuple[int, int]
    name: str
    source: Source
    revision: Revision
    from_head: bool
    include_uncommitted: bool
    veto: Veto
    only_published: bool = False


def build(order: Order, settings: Settings, draft: Path) -> tuple[Checkout, list[str]]:
    """Write `draft/tree` and `draft/store`. Return the checkout that they will be, and notes for the user."""
    uncommitted = _uncommitted(order)
    checkout = _pin_baseline(order, uncommitted if order.include_uncommitted else [], draft / "index")
    try:
        checkout, notes = _populate(checkout, order, settings, draft)
    except BaseException:
        unpin(checkout)
        raise
    if is_partial_clone(order.source):
        notes.append(f"{order.source.url} is a partial clone, so the checkout has no history.")
    if uncommitted and not order.include_uncommitted:
        notes.append(
            f"Uncommitted changes in {order.source.url} were left out ({some(uncommitted)}). "
            "Commit them, or use --include-uncommitted."
        )
    return checkout, notes


def _uncommitted(order: Order) -> list[str]:
    if order.source.is_local and order.revision.is_head:
        return uncommitted_paths(Path(order.source.url))
    if order.include_uncommitted:
        raise UsageError(
            "Only the current branch of a local working copy has uncommitted changes. "
            "Name that working copy without a ref, or leave out --include-uncommitted."
        )
    return []


def _pin_baseline(order: Order, uncommitted: list[str], index: Path) -> Checkout:
    source, revision = order.source, order.revision
    generation = secrets.token_hex(12)
    with open_mirror(order.state, source, revision.object_format) as mirror:
        upstream = mirror.update(source, revision.object_id) if revision.object_id else None
        if revision.object_id and not upstream:
            raise no_such_ref(source, revision.ref)
        baseline = _baseline(mirror, source, upstream, uncommitted, index)
        published = not upstream or revision.is_branch or revision.is_head or mirror.publishes(upstream)
        if order.only_published and not published:
            raise RefusedError(
                f"{one_line(revision.ref)} is on no branch or tag of the project, so it may be a stranger's. "
                "Name a pull request's head, as refs/pull/N/head or on GitLab as refs/merge-requests/N/head."
            )
        mirror.pin(pin_ref(generation), baseline)
    return Checkout(
        state=order.state,
        owner=order.owner,
        name=order.name,
        project=source.project,
        url=source.url,
        ref=revision.ref,
        baseline=baseline,
        upstream=upstream,
        published=published,
        from_head=order.from_head,
        generation=generation,
        mirrors=(mirror.path.name,),
        user=order.user,
    )


def _baseline(
    mirror: Mirror, source: Source, upstream: str | None, uncommitted: list[str], index: Path
) -> str:
    if uncommitted:
        tree = snapshot(borrowed_git(Path(source.url), mirror.path / "objects", index), upstream, uncommitted)
        return commit_tree(mirror.git, tree, [upstream] if upstream else [], "Uncommitted changes")
    return upstream or commit_tree(mirror.git, mirror.git.text("mktree"), [], "Empty repository")


def _populate(
    checkout: Checkout, order: Order, settings: Settings, draft: Path
) -> tuple[Checkout, list[str]]:
    tree, store = draft / "tree", draft / "store"
    tree.mkdir()
    store.mkdir()
    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(write_history, checkout, tree, order.revision, settings.history_depth)
        private = write_private(checkout, store / checkout.private_dir.name)
        listing, tree_id = list_tree(private, checkout.baseline), tree_of(private, checkout.baseline)
        history = written.result()
    seal_submodules(history, gitlinks(listing))
    if gitlinks(listing):
        leave_submodules(tree, declared_submodules(private, checkout.baseline))
    has_attributes = any(path.endswith(".gitattributes") for path in listing)
    notes = filter_notes(history) if has_attributes else []
    submodules = Submodules(order.state, settings, order.veto, tree, draft / "index")
    submodules.fill(private, checkout.baseline, gitlinks(listing), order.source)
    checkout = replace(checkout, mirrors=(*checkout.mirrors, *submodules.mirrors))
    with ThreadPoolExecutor(1) as pool:
        # The files and the run's .git can be made again from these.
        synced = pool.submit(sync_tree, draft, ("tree/.git", f"store/{checkout.private_dir.name}"))
        copy_git_dir(tree / ".git", store / checkout.git_dir.name, order.user)
        share_top(tree, order.user)
        write_manifest(store, tree, tree_id, listing | submodules.listing, order.user)
        checkout.save(store)
        synced.result()
    note_whole(checkout)
    return checkout, [*notes, *submodules.notes]


def write_private(checkout: Checkout, git_dir: Path, borrows: Path | None = None) -> Git:
    """`borrows` is the private directory of another checkout, whose commits it then has too."""
    mirror = checkout.state.mirrors / checkout.mirrors[0]
    git = init_bare(git_dir, object_format(checkout.baseline))
    # Relative to work/<owner>/checkouts/<name>/private/objects, so that the state directory can move.
    # The draft lies at the same depth.
    up = f"{'../' * 6}{mirror.relative_to(checkout.state.root)}"
    places = [up, *([os.path.relpath(borrows, git_dir / "objects")] if borrows else [])]
    (git_dir / "objects/info/alternates").write_text("".join(f"{place}/objects\n" for place in places))
    if (mirror / "shallow").exists():
        shutil.copyfile(mirror / "shallow", git_dir / "shallow")
    git.run("read-tree", checkout.baseline)
    return git
