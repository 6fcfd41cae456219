"""Which projects' code can have got into a checkout, and which a run there may see. All of it blocks."""

from collections.abc import Collection

from runner.base.errors import CoveyError, DamagedError, NotFoundError
from runner.checkout.core.layout import Checkout, load_checkouts
from runner.policy.guards import ActionCall, holds, names_action
from runner.policy.resolve import sub_policy
from runner.policy.tables import Guard, Policy
from runner.runs.context import TaskContext
from runner.runs.spec import RunSpec
from runner.store.task_record import TaskRecord

_WAYS_OUT = ("sub.egress", "models.allow", "models.provider_tools")


def other_users(record: TaskRecord, checkout: Checkout) -> list[TaskRecord]:
    """The task that made the checkout's workspace, and those that were sent there later."""
    marks = (checkout.state.work / checkout.owner).glob("used-by-*")
    names = {checkout.owner.partition(".")[0], *(mark.name.removeprefix("used-by-") for mark in marks)}
    return [TaskRecord(checkout.state, name) for name in sorted(names - {record.id})]


def inherit_reads(task: TaskContext, checkout: Checkout) -> None:
    """What another task has read may be in the files by now, so it counts as read by this one too."""
    for record in other_users(task.record, checkout):
        for project in sorted(_read_by(task, record, checkout)):
            task.note_read(project)


def _read_by(task: TaskContext, record: TaskRecord, checkout: Checkout) -> Collection[str]:
    try:
        other = record.fold()
    except NotFoundError:
        return {one.project for one in load_checkouts(checkout.state, checkout.owner) if one.project}
    except DamagedError:
        return task.settings.projects
    return task.settings.projects if other.damage else other.read


def wider_way_out(theirs: Policy, spec: RunSpec) -> str:
    """A project's own policy says where its code may go, whichever run holds it. Empty if there is none."""
    from runner.policy.diff import excess

    keys = (*_WAYS_OUT, "setup.egress") if spec.prepares else _WAYS_OUT
    return next((one.example for one in excess(theirs, spec.policy) if one.key.startswith(keys)), "")


def shared_with(task: TaskContext, spec: RunSpec, own: Checkout) -> list[Checkout] | None:
    """The other checkouts that a shared home shows. None for all, with any that is made during the run."""
    others = [one for one in load_checkouts(own.state, own.owner) if one.name != own.name]
    kept = {one.name: why for one in others if (why := _objection(task, spec, one.project, one.sandbox_path))}
    named = {one.name for one in spec.also_reads}
    for name in sorted(kept.keys() - named) if not spec.step else ():
        task.notify(f"The shared home of {own.name} does not show {name}: {kept[name]}.")
    if kept or any(_objection(task, spec, name, None) for name in task.settings.projects):
        return [one for one in others if one.name not in kept]
    return None


def _objection(task: TaskContext, spec: RunSpec, project: str | None, path: str | None) -> str:
    """A guard that holds this run too has had its say already. Without `path`, the checkout may get any."""
    assert spec.checkout
    try:
        theirs = sub_policy(task.settings, task.policy, project)
    except CoveyError:
        return "its project's policy cannot be used"
    if example := wider_way_out(theirs, spec):
        return f"this run's policy allows {example}, which that project's does not"
    passed = _holding(spec.policy, spec.checkout.project, spec.work_dir)
    if new := [guard for guard in _holding(theirs, project, path) if guard not in passed]:
        return f"the guard at {new[0].origin} holds a sub-run there"
    return ""


def _holding(policy: Policy, project: str | None, path: str | None) -> list[Guard]:
    """The guards that may hold `dev:agent` there. A condition on any other param is taken to be met."""
    call = ActionCall("dev:agent", {"cwd": path}, project)
    known = ("project", "also_read", *(["cwd"] if path else []))
    return [
        guard
        for guard in policy.guard
        if guard.effect != "allow"
        and names_action(guard, call, broad=True)
        and guard.when.keys() <= {*known, "cwd", "task", "max_turns", "model"}
        and all(holds(guard, key, call, broad=True) for key in guard.when if key in known)
    ]
