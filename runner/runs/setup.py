"""Runs a project's setup once for a commit, in a clean clone, and hands out copies of what it left."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.base.stored import digest, read_record, write_record
from runner.base.threads import entered, in_thread
from runner.checkout.changes.lists import compute_changes
from runner.checkout.core.git import Git
from runner.checkout.core.layout import BASELINE_REF, Checkout
from runner.checkout.core.manifest import is_untouched
from runner.checkout.core.trees import differences
from runner.environments import copies, warm_cache
from runner.environments.pinned_tools import SETUP_NOTES, read_notes
from runner.environments.snapshots import Snapshot
from runner.runs.run import run
from runner.runs.steps import NotPrepared, Prepared, line_by_line

# Afterwards it names the programs that are newer than itself, other than the sandbox's own relays.
_SCRIPT = r"""
"$@"
status=$?
for process in /proc/[0-9]*; do
    line=$(tr '\0' ' ' 2>/dev/null <"$process/cmdline")
    case $line in '' | */run/covey/* | *proxyport=*) continue ;; esac
    [ "${process#/proc/}" -le $$ ] || left="$left ${line%% *}"
done 2>/dev/null
[ -z "$left" ] || printf '\ncovey: still running:%s\n' "$left" >&2
exit $status
"""
_NEED_SETUP = ("VIRTUAL_ENV", "UV_NO_SYNC")


def with_setup(ready: Prepared) -> Prepared:
    """For the setup itself, and for what runs on what it left."""
    path = (*ready.environment.path, *ready.around.path)
    return replace(ready, around=replace(ready.around, path=path))


def without_setup(ready: Prepared) -> Prepared:
    env = {name: value for name, value in ready.around.env.items() if name not in _NEED_SETUP}
    return replace(ready, around=replace(ready.around, env=env))


async def set_up_checkout(installed: Prepared) -> Prepared:
    """Bring what setup leaves into the checkout, unless it is there. Raises NotPrepared."""
    checkout, environment = installed.checkout, installed.environment
    # An earlier release left the marker. It ran the setup here.
    if not environment.setup or checkout.setup_marker.exists():
        return installed
    ready, is_detected = with_setup(installed), environment.is_detected("setup")
    wanted = digest(environment.setup, *environment.tools)
    attempt = digest(wanted, installed.spec.policy.digest)
    before = read_record(checkout.setup_record, files=dict) or {"files": {}}
    if before.get("done") == wanted:
        return ready
    if before.get("failed") == attempt and is_detected:
        return replace(without_setup(installed), left_out=before.get("why", ""))
    try:
        if checkout.filling_marker.exists() or await in_thread(_is_new, checkout):
            record = await fill(ready, checkout)
        else:
            record = await _run_in_place(ready, before["files"])
    except NotPrepared as error:
        if not is_detected or checkout.filling_marker.exists():
            raise
        left_out = without_setup(installed.without(error))
        if not error.cut_off:
            write_record(checkout.setup_record, {**before, "failed": attempt, "why": str(error)})
        return left_out
    write_record(checkout.setup_record, {"done": wanted, "files": record["files"]})
    checkout.filling_marker.unlink(missing_ok=True)
    return ready.telling(*record["notes"])


def snapshot_of(ready: Prepared, commit: str) -> Snapshot:
    """It blocks."""
    checkout = ready.checkout
    place = [checkout.url, checkout.mirrors, checkout.sandbox_path, checkout.user]
    seen = ("refs/heads", "refs/tags", "refs/remotes", BASELINE_REF)
    refs = Git.at(checkout.path / ".git").text("for-each-ref", *seen)
    inputs = [ready.environment.setup, ready.around.env, commit, refs]
    return Snapshot.of(checkout.state, "setup", ready.identity, ready.reach, place, inputs)


async def fill(ready: Prepared, target: Checkout) -> dict[str, Any]:
    """Give `target` its baseline as setup leaves it, and return the snapshot's record."""
    snapshot = await in_thread(snapshot_of, ready, target.baseline)
    async with ready.holding(snapshot):
        record = snapshot.use() or await _make(ready, snapshot, target.baseline)
        copies.require_room(ready.task.settings, record.get("bytes", 0))
        await in_thread(copies.fill_from, snapshot.path, target, stop=ready.stop)
    return record


async def set_up_clone(ready: Prepared, clone: Checkout, base: str) -> None:
    """Run setup on changed code. Of the setup of `base` it gets the downloads, and no [setup] egress."""
    snapshot = await in_thread(snapshot_of, ready, base)
    async with ready.holding(snapshot):
        record = snapshot.use() or {}
        copies.require_room(ready.task.settings, record.get("bytes", 0))
        await in_thread(warm_cache.lend_from_snapshot, snapshot, clone.home_dir, stop=ready.stop)
    await _run(ready, clone, downloads=snapshot.downloads)


async def make_snapshot(ready: Prepared, commit: str) -> None:
    """Unless it is there. Raises NotPrepared."""
    snapshot = await in_thread(snapshot_of, ready, commit)
    async with ready.holding(snapshot):
        if snapshot.use() is None:
            await _make(ready, snapshot, commit)


async def _make(ready: Prepared, snapshot: Snapshot, commit: str) -> dict[str, Any]:
    checkout, environment, stop = ready.checkout, ready.environment, ready.stop
    if environment.is_detected("setup") and not ready.has_egress:
        raise NotPrepared(
            f"{environment.origins['setup'].where}: Policy {ready.spec.policy.name} allows "
            "no egress, so no dependency can be installed. `covey init` writes a policy that does."
        )
    cache = Snapshot.of(checkout.state, "cache", checkout.url, ready.reach)
    async with entered(copies.empty_copy(checkout, commit)) as copy:
        await in_thread(copies.clone_into, copy, checkout, ready.task.settings)
        await in_thread(warm_cache.lend, cache, copy.home_dir, stop=stop)
        # After a failure the downloads stay, for the check of a change that mends the setup.
        await in_thread(snapshot.begin)
        try:
            notes = await _run(ready, copy, downloads=snapshot.downloads, prepares=True)
        except NotPrepared as error:
            if error.cut_off:
                await in_thread(snapshot.discard)
            raise
        return await in_thread(_keep, ready, copy, snapshot, cache, notes, stop=stop)


def _keep(
    ready: Prepared, copy: Checkout, snapshot: Snapshot, cache: Snapshot, notes: list[str]
) -> dict[str, Any]:
    if ready.environment.is_detected("setup"):
        # setuptools writes these beside the sources, and an installed project does not need them.
        # Go lists every module of a workspace in the second file, where a build needs few or none.
        copies.undo(copy, lambda path: ".egg-info/" in path or path.endswith("go.work.sum"))
        notes = [*notes, *read_notes(copy.home_dir, SETUP_NOTES)]
    files = _changed_files(copy)
    if warm_cache.may_write(copy):
        warm_cache.refill(cache, copy.home_dir)
    warm_cache.set_aside(copy.home_dir, snapshot)
    copies.move_out(copy, snapshot.path)
    record = {
        "files": files,
        "notes": notes,
        "bytes": copies.size_of_tree(snapshot.path, "tree", "git", "home"),
    }
    snapshot.finish(record)
    return record


async def _run_in_place(ready: Prepared, from_setup: dict[str, str]) -> dict[str, Any]:
    """The checkout holds work that a snapshot would replace. `files` are those that only setup changed."""
    if ready.environment.is_detected("setup") and not ready.spec.rules.egress:
        return {"files": from_setup, "notes": []}
    before = await in_thread(_changed_files, ready.checkout)
    notes = await _run(ready, None)
    after = await in_thread(_changed_files, ready.checkout)
    files = {path: entry for path, entry in after.items() if before.get(path) in (None, from_setup.get(path))}
    return {"files": files, "notes": notes}


async def _run(
    ready: Prepared, copy: Checkout | None, *, downloads: Path | None = None, prepares: bool = False
) -> list[str]:
    """Run the setup, and return notes for the user."""
    environment = ready.environment
    command, where = environment.setup or "", environment.origins["setup"].where
    is_detected = environment.is_detected("setup")
    argv = ("/bin/sh", "-c", _SCRIPT, "setup", *line_by_line(command))
    step = ready.step(argv, command, detected=is_detected)
    step = replace(step, copy=copy, downloads=downloads, prepares=prepares)
    result = await run(ready.task, step, ready.stop)
    if result.status != "done":
        advice = "Correct the command, or add what it needs to `tools`."
        if copy and not prepares:
            advice = "It ran on the changed code, so the cause may be in the change."
        elif is_detected:
            advice = "To use another command, set `setup` in the project's settings."
        raise ready.failure(f"{where}: The setup command did not succeed", step, result, advice)
    left = re.search(r"(?m)^covey: still running: (.*)\Z", result.result)
    if not left or is_detected:
        return []
    programs = ", ".join(dict.fromkeys(name.rpartition("/")[2] for name in left[1].split()[:20]))
    return [
        f"{where}: Setup left a process running ({programs[:200]}), which is gone when a run starts. "
        "To have it there, declare it as a service under `services`."
    ]


def _is_new(checkout: Checkout) -> bool:
    """Whether neither a run nor a person has been at work in it. A run always leaves a home."""
    return not checkout.home_dir.exists() and is_untouched(checkout.store, checkout.path)


def _changed_files(checkout: Checkout) -> dict[str, str]:
    changed = differences(checkout.git, checkout.baseline, compute_changes(checkout).tree)
    return {path: " ".join(change.new) for path, change in changed.items()}
