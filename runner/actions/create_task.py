"""`covey:create_task`: a triaging run queues one task for each piece of work."""

from typing import Any

from pydantic import Field

from runner.actions.base import simple
from runner.base.errors import RefusedError
from runner.base.state import StateDir
from runner.base.threads import in_thread
from runner.config.service import ServiceSettings
from runner.permission.call import Caller, Params
from runner.runs.context import TaskContext
from runner.store.events.agent import ChildCreated, ChildCreating
from runner.store.events.log import EventLog
from runner.store.task_request import MAX_TASK_CHARACTERS, TaskRequest
from runner.views.index import TaskIndex


class CreateTaskParams(Params):
    task: str = Field(
        pattern=r"\S", max_length=MAX_TASK_CHARACTERS, description="All that the new task needs to know"
    )
    key: str | None = Field(
        None, pattern=r"\S", max_length=200, description="Such as shop#12. A key gets one task, ever"
    )


def _create(task: TaskContext, member: str | None, params: CreateTaskParams) -> dict[str, Any]:
    # The agent's own log, which outlives the tasks' records.
    log = EventLog(task.settings.state.agent(task.agent.name) / "created.jsonl")
    log.path.parent.mkdir(parents=True, exist_ok=True)
    key = params.key.strip() if params.key else None
    if key and (scope := task.record.fold().request.scope):
        key = f"{scope[0]}: {key}"  # A stranger's issue must not use up the keys of other work.
    with log.claim():
        if key and (known := _task_with_key(log, task.settings.state, task.agent.name, key)):
            return {"task": known, "created": False}
        parent, family = task.record.fold().request, task.record.family()
        _check_limits(task.settings.service, task.record.id, parent, log)
        request = TaskRequest(
            "run",
            params.task,
            parent.agent,
            parent.policy,
            parent.budget_usd,
            parent.model,
            parent.max_turns,
            parent=task.record.id,
            key=key,
            depth=parent.depth + 1,
            user=parent.user,
            also=tuple(sorted(task.record.fold().instructors - {parent.user})),
            tightens_only=parent.tightens_only,
            member=member,
            root=family.root,
            projects=parent.scope,
            servers=parent.servers,
            read=tuple(sorted(task.record.fold().read)),
        )
        log.append(ChildCreating(parent=task.record.id, key=key))
        with family.claim():
            if task.record.fold().stop_requested:
                raise RefusedError("This task was told to stop, so it queues nothing more.")
            family.add(created := task.queue(request).id, task.record.id)
        log.append(ChildCreated(parent=task.record.id, key=key, task=created))
    return {"task": created, "created": True}


def _task_with_key(log: EventLog, state: StateDir, agent: str, key: str) -> str | None:
    if known := next((event.task for event in log.read(ChildCreated) if event.key == key), None):
        return known
    if all(event.key != key for event in log.read(ChildCreating)):
        return None
    # A runner died between the two events, so only the tasks themselves can tell.
    found = (row.id for row in TaskIndex(state).find("key", key) if row.request.agent == agent)
    return next(found, None)


def _check_limits(limits: ServiceSettings, task: str, parent: TaskRequest, log: EventLog) -> None:
    if parent.depth >= limits.max_task_depth:
        raise RefusedError(
            f"A chain of created tasks may be {limits.max_task_depth} long (service.max_task_depth). "
            "Do this work yourself."
        )
    made = sum(event.parent == task for event in log.read(ChildCreating))
    if made >= limits.max_created_tasks:
        raise RefusedError(
            f"A task may create {limits.max_created_tasks} tasks (service.max_created_tasks). "
            "Leave the rest for the next run."
        )


async def _perform(caller: Caller, params: CreateTaskParams) -> dict[str, Any]:
    return await in_thread(_create, caller.task, caller.member, params)


CREATE_TASK = simple(
    "covey:create_task",
    "Queue a separate task for this agent, with its own checkouts. It draws on your budget, runs later, and "
    "you do not hear its result. With a key that was used before, nothing is queued and `created` is false.",
    CreateTaskParams,
    _perform,
)
