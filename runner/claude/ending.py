"""How a run ended. Neither the exit status nor the result's subtype tells that alone."""

import signal
from dataclasses import dataclass
from typing import Literal

from runner.base.text import one_line
from runner.claude.shapes import Line, as_list, as_text
from runner.claude.stream import Progress
from runner.wall.spec import Exit

EndingStatus = Literal["done", "failed", "turns_exhausted", "budget_exhausted", "timeout", "stopped"]

_REASON_WIDTH = 600
_CAUSES = {
    "stopped": "The run was stopped.",
    "timeout": "The run reached its time limit. Raise `limits.timeout` in the policy, or split the task.",
    "out_of_memory": "The run went past its memory limit. Raise `limits.memory` in the policy.",
    "disk_full": "The run was stopped because the disk is nearly full. Free some space, as with `covey gc`.",
}


@dataclass(frozen=True)
class Ending:
    status: EndingStatus
    result: str
    """The report, or else the last thing that the model said."""
    error: str | None = None


def exit_error(exit: Exit) -> str | None:
    """In plain words, why a program did not succeed."""
    if exit.cause != "exited":
        return _CAUSES[exit.cause]
    return f"The command {_how(exit.code)}." if exit.code else None


def ending(progress: Progress, exit: Exit, stderr: str) -> Ending:
    result = progress.result
    report = as_text(result.get("result")) if result and result.get("is_error") is False else ""
    status, error = _verdict(result, exit, stderr)
    if result and status == "done" and (error := _cut_short(result, progress)):
        status, report = "failed", ""
    return Ending(status, report or progress.last_text, error)


def ending_at_terminal(progress: Progress, exit: Exit) -> Ending:
    """There Claude Code prints no result."""
    if exit.cause == "timeout":
        error = "The sandbox closed at the policy's `limits.timeout`. The work so far is kept."
        return Ending("timeout", progress.last_text, error)
    if exit.cause != "exited":
        return Ending(
            "stopped" if exit.cause == "stopped" else "failed", progress.last_text, exit_error(exit)
        )
    if exit.code:
        return Ending("failed", progress.last_text, f"Claude Code {_how(exit.code)}.")
    return Ending("done", progress.last_text)


def _verdict(result: Line | None, exit: Exit, stderr: str) -> tuple[EndingStatus, str | None]:
    if exit.cause == "stopped" or exit.cause == "timeout":
        return exit.cause, exit_error(exit)
    if exit.cause != "exited":
        return "failed", exit_error(exit)
    if result is None:
        return "failed", _with_reason(f"Claude Code {_how(exit.code)} and gave no result", stderr)
    if result.get("subtype") != "success" or result.get("is_error") is not False:
        return _failure(result, stderr)
    if exit.code:
        return "failed", _with_reason(f"Claude Code reported success, but then {_how(exit.code)}", stderr)
    return "done", None


def _cut_short(result: Line, progress: Progress) -> str | None:
    """Claude Code reports success even where the configuration ended the run, or let nothing run."""
    reason = as_text(result.get("terminal_reason"))
    if result.get("prompt_ending"):
        return _with_reason(
            "A UserPromptSubmit hook of the repository blocked the task", progress.hook_reason
        )
    if reason == "hook_stopped":
        return _with_reason("A hook of the repository stopped the run", progress.hook_reason)
    if reason == "tool_deferred":
        return "A hook of the repository deferred a call, which stopped the run: nobody is there to decide."
    if reason not in ("", "completed", "stop_hook_prevented"):
        return _with_reason("Claude Code ended before the model had finished", reason)
    if result.get("num_turns") == 0:
        return _with_reason("Claude Code ended without asking the model", as_text(result.get("result")))
    if progress.asks_permission and result.get("permission_denials") and not progress.calls_that_ran:
        return (
            "Every call was denied, since the repository's settings forbid bypassing permissions. "
            'Allow the calls there, or use harness = "instructions".'
        )
    return None


def _failure(result: Line, stderr: str) -> tuple[EndingStatus, str]:
    subtype = as_text(result.get("subtype"))
    reason = as_text(result.get("result")) or " ".join(map(as_text, as_list(result.get("errors"))))
    if subtype == "error_max_turns":
        return "turns_exhausted", "The run reached its turn limit. Its work so far is kept."
    if subtype == "error_max_budget_usd":
        return "budget_exhausted", _with_reason("The run reached its budget", reason)
    if as_text(result.get("terminal_reason")).startswith("aborted"):
        return "stopped", "Claude Code was interrupted."
    # A 402 is no proof of a spent budget: the provider sends it too. The gateway knows which it was.
    return "failed", one_line(reason, _REASON_WIDTH) or _with_reason("Claude Code failed", stderr or subtype)


def _with_reason(what: str, reason: str) -> str:
    """The end of the reason is kept, since a program says last why it gave up."""
    tail = one_line(reason.strip()[-_REASON_WIDTH:], 2 * _REASON_WIDTH)
    return f"{what}: {tail}" if tail else f"{what}."


def _how(code: int) -> str:
    """An init reports a signal as 128 plus its number."""
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(code - 128) or names.get(-code)
    return f"was ended by {name} (status {code})" if name else f"exited with status {code}"
