"""Runs a project's setup once, in a copy of the baseline, and hands out copies of what it left."""

import re
from dataclasses import replace
from typing import Any

from runner.base.stored import digest, read_record, write_record
from runner.base.threads import entered, in_thread
from runner.checkout.changes.lists import compute_changes
from runner.checkout.core.git import Git
from runner.checkout.core.layout import Checkout
from runner.checkout.core.manifest import is_untouched
from runner.checkout.core.trees import differences
from runner.environments import copies, warm_cache
from runner.environments.snapshots import Snapshot
from runner.runs.prepare import NotPrepared, Preparation
from runner.runs.run import run

# Afterwards it names the programs that are newer than itself, other than the sandbox's own relays.
_SCRIPT = r"""
bash -c "$1"
status=$?
for process in /proc/[0-9]*; do
    line=$(tr '\0' ' ' 2>/dev/null <"$process/cmdline")
    case $line in '' | */run/covey/* | *proxyport=*) continue ;; esac
    [ "${process#/proc/}" -le $$ ] || left="$left ${line%% *}"
done 2>/dev/null
[ -z "$left" ] || printf '\ncovey: still running:%s\n' "$left" >&2
exit $status
"""


class Setup:
    def __init__(self, preparation: Preparation) -> None:
        assert preparation.spec.checkout
        self._preparation = preparation
        self._checkout = preparation.spec.checkout
        self._environment = preparation.environment
        self._detected = self._environment.is_detected("setup")
        self._failed = False
        self._without = preparation.around
        if self._environment.setup:
            path = (*self._environment.path, *self._without.path)
            preparation.around = replace(self._without, path=path, own_cache=True)

    async def furnish_checkout(self) -> None:
        """Bring what setup leaves into the checkout, unless it is there. Raises NotPrepared."""
        checkout, preparation = self._checkout, self._preparation
        if not self._environment.setup:
            return None
        if checkout.setup_marker.exists():
            # An earlier release ran the setup here, with the cache that runs share.
            preparation.around = self._without
            return None
        wanted = digest(self._environment.setup, *self._environment.tools)
        attempt = digest(wanted, preparation.spec.policy.digest)
        before = read_record(checkout.setup_record, files=dict) or {"files": {}}
        if before.get("done") == wanted:
            return None
        if before.get("failed") == attempt and self._detected:
            return self._give_up()
        try:
            if await in_thread(_is_new, checkout):
                files = (await self._copy_into(checkout))["files"]
            else:
                files = await self._run_in_place(before["files"])
        except NotPrepared as error:
            self._go_on_if_detected(error)
            write_record(checkout.setup_record, {**before, "failed": attempt})
        else:
            write_record(checkout.setup_record, {"done": wanted, "files": files})

    async def furnish_copy(self, copy: Checkout) -> None:
        """Give an empty copy the baseline as setup leaves it."""
        if self._environment.setup and not self._failed:
            try:
                await self._copy_into(copy)
                self._preparation.around = replace(self._preparation.around, own_cache=True)
                return
            except NotPrepared as error:
                self._go_on_if_detected(error)
        await in_thread(copies.fill_with_baseline, copy, self._checkout)

    async def repeat_in(self, copy: Checkout) -> None:
        """Run setup again for changed dependencies. An agent wrote them, so there is no [setup] egress."""
        if not self._failed:
            await self._run(copy, first=False)

    def _go_on_if_detected(self, error: NotPrepared) -> None:
        if not self._detected:
            raise error
        self._preparation.go_on_without(error)
        self._give_up()

    def _give_up(self) -> None:
        env = {name: value for name, value in self._without.env.items() if name not in _NEED_SETUP}
        self._failed, self._preparation.around = True, replace(self._without, env=env)

    async def _copy_into(self, target: Checkout) -> dict[str, Any]:
        preparation, checkout = self._preparation, self._checkout
        place = [checkout.url, checkout.mirrors, checkout.sandbox_path, checkout.user]
        refs = await in_thread(Git.at(checkout.path / ".git").text, "for-each-ref")
        inputs = [self._environment.setup, preparation.around.env, checkout.baseline, refs]
        snapshot = Snapshot.of(
            checkout.state, "setup", preparation.identity, preparation.reach, place, inputs
        )
        async with preparation.holding(snapshot):
            if (record := snapshot.use()) is None:
                record = await self._make(snapshot)
            for note in record["notes"]:
                preparation.tell(note)
            await in_thread(copies.fill_from, snapshot.path, target, stop=preparation.stop)
        return record

    async def _make(self, snapshot: Snapshot) -> dict[str, Any]:
        checkout, preparation, stop = self._checkout, self._preparation, self._preparation.stop
        if self._detected and not preparation.has_egress:
            raise NotPrepared(
                f"{self._environment.origins['setup'].where}: Policy {preparation.spec.policy.name} allows "
                "no egress, so no dependency can be installed. `covey init` writes a policy that does."
            )
        cache = Snapshot.of(checkout.state, "cache", checkout.url, preparation.reach)
        async with entered(copies.empty_copy(checkout)) as copy:
            await in_thread(copies.fill_with_baseline, copy, checkout)
            await in_thread(warm_cache.lend, cache, copy.home_dir, stop=stop)
            notes = await self._run(copy, first=True)
            return await in_thread(self._keep, copy, snapshot, cache, notes, stop=stop)

    def _keep(self, copy: Checkout, snapshot: Snapshot, cache: Snapshot, notes: list[str]) -> dict[str, Any]:
        if self._detected:
            # setuptools writes these beside the sources, and an installed project does not need them.
            copies.reset_to(copy, self._checkout, copy.baseline, lambda path: ".egg-info/" in path)
        record = {"files": _changed_files(copy), "notes": notes}
        if warm_cache.may_write(self._checkout):
            warm_cache.refill(cache, copy.home_dir)
        warm_cache.drop_downloads(copy.home_dir)
        snapshot.begin()
        copies.move_out(copy, snapshot.path)
        snapshot.finish(record)
        return record

    async def _run_in_place(self, from_setup: dict[str, str]) -> dict[str, str]:
        """The checkout holds work that a snapshot would replace. Gives the files that only setup changed."""
        if self._detected and not self._preparation.spec.rules.egress:
            return from_setup
        before = await in_thread(_changed_files, self._checkout)
        for note in await self._run(None, first=False):
            self._preparation.tell(note)
        after = await in_thread(_changed_files, self._checkout)
        return {
            path: entry for path, entry in after.items() if before.get(path) in (None, from_setup.get(path))
        }

    async def _run(self, copy: Checkout | None, *, first: bool) -> list[str]:
        """Run the setup, and return notes for the user."""
        preparation, command = self._preparation, self._environment.setup or ""
        where = self._environment.origins["setup"].where
        argv = ("/bin/sh", "-c", _SCRIPT, "setup", command)
        step = replace(preparation.step(argv, command, first=first, detected=self._detected), copy=copy)
        result = await run(preparation.task, step, preparation.stop)
        if result.status != "done":
            advice = "Correct the command, or add what it needs to `tools`."
            if self._detected:
                advice = "To use another command, set `setup` in the project's settings."
            raise preparation.failure(f"{where}: The setup command did not succeed", step, result, advice)
        left = re.search(r"(?m)^covey: still running: (.*)\Z", result.result)
        if not left or self._detected:
            return []
        programs = ", ".join(dict.fromkeys(name.rpartition("/")[2] for name in left[1].split()[:20]))
        return [
            f"{where}: Setup left a process running ({programs[:200]}), which is gone when a run starts. "
            "To have it there, declare it as a service under `services`."
        ]


_NEED_SETUP = ("VIRTUAL_ENV", "UV_NO_SYNC")


def _is_new(checkout: Checkout) -> bool:
    """Whether neither a run nor a person has been at work in it. A run always leaves a home."""
    return not checkout.home_dir.exists() and is_untouched(checkout.store, checkout.path)


def _changed_files(checkout: Checkout) -> dict[str, str]:
    changed = differences(checkout.git, checkout.baseline, compute_changes(checkout).tree)
    return {path: " ".join(change.new) for path, change in changed.items()}
