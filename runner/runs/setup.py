"""Brings what a project's setup leaves into a checkout, or into the clone of a check."""

from dataclasses import replace
from typing import Any

from runner.base.stored import digest, read_record, write_record
from runner.base.syncing import sync_tree
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.manifest import is_untouched
from runner.checkout.publish.vouched import is_vouched
from runner.environments import layers, leftovers, warm_cache
from runner.environments.exports import exported
from runner.environments.leftovers import PARTS, Part
from runner.reports.files import ReportFiles
from runner.reports.report import Report
from runner.runs.setup_command import changed_files, run_setup, with_exports, with_setup, without_setup
from runner.runs.snapshots import Found, downloads_for, find_snapshot, hold, make_snapshot
from runner.runs.steps import NotPrepared, Prepared
from runner.runs.terminal import FLAG

__all__ = [
    "holds_a_runs_work",
    "make_snapshot",
    "set_up_checkout",
    "set_up_clone",
    "with_setup",
    "without_setup",
]


async def set_up_checkout(installed: Prepared) -> Prepared:
    """Bring what setup leaves into the checkout, unless it is there. Raises NotPrepared."""
    checkout, environment = installed.checkout, installed.environment
    lacks_layers = await in_thread(_lacks_its_layers, installed)
    # An earlier release left the marker. It ran the setup here.
    if not environment.setup or checkout.setup_marker.exists():
        return installed
    ready, is_detected = with_setup(installed), environment.is_detected("setup")
    wanted = digest(environment.setup, *environment.tools)
    attempt = digest(wanted, installed.spec.policy.digest)
    before = read_record(checkout.setup_record, files=dict) or {"files": {}}
    if before.get("done") == wanted and not lacks_layers:
        return with_exports(ready, before.get("exports", {}))
    if before.get("failed") == attempt and is_detected:
        return replace(without_setup(installed), left_out=before.get("why", ""))
    if (shell := installed.spec.shell) and shell.is_wary:
        why = f"The setup is due, and could run what a run wrote. {FLAG} runs it."
        if lacks_layers or checkout.filling_marker.exists():
            raise NotPrepared(why)
        return without_setup(installed.telling(why))
    try:
        if checkout.filling_marker.exists() or await in_thread(_is_new, checkout):
            found = await make_snapshot(ready, checkout.baseline)
            await in_thread(_fill, ready, found, checkout, stop=ready.stop)
            record = found[1]
        elif before.get("done") == wanted:
            snapshot, _ = await make_snapshot(ready, checkout.baseline)
            layers.lay_below(checkout, snapshot, PARTS[1:])
            return with_exports(ready, before.get("exports", {}))
        else:
            if lacks_layers:
                layers.take_away(checkout)
            record = await _run_in_place(ready, before["files"])
    except NotPrepared as error:
        if not is_detected or checkout.filling_marker.exists():
            raise
        left_out = without_setup(installed.without(error))
        if not error.cut_off:
            write_record(checkout.setup_record, {**before, "failed": attempt, "why": str(error)})
        return left_out
    exports = await in_thread(exported, checkout.home_dir)
    write_record(checkout.setup_record, {"done": wanted, "files": record["files"], "exports": exports})
    checkout.filling_marker.unlink(missing_ok=True)
    return with_exports(ready, exports).telling(*record["notes"])


async def set_up_clone(ready: Prepared, clone: Checkout, base: str, *, afresh: bool) -> bool:
    """Unless `afresh`, from a snapshot that serves its commit. Returns whether that one knows the commit.

    Otherwise setup runs. Of the setup of `base` it gets the caches and downloads, and no [setup] egress.
    """
    if not afresh:
        is_base = clone.baseline == base
        found = await (
            make_snapshot(ready, base) if is_base else in_thread(find_snapshot, ready, clone.baseline)
        )
        if found:
            await in_thread(_fill, ready, found, clone, stop=ready.stop)
            return found[1]["refs"] is not None
    await in_thread(_lend, ready, clone, base, stop=ready.stop)
    await run_setup(ready, clone, downloads=await downloads_for(ready, base), is_change=True)
    return False


def _lacks_its_layers(ready: Prepared) -> bool:
    """Whether they were removed since its last run. Where none can be mounted now, it needs a new setup."""
    checkout = ready.checkout
    if not (snapshot := layers.snapshot_below(checkout)):
        return False
    if _can_overlay(ready):
        return hold(ready, snapshot) is None
    write_record(
        checkout.setup_record, {"files": (read_record(checkout.setup_record) or {}).get("files", {})}
    )
    layers.take_away(checkout)
    return False


def _can_overlay(ready: Prepared) -> bool:
    return ready.task.backend.can_overlay(
        ready.around.image or ready.task.settings.image, ready.spec.policy.runtime
    )


def _fill(ready: Prepared, found: Found, target: Checkout) -> None:
    snapshot, record = found
    is_layered = leftovers.is_worth_an_overlay(record, ("bulk", "compiled", "caches")) and _can_overlay(ready)
    if is_layered and target != ready.checkout:
        # The host must be able to remove the test reports that setup left.
        bulk = ReportFiles.of(snapshot.path, snapshot.path / "bulk/tree", Report()).tree
        is_layered = not any(map(bulk.find, ready.environment.reports))
    copied: tuple[Part, ...] = ("own",) if is_layered else ("own", "bulk", "compiled", "caches")
    ready.require_room(leftovers.bytes_in(record, copied))
    leftovers.fill_from(snapshot, record, target, copied)
    if target == ready.checkout:  # A check's clone is made anew each time.
        sync_tree(target.path, record["left"])
        sync_tree(target.home_dir)
        sync_tree(target.git_dir, [""] if record["git_left"] is None else record["git_left"])
    layers.take_away(target)
    if is_layered:
        layers.lay_below(target, snapshot, PARTS[1:])


def _lend(ready: Prepared, clone: Checkout, base: str) -> None:
    if found := find_snapshot(ready, base):
        snapshot, record = found
        parts = warm_cache.parts_to_lend(clone, record["commit"], same_tools=True)
        if leftovers.is_worth_an_overlay(record, parts) and _can_overlay(ready):
            layers.lay_below(clone, snapshot, parts)
        else:
            ready.require_room(leftovers.bytes_in(record, parts))
            leftovers.lend(snapshot, parts, clone)


async def _run_in_place(ready: Prepared, from_setup: dict[str, str]) -> dict[str, Any]:
    """The checkout holds work that a snapshot would replace. `files` are those that only setup changed."""
    if ready.environment.is_detected("setup") and not ready.spec.rules.egress:
        return {"files": from_setup, "notes": []}
    before = await in_thread(changed_files, ready.checkout)
    notes = await run_setup(ready, None)
    after = await in_thread(changed_files, ready.checkout)
    await in_thread(sync_tree, ready.checkout.path)
    await in_thread(sync_tree, ready.checkout.home_dir)
    files = {path: entry for path, entry in after.items() if before.get(path) in (None, from_setup.get(path))}
    return {"files": files, "notes": notes}


def holds_a_runs_work(checkout: Checkout) -> bool:
    """Whether it may, in its files, its home or its commit. It blocks."""
    return not (_is_new(checkout) and is_vouched(checkout, checkout.baseline))


def _is_new(checkout: Checkout) -> bool:
    """Whether neither a run nor a person has been at work in it. A run always leaves a home."""
    return not checkout.home_dir.exists() and is_untouched(checkout.store, checkout.path)
