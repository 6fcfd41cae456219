"""Whether a run was short of memory or disk, which its program may report as any other failure."""

import signal
from dataclasses import replace

from runner.base.disk import FULL, free_disk
from runner.base.threads import in_thread
from runner.base.units import format_size
from runner.claude.launch import Conversation
from runner.claude.stream import Progress
from runner.config.settings import Settings
from runner.runs.spec import Command, RunResult, RunSpec
from runner.wall.spec import Exit

MEMORY_RESUMES = 2
_KILLED = 128 + signal.SIGKILL
_DISK = "The disk was full or nearly full when the run ended. Free some space, as with `covey gc`."


async def with_shortage(result: RunResult, exit: Exit, spec: RunSpec, settings: Settings) -> RunResult:
    if exit.cause in {"out_of_memory", "disk_full"}:  # The error says so already.
        return replace(result, limit_hit="disk" if exit.cause == "disk_full" else "memory")
    if exit.killed_for_memory:
        text = (
            f"A process was killed at the run's memory limit of {format_size(spec.rules.limits.memory)}. "
            "Raise `limits.memory` in the policy."
        )
        return _told(replace(result, limit_hit="memory"), spec, text)
    # A program can fill the disk and end between two looks at it.
    floor = max(FULL, settings.min_free_disk if exit.code else 0)
    if await in_thread(free_disk, settings.state) < floor:
        return _told(replace(result, limit_hit="disk"), spec, _DISK)
    return result


def after_memory_kill(spec: RunSpec, result: RunResult, progress: Progress, seconds: float) -> RunSpec | None:
    """How a conversation killed for memory goes on, with the turns and the time that it has left."""
    program, limits = spec.program, spec.rules.limits
    was_killed = (result.status, result.limit_hit, result.exit_code) == ("failed", "memory", _KILLED)
    if not (isinstance(program, Conversation) and was_killed) or progress.result:
        return None
    turns, time_left = program.max_turns - progress.turns, limits.timeout - seconds
    if turns <= 0 or time_left <= 0:
        return None
    note = (
        f"Your sandbox went past its memory limit of {format_size(limits.memory)} and was killed, probably "
        "by your last command. This is a new one: your files are kept, but not /tmp or running processes. "
        "Go on with the task in a way that needs less memory, such as with fewer workers."
    )
    recap = "\n\n".join(filter(None, (program.recap, program.prompt)))
    resumed = replace(program, prompt=note, recap=recap, resume=True, max_turns=turns)
    return replace(spec, program=resumed, time_limit=time_left)


def _told(result: RunResult, spec: RunSpec, text: str) -> RunResult:
    if result.status == "done" and not isinstance(spec.program, Command):
        # The model saw its command fail, and finished all the same.
        return replace(result, notices=(*result.notices, text))
    return replace(result, error=f"{result.error or ''} {text}".strip())
