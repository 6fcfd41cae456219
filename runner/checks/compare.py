"""Makes the runs that a verdict needs, and no others."""

import re
from dataclasses import dataclass, replace

from runner.base.threads import entered, in_thread
from runner.checkout.core.trees import commit_tree
from runner.checks.known import KnownTarget
from runner.checks.mixes import Mixes
from runner.checks.test_parts import is_manifest
from runner.checks.trial import Trial, Trials
from runner.checks.verdict import Findings, Outcomes

ON_TARGET = "On the target branch: "
_MOST_RUNS_FOR_HELPERS = 3
_DOES_NOT_BUILD = re.compile(
    r"undefined (reference|symbol)|No rule to make target|\S+:\d+(:\d+)?: (fatal )?error"
    r"|ld returned|CMake Error|(cc1\w*|gcc|cc|clang\S*): (fatal )?error"
)


@dataclass(frozen=True)
class Comparison:
    trials: Trials
    mixes: Mixes
    key: str
    unprepared: Trial | None
    """How the target's setup failed, if it did."""
    tried: Trial | None = None
    """A run of the target that this check has just made, which went on after a failed test."""

    async def findings(self) -> tuple[Findings, Mixes]:
        """With the edits as the runners' reports show them. Raises CutOff."""
        mixes = self.mixes
        if not await in_thread(lambda: mixes.changed):
            return await self._of_the_target_alone(), mixes
        change = await self._twice_if_red(mixes.commit, "", keep_going=False)
        if change.first.ending == "out_of_memory":
            return Findings(mixes.command, change, Outcomes(change.first)), mixes
        target = Outcomes(await self._target())
        mixes = replace(mixes, on_target=target.report.tests, on_change=change.report.tests)
        found = await replace(self, mixes=mixes)._compared(change, target)
        if found.verdict in ("passed", "no_worse"):
            return await self._without_helpers(found, mixes)
        return found, mixes

    async def _without_helpers(self, found: Findings, mixes: Mixes) -> tuple[Findings, Mixes]:
        """A test that passed before, and now passes only with a helper's change, has been changed."""
        possible = await in_thread(mixes.possible_helpers)
        for start in range(min(len(possible), _MOST_RUNS_FOR_HELPERS)):
            wider = replace(mixes, helpers=possible[start::_MOST_RUNS_FOR_HELPERS])
            if not (old := await replace(self, mixes=wider)._old_tests()):
                continue
            fails_unnamed = not old.report.runners and found.target.is_green and old.last.exit_code
            if old.failing & found.target.passing & found.change.passing or fails_unnamed:
                return replace(found, old_tests=old, edits_testing=True), wider
        return found, mixes

    async def _compared(self, change: Outcomes, target: Outcomes) -> Findings:
        mixes = self.mixes
        edits = await in_thread(lambda: bool(mixes.edited_tests or any(map(is_manifest, mixes.changed))))
        found = Findings(mixes.command, change, target, edits_testing=edits)
        if change.first.ending == "unprepared" and found.target.first.ending != "unprepared":
            # The target's setup may have succeeded long ago, and a registry be down now.
            control = await self.trials.of(self.trials.base, ON_TARGET, keep_going=True, afresh=True)
            return replace(found, target=Outcomes(control))
        if found.target.first.ending == "exited" and (found.gone or found.still_failing):
            found = replace(found, target=Outcomes(found.target.first, await self._target(second=True)))
        if found.verdict in ("passed", "no_worse", "tests_changed"):
            found = replace(found, old_tests=await self._old_tests())
        is_told = not found.old_tests or found.old_tests.first.ending == "exited"
        if found.verdict == "tests_changed" and found.gone and is_told:
            old = found.old_tests.report.tests if found.old_tests else ()
            found = replace(found, not_reached=await in_thread(mixes.not_reached, found.gone, old))
        if found.old_tests and not change.report.runners:
            found = replace(found, drops_a_test=await in_thread(mixes.drops_a_test))
        if found.old_tests and change.passing and (tree := await in_thread(mixes.old_code)):
            old_code = await self.trials.of(await self._commit(tree), "Without the change: ", keep_going=True)
            found = replace(found, old_code=Outcomes(old_code))
        return found

    async def _of_the_target_alone(self) -> Findings:
        if self.unprepared:
            return Findings(self.mixes.command, alone := Outcomes(self.unprepared), alone)
        if not self.tried:
            alone = await self._twice_if_red(self.trials.base, "", keep_going=False)
        elif self.tried.ending == "exited" and self.tried.failing:
            alone = Outcomes(await self.trials.of(self.trials.base, keep_going=False), self.tried)
        else:
            alone = Outcomes(self.tried)
        known = KnownTarget.of(self.mixes.checkout, self.key)
        # A run that did not go on after a failed test has not seen all of them.
        if alone.second is alone.last or alone.first.is_green or not alone.report.runners:
            async with entered(known.snapshot.locked(), self.trials.ready.stop):
                await in_thread(known.keep, alone.last)
        return Findings(self.mixes.command, alone, alone)

    async def _target(self, *, second: bool = False) -> Trial:
        if self.unprepared:
            return self.unprepared
        if self.tried and not second:
            return self.tried
        known = KnownTarget.of(self.mixes.checkout, self.key, second=second)
        async with entered(known.snapshot.locked(), self.trials.ready.stop):
            if (trial := await in_thread(known.read)) is None:
                trial = await self.trials.of(self.trials.base, ON_TARGET, keep_going=True)
                await in_thread(known.keep, trial)
        return trial

    async def _old_tests(self) -> Outcomes | None:
        mixes, label = self.mixes, "With the target branch's tests: "
        if not (tree := await in_thread(lambda: mixes.old_tests)):
            return None
        old = await self._twice_if_red(await self._commit(tree), label, keep_going=True)
        first = old.first
        is_unbuilt = first.ending == "unprepared" or (
            first.exit_code and _DOES_NOT_BUILD.search(first.output)
        )
        if not (mixes.build_files and is_unbuilt):
            return old
        if not (tree := await in_thread(mixes.old_tests_in_new_build)):
            return None
        return await self._twice_if_red(await self._commit(tree), label, keep_going=True)

    async def _twice_if_red(self, commit: str, label: str, *, keep_going: bool) -> Outcomes:
        """The second run has a clone of its own, so that it cannot pass through what the first left."""
        first = await self.trials.of(commit, label, keep_going=keep_going)
        if first.ending != "exited" or not first.failing:
            return Outcomes(first)
        return Outcomes(first, await self.trials.of(commit, f"Once more: {label}", keep_going=True))

    async def _commit(self, tree: str) -> str:
        """With the candidate's parents and message, so that only the files differ."""
        git, commit = self.mixes.checkout.git, self.mixes.commit

        def make() -> str:
            parents, _, message = git.text("log", "-1", "--format=%P%n%B", commit).partition("\n")
            return commit_tree(git, tree, parents.split(), message.strip())

        return await in_thread(make)
