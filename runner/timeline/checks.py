"""The verdict of what a task has left: of each branch's head, and of the work that is not pushed."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.base.verdicts import Verdict
from runner.store.change import Change
from runner.store.check import Check, Edit
from runner.store.checkout_work import has_pushed
from runner.store.run_state import RunState
from runner.store.task_state import LIVE, TaskState
from runner.timeline.words import Tone, count
from runner.views.heads import Heads

_VERDICTS: dict[Verdict, tuple[str, Tone]] = {
    "passed": ("Passed", "good"),
    "no_worse": ("Fails as before", "warn"),
    "tests_changed": ("Tests changed", "warn"),
    "no_tests": ("No test ran", "warn"),
    "not_run": ("Did not run", "warn"),
    "failed": ("Failed", "bad"),
}
_WORST_FIRST: tuple[Tone, ...] = ("bad", "warn", "good")
_GROUPS: tuple[tuple[str, str, Tone], ...] = (
    ("broken", "Broken", "bad"),
    ("gone", "Gone or skipped", "warn"),
    ("still_failing", "Still failing", "warn"),
    ("flaky", "Flaky", "warn"),
    ("fixed", "Fixed", "good"),
)
_UNCOVERED: tuple[str, str, Tone] = ("unchecked", "Not covered by any test run", "warn")
_OF_THE_HOST = ("tools", "setup", "check")
_AT_WORK = "The agent is still at work on them."


@dataclass(frozen=True)
class Standing:
    """What is known of one head, or of one checkout's changes."""

    subject: str
    check: Check | None
    why_not: str = ""
    """Why there is no check."""

    @property
    def heading(self) -> str:
        """A commit's id keeps its case."""
        return f"T{self.subject[1:]}" if self.subject.startswith("the ") else self.subject

    @property
    def tone(self) -> Tone:
        return verdict_tone(self.check)

    @property
    def brief(self) -> str:
        return tally(self.check) if self.check else self.why_not


@dataclass(frozen=True)
class Group:
    """The tests that have fared alike."""

    label: str
    tone: Tone
    names: tuple[str, ...]
    total: int


def checkout_name(task: TaskState, path: str) -> str:
    """The host's paths stay out of a file that may be passed around."""
    if task.request.tries > 1 and path in task.checkouts:
        return f"try {task.checkouts.index(path) + 1}"
    name = path.rpartition("/")[2]
    twins = [other for other in task.checkouts if other.rpartition("/")[2] == name]
    return f"{name} ({twins.index(path) + 1})" if len(twins) > 1 and path in twins else name


def verdict(check: Check | None) -> str:
    if check and check.passed and check.unchecked:
        return "Passed in part"
    return _VERDICTS[check.verdict][0] if check else "Not checked"


def verdict_tone(check: Check | None) -> Tone:
    return _VERDICTS[check.verdict][1] if check and not (check.passed and check.unchecked) else "warn"


def tally(check: Check) -> str:
    numbers = [f"{check.count(name):,} {label.lower()}" for name, label, _ in _GROUPS if check.count(name)]
    return ", ".join([f"{count(check.tests['ran'], 'test')} ran", *numbers]) if check.tests else ""


def groups(check: Check) -> list[Group]:
    lists = {**(check.tests or {}), "unchecked": check.unchecked}
    return [
        Group(label, tone, tuple(lists[name]), check.count(name))
        for name, label, tone in (*_GROUPS, _UNCOVERED)
        if check.count(name)
    ]


def standings(task: TaskState, heads: Heads) -> list[Standing]:
    """The worst first, so that a pass never stands above a failure, and else the newest."""
    newest = sorted(task.changes.values(), key=lambda change: -change.head_at)
    pushed = [_of_head(change, heads) for change in newest if change.head]
    return sorted([*_unpushed(task), *pushed], key=lambda one: _WORST_FIRST.index(one.tone))


def earlier_checks(task: TaskState, current: list[Standing]) -> list[Check]:
    """Those that no longer stand, newest first."""
    seen = {_identity(one.check) for one in current if one.check}
    own = (check for check in reversed(task.checks) if task.best in (None, check.checkout))
    return list({_identity(check): check for check in own if _identity(check) not in seen}.values())


def _identity(check: Check) -> tuple[str, ...]:
    return check.checkout, check.tree, check.summary


def _of_head(change: Change, heads: Heads) -> Standing:
    place = f"{change.branch}{f' in {change.project}' if change.project else ''}"
    if foreign := heads.foreign(change):
        return Standing(f"{foreign[:7]} on {place}", None, "Somebody else has pushed this commit.")
    last = heads.latest(change)
    return Standing(f"{last.commit[:7]} on {place}", last.check, "It was pushed without a check.")


def _unpushed(task: TaskState) -> Iterator[Standing]:
    checked = {check.checkout for check in task.checks}
    for path in dict.fromkeys([*(run.checkout for run in task.runs.values()), *sorted(checked)]):
        if not path or task.best not in (None, path):
            continue
        run, check = _last_edit(task, path), task.current_checks.get(path)
        subject = f"the changes in {checkout_name(task, path)}"
        if not check and (edit := task.edits.get(path)):
            yield Standing(subject, None, _edited(edit))
        elif check and not has_pushed(task, check):
            yield Standing(subject, check)
        elif not check and run and _has_left_work(task, run, path in checked):
            why = "They were made after the last check." if path in checked else "No check has run."
            yield Standing(subject, None, _AT_WORK if task.status in LIVE else why)


def _last_edit(task: TaskState, path: str | None) -> RunState | None:
    there = (run for run in reversed(task.runs.values()) if run.checkout == path)
    return next((run for run in there if run.kind not in _OF_THE_HOST), None)


def _edited(edit: Edit) -> str:
    if not edit.by:
        return "The files have changed since the last check."
    return f"Task {edit.by} has worked on them since."


def _has_left_work(task: TaskState, run: RunState, was_checked: bool) -> bool:
    """Where the run's changes were not listed, they may be anything."""
    heads = [change for change in task.changes.values() if change.head and change.checkout == run.checkout]
    if run.changes is None:
        return was_checked or bool(heads) or run.ended is not None
    if not heads:
        return was_checked or bool(run.changes.changed_files or run.changes.deleted)
    if run.tree:
        return all(change.head and change.head.tree != run.tree for change in heads)
    return all(change.head_at < run.started for change in heads)
