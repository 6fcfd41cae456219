"""`dev:agent` hands the programming to a sub-run inside a checkout."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from typing import Any

from pydantic import Field

from runner.actions.also_read import also_reading, kept_still
from runner.actions.base import planned
from runner.base.errors import CoveyError, UsageError
from runner.base.nofollow import open_directory
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.checkout.changes.lists import compute_changes
from runner.checkout.core.layout import Checkout
from runner.checkout.publish.branches import followed
from runner.checkout.workspace import sandbox_path
from runner.checks.ahead import checkout_spec
from runner.checks.work import CheckedWork
from runner.claude.launch import Conversation
from runner.config.provider import MODEL_PATTERN
from runner.permission.call import Caller, Params, Plan
from runner.policy.tables import Effect
from runner.runs.context import TaskContext
from runner.runs.policy import is_a_forks, turn_limit, warn_without_egress, with_sub
from runner.runs.spec import RunResult, RunSpec
from runner.runs.sub_run import FRAME, locked
from runner.store.task_request import MAX_TASK_CHARACTERS
from runner.views.results import check_fields


class DevParams(Params):
    cwd: str = Field(description="The path that git:checkout returned, or a folder in it to start in")
    task: str = Field(
        pattern=r"\S",
        max_length=MAX_TASK_CHARACTERS,
        description="The whole assignment: the sub-run sees nothing of your conversation",
    )
    max_turns: int | None = Field(None, ge=1, description="60 by default, 200 at most")
    model: str | None = Field(None, pattern=MODEL_PATTERN)
    also_read: list[str] | None = Field(
        None,
        max_length=20,
        description="Paths of your other checkouts that the sub-run may read, with the work done in them so "
        "far. It cannot change them, and nothing else can while it runs",
    )


def sub_run_spec(caller: Caller, checkout: Checkout, params: DevParams, resume: str | None = None) -> RunSpec:
    """`resume` is the session of a conversation to go on with."""
    task, request = caller.task, caller.task.record.fold().request
    spec = checkout_spec(caller, checkout)
    if is_a_forks(task, checkout) and spec.policy.sub.harness != "none":
        task.notify(f"{checkout.name} may be a stranger's, so a sub-run gets nothing of its harness.")
        spec = replace(spec, policy=with_sub(spec.policy, harness="none"))
    warn_without_egress(task.notify, spec.policy)
    conversation = Conversation(
        prompt=params.task,
        frame=FRAME,
        max_turns=turn_limit(task.notify, spec.policy.sub, params.max_turns),
        session=resume or str(uuid.uuid4()),
        resume=resume is not None,
        model=params.model or request.model or task.agent.model,
        recap=task.record.fold().first_prompt if resume and not request.attached else "",
    )
    start = start_folder(checkout, params.cwd)
    spec = replace(spec, program=conversation, work_dir=start, assignment=params.task)
    return also_reading(caller, spec, params.also_read or ())


def start_folder(checkout: Checkout, cwd: str) -> str:
    """The path inside the sandbox, in one spelling. It has to be a folder of the checkout, and no link."""
    path = sandbox_path(cwd)
    folder = path.removeprefix(checkout.sandbox_path).strip("/")
    try:
        # A run may have made the top unreadable, which taking the lock mends.
        with open_directory(checkout.path, folder) if folder else nullcontext():
            return path
    except (OSError, ValueError):
        raise UsageError(
            f"{checkout.name} has no folder '{one_line(folder)}'. Name one that it has, or its top."
        ) from None


@asynccontextmanager
async def plan_sub_run(
    caller: Caller, spec: RunSpec, params: DevParams, stop: Stop, report: str | None = None
) -> AsyncIterator[Plan]:
    """Holds the lock from the judgement to the end, so that the approved tree is the tree that runs.

    With `report`, the sub-run has ended already, and its check is what is left.
    """
    task, checkout = caller.task, spec.checkout
    assert checkout
    reads = {other.sandbox_path: other.project or "" for other in spec.also_reads}
    values = params.model_dump(exclude_none=True, exclude={"also_read"}) | {"cwd": spec.work_dir}
    values |= {"also_read": list(reads)} if reads else {}
    async with locked(task, checkout), kept_still(task, spec.also_reads):
        effect = await in_thread(foresee, caller, "dev:agent", values, checkout, reads)
        notes = [] if effect == "deny" else await in_thread(_follow, task, checkout, stop=stop)
        work = CheckedWork(task, spec.also_told(*notes), checkout, stop, may_repair=effect == "allow")

        async def perform() -> dict[str, Any]:
            return _reply(task.record.id, await work.run(report))

        yield replace(await in_thread(plan_in, checkout, values, perform, effect), reads=reads)


def _follow(task: TaskContext, checkout: Checkout) -> list[str]:
    """A checkout with no branch to follow starts without the code for pushes and forges."""
    with suppress(CoveyError):  # `follow_branch` tells of it.
        if not (task.record.fold().request.mends or followed(checkout)):
            return []
    from runner.shipping.remote import follow_branch

    return follow_branch(task, checkout)


def foresee(
    caller: Caller, action: str, values: dict[str, Any], checkout: Checkout, reads: Mapping[str, str] = {}
) -> Effect:
    call = caller.judge.call(action, values, checkout.project)
    return caller.judge.foresee(replace(call, reads=reads)).effect


def plan_in(
    checkout: Checkout, values: dict[str, Any], perform: Callable[[], Awaitable[Any]], effect: Effect
) -> Plan:
    tree = compute_changes(checkout).tree if effect == "approve" else None
    return Plan(perform, values, checkout.project, checkout, tree, runs_harness=True)


def _reply(task: str, result: RunResult) -> dict[str, Any]:
    return {
        "status": result.status,
        "result": result.result,
        **asdict(result.changes),
        "cost_usd": result.cost_usd,
        "turns_exhausted": result.status == "turns_exhausted",
        "error": result.error,
        "check": check_fields(task, result.check) if result.check else None,
        "notices": result.notices,
        "cause": result.cause,
    }


@asynccontextmanager
async def _prepare(caller: Caller, params: DevParams) -> AsyncIterator[Plan]:
    checkout = await in_thread(caller.checkout, params.cwd)
    spec = await in_thread(sub_run_spec, caller, checkout, params)
    # Nothing sets this stop: when the outer run ends or hangs up, the call is cancelled.
    async with plan_sub_run(caller, spec, params, Stop()) as plan:
        yield plan


DEV_AGENT = planned(
    "dev:agent",
    "Start a sub-run inside a checkout, where it has the project's own instructions, agents and skills, "
    "and wait for it. It understands, changes, builds and tests the code. Returns its report, and "
    "changed_files and deleted for all work in that checkout so far. from_setup names those that only the "
    "project's setup changed, which a commit leaves out. check has the verdict of the host's own run of the "
    "project's tests; a failure has gone back to the sub-run already. One sub-run per checkout.",
    DevParams,
    _prepare,
)
