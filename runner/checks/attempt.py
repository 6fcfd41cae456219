"""One try of an environment on the target branch, and how far it got."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from runner.base.text import one_line
from runner.checks.coverage import RUNNERS, runners_of
from runner.checks.trial import Trial, Trials, unprepared
from runner.environments.causes import OUT_OF_REACH, Cause, diagnose
from runner.environments.detect import Suite
from runner.environments.environment import Environment
from runner.environments.picks import Pick
from runner.environments.recipes import Recipe
from runner.runs.prepare import install
from runner.runs.setup import make_snapshot, with_setup, without_setup
from runner.runs.steps import NotPrepared, Prepared

_OF_THE_SANDBOX = (
    "program",
    "header",
    "library",
    "service",
    "variable",
    "dns",
    "host",
    "terminal",
    *OUT_OF_REACH,
)


class Level(IntEnum):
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

    @property
    def result(self) -> Trial:
        return self.failure or self.trial or Trial("exited", exit_code=0)

    @property
    def printed(self) -> str:
        return "\n".join([*list(self.result.report.failures.values())[:50], self.result.output])

    @cached_property
    def diagnosis(self) -> Cause | None:
        return diagnose(self.printed)

    @property
    def cause(self) -> str:
        """Of its failure, in one line."""
        if error := self.result.error:
            return one_line(error.partition("\n")[0], 400)
        if not (found := self.diagnosis):
            return f"It exited with {self.result.exit_code}."
        return f"{found.line.rstrip('.')}. {found.advice}" if found.kind in OUT_OF_REACH else found.line

    def dooms(self, other: Environment) -> bool:
        """Whether the preparation of `other` begins with all that has failed here."""
        own = self.ready.environment
        is_alike = (own.tools, own.env, own.services) == (other.tools, other.env, other.services)
        return bool(self.failure) and is_alike and f"{other.setup} && ".startswith(f"{own.setup} && ")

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


@dataclass(frozen=True)
class Attempt:
    """A try, as it bears on one suite."""

    suite: Suite
    pick: Pick
    target: Target

    @property
    def recipe(self) -> Recipe:
        return self.suite.recipes[self.pick.index]

    @cached_property
    def level(self) -> Level:
        trial, language = self.target.result, self.suite.language
        if trial.ending != "exited":
            return Level.UNPREPARED if self.target.failure else Level.NO_TESTS
        if self.target.trial is None:
            return Level.SOUND  # There is only a setup.
        report, runners = trial.report, runners_of(trial.report)
        # A declared check, or a Makefile's, may run the tests of any language.
        is_open = language not in RUNNERS or not self.target.ready.environment.is_detected("check")
        is_own = bool(runners) and (is_open or language == "c" or not runners.isdisjoint(RUNNERS[language]))
        if is_own and trial.ran - report.stand_ins.keys():
            return Level.SOUND if trial.exit_code == 0 and _mostly_passes(trial) else Level.SOME
        if self.misses_its_setup:
            return Level.UNPREPARED
        if is_own and not (trial.failing or report.faults):
            return Level.UNKNOWN if trial.is_green else Level.NO_TESTS
        if trial.exit_code in (126, 127) or self.lacks_something:
            return Level.NO_TESTS
        is_direct = is_open or language == "c" or self.recipe.is_direct
        return Level.STARTED if is_direct else Level.UNKNOWN

    @property
    def misses_its_setup(self) -> bool:
        """Whether it fails after its setup was skipped, as under a policy with no egress."""
        trials, has_setup = self.target.trials, bool(self.pick.recipe(self.suite).setup)
        is_skipped = bool(trials and not trials.sets_up and trials.ready.left_out)
        return has_setup and is_skipped and not self.target.result.is_green

    @property
    def lacks_something(self) -> bool:
        """Whether it fails for what the sandbox does not have, and not for the code."""
        cause = None if self.target.result.is_green else self.target.diagnosis
        return bool(cause and cause.kind in _OF_THE_SANDBOX)

    @property
    def is_the_sandboxs_fault(self) -> bool:
        """A program that is missing may be one of the project's own."""
        cause = self.target.diagnosis
        is_told = self.lacks_something and bool(cause and cause.kind != "program")
        return is_told or self.fails_offline or bool(self.target.result.unreachable) or self.misses_its_setup

    @property
    def has_sound_tests(self) -> bool:
        """Whether the tests that a runner reported mostly pass, whatever else in the check fails."""
        return self.level >= Level.SOME and _mostly_passes(self.target.result)

    @property
    def fails_offline(self) -> bool:
        """Whether a step beside those tests fails, and something has tried to reach the network."""
        return self.level == Level.SOME and self.has_sound_tests and self.target.result.looked_up

    @property
    def holds_cis_scripts(self) -> bool:
        """Whether it runs the test scripts of CI's job, and only the code can be why one of them fails."""
        is_excused = self.lacks_something or self.fails_offline
        return self.recipe.has_test_scripts and self.has_sound_tests and not is_excused

    @cached_property
    def is_out_of_reach(self) -> bool:
        """Whether most of what fails needs Docker, a browser or IPv6, so that no other setup can mend it."""
        if not (trial := self.target.trial) or trial.is_green or self.misses_its_setup:
            return False
        causes = [*map(diagnose, list(trial.report.failures.values())[:50] or [trial.output])]
        return 2 * sum(bool(one and one.kind in OUT_OF_REACH) for one in causes) > len(causes)

    @property
    def joins_in_vain(self) -> bool:
        """Whether a further job's tests may be all that fails, for what a sandbox lacks."""
        trial, job = self.target.result, self.recipe.job
        return (
            bool(job and job.is_joined) and not trial.is_green and (self.lacks_something or trial.looked_up)
        )

    @property
    def suffices(self) -> bool:
        is_sound = self.level == Level.SOUND and not self.joins_in_vain
        return is_sound or (self.level == Level.STARTED and self.target.result.is_green)

    @property
    def with_usual_tests(self) -> Pick | None:
        """Where CI's scripts have succeeded and no runner has reported, the suite may still be untested."""
        if self.level > Level.STARTED or not self.target.result.is_green:
            return None
        own, recipes = (self.recipe.job, self.recipe.setup), enumerate(self.suite.recipes)
        wider = (at for at, one in recipes if one.adds_usual and (one.job, one.setup) == own)
        return next((replace(self.pick, index=at) for at in wider if at != self.pick.index), None)

    def confirms(self, other: "Attempt") -> bool:
        """Whether another candidate fails in the very same tests, so that the fault is the code's."""
        own, theirs = self.target.result, other.target.result
        is_alike = own is not theirs and own.report.tests == theirs.report.tests and own.exit_code == 0
        return self.level == Level.SOME and is_alike and not self.lacks_something

    def repeats(self, other: "Attempt") -> bool:
        """Whether a check ends as it did after another setup, and a third would change nothing."""
        own, theirs = self.target.trial, other.target.trial
        if not (own and theirs) or own is theirs or self.checks != other.checks:
            return False
        cause = self.target.diagnosis
        if own.report.tests:
            return own.report.tests == theirs.report.tests and bool(cause and cause.kind in OUT_OF_REACH)
        # What the output names as missing, a further candidate may bring.
        is_alike = (own.ending, own.exit_code) == (theirs.ending, theirs.exit_code)
        return is_alike and not (self.lacks_something or (cause and cause.advice) or own.exit_code == 127)

    def shares_a_dead_end(self, other: "Attempt") -> bool:
        """Whether two setups ran, and failed on the same refused host or missing artifact."""
        own, theirs = self.target.result, other.target.result
        return (
            self.pick.index != other.pick.index
            and own is not theirs
            and bool(own.unreachable & theirs.unreachable)
        )

    @property
    def checks(self) -> tuple[str, ...]:
        return self.recipe.checks

    @property
    def rank(self) -> tuple[int, float, bool, bool, bool]:
        """A sound run loses only to one in which far more tests pass. Of failures, the plainest is kept."""
        trial, is_whole = self.target.result, self.holds_cis_scripts
        passing = len(trial.report.named("passed")) * (1.25 if is_whole or self.level == Level.SOUND else 1)
        is_plainest = not self.level and self.recipe.is_plain
        return (
            min(self.level, Level.SOME),
            0 if self.joins_in_vain else passing,
            is_whole,
            trial.is_green,
            is_plainest,
        )

    @property
    def outcome(self) -> Pick:
        if self.level > Level.NO_TESTS:
            return self.pick
        opening = "Its tests did not run." if self.level else "It could not be prepared."
        skipped = self.target.trials.ready.left_out if self.target.trials and self.misses_its_setup else ""
        cause = one_line(skipped, 400) or self.target.cause
        return replace(self.pick, failure=f"{opening} {cause}", is_prepared=bool(self.level))

    def outcome_among(self, attempts: Sequence["Attempt"]) -> Pick:
        """A candidate that stands in for CI's may lack a step, so it says why and is not kept for good."""
        before = [one for one in attempts if one.pick.index < self.pick.index and one.recipe.job]
        before = [one for one in before if not one.target.result.is_green]
        if self.outcome.failure or not before:
            return self.outcome
        first = [one for one in before if one.pick.index == before[0].pick.index][-1]
        what = "setup" if first.target.failure else "check"
        return replace(
            self.pick,
            passed_over=f"The {what} from {first.recipe.label} does not succeed on the target branch, "
            f"so another is used. {first.target.cause}",
            is_for_one_tree=not all(one.is_the_sandboxs_fault for one in before),
        )


def _mostly_passes(trial: Trial) -> bool:
    return not trial.report.faults and len(trial.failing) <= len(trial.ran) / 5
