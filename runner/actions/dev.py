"""`dev:agent`: hand the programming to a sub-run inside a checkout."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

from pydantic import Field

from runner.actions.base import Caller, Params, Plan, planned
from runner.checkout.changes import compute_changes
from runner.checkout.model import Checkout
from runner.claude.launch import Conversation
from runner.policy.guards import Call, decide_guard
from runner.policy.model import Policy
from runner.record.request import MAX_TASK_CHARACTERS, MODEL_PATTERN
from runner.runs.policy import checkout_policy, turn_limit, warn_without_egress
from runner.runs.spec import RunResult, RunSpec
from runner.runs.stopping import in_thread
from runner.runs.sub_run import FRAME, locked, run_in_checkout


class DevParams(Params):
    cwd: str = Field(description="The path that git:checkout returned")
    task: str = Field(
        pattern=r"\S",
        max_length=MAX_TASK_CHARACTERS,
        description="The whole assignment: the sub-run sees nothing of your conversation",
    )
    max_turns: int | None = Field(None, ge=1, description="60 by default, 200 at most")
    model: str | None = Field(None, pattern=MODEL_PATTERN)


def sub_run_spec(caller: Caller, checkout: Checkout, params: DevParams, resume: str | None = None) -> RunSpec:
    """`resume` is the session of a conversation to go on with."""
    task = caller.task
    policy = checkout_policy(task, checkout)
    warn_without_egress(task, policy)
    conversation = Conversation(
        prompt=params.task,
        frame=FRAME,
        max_turns=turn_limit(task, policy.sub, params.max_turns),
        session=resume or str(uuid.uuid4()),
        resume=resume is not None,
        model=params.model or task.record.fold().request.model or task.agent.model,
        recap=task.record.fold().request.text if resume else "",
    )
    return RunSpec(
        "sub",
        conversation,
        policy,
        checkout.sandbox_path,
        assignment=params.task,
        checkout=checkout,
        parent=caller.run,
        member=caller.member,
        account=caller.account,
    )


@asynccontextmanager
async def plan_sub_run(
    caller: Caller, spec: RunSpec, params: DevParams, stop: asyncio.Event
) -> AsyncIterator[Plan]:
    """Holds the lock from the judgement to the end, so that the approved tree is the tree that runs."""
    checkout = spec.checkout
    assert checkout
    values = params.model_dump(exclude_none=True) | {"cwd": checkout.sandbox_path}

    async def perform() -> dict[str, Any]:
        return _reply(await run_in_checkout(caller.task, spec, stop))

    async with locked(caller.task, checkout):
        tree = None
        if _needs_approval(spec.policy, checkout, values):
            tree = (await in_thread(compute_changes, checkout)).tree
        yield Plan(perform, values, checkout.project, checkout, tree, runs_harness=True)


def _needs_approval(policy: Policy, checkout: Checkout, params: dict[str, Any]) -> bool:
    return decide_guard(policy.guard, Call("dev:agent", params, checkout.project, None)).effect == "approve"


def _reply(result: RunResult) -> dict[str, Any]:
    return {
        "status": result.status,
        "result": result.result,
        **asdict(result.changes),
        "cost_usd": result.cost_usd,
        "turns_exhausted": result.status == "turns_exhausted",
        "error": result.error,
    }


@asynccontextmanager
async def _prepare(caller: Caller, params: DevParams) -> AsyncIterator[Plan]:
    checkout = await in_thread(caller.checkout, params.cwd)
    spec = await in_thread(sub_run_spec, caller, checkout, params)
    # Nothing sets this event: when the outer run ends or hangs up, the call is cancelled.
    async with plan_sub_run(caller, spec, params, asyncio.Event()) as plan:
        yield plan


DEV_AGENT = planned(
    "dev:agent",
    "Start a sub-run inside a checkout, where it has the project's own instructions, agents and skills, "
    "and wait for it. It understands, changes, builds and tests the code. Returns its report, and "
    "changed_files and deleted for all work in that checkout so far. One sub-run per checkout.",
    DevParams,
    _prepare,
)
