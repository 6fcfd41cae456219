"""One run of a project's check, on a clean clone of one commit."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

from runner.base.disk import keeps_change_times
from runner.base.nofollow import open_directory, read_file
from runner.base.threads import entered, in_thread
from runner.base.units import format_duration
from runner.checkout.core.layout import Checkout
from runner.checks.lookups import has_looked_up, noting_lookups
from runner.environments import copies
from runner.environments.causes import diagnose
from runner.environments.exports import exported
from runner.reports.probes import probe_files, probed
from runner.reports.reading import clear_reports, read_report
from runner.reports.report import Report
from runner.runs.run import run
from runner.runs.setup import set_up_clone
from runner.runs.setup_command import with_exports
from runner.runs.spec import RunResult, RunSpec
from runner.runs.steps import NotPrepared, Prepared, as_in_ci, line_by_line
from runner.wall.mounts import own_directory

Ending = Literal["exited", "timeout", "unprepared", "out_of_memory"]

_FORGIVING = " (failed tests do not fail this run)"


class CutOff(Exception):
    """A stop or a full disk ended a run, which says nothing of the commit."""


@dataclass(frozen=True)
class Trial:
    ending: Ending
    report: Report = field(default_factory=Report)
    exit_code: int | None = None
    output: str = ""
    error: str | None = None
    run: str | None = None
    seconds: float = 0.0
    read_commit: bool = False
    """Whether it asked git for the commit, so that another commit of the same tree might fare otherwise."""
    hint: str = ""
    """A cause that its output shows and that the environment can mend, with the next step."""
    looked_up: bool = False
    """Whether a program tried to reach the network without the proxy."""
    missing_module: str = ""
    """The module of Python that `hint` is about."""
    unreachable: frozenset[str] = frozenset()
    """The refused hosts or the missing artifact that its preparation failed on."""

    @property
    def failing(self) -> set[str]:
        return self.report.named("failed")

    @property
    def ran(self) -> set[str]:
        return self.report.named("passed", "failed")

    @property
    def is_green(self) -> bool:
        return self.exit_code == 0 and not self.failing and not self.report.faults


@dataclass(frozen=True)
class Trials:
    """Tries commits in the environment of `base`, the target branch's commit. No other has [setup] egress."""

    ready: Prepared
    base: str
    sets_up: bool

    async def of(self, commit: str, label: str = "", *, keep_going: bool, afresh: bool = False) -> Trial:
        """Unless `afresh`, a snapshot that serves the commit stands for its setup. Raises CutOff."""
        ready = self.ready
        async with entered(copies.empty_copy(ready.checkout, commit, ready.task.held.later)) as clone:
            await in_thread(copies.clone_into, clone, ready.checkout, ready.task.settings)
            watched = _watch_head(clone)
            try:
                if self.sets_up and await set_up_clone(ready, clone, self.base, afresh=afresh):
                    watched = False
            except NotPrepared as error:
                return unprepared(error)
            trial = await self._check(clone, label, keep_going)
            return replace(trial, read_commit=not watched or _was_read(clone))

    async def _check(self, clone: Checkout, label: str, keep_going: bool) -> Trial:
        ready, environment = self.ready, self.ready.environment
        if self.sets_up:
            ready = with_exports(ready, await in_thread(exported, clone.home_dir))
        command, around = environment.check or "", as_in_ci(ready.with_services)
        step = replace(
            ready.step(
                noting_lookups(probed(line_by_line(command), keep_going=keep_going)),
                f"{label}{command}{_FORGIVING * keep_going}",
            ),
            step="check",
            copy=clone,
            surroundings=replace(around, files={**around.files, **probe_files()}),
            time_limit=environment.check_timeout,
        )
        places = (own_directory(clone.home_dir), clone.path, environment.reports)
        await in_thread(clear_reports, *places)
        result = await run(ready.task, step, ready.stop)
        if result.status == "stopped":
            raise CutOff("It was stopped.")
        report = await in_thread(read_report, *places) if result.started else Report()
        seconds = round(ready.task.record.fold().runs[step.id].seconds, 3)
        trial = Trial("exited", report, result.exit_code, result.result, None, step.id, seconds)
        trial = replace(trial, looked_up=has_looked_up(clone.home_dir))
        return trial if trial.is_green else _explained(trial, result, step)


def unprepared(error: NotPrepared) -> Trial:
    if error.cut_off:
        raise CutOff(str(error))
    ending: Ending = "out_of_memory" if error.out_of_memory else "unprepared"
    return Trial(ending, output=str(error), error=str(error), unreachable=error.unreachable)


def _explained(trial: Trial, result: RunResult, step: RunSpec) -> Trial:
    if result.limit_hit == "memory":
        return replace(trial, ending="out_of_memory", error=result.error)
    # A test that passes may print an error too, so the words of those that failed count first.
    cause = diagnose("\n".join(islice(trial.report.failures.values(), 100)) or result.printed)
    if result.status == "timeout":
        limit = step.rules.limits.timeout
        advice = "If it needs longer, raise `check_timeout`, which the policy's `limits.timeout` bounds."
        if (last := diagnose(result.result)) and last.kind == "watch":
            advice = last.advice
        return replace(
            trial, ending="timeout", error=f"It did not end within {format_duration(limit)}. {advice}"
        )
    if not result.started or result.limit_hit == "own_disk":
        return replace(trial, ending="unprepared", error=result.error)
    if result.limit_hit or result.exit_code is None:
        raise CutOff(result.error)
    there = {str(listener.port) for listener in step.listeners}
    if cause and cause.advice and cause.kind != "watch" and cause.name not in there:
        module = cause.name if cause.kind == "python_module" else ""
        return replace(trial, hint=f'The output says "{cause.line}". {cause.advice}', missing_module=module)
    return trial


def _watch_head(clone: Checkout) -> bool:
    """Git always reads HEAD, and that moves the file's access time. False on a disk where it does not."""
    head = clone.git_dir / "HEAD"
    os.utime(head, (0, head.stat().st_mtime))
    read_file(clone.git_dir, "HEAD", 1 << 12)
    shows_reads = keeps_change_times(clone.state) and _was_read(clone)
    os.utime(head, (0, head.stat().st_mtime))
    return shows_reads


def _was_read(clone: Checkout) -> bool:
    with suppress(OSError), open_directory(clone.git_dir, "") as folder:
        return os.lstat("HEAD", dir_fd=folder).st_atime != 0
    return True
