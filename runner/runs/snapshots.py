"""Finds a snapshot of the setup that serves a commit, or makes one in a clean clone."""

import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from runner.base.errors import DamagedError
from runner.base.stored import read_record, write_record
from runner.base.threads import entered, in_thread
from runner.checkout.core.access import open_top
from runner.checkout.core.git import Git, GitError
from runner.checkout.core.layout import BASELINE_REF, Checkout
from runner.checkout.core.manifest import read_manifest, set_times
from runner.checkout.publish.vouched import is_vouched, vouched_ancestor
from runner.environments import copies, leftovers, reads, warm_cache
from runner.environments.pinned_tools import SETUP_NOTES, read_notes
from runner.environments.resolve import resolve_environment
from runner.environments.snapshots import Snapshot, all_snapshots, key_of
from runner.runs.install import install
from runner.runs.setup_command import changed_files, run_setup, with_setup
from runner.runs.steps import NotPrepared, Prepared
from runner.wall.mounts import own_directory

Found = tuple[Snapshot, dict[str, Any]]
"""A snapshot that the task holds, and its record."""

_INPUTS = "inputs.json"
_MOST_COMPARED = 5


def find_snapshot(ready: Prepared, commit: str) -> Found | None:
    """One of this commit, or of another that differs only in what setup did not read. It blocks."""
    checkout = ready.checkout
    records = [
        (one, record) for one in all_snapshots(checkout.state, _kind(ready)) if (record := one.record())
    ]
    own = (one for one, record in records if record["commit"] == commit and _still_holds(checkout, record))
    others = [(one, record) for one, record in records if record["is_vouched"] and record["refs"] is None]
    alike = (
        one for one, record in others[:_MOST_COMPARED] if _serves(checkout, one, record["commit"], commit)
    )
    return next((found for group in (own, alike) for one in group if (found := hold(ready, one))), None)


def hold(ready: Prepared, snapshot: Snapshot) -> Found | None:
    """It blocks."""
    ready.task.held.hold(snapshot)
    return (snapshot, record) if (record := snapshot.use()) else None


def _still_holds(checkout: Checkout, record: dict[str, Any]) -> bool:
    """A commit that people have merged since is prepared again, this time with the [setup] egress."""
    has_same_refs = record["refs"] is None or record["refs"] == _refs(checkout)
    return has_same_refs and (record["is_vouched"] or not is_vouched(checkout, record["commit"]))


def _serves(checkout: Checkout, snapshot: Snapshot, made_on: str, commit: str) -> bool:
    # Its commit may have left the mirror, after a forced push.
    with suppress(GitError, DamagedError):
        if inputs := read_record(snapshot.path / _INPUTS):
            return reads.Inputs(**inputs).are_alike(checkout.git, made_on, commit)
    return False


def _kind(ready: Prepared) -> str:
    """Snapshots of one kind differ only in their commit."""
    checkout = ready.checkout
    place = [checkout.url, checkout.mirrors, checkout.sandbox_path, checkout.user]
    return f"setup-{key_of(ready.identity, ready.reach, place, ready.environment.setup, ready.around.env)}"


def _refs(checkout: Checkout) -> str:
    seen = ("refs/heads", "refs/tags", "refs/remotes", BASELINE_REF)
    return key_of(Git.at(checkout.path / ".git").text("for-each-ref", *seen))


def _place(ready: Prepared, commit: str, *, vouched: bool) -> Snapshot:
    return Snapshot.of(ready.checkout.state, _kind(ready), commit, _refs(ready.checkout), vouched)


def _latest_of_default(ready: Prepared) -> Snapshot:
    """Its record names the snapshot that lends its caches to the repository's other setups."""
    return Snapshot.of(ready.checkout.state, "cache", "latest", ready.checkout.url, ready.reach)


def tools_key(ready: Prepared) -> str:
    """What compiled dependencies rest on, other than their sources."""
    return key_of(ready.identity, ready.around.env)


async def make_snapshot(ready: Prepared, commit: str) -> Found:
    """Unless one serves that commit. Raises NotPrepared."""
    checkout = ready.checkout
    if found := await in_thread(find_snapshot, ready, commit):
        return found
    vouched = not ready.is_proposed and await in_thread(is_vouched, checkout, commit)
    snapshot = await in_thread(partial(_place, ready, commit, vouched=vouched))
    async with ready.making(snapshot):
        return snapshot, snapshot.use() or await _make(ready, snapshot, commit, vouched)


async def downloads_for(ready: Prepared, commit: str) -> Path | None:
    """What the [setup] hosts answered to this commit's setup, or to that of the last vouched one.

    That ancestor brings its own environment, as a run may have written this one.
    """
    checkout, policy = ready.checkout, ready.spec.policy
    if not policy.setup.egress or ready.is_proposed:
        return None
    if not await in_thread(is_vouched, checkout, commit):
        vouched = await in_thread(vouched_ancestor, checkout, commit)
        if vouched is None:
            return None
        commit = vouched
        trust = policy.sub.harness == "full" or ready.environment.origins["setup"].kind != "settings"
        settings, ancestor = ready.task.settings, replace(checkout, baseline=commit)
        environment = await in_thread(lambda: resolve_environment(settings, ancestor, trust=trust))
        if not environment.setup:
            return None
        try:
            ready = with_setup(
                await install(Prepared(ready.task, ready.spec, checkout, environment, ready.stop))
            )
            await make_snapshot(ready, commit)
        except NotPrepared as error:
            if error.cut_off:
                raise
    found = await in_thread(find_snapshot, ready, commit)
    return (found[0] if found else await in_thread(partial(_place, ready, commit, vouched=True))).downloads


async def _make(ready: Prepared, snapshot: Snapshot, commit: str, vouched: bool) -> dict[str, Any]:
    checkout, environment, stop = ready.checkout, ready.environment, ready.stop
    if environment.is_detected("setup") and not ready.has_egress:
        raise NotPrepared(
            f"{environment.origins['setup'].where}: Policy {ready.spec.policy.name} allows "
            "no egress, so no dependency can be installed. `covey init` writes a policy that does."
        )
    downloads = snapshot.downloads if vouched else await downloads_for(ready, commit)
    async with entered(copies.empty_copy(checkout, commit, ready.task.held.later)) as copy:
        await in_thread(copies.clone_into, copy, checkout, ready.task.settings)
        await in_thread(_warm, ready, copy, stop=stop)
        watch = await in_thread(_Watch, copy)
        # After a failure the downloads stay, for the check of a change that mends the setup.
        await in_thread(snapshot.begin)
        try:
            notes = await run_setup(ready, copy, downloads=downloads, prepares=vouched)
        except NotPrepared as error:
            if error.cut_off:
                await in_thread(snapshot.discard)
            raise
        record = await in_thread(watch.keep, ready, snapshot, notes) | {"is_vouched": vouched}
        await in_thread(snapshot.finish, record)
        if vouched and warm_cache.is_default_tip(copy):
            await in_thread(_latest_of_default(ready).finish, {"snapshot": snapshot.path.name})
    ready.keep_to_disk_budget()
    return record


def _warm(ready: Prepared, copy: Checkout) -> None:
    """With a copy, since the new snapshot must outlast the one that lends."""
    if not (latest := _latest_of_default(ready).use()):
        return
    lender = Snapshot(copy.state.snapshots / latest["snapshot"])
    with lender.in_use():
        if record := lender.record():
            parts = warm_cache.parts_to_lend(
                copy, record["commit"], same_tools=record["tools"] == tools_key(ready)
            )
            ready.require_room(leftovers.bytes_in(record, parts))
            leftovers.lend(lender, parts, copy)


class _Watch:
    """Made before setup runs in a clone. It blocks."""

    def __init__(self, copy: Checkout) -> None:
        self._copy, self._cloned_at = copy, time.time_ns()
        self._head = (copy.git_dir / "HEAD").read_bytes()
        self._git_dir = reads.watch_git_dir(copy.git_dir)
        set_times(copy.store, copy.path, self._cloned_at)

    def keep(self, ready: Prepared, snapshot: Snapshot, notes: list[str]) -> dict[str, Any]:
        """Move what setup left into the snapshot, and give its record."""
        copy, environment = self._copy, ready.environment
        open_top(copy)
        own_directory(copy.home_dir)
        manifest = read_manifest(copy.store)
        in_tree, in_git = (
            reads.traces_in(copy.path, manifest.directories),
            reads.traces_in(copy.git_dir, self._git_dir),
        )
        # Another runtime may answer a read from a cache of its own.
        is_seen = ready.spec.policy.runtime == "runc" and reads.shows_reads(copy)
        is_tied = not is_seen or reads.saw_history(in_git, self._head)
        if not is_tied:
            command = "\n".join([environment.setup or "", *environment.env.values()])
            write_record(
                snapshot.path / _INPUTS, asdict(reads.Inputs.of(in_tree, command, copy.git, manifest))
            )
        if environment.is_detected("setup"):
            # setuptools writes these beside the sources, and an installed project does not need them.
            # Go lists every module of a workspace in the second file, where a build needs few or none.
            copies.undo(copy, lambda path: ".egg-info/" in path or path.endswith("go.work.sum"))
            notes = [*notes, *read_notes(copy.home_dir, SETUP_NOTES)]
            in_tree = reads.traces_in(copy.path, manifest.directories)
        files = changed_files(copy)
        ignored = leftovers.ignored_folders(copy.path, in_tree.left, files)
        whole_git = is_tied and bool(in_git.left or in_git.gone)
        warm_cache.set_aside(copy, snapshot, ignored)
        leftovers.move_out(copy, snapshot, in_tree.left, ignored)
        leftovers.move_out_git(copy, snapshot, in_git, whole=whole_git)
        sizes = leftovers.measure(snapshot)
        return {
            "commit": copy.baseline,
            "refs": _refs(ready.checkout) if is_tied else None,
            "tools": tools_key(ready),
            "cloned_at": self._cloned_at,
            "files": files,
            "notes": notes,
            "left": in_tree.left,
            "gone": in_tree.gone,
            "git_left": None if whole_git else in_git.left,
            "git_gone": [] if whole_git else in_git.gone,
            "sizes": sizes,
            "size": sum(size for _, size in sizes.values()),
        }
