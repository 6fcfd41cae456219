"""`dev:check` has the host check a checkout."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic import Field

from runner.actions.base import planned
from runner.actions.dev import foresee, plan_in
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checks.check import checker_for
from runner.permission.call import Caller, Params, Plan
from runner.runs.sub_run import locked
from runner.views.results import check_fields


class CheckParams(Params):
    cwd: str = Field(description="The path that git:checkout returned")


@asynccontextmanager
async def _prepare(caller: Caller, params: CheckParams) -> AsyncIterator[Plan]:
    checkout = await in_thread(caller.checkout, params.cwd)
    values = {"cwd": checkout.sandbox_path}

    async def perform() -> dict[str, Any]:
        checker = await in_thread(lambda: checker_for(caller, checkout, asked=False))
        await in_thread(checker.require_check)
        return check_fields(caller.task.record.id, (await checker.run(Stop(), reuse="never")).check)

    async with locked(caller.task, checkout):
        effect = await in_thread(foresee, caller, "dev:check", values, checkout)
        yield await in_thread(plan_in, checkout, values, perform, effect)


DEV_CHECK = planned(
    "dev:check",
    "Have the host run the project's check, such as its tests, on a clean clone with a checkout's changes. "
    "Returns the verdict, the tests that the change fixes or breaks, and the end of the output.",
    CheckParams,
    _prepare,
)
