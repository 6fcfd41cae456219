"""Which conversation an item belongs to, and where its task stands. It reads only the state directory."""

import os
from contextlib import suppress
from dataclasses import replace

from runner.base.errors import CoveyError
from runner.config.settings import Settings
from runner.policy.resolve import task_policy
from runner.service.triggers.context import LookContext
from runner.service.triggers.decide import Stage
from runner.store.conversation import Conversation
from runner.store.events.task import ReplySent
from runner.store.task_record import TaskRecord
from runner.store.task_state import ASKING, TaskState
from runner.tasks.lifecycle import agent_of
from runner.views.index import TaskIndex


def work_of(here: LookContext, index: TaskIndex) -> Conversation:
    """One without a task where none has begun."""
    return _caught_up(here, here.memory.work_on(here.item) or _adopted(here, index))


def review_of(here: LookContext) -> Conversation:
    blank = Conversation(*here.item, "", is_review=True, request=here.item[1])
    return _caught_up(here, here.memory.review_of(here.item) or blank)


def _adopted(here: LookContext, index: TaskIndex) -> Conversation:
    """For a request that is new or was pushed by hand. Earlier releases stored no conversation at all."""
    kind, number = here.item
    blank = Conversation(kind, number, "", request=number if kind == "request" else None)
    opener = next(iter(index.find("request", here.project.name, number) if kind == "request" else ()), None)
    if opener is None:
        started = index.find("topic", here.name_of(here.item))
        return replace(blank, task=next((row.id for row in started if not row.request.review), ""))
    for known in here.memory.conversations.values():
        if known.task == opener.id and _caught_up(here, known).request == number:
            return known
    project, issue = opener.request.issue or ("", 0)
    if project == here.project.name and not here.memory.work_on(("issue", issue)):
        return Conversation("issue", issue, opener.id, request=number)
    return replace(blank, task=opener.id)


def _caught_up(here: LookContext, conversation: Conversation) -> Conversation:
    """With what its task has done since the last look: opened a request, or gone on without the forge."""
    if (task := here.task(conversation)) is None:
        return conversation
    known = tuple(filter(None, (*conversation.former_requests, conversation.request)))
    opened = [number for name, number in task.requests if name == here.project.name and number not in known]
    if opened and conversation.request is None:
        conversation = replace(conversation, request=opened[0])
    elif opened and conversation.request_state != "open":
        conversation = replace(conversation, former_requests=known, halt=None)
        conversation = replace(conversation, request=opened[0], request_state="open")
    has_gone_on = task.ready or (task.started or 0) > conversation.halted_at
    if has_gone_on and conversation.halt in ("stopped", "closed", "unlabelled"):
        return replace(conversation, halt=None)
    return conversation


def stage_of(task: TaskState | None) -> Stage:
    if task is None:
        return "done"
    if task.ready:
        return "working"
    if task.phase == "live":
        return "stopped" if task.stop_requested and not task.resume_requested else "working"
    if task.status in ASKING:
        return "asking"
    if task.status == "budget_exhausted" and not task.outcome.cause:
        return "out of money"
    return "done" if task.status == "done" else "stopped" if task.status == "stopped" else "failed"


def asked_at(task: TaskState | None) -> float | None:
    """When it began to wait for an answer. An approval is none that the forge can give."""
    return task.ended if task and stage_of(task) == "asking" and not task.pending_approvals else None


def is_cut_short(record: TaskRecord) -> bool:
    """Whether what it was last asked for has led to neither a push nor an answer."""
    task = record.fold()
    asked = max((reply.at for reply in record.log.read(ReplySent)), default=0.0)
    pushed = max((change.head_at for change in task.changes.values()), default=0.0)
    return bool(task.replies) or (task.status != "done" and asked > pushed)


def can_go_on(settings: Settings, task: TaskState) -> bool:
    try:
        agent_of(settings, task.request)
    except CoveyError:
        return False
    return task.phase == "live" or (task.allows("reply") and all(map(os.path.exists, task.checkouts)))


def most_usd(here: LookContext, task: TaskState | None) -> float | None:
    """The highest figure that may be named for the task, or for a new one."""
    settings = here.app.settings
    with suppress(CoveyError):  # Under a broken policy a task waits, and is bounded when it starts.
        agent = agent_of(settings, task.request) if task else settings.agent(here.triggers.agent)
        return task_policy(settings, agent, task.request.policy if task else None).budget.most
    return None
