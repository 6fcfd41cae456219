"""One run in one sandbox. It is logged before its container exists, and always ends with a status."""

import asyncio
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from runner.base.background import alongside, to_the_end
from runner.base.disk import low_disk
from runner.base.errors import is_no_room, reason
from runner.base.stop import GivenUp, Stop
from runner.base.threads import in_thread, load
from runner.claude.ending import ending, ending_at_terminal, exit_error
from runner.claude.home import swap_transcript, sync_conversations
from runner.claude.launch import Conversation
from runner.runs.assemble import assemble
from runner.runs.attached import recorded
from runner.runs.context import TaskContext
from runner.runs.disk_watch import DiskWatch
from runner.runs.gates import RunGates
from runner.runs.launcher import launcher_error
from runner.runs.output import Output
from runner.runs.recap import NEW_CONVERSATION, has_talked, is_stuck, with_recap
from runner.runs.shortage import MEMORY_RESUMES, after_memory_kill, with_shortage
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
            attached_by=spec.attached_by,
        )
    )
    result = RunResult("stopped", error="Stopped before it started.")
    try:
        task.budget.open(spec.id, _parent_account(task, spec), None)
        if not stop.is_set():
            with suppress(GivenUp):
                result = await _in_conversations(task, spec, output, stop)
    except Exception as error:
        result = RunResult("failed", error=reason(error))
        task.halt.on(error)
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


async def _in_conversations(task: TaskContext, spec: RunSpec, output: Output, stop: Stop) -> RunResult:
    """A conversation that cannot go on is followed by one new one, with the turns and time that are left."""
    began, program = time.monotonic(), spec.program
    if not isinstance(program, Conversation):
        return await _in_sandboxes(task, spec, output, stop)
    first = await in_thread(with_recap, task.record, spec) if program.resume else spec
    if program.terminal:  # The person decides whether to go on.
        return await _in_sandbox(task, first, output, stop)
    result = await _in_sandboxes(task, first, output, Stop(stop))
    turns, time_left = output.progress.turns, spec.rules.limits.timeout - (time.monotonic() - began)
    if not result.is_stuck or stop.is_set() or turns >= program.max_turns or time_left <= 0:
        return result
    task.notify(notice := f"{NEW_CONVERSATION} The earlier one could not go on: {result.error}")
    rest = replace(program, resume=False, max_turns=program.max_turns - turns)
    again = replace(spec, program=rest, time_limit=time_left)
    again = await in_thread(with_recap, task.record, again, output.progress.last_text)
    output.forget_result()
    await in_thread(swap_transcript, home := _home(task, spec), program.session)
    try:
        result = await _in_sandboxes(task, again, output, stop)
    finally:
        if output.progress.turns == turns:  # The history was not the cause, so it is kept.
            await in_thread(lambda: swap_transcript(home, program.session, back=True))
    return replace(result, notices=(notice, *result.notices))


def _home(task: TaskContext, spec: RunSpec) -> Path:
    return spec.checkout.home_dir if spec.checkout else task.workspace(spec.member).home_dir


async def _in_sandboxes(task: TaskContext, spec: RunSpec, output: Output, stop: Stop) -> RunResult:
    """A cluster kills the whole sandbox for one greedy command. Its conversation goes on in a new one."""
    began, calls = time.monotonic(), 0
    result = await _in_sandbox(task, spec, output, stop)
    for _ in range(MEMORY_RESUMES):
        again = after_memory_kill(spec, result, output.progress, time.monotonic() - began)
        # Without a new call, it was Claude Code itself that did not fit.
        if not again or output.progress.tool_calls == calls or stop.is_set():
            break
        calls = output.progress.tool_calls
        task.notify(notice := "The sandbox was killed at its memory limit. The run goes on in a new one.")
        earlier, result = result.notices, await _in_sandbox(task, again, output, stop)
        result = replace(result, notices=tuple(dict.fromkeys((*earlier, notice, *result.notices))))
    return result


async def _in_sandbox(task: TaskContext, spec: RunSpec, output: Output, stop: Stop) -> RunResult:
    gates = RunGates(task, spec)
    sandbox, launch = await in_thread(
        lambda: assemble(task, spec, gates.all(), gates.make_authority()), stop=stop
    )
    program = spec.program
    if (
        isinstance(program, Conversation)
        and program.resume
        and not launch.resumes
        and has_talked(task.record, program)
    ):
        task.notify(f"{NEW_CONVERSATION} The transcript of the earlier one is gone.")
    lingered, disk = False, await in_thread(DiskWatch, task, sandbox, spec.checkout)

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
        """While Claude Code starts. Any sooner, it would hold up the making of the sandbox."""
        await output.is_prompted.wait()
        await load("runner.wall.model.gateway")

    async def follow_replies() -> None:
        if spec.inbox and isinstance(spec.program, Conversation):
            await spec.inbox.follow(_home(task, spec), spec.program.session, lambda: output.progress.turns)

    failure = None
    try:
        async with (
            recorded(task, spec, _home(task, spec), output) if spec.attached_by else nullcontext(),
            alongside(
                end_lingering(),
                load_gateway(),
                follow_replies(),
                disk.watch(stop, is_setup=spec.step == "setup"),
            ),
        ):
            exit = await task.backend.run(sandbox, output.streams(launch), stop)
    except Exception as error:  # The run may have taken the room for its own recording.
        exit, failure = Exit(0, "stopped"), error
    finally:
        if spec.terminal:
            spec.terminal.release()
        too_much = await in_thread(lambda: disk.verdict(names_place=spec.parent is None))
    if failure and not (too_much and is_no_room(failure)):
        raise failure
    output.close()
    if not spec.step and (spec.kind == "outer" or spec.policy.sub.home == "shared"):
        # On a full disk the pages stay in the copy, from which the next run's start takes them.
        with suppress(OSError):
            await in_thread(lambda: Copy.of_run(task, spec).sync())
    if isinstance(spec.program, Conversation):
        home = _home(task, spec)
        with suppress(OSError):  # A failing disk shows at the next write.
            await in_thread(sync_conversations, home)
        if spec.inbox:
            await in_thread(spec.inbox.settle, home, spec.program.session, output.progress.turns)
    result = replace(_result(spec, output, Exit(0) if lingered else exit), notices=tuple(output.notices))
    if too_much:
        return replace(result, status="failed", error=too_much, limit_hit="own_disk", left_on_disk=disk.left)
    result = await with_shortage(result, exit, spec, task.settings)
    if result.limit_hit == "disk" and task.halt.on(low_disk(task.settings.state, sandbox.min_free_disk)):
        result = replace(result, cause="disk")
    result = gates.explained(result)
    for notice in result.notices:
        task.notify(notice)
    return replace(
        result, is_stuck=is_stuck(result, output.progress, gates.rejection, resumed=launch.resumes)
    )


def _result(spec: RunSpec, output: Output, exit: Exit) -> RunResult:
    code = exit.code if exit.cause in {"exited", "out_of_memory"} else None
    if error := launcher_error(spec.listeners, code, output.tail):
        return RunResult("failed", error=error, started=False)
    if spec.attached_by:
        end = ending_at_terminal(output.progress, exit)
        return RunResult(end.status, end.result, end.error, code)
    if isinstance(spec.program, Conversation):
        end = ending(output.progress, exit, output.tail)
        return RunResult(end.status, end.result, end.error, code)
    status: Status = "done" if (exit.code, exit.cause) == (0, "exited") else "failed"
    if exit.cause in {"stopped", "timeout"}:
        status = "stopped" if exit.cause == "stopped" else "timeout"
    error = None if exit.cause == "exited" else exit_error(exit)
    return RunResult(status, output.tail, error, code, printed=output.printed)
