"""An outer run: a conversation in a scratch directory, with the action port."""

import re
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from runner.actions.base import Action
from runner.actions.bridge import bridged_actions
from runner.actions.create_task import CREATE_TASK
from runner.actions.dev import DEV_AGENT
from runner.actions.dev_check import DEV_CHECK
from runner.actions.dispatch import Dispatcher
from runner.actions.forge import forge_actions
from runner.actions.git import git_actions
from runner.actions.review import review_actions
from runner.actions.wiki import wiki_actions
from runner.base.background import to_the_end
from runner.base.stop import Stop
from runner.base.text import paragraphs
from runner.base.threads import in_thread
from runner.claude.launch import Conversation
from runner.permission.call import Caller
from runner.runs.context import TaskContext
from runner.runs.inbox import Inbox, catch_up
from runner.runs.policy import turn_limit, warn_without_egress
from runner.runs.run import run
from runner.runs.spec import RunResult, RunSpec, new_run_id
from runner.shipping.own_requests import take_over
from runner.store.task_record import TaskRecord
from runner.store.task_state import Outcome, TaskState
from runner.tasks.prompt import hand_over, outer_frame, resume_prompt
from runner.tasks.status_line import read_status
from runner.wall.action_port import ActionPort, Hooks
from runner.wall.spec import HOME

# It ships nothing, also through a task that it queues, and the host's check is the one that it has.
_NOT_IN_A_REVIEW = re.compile(r":(commit|check|create_\w+|edit_\w+)$")


@dataclass(frozen=True)
class Seat:
    """Whose conversation it is: the task's own, or that of a member of its team."""

    member: str | None = None
    account: str = "task"
    model: str | None = None
    briefing: str = ""
    actions: Sequence[Action] = ()
    hooks: Hooks | None = None
    inbox: Inbox | None = None


async def work_alone(task: TaskContext, before: TaskState | None, stop: Stop, facts: str = "") -> Outcome:
    """The work of `covey run`. `before` is the state that a resumed task was left in."""
    state = task.record.fold()
    warn_without_egress(task.notify, task.policy)
    if not task.projects:
        task.notify(f"Agent {task.agent.name} has no project to check out. List one in the settings.")
    await in_thread(take_over, task, stop=stop)
    await in_thread(catch_up, task.record, task.workspace(None).home_dir, None)
    text, inbox = state.first_prompt, Inbox(task.record)
    goes_on = before and state.runs
    prompt = paragraphs(resume_prompt(before) if before and goes_on else text, inbox.opening, facts)
    result = await run_outer(task, Seat(inbox=inbox), prompt, stop, recap=text if goes_on else "")
    return outcome_of(result, task.record)


async def run_outer(task: TaskContext, seat: Seat, prompt: str, stop: Stop, recap: str = "") -> RunResult:
    """Start the seat's conversation, or go on with it where it has had a run before."""
    state = task.record.fold()
    earlier = next(
        (run for run in state.runs.values() if run.kind == "outer" and run.member == seat.member), None
    )
    caller = Caller(task, new_run_id(), seat.member, seat.account)
    assert caller.run
    async with _dispatcher(caller, seat) as dispatcher:
        conversation = Conversation(
            prompt=prompt,
            frame=await in_thread(outer_frame, caller, dispatcher.offered(), seat.briefing),
            max_turns=turn_limit(task.notify, task.policy.outer, state.request.max_turns),
            session=earlier.session if earlier and earlier.session else str(uuid.uuid4()),
            resume=earlier is not None,
            model=seat.model or state.request.model or task.agent.model,
            recap=recap if earlier else "",
        )
        spec = RunSpec(
            "outer",
            conversation,
            task.policy,
            f"{HOME}/scratch/{task.record.id}",
            assignment=prompt,
            id=caller.run,
            member=seat.member,
            account=seat.account,
            action_port=ActionPort(dispatcher, seat.hooks).serve,
            hooks=seat.hooks is not None,
            inbox=seat.inbox,
        )
        return await run(task, spec, stop)


@asynccontextmanager
async def _dispatcher(caller: Caller, seat: Seat) -> AsyncIterator[Dispatcher]:
    task = caller.task
    own = [
        *git_actions(),
        DEV_AGENT,
        DEV_CHECK,
        *forge_actions(caller.projects),
        *review_actions(caller.projects),
        *wiki_actions(),
        CREATE_TASK,
        *seat.actions,
    ]
    if task.record.fold().request.review:
        own = [action for action in own if not _NOT_IN_A_REVIEW.search(action.name)]
    async with bridged_actions(task.settings, task.servers, task.notify) as bridged:
        dispatcher = Dispatcher(caller, [*own, *bridged])
        try:
            yield dispatcher
        finally:
            await to_the_end(dispatcher.settled())


def outcome_of(result: RunResult, record: TaskRecord, member: str | None = None) -> Outcome:
    """An approval that is still open blocks the task, whatever the model said."""
    state = record.fold()
    outcome = Outcome(result.status, result.result, result.error, cause=result.cause)
    if result.status == "done":
        outcome = read_status(result.result)
    elif result.status == "turns_exhausted":
        outcome = replace(outcome, result=hand_over(record, member, result.result))
    if result.status in {"done", "turns_exhausted"}:
        for approval in state.approvals.values():
            is_new = approval.start == state.starts and not approval.used
            if approval.member == member and (is_new or approval.status == "pending"):
                return replace(
                    outcome, status="blocked", error=None, correlation_key=f"approval:{approval.id}"
                )
    return outcome
