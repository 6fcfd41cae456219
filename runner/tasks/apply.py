"""The work of `covey apply`: the merge, what the person should know of it, and the record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from runner.base.errors import CoveyError, RefusedError, UsageError
from runner.checkout.changes.lists import Changes, compute_changes
from runner.checkout.core.layout import Checkout
from runner.checkout.core.lock import Reap, lock_checkout
from runner.checkout.core.trees import Conflict, some
from runner.checkout.publish.apply import apply_changes, still_applied
from runner.checkout.publish.plan import whole_change
from runner.checkout.sources.lookup import is_copy_of, repository_root
from runner.config.load import load_settings
from runner.permission.judge import Judge
from runner.permission.leads.working_copy import held_in
from runner.permission.secrets import known_values
from runner.policy.load import load_policy
from runner.policy.tables import Guard
from runner.store.events.task import ChangesApplied
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState
from runner.store.tasks import TaskStore
from runner.tasks.repos import checkout_of_task
from runner.views.index import TaskIndex

Agree = bool | Callable[[Mapping[str, str]], bool]
"""Whether to write the held paths, or a way to ask that, which is told why each is held."""


@dataclass(frozen=True)
class Applied:
    to: Path
    changes: Changes
    new: list[str]
    """The paths that have changed since they were last applied there."""
    held: dict[str, str]
    """Those that were left out, with why."""
    warnings: list[str]
    touched: dict[str, bool]
    """The paths that it changed in the working copy, and whether each is still there."""


def apply_in_turn(
    checkouts: Sequence[Checkout], task: str | None, to: Path | None, who: Person, reap: Reap, agree: Agree
) -> Applied:
    """Each later checkout began where the one before had pushed, so it holds only the further changes."""
    done = apply(checkouts[0], task, to, who, reap, agree)
    for checkout in checkouts[1:]:
        try:
            more = apply(checkout, task, done.to, who, reap, agree)
        except Conflict as conflict:
            before = f"The task's earlier changes are in {done.to}, but not its follow-up in {checkout.name}."
            raise RefusedError(f"{before} {conflict}") from None
        old, new = done.changes, more.changes
        changes = replace(
            new,
            changed_files=tuple(sorted({*old.changed_files, *new.changed_files} - {*new.deleted})),
            deleted=tuple(sorted({*old.deleted, *new.deleted} - {*new.changed_files})),
        )
        paths, held = sorted({*done.new, *more.new}), done.held | more.held
        warnings = [*done.warnings, *more.warnings]
        done = Applied(done.to, changes, paths, held, warnings, done.touched | more.touched)
    return done


def apply(
    checkout: Checkout, task: str | None, to: Path | None, who: Person, reap: Reap, agree: Agree = False
) -> Applied:
    """`task` is the one that was named, if it was not the checkout's path."""
    target, path = to or _working_copy(checkout), str(checkout.path)
    store, rows = TaskStore(checkout.state), TaskIndex(checkout.state).find("checkout", path)
    users = [store.open(row.id).state() for row in rows]
    named = next((state for state in users if task in (None, state.id)), None)
    for user in users:
        _require_no_other_try(checkout, user, target)
    warnings: list[str] = []
    guards, forge, secrets = _rules(checkout, named, warnings)
    with lock_checkout(checkout, reap):
        changes, offered = compute_changes(checkout), whole_change(checkout)[0].tree
        hold = None if agree is True else partial(held_in, checkout, changes.tree, guards, forge, secrets)
        done = apply_changes(checkout, changes, target, hold)
        new, touched = done.new, done.touched
        if done.held and callable(agree) and agree(done.held):
            # It is merged anew, as the person may have edited files while the question stood.
            try:
                done = apply_changes(checkout, changes, target)
                new, touched = sorted({*new, *done.new}), touched | done.touched
            except Conflict as conflict:
                warnings.append(f"Only the paths that are not held were applied. For the others: {conflict}")
    if done.held:
        offered = done.tree
        warnings.append(f"Left out until you agree with --include-held: {some(done.held)}.")
    if named:
        if later := [other.id for other in users if other.id > named.id and other.request.kind != "check"]:
            warnings.append(f"The checkout holds a later task's work, which was applied too: {some(later)}.")
        record = TaskRecord(checkout.state, named.id)
        record.log.append(
            ChangesApplied(checkout=path, tree=done.tree, offered=offered, to=str(target.resolve()), who=who)
        )
        record.seal("apply")
    return Applied(target, changes, new, done.held, warnings, touched)


def _require_no_other_try(checkout: Checkout, task: TaskState, target: Path) -> None:
    """Two tries together would be a tree that nobody wrote and no check saw."""
    for number, path in enumerate(task.checkouts if task.request.tries > 1 else (), 1):
        if path == str(checkout.path) or not Path(path).exists():
            continue
        if left := still_applied(checkout_of_task(checkout.state, task.id, path), target):
            raise RefusedError(
                f"Try {number} was applied to {target}, which still has changes in {some(left)}. Nothing was "
                "touched. Take those out first, as with `git stash --include-untracked`, or name another "
                "working copy with --to."
            )


def _working_copy(known: Checkout) -> Path:
    origin = Path(known.url)
    if origin.is_absolute() and (origin / ".git").exists():
        return origin
    root = repository_root(Path.cwd(), known.state)
    if not is_copy_of(root, known.url, known.upstream):
        raise UsageError(f"{root} is not a copy of {known.url}. Go to one, or name the place with --to.")
    return root


def _rules(
    checkout: Checkout, task: TaskState | None, warnings: list[str]
) -> tuple[tuple[Guard, ...], str | None, dict[str, str]]:
    """The guards, the project's forge and the known secrets. The shipped guards hold in any case."""
    shipped = load_policy("default").guard
    try:
        settings = load_settings()
        agent, flag = (settings.agents.get(task.request.agent), task.request.policy) if task else (None, None)
        project = checkout.project if checkout.project in settings.projects else None
        own = Judge.outside(settings, agent, flag).policy_for(project)
        tables = (own.outer.env, own.sub.env, *(one.env for one in settings.projects.values()))
        secrets = known_values(settings.secrets(), (pair for env in tables for pair in env.items()))
        return (*shipped, *own.guard), settings.project(project).forge if project else None, secrets
    except CoveyError as error:
        warnings.append(f"The changes were held against the shipped guards alone: {error}")
        return shipped, None, {}
