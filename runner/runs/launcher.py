"""The host's side of launcher.sh, which starts the services and forwards inside a sandbox."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from runner.base.units import format_duration
from runner.environments.causes import diagnose
from runner.environments.services import Listener
from runner.wall.spec import FILES_DIR

_SCRIPT = f"{FILES_DIR}/launcher.sh"
_FAILED = 125


def launcher(listeners: Sequence[Listener], directory: str) -> tuple[tuple[str, ...], dict[str, bytes]]:
    """What goes before a run's program, and the files that it needs."""
    if not listeners:
        return (), {}
    rows = [
        (str(one.port), str(math.ceil(one.seconds)), one.ready, one.command, one.then) for one in listeners
    ]
    argv = ("/bin/sh", _SCRIPT, directory, *(word for row in rows for word in row), "--")
    return argv, {_SCRIPT: Path(__file__).with_name("launcher.sh").read_bytes()}


def launcher_error(listeners: Sequence[Listener], exit_code: int | None, output: str) -> str | None:
    """Why the run's program never started, if that is how the run ended."""
    found = re.search(r"(?:\A|\n)covey-listener (\d{1,3}) (\d{1,3}|timeout|init)\Z", output)
    if exit_code != _FAILED or not found or int(found[1]) >= len(listeners):
        return None
    failed, said = listeners[int(found[1])], output[: found.start()].strip()
    if found[2] == "timeout":
        cause = f"Nothing listened on port {failed.port} within {format_duration(failed.seconds)}."
        advice = "Check its `command` and `port`, or give it a longer `timeout`."
    elif found[2] == "init":
        cause = f"It listened on port {failed.port}, but what was to fill it failed or took too long."
        advice = "Check its `init` and the files which that reads, or give it a longer `timeout`."
    else:
        cause = f"It exited with {found[2]} before it listened on port {failed.port}."
        advice = "Check its `command`, and that `tools` or `setup` installs the program."
    if (known := diagnose(said)) and known.advice:
        advice += f" {known.advice}"
    return f"{failed.where}: {cause} {advice}" + (f"\nThe end of its output:\n{said}" if said else "")
