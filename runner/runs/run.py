"""One run in one sandbox. It is logged before its container exists, and always ends with a status."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from runner.base.background import alongside, to_the_end
from runner.base.errors import reason
from runner.base.stop import Stop
from runner.base.threads import in_thread, load
from runner.claude.ending import ending, exit_error
from runner.claude.launch import Conversation
from runner.runs.assemble import assemble
from runner.runs.context import TaskContext
from runner.runs.gates import RunGates
from runner.runs.launcher import launcher_error
from runner.runs.output import Output
from runner.runs.shortage import with_shortage
from runner.runs.spec import RunResult, RunSpec
from runner.runs.wiki.copy import Copy
from runner.store.events.task import RunEnded, RunStarted
from runner.store.task_state import Status
from runner.wall.spec import Exit

LINGER_SECONDS = 10.0
"""How long Claude Code may live on after it printed its result."""


async def run(task: TaskContext, spec: RunSpec, stop: Stop) -> RunResult:
    """Raises where the sandbox failed; a program that failed is a result. Cancelling it stops the run."""
    own = Stop(stop)
    return await to_the_end(_recorded(task, spec, own), own)


async def _recorded(task: TaskContext, spec: RunSpec, stop: Stop) -> RunResult:
    log, output = task.record.log, Output(task, spec)
    log.append(
        RunStarted(
            run=spec.id,
            kind=spec.label,
            assignment=spec.assignment,
            dir=spec.work_dir,
            checkout=str(spec.checkout.path) if spec.checkout else None,
            parent=spec.parent,
            member=spec.member,
            session=spec.program.session if isinstance(spec.program, Conversation) else None,
            policy=spec.policy.name,
            policy_digest=spec.policy.digest,
            prepares=spec.prepares,
        )
    )
    result = RunResult("stopped", error="Stopped before it started.")
    try:
        task.budget.open(spec.id, _parent_account(task, spec), None)
        if not stop.is_set():
            result = await _in_sandbox(task, spec, output, stop)
    except Exception as error:
        result = RunResult("failed", error=reason(error))
        raise
    finally:
        task.record.write_ending(lambda: _record_end(task, spec, output, result))
    return replace(result, cost_usd=task.budget.spent(spec.id))


def _record_end(task: TaskContext, spec: RunSpec, output: Output, result: RunResult) -> None:
    task.budget.close(spec.id)
    task.record.log.append(
        RunEnded(
            run=spec.id,
            status=result.status,
            result=result.result,
            error=result.error,
            exit_code=result.exit_code,
            turns=output.progress.turns,
            tool_calls=output.progress.tool_calls,
            claude_code=output.progress.version,
        )
    )


def _parent_account(task: TaskContext, spec: RunSpec) -> str:
    """Where a project's policy has a budget of its own, all of that project's runs share it."""
    is_named = task.record.fold().request.budget_usd is not None
    limit, of_task = (
        one.budget.most if is_named else one.budget.limit(None) for one in (spec.policy, task.policy)
    )
    if limit is None or limit == of_task or not spec.checkout:
        return spec.account
    account = f"project {spec.checkout.project} in {spec.account}"
    task.budget.open(account, spec.account, limit)
    return account


async def _in_sandbox(task: TaskContext, spec: RunSpec, output: Output, stop: Stop) -> RunResult:
    gates = RunGates(task, spec)
    sandbox, launch = await in_thread(lambda: assemble(task, spec, gates.all(), gates.make_authority()))
    lingered = False

    async def end_lingering() -> None:
        nonlocal lingered
        while True:
            await output.has_result.wait()
            await asyncio.sleep(LINGER_SECONDS)
            if output.has_result.is_set():
                break
        lingered = not stop.is_set()
        stop.set()

    async def load_gateway() -> None:
        """While the sandbox starts, so that the first model request does not wait for it."""
        if isinstance(spec.program, Conversation):
            await load("runner.wall.model.gateway")

    async with alongside(end_lingering(), load_gateway()):
        exit = await task.backend.run(sandbox, output.streams(launch), stop)
    output.close()
    if not spec.step and (spec.kind == "outer" or spec.policy.sub.home == "shared"):
        # On a full disk the pages stay in the copy, from which the next run's start takes them.
        with suppress(OSError):
            await in_thread(lambda: Copy.of_run(task, spec).sync())
    if spec.inbox and isinstance(spec.program, Conversation):
        home = spec.checkout.home_dir if spec.checkout else task.workspace().home_dir
        await in_thread(spec.inbox.settle, home, spec.program.session, output.progress.turns)
    result = replace(_result(spec, output, Exit(0) if lingered else exit), notices=tuple(output.notices))
    result = await with_shortage(result, exit, spec, task.settings)
    for notice in result.notices:
        task.notify(notice)
    return gates.explained(result)


def _result(spec: RunSpec, output: Output, exit: Exit) -> RunResult:
    code = exit.code if exit.cause in {"exited", "out_of_memory"} else None
    if error := launcher_error(spec.listeners, code, output.tail):
        return RunResult("failed", error=error, started=False)
    if isinstance(spec.program, Conversation):
        end = ending(output.progress, exit, output.tail)
        return RunResult(end.status, end.result, end.error, code)
    status: Status = "done" if (exit.code, exit.cause) == (0, "exited") else "failed"
    if exit.cause in {"stopped", "timeout"}:
        status = "stopped" if exit.cause == "stopped" else "timeout"
    error = None if exit.cause == "exited" else exit_error(exit)
    return RunResult(status, output.tail, error, code, printed=output.printed)
