"""Tries a project's candidates on the target branch, and keeps for each suite the first whose tests run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.threads import entered, in_thread
from runner.checkout.core.trees import tree_of
from runner.checks.attempt import Attempt, Level, Target, prepare_target
from runner.checks.compare import ON_TARGET
from runner.checks.known import KnownTarget, key_of
from runner.checks.trial import Trial
from runner.environments.compose import gives_way
from runner.environments.environment import Environment
from runner.environments.mends import mended, without_hints
from runner.environments.picks import Pick
from runner.environments.resolve import Sources
from runner.runs.steps import Prepared

_MOST_TRIES = 10
"""For one suite."""
_MOST_MENDS = 3
"""For one candidate."""
_MOST_SECONDS = 1800
"""For one suite. No further try starts after that."""


async def choose(
    bare: Prepared, sources: Sources, base: str, branch: str
) -> tuple[Environment, Target | None]:
    """`sources` are those of `base`. With the winning try, unless the choice was known. Raises CutOff."""
    if not any(suite.runs for suite in sources.suites):
        return sources.environment(sources.first), None
    memory, tree = sources.memory(branch), await in_thread(tree_of, bare.checkout.git, base)
    inputs = (sources.detected.files, bare.spec.policy.digest, tree)
    if picks := await in_thread(memory.holding, *inputs):
        return sources.environment(picks), None
    async with entered(memory.snapshot.locked(), bare.stop):
        if picks := await in_thread(memory.holding, *inputs):
            return sources.environment(picks), None
        search = _Search(bare, sources, base)
        picks, target = await search.run(await in_thread(memory.known, *inputs[:2]))
        if target.trial:
            known = KnownTarget.of(bare.checkout, await in_thread(key_of, target.ready, tree))
            async with entered(known.snapshot.locked(), bare.stop):
                await in_thread(known.keep, target.trial)
        if not any(one.result.ending == "out_of_memory" for one in search.tried.values()):
            await in_thread(memory.keep, picks, *inputs)
    return target.ready.environment, target


@dataclass(frozen=True)
class _Search:
    bare: Prepared
    sources: Sources
    base: str
    tried: dict[str, Target] = field(default_factory=dict)

    async def run(self, known: Sequence[Pick] | None) -> tuple[tuple[Pick, ...], Target]:
        """Several suites are first tried together, since that is all it takes where each works.

        Of picks that are `known`, only those that are not settled are made again.
        """
        sources, picks = self.sources, [*(known or self.sources.first)]
        running = [at for at, suite in enumerate(sources.suites) if suite.runs]
        if len(running) > 1 and not known:
            together = await self._whole(picks)
            tested = [sources.suites[at] for at in running if sources.suites[at].recipes[0].checks]
            is_whole = together.result.exit_code == 0 and not together.ready.left_out
            if is_whole and all(Attempt(one, Pick(), together).suffices for one in tested):
                return tuple(picks), together
        for at in running:
            if not known or not known[at].is_settled:
                picks[at] = await self._best(at, picks)
        whole = await self._whole(picks)
        working = [at for at in running if picks[at].is_prepared]
        while whole.failure and len(working) > 1:
            why = f"It cannot be prepared beside the other parts. {whole.cause}"
            at = working.pop()
            picks[at] = replace(picks[at], failure=why, is_prepared=False)
            whole = await self._whole(picks)
        return tuple(picks), whole

    async def _best(self, at: int, picks: Sequence[Pick]) -> Pick:
        suite, attempts = self.sources.suites[at], list[Attempt]()
        before = [
            pick.recipe(one)
            for one, pick in zip(self.sources.suites[:at], picks, strict=False)
            if not pick.failure
        ]
        if gives_way(suite.recipes[0], before):
            return Pick()
        tries, deadline = len(self.tried) + _MOST_TRIES, time.monotonic() + _MOST_SECONDS
        # However many of CI's come before it, what the project's own files suggest gets its turn.
        plain = next((index for index, recipe in enumerate(suite.recipes) if recipe.is_plain), 0)
        for index, recipe in enumerate(suite.recipes):
            if recipe.adds_usual:
                continue
            alike = [one for one in attempts if one.checks == recipe.checks]
            if any(one.is_out_of_reach or one.fails_offline for one in alike) or any(
                one.repeats(other) for one, other in combinations(alike, 2)
            ):
                continue
            is_stuck = any(one.shares_a_dead_end(other) for one, other in combinations(attempts, 2))
            if index == plain or (not is_stuck and len(self.tried) < tries and time.monotonic() < deadline):
                attempts += await self._mending(at, Pick(index), picks)
            if any(one.suffices or attempts[-1].confirms(one) for one in attempts):
                break
        best = max(attempts, key=lambda one: one.rank)
        if (wider := best.with_usual_tests) and (
            tested := [one for one in await self._mending(at, wider, picks) if one.level >= Level.SOME]
        ):
            best = max(tested, key=lambda one: one.rank)
        return best.outcome_among(attempts)

    async def _mending(self, at: int, pick: Pick, picks: Sequence[Pick]) -> list[Attempt]:
        suite, attempts = self.sources.suites[at], list[Attempt]()
        for _ in range(1 + _MOST_MENDS):
            target = await self._alone(at, pick, picks)
            while leaner := without_hints(suite, pick, target.ready.left_out):
                pick, target = leaner, await self._alone(at, leaner, picks)
            attempts.append(Attempt(suite, pick, target))
            needs = self.sources.detected.requirements
            if target.result.is_green or not (better := mended(suite, pick, target.printed, needs)):
                break
            pick = better
        return attempts

    async def _whole(self, picks: Sequence[Pick]) -> Target:
        environment = self.sources.environment(picks)
        return (await self._try(environment, "all parts together")).within(environment)

    async def _alone(self, at: int, pick: Pick, picks: Sequence[Pick]) -> Target:
        """With the tools of the suites before it. One with no setup of its own, as a Makefile, has theirs."""
        sources, suite = self.sources, self.sources.suites[at]
        recipe, chosen = pick.recipe(suite), []
        for index, (other, its) in enumerate(zip(sources.suites, picks, strict=True)):
            theirs = replace(its.recipe(other), checks=(), services={})
            if index == at:
                chosen.append((suite, recipe))
            elif its.is_prepared and (index < at or not other.runs or sources.stated.setup):
                is_whole = not other.runs or not recipe.setup or not other.recipes[0].checks
                chosen.append((other, theirs if is_whole else replace(theirs, setup=(), env={}, path=())))
        environment = sources.composed(chosen)
        if sources.stated.check and sum(one.runs for one in sources.suites) > 1:
            environment = replace(environment, check=None)  # It needs all the parts.
        return await self._try(environment, f"{suite.name}, from {recipe.label}")

    async def _try(self, environment: Environment, what: str) -> Target:
        if (key := environment.facts) not in self.tried:
            if self.tried:
                self.bare.task.notify(one_line(f"Trying another environment for {what}.", 300))
            self.tried[key] = await self._run(replace(environment, notes=()))
        return self.tried[key]

    async def _run(self, environment: Environment) -> Target:
        bare = replace(self.bare, environment=environment)
        for other in self.tried.values():
            if other.dooms(environment):
                return other.within(environment)
        try:
            target = await prepare_target(bare, self.base)
        except UsageError as error:
            if not any(environment.is_detected(f"services.{name}") for name in environment.services):
                raise
            return Target(bare, failure=Trial("unprepared", output=str(error), error=str(error)))
        if target.failure or not (target.trials and environment.check):
            return target
        return replace(target, trial=await target.trials.of(self.base, ON_TARGET, keep_going=True))
