"""One run of a project's setup command."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from runner.checkout.changes.lists import compute_changes
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import differences
from runner.environments.environment import FILE
from runner.environments.exports import keeping_exports
from runner.runs.run import run
from runner.runs.steps import Prepared, line_by_line

# Afterwards it names the programs that are newer than itself, other than the sandbox's own relays.
_SCRIPT = r"""
"$@"
status=$?
for process in /proc/[0-9]*; do
    line=$(tr '\0' ' ' 2>/dev/null <"$process/cmdline")
    case $line in '' | */run/covey/* | *proxyport=*) continue ;; esac
    [ "${process#/proc/}" -le $$ ] || left="$left ${line%% *}"
done 2>/dev/null
[ -z "$left" ] || printf '\ncovey: still running:%s\n' "$left" >&2
exit $status
"""
_NEED_SETUP = ("VIRTUAL_ENV", "UV_NO_SYNC")


def with_setup(ready: Prepared) -> Prepared:
    """For the setup itself, and for what runs on what it left."""
    path = (*ready.environment.path, *ready.around.path)
    return replace(ready, around=replace(ready.around, path=path))


def with_exports(ready: Prepared, exports: Mapping[str, str]) -> Prepared:
    """For what runs after a setup that has exported these."""
    env = {**ready.around.env, **{name: value for name, value in exports.items() if name != "PATH"}}
    path = tuple(filter(None, exports.get("PATH", "").split(":"))) or ready.around.path
    return replace(ready, around=replace(ready.around, env=env, path=path))


def without_setup(ready: Prepared) -> Prepared:
    env = {name: value for name, value in ready.around.env.items() if name not in _NEED_SETUP}
    return replace(ready, around=replace(ready.around, env=env))


async def run_setup(
    ready: Prepared,
    copy: Checkout | None,
    *,
    downloads: Path | None = None,
    prepares: bool = False,
    is_change: bool = False,
) -> list[str]:
    """Run the setup, and return notes for the user."""
    environment = ready.environment
    command, where = environment.setup or "", environment.origins["setup"].where
    is_detected = environment.is_detected("setup")
    argv = ("/bin/sh", "-c", _SCRIPT, "setup", *line_by_line(keeping_exports(command)))
    step = ready.step(argv, command, detected=is_detected)
    step = replace(step, copy=copy, downloads=downloads, prepares=prepares)
    result = await run(ready.task, step, ready.stop)
    if result.status != "done":
        advice = "Correct the command, or add what it needs to `tools`."
        if is_change:
            advice = "It ran on the changed code, so the cause may be in the change."
        elif is_detected:
            advice = (
                f"To use another command, set `setup` in {FILE} or the settings, "
                "or let `covey env REPO --learn` find one."
            )
        raise ready.failure(f"{where}: The setup command did not succeed", step, result, advice)
    left = re.search(r"(?m)^covey: still running: (.*)\Z", result.result)
    if not left or is_detected:
        return []
    programs = ", ".join(dict.fromkeys(name.rpartition("/")[2] for name in left[1].split()[:20]))
    return [
        f"{where}: Setup left a process running ({programs[:200]}), which is gone when a run starts. "
        "To have it there, declare it as a service under `services`."
    ]


def changed_files(checkout: Checkout) -> dict[str, str]:
    changed = differences(checkout.git, checkout.baseline, compute_changes(checkout).tree)
    return {path: " ".join(change.new) for path, change in changed.items()}
