"""The check that the host runs: a project's own command on a clean clone, held against the target branch."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from runner.base.credentials import redacted
from runner.base.errors import CoveyError, UsageError, reason
from runner.base.stop import GivenUp, Stop
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import ABSENT, some, tree_of
from runner.checkout.publish.candidate import Candidate, draft_candidate
from runner.checks.ahead import checkout_spec, require_check, sources_for_check
from runner.checks.attempt import set_up_target
from runner.checks.candidates import choose
from runner.checks.compare import Comparison
from runner.checks.coverage import Coverage
from runner.checks.default_branch import note_target
from runner.checks.edits import MOST_FILES
from runner.checks.known import KnownChange, key_of
from runner.checks.mixes import Mixes
from runner.checks.trial import CutOff, unprepared
from runner.checks.verdict import Findings, Outcomes
from runner.environments.copies import NotFetched
from runner.environments.environment import Environment
from runner.environments.resolve import Sources
from runner.permission.call import Caller
from runner.runs.context import TaskContext
from runner.runs.prepare import install
from runner.runs.spec import RunSpec
from runner.runs.steps import NotPrepared, Prepared
from runner.store.check import LISTS, MOST_NAMES, Check
from runner.store.events.task import CheckEnded

Reuse = Literal["never", "a pass", "any"]
"""Which earlier result of the same tree, command and environment stands for a new one."""


@dataclass(frozen=True)
class Checked:
    check: Check
    has_change: bool = False
    failures: Mapping[str, str] = field(default_factory=dict)
    """What the broken tests printed."""
    problems: tuple[str, ...] = ()
    """Why the changes cannot be committed."""


@dataclass(frozen=True)
class Checker:
    """Checks one candidate. The caller holds the checkout's lock."""

    task: TaskContext
    spec: RunSpec
    checkout: Checkout
    candidate: Candidate
    asked: bool
    """Whether a person wants it, so that the repository's own environment counts under any harness."""
    proposed: str | None = None
    """An environment file that a sub-run has written for `covey env --learn`, in place of the target's."""

    def environment(self) -> Environment:
        """The target branch's, so that no change picks its own check. It blocks."""
        return self._sources().best(self.candidate.target or "")

    def _sources(self) -> Sources:
        target = replace(self.checkout, baseline=self.candidate.base)
        return sources_for_check(self.task, self.spec, target, asked=self.asked, proposed=self.proposed)

    def require_check(self) -> None:
        """It blocks."""
        require_check(self.checkout, self.environment())

    async def run(self, stop: Stop, reuse: Reuse) -> Checked:
        """Whatever keeps it from running is a result too. The result is recorded."""
        environment = await in_thread(self.environment)
        try:
            checked = await self._result(
                Prepared(
                    self.task,
                    self.spec,
                    self.checkout,
                    environment,
                    stop,
                    is_proposed=self.proposed is not None,
                ),
                reuse,
            )
        except (CutOff, GivenUp, CoveyError, OSError) as error:
            check = self.not_run("It was stopped." if stop.is_set() else reason(error), environment.check)
            self.task.halt.on(error)
            checked = Checked(replace(check, cut_off=not isinstance(error, NotFetched | UsageError)))
        is_own = "check" in environment.origins and environment.origins["check"].kind != "settings"
        checked = replace(checked, check=replace(checked.check, is_projects_own=is_own))
        self.record(checked.check)
        return checked

    def record(self, check: Check) -> None:
        record = self.task.record
        record.write_ending(lambda: record.log.append(CheckEnded(check=check)))

    def not_run(self, error: str, command: str | None = None) -> Check:
        candidate = self.candidate
        return Check(
            str(self.checkout.path),
            candidate.base,
            command or "",
            candidate.tree,
            output=error,
            error=error,
            verdict="not_run",
            commit=candidate.commit,
            target=candidate.target,
        )

    async def _result(self, bare: Prepared, reuse: Reuse) -> Checked:
        candidate, command = self.candidate, bare.environment.check or ""
        if candidate.problems:
            why = f"These changes cannot be committed: {some(candidate.problems, '; ')}."
            return Checked(
                replace(self.not_run(why, command), verdict="failed"), True, problems=candidate.problems
            )
        sources = await in_thread(self._sources)
        environment, target = await choose(bare, sources, candidate.base, candidate.target or "")
        command, bare = environment.check or "", replace(bare, environment=environment)
        if target and not target.trials:
            await self._note(bare, Outcomes(target.result))
            return Checked(self.not_run((target.failure and target.failure.error) or "", command))
        try:
            ready = target.ready.telling(*environment.notes) if target else await install(bare)
        except NotPrepared as error:
            await self._note(bare, Outcomes(unprepared(error)))
            return Checked(self.not_run(unprepared(error).error or "", command))
        key = await in_thread(lambda: key_of(ready, tree_of(self.checkout.git, candidate.base)))
        known = KnownChange(self.checkout, candidate.tree, key)
        check = await in_thread(known.read, candidate.commit)
        if check and (reuse == "any" or (reuse == "a pass" and check.passed)):
            return Checked(replace(check, commit=candidate.commit, target=candidate.target))
        target = target or await set_up_target(ready, candidate.base)
        trials = target.trials
        assert trials
        mixes = Mixes(self.checkout, candidate.base, candidate.commit, command)
        found, mixes = await Comparison(trials, mixes, key, target.failure, target.trial).findings()
        if not (found.has_change and found.change.first.ending == "out_of_memory"):  # The target was not run.
            await self._note(trials.ready, found.target)
        check = await in_thread(self._check_of, found, mixes, trials.ready)
        with suppress(OSError):  # It only saves a later run.
            await in_thread(known.keep, check, found.change.first.read_commit and found.has_change)
        printed = found.change.report.failures
        return Checked(
            check, found.has_change, {name: printed.get(name, "") for name in sorted(found.broken)}
        )

    async def _note(self, ready: Prepared, target: Outcomes) -> None:
        if self.asked or self.spec.policy.sub.harness == "full":  # Or a part of the environment is left out.
            await in_thread(note_target, ready, self.candidate.base, self.candidate.target, target)

    def _check_of(self, found: Findings, mixes: Mixes, ready: Prepared) -> Check:
        first, report, verdict = found.change.first, found.change.report, found.verdict
        error = first.error or " ".join(report.faults) or None
        if found.not_reached:
            error = (
                f"No test of {some(found.not_reached)} ran, though the target branch runs them. "
                "See whether the change ends the runner early, or keeps it from finding them."
            )
        if verdict == "not_run":
            others = [one for one in (found.old_tests, found.target) if one]
            causes = (one.first.error or " ".join(one.report.faults) for one in others)
            error = (
                error or f"The change cannot be held against the target branch. {next(filter(None, causes))}"
            )
        elif ready.left_out and not (found.change.is_green or found.target.is_green or found.target.passing):
            verdict, error = "not_run", ready.left_out  # What both lack may be all that fails.
        coverage = Coverage(ready.environment, mixes, report)
        if verdict in ("passed", "no_worse", "tests_changed") and coverage.in_parts_left_out:
            part = next(iter(coverage.in_parts_left_out.values()))
            verdict, error = "not_run", f"The change touches {part.name}, which is left out. {part.left_out}"
        secrets = self.task.secrets_under(self.spec.policy, ready.environment.env)
        # A test's name can hold a value of its environment, and these names go to the forge.
        lists = {name: redacted(found.listed(name), secrets) for name in (*LISTS, "proving")}
        lists["unchecked"] = coverage.unchecked()
        counts = {
            "ran": len(found.change.ran - report.stand_ins.keys()),
            "skipped": len(report.named("skipped")),
        }
        # Where only known tests fail in the first run, the second has gone on to what else does.
        shown = found.change.last if verdict == "failed" and not found.broken else first
        is_recognised = report.runners or found.gone
        return replace(
            self.not_run("", found.command),
            run=first.run,
            verdict=verdict,
            passed=verdict == "passed",
            exit_code=found.change.last.exit_code if verdict == "passed" else first.exit_code,
            output=shown.output or error or "",
            seconds=first.seconds,
            error=error,
            hint="" if verdict == "passed" else _hint(found, mixes, coverage.environment),
            baseline_passed=None if verdict in ("passed", "not_run") else found.target.is_green,
            changed_tests=tuple(mixes.edited_tests[:MOST_FILES]),
            tests=counts | {name: lists[name][:MOST_NAMES] for name in LISTS} if is_recognised else None,
            proving=tuple(lists["proving"][:MOST_NAMES]),
            unchecked=tuple(lists["unchecked"][:MOST_NAMES]),
            totals={name: len(names) for name, names in lists.items() if len(names) > MOST_NAMES},
        )


def _hint(found: Findings, mixes: Mixes, environment: Environment) -> str:
    """No setup brings a module that only the change misses, or that CI would have built. It blocks."""
    module = found.change.first.missing_module
    if module and found.has_change and (found.broken or found.target.is_green):
        top, paths = module.partition(".")[0], mixes.before.files.anywhere("*.py")
        has_package = "." in module and any(top in path.split("/") for path in paths)
        deleted = (path for path, (_, new) in mixes.changed.items() if new.mode == ABSENT)
        if has_package or any(top in path.removesuffix(".py").split("/") for path in deleted):
            return f"The project's own module {module} is missing. Restore it, or mend what imports it."
        return f"Only the change misses the module {module}. Its package may be lacking in the dependencies."
    why = next((part.passed_over for part in environment.parts if part.passed_over), "")
    if not why or found.target.is_green:
        return found.hint
    return why if module else f"{why} {found.hint}".rstrip()


def checker_for(
    caller: Caller, checkout: Checkout, candidate: Candidate | None = None, *, asked: bool
) -> Checker:
    """By default for the checkout's whole change. It blocks."""
    spec = checkout_spec(caller, checkout)
    return Checker(caller.task, spec, checkout, candidate or draft_candidate(checkout), asked)
