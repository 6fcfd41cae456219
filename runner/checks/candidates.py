"""Tries a project's candidates on the target branch, and keeps for each suite the first whose tests run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum

from runner.base.errors import CoveyError, UsageError
from runner.base.stop import GivenUp, Stop
from runner.base.text import one_line
from runner.base.threads import entered, in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import tree_of
from runner.checkout.publish.branches import followed
from runner.checkout.publish.candidate import draft_candidate
from runner.checks.compare import ON_TARGET
from runner.checks.coverage import RUNNERS, runners_of
from runner.checks.known import KnownTarget, key_of
from runner.checks.trial import CutOff, Trial, Trials, unprepared
from runner.environments.causes import diagnose
from runner.environments.compose import gives_way
from runner.environments.detect import Suite
from runner.environments.environment import Environment
from runner.environments.mends import mended, without_hints
from runner.environments.picks import Pick
from runner.environments.resolve import Sources, read_sources
from runner.runs.context import TaskContext
from runner.runs.prepare import install
from runner.runs.setup import make_snapshot, with_setup, without_setup
from runner.runs.spec import RunSpec
from runner.runs.steps import NotPrepared, Prepared

_MOST_TRIES = 10
"""For one suite."""
_MOST_MENDS = 3
"""For one candidate."""
_OF_THE_SANDBOX = ("program", "header", "library", "service", "variable", "dns", "host")


class _Level(IntEnum):
    UNPREPARED = 0
    NO_TESTS = 1
    UNKNOWN = 2
    """The command ran, and nothing shows that it holds tests of this suite."""
    STARTED = 3
    """The language's own command ran, and the host saw no test of it."""
    SOME = 4
    SOUND = 5


@dataclass(frozen=True)
class Target:
    """The target branch, as far as it could be prepared."""

    ready: Prepared
    trials: Trials | None = None
    """None where the tools could not be installed."""
    failure: Trial | None = None
    """How its preparation failed."""
    trial: Trial | None = None
    """A run of its check that this task has just made, which went on after a failed test."""

    def within(self, environment: Environment) -> "Target":
        """For another environment that is prepared in the same way."""
        trials = self.trials and replace(
            self.trials, ready=replace(self.trials.ready, environment=environment)
        )
        return replace(self, ready=replace(self.ready, environment=environment), trials=trials)


async def prepare_target(bare: Prepared, base: str) -> Target:
    try:
        installed = await install(bare)
    except NotPrepared as error:
        return Target(bare, failure=unprepared(error))
    return await set_up_target(installed, base)


async def set_up_target(installed: Prepared, base: str) -> Target:
    environment = installed.environment
    if not environment.setup:
        return Target(installed, Trials(installed, base, sets_up=False))
    ready = with_setup(installed)
    try:
        await make_snapshot(ready, base)
    except NotPrepared as error:
        if environment.is_detected("setup") and not ready.has_egress:
            return Target(installed, Trials(without_setup(installed.without(error)), base, sets_up=False))
        return Target(installed, Trials(ready, base, sets_up=True), unprepared(error))
    return Target(installed, Trials(ready, base, sets_up=True))


async def settle(task: TaskContext, spec: RunSpec, stop: Stop) -> None:
    """Before a run in a checkout: choose, where there is a choice. The caller holds the checkout's lock."""
    checkout, trust = spec.checkout, spec.policy.sub.harness == "full"
    assert checkout
    # The run meets the same error, and tells of it.
    with suppress(CutOff, GivenUp, CoveyError, OSError):
        own = await in_thread(lambda: read_sources(task.settings, checkout, trust=trust))
        if not own.has_a_choice:
            return
        # What worked before a lock file changed will do for the run. The check tries again.
        if (picks := await in_thread(own.remembered)) and not any(pick.failure for pick in picks):
            return
        base, branch = await in_thread(_target_of, checkout)
        sources = await in_thread(read_sources, task.settings, replace(checkout, baseline=base))
        await choose(Prepared(task, spec, checkout, Environment(), stop), sources, base, branch)


def _target_of(checkout: Checkout) -> tuple[str, str]:
    if not followed(checkout):
        return checkout.baseline, checkout.ref
    candidate = draft_candidate(checkout)
    return candidate.base, candidate.target or ""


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
        picks, target = await search.run()
        if target.trial:
            known = KnownTarget.of(bare.checkout, await in_thread(key_of, target.ready, tree))
            async with entered(known.snapshot.locked(), bare.stop):
                await in_thread(known.keep, target.trial)
        if not any(_result(one).ending == "out_of_memory" for one in search.tried.values()):
            await in_thread(memory.keep, picks, *inputs)
    return target.ready.environment, target


@dataclass(frozen=True)
class _Search:
    bare: Prepared
    sources: Sources
    base: str
    tried: dict[str, Target] = field(default_factory=dict)

    async def run(self) -> tuple[tuple[Pick, ...], Target]:
        """Several suites are first tried together, since that is all it takes where each works."""
        sources, picks = self.sources, [*self.sources.first]
        running = [at for at, suite in enumerate(sources.suites) if suite.runs]
        if len(running) > 1:
            together = await self._whole(picks)
            tested = [sources.suites[at] for at in running if sources.suites[at].recipes[0].checks]
            is_whole = _result(together).exit_code == 0 and not together.ready.left_out
            if is_whole and all(self._suffices(one, Pick(), together) for one in tested):
                return tuple(picks), together
        for at in running:
            picks[at] = await self._best(at, picks)
        whole = await self._whole(picks)
        working = [at for at in running if picks[at].is_prepared]
        while whole.failure and len(working) > 1:
            why = f"It cannot be prepared beside the other parts. {_cause(whole.failure)}"
            at = working.pop()
            picks[at] = replace(picks[at], failure=why, is_prepared=False)
            whole = await self._whole(picks)
        return tuple(picks), whole

    async def _best(self, at: int, picks: Sequence[Pick]) -> Pick:
        suite, results = self.sources.suites[at], list[tuple[Pick, Target]]()
        before = [
            pick.recipe(one)
            for one, pick in zip(self.sources.suites[:at], picks, strict=False)
            if not pick.failure
        ]
        if gives_way(suite.recipes[0], before):
            return Pick()
        # However many of CI's come before it, what the project's own files suggest gets its turn.
        plain = next((index for index, one in enumerate(suite.recipes) if not (one.job or one.services)), 0)
        start = len(self.tried)
        for index in range(len(suite.recipes)):
            pick: Pick | None = Pick(index)
            for _ in range(1 + _MOST_MENDS):
                if pick is None or (len(self.tried) - start >= _MOST_TRIES and index != plain):
                    break
                target = await self._alone(at, pick, picks)
                while leaner := without_hints(suite, pick, target.ready.left_out):
                    pick, target = leaner, await self._alone(at, leaner, picks)
                results.append((pick, target))
                trial = _result(target)
                needs = self.sources.detected.requirements
                pick = None if trial.is_green else mended(suite, pick, _printed(trial), needs)
            if any(self._suffices(suite, *one) for one in results):
                break
        pick, target = max(
            results,
            key=lambda one: (*self._rank(suite, *one), one[0].index == plain and bool(one[1].failure)),
        )
        level = self._level(suite, pick, target)
        if level > _Level.NO_TESTS:
            return pick
        opening = "It could not be prepared." if level == _Level.UNPREPARED else "Its tests did not run."
        return replace(
            pick, failure=f"{opening} {_cause(_result(target))}", is_prepared=level > _Level.UNPREPARED
        )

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
            elif (
                not other.problem
                and its.is_prepared
                and (index < at or not other.runs or sources.stated.setup)
            ):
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
            if other.failure and _preparation(other.ready.environment) == _preparation(environment):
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

    def _level(self, suite: Suite, pick: Pick, target: Target) -> _Level:
        trial, is_declared = _result(target), self.sources.stated.check is not None
        if trial.ending == "unprepared":
            return _Level.UNPREPARED
        if target.trial is None:
            return _Level.SOUND  # There is only a setup.
        report, runners = trial.report, runners_of(trial.report)
        ran = trial.ran - report.stand_ins.keys()
        is_own = (
            is_declared
            or suite.language in ("", "c")
            or not runners.isdisjoint(RUNNERS.get(suite.language, runners))
        )
        if trial.ending != "exited":
            return _Level.NO_TESTS
        if ran and is_own:
            is_sound = trial.exit_code == 0 and not report.faults and len(trial.failing) <= len(trial.ran) / 5
            return _Level.SOUND if is_sound else _Level.SOME
        cause = None if trial.is_green else diagnose(_printed(trial))
        found_none = is_own and runners and not (trial.failing or report.faults)
        if found_none and trial.is_green:
            return _Level.UNKNOWN
        if found_none or trial.exit_code in (126, 127) or (cause and cause.kind in _OF_THE_SANDBOX):
            return _Level.NO_TESTS
        is_direct = is_declared or suite.recipes[pick.index].is_direct or suite.language not in RUNNERS
        return _Level.STARTED if is_direct else _Level.UNKNOWN

    def _suffices(self, suite: Suite, pick: Pick, target: Target) -> bool:
        level = self._level(suite, pick, target)
        return level == _Level.SOUND or (level == _Level.STARTED and _result(target).is_green)

    def _rank(self, suite: Suite, pick: Pick, target: Target) -> tuple[int, float, bool]:
        """A sound run loses only to one in which far more tests pass."""
        level, trial = self._level(suite, pick, target), _result(target)
        passing = len(trial.report.named("passed")) * (1.25 if level == _Level.SOUND else 1)
        return min(level, _Level.SOME), passing, trial.is_green


def _result(target: Target) -> Trial:
    return target.failure or target.trial or Trial("exited", exit_code=0)


def _preparation(environment: Environment) -> object:
    return environment.tools, environment.setup, environment.env, environment.services


def _printed(trial: Trial) -> str:
    return "\n".join([*list(trial.report.failures.values())[:50], trial.output])


def _cause(trial: Trial) -> str:
    cause, lines = diagnose(_printed(trial)), (trial.error or trial.output).strip().splitlines() or [""]
    return one_line(lines[0] if trial.error else cause.line if cause else lines[-1], 400)
