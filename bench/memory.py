"""The runner's memory with many sandboxes, and with a run that prints a great deal."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import runner
from bench.startup import COVEY, scratch_state
from runner.base.processes import allow_many_files
from runner.demo.script import Reply, Request
from runner.demo.scripted_api import ScriptedModel, say

SANDBOXES = 50
_REQUEST = {"model": "claude-haiku-4-5", "max_tokens": 1, "messages": [{"role": "user", "content": "Wait"}]}
_CALL_GATES = (
    "curl -s -o /dev/null http://model.test/ && "
    f"curl -fsS -d '{json.dumps(_REQUEST)}' $ANTHROPIC_BASE_URL/v1/messages"
)


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def resident_with(sandboxes: int) -> int:
    """Read at the moment when every sandbox has used the proxy and waits on the gateway."""
    readings: list[int] = []
    together = threading.Barrier(sandboxes, lambda: readings.append(_resident()), timeout=120)

    def hold(_: Request) -> Reply:
        together.wait()
        return say("Go")

    with scratch_state() as state, ScriptedModel() as model, ThreadPoolExecutor(sandboxes) as pool:
        model.on("Wait", hold)
        policy = state.root / "policy.toml"
        policy.write_text(f'version = 1\nsub.egress = [{{ host = "model.test", to = "{model.url[7:]}" }}]\n')
        with mock.patch.dict(os.environ, ANTHROPIC_BASE_URL=model.url, ANTHROPIC_API_KEY="for-the-benchmark"):
            results = list(
                pool.map(lambda _: runner.exec(["sh", "-c", _CALL_GATES], policy=policy), range(sandboxes))
            )
    if failed := [result for result in results if result.exit_code != 0 or result.refused_hosts]:
        raise RuntimeError(f"{len(failed)} of {sandboxes} sandboxes failed: {failed[0]}")
    return readings[0]


def _peak_printing(size: int) -> tuple[int, str]:
    """The peak resident size of `covey exec`, and its remarks."""
    argv = [COVEY, "exec", "--", "sh", "-c", f"yes 'a line of output' | head -c {size}"]
    with scratch_state():
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        assert process.stdout and process.stderr
        received = peak = 0
        while chunk := process.stdout.read(1 << 20):
            received += len(chunk)
            # Not getrusage, where a child starts at its parent's peak.
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
            peak = max(peak, int(status.split()[0]) << 10 if status else 0)
        remarks = process.communicate()[1].decode()
    if process.returncode or received != size:
        raise RuntimeError(f"{received} of {size} bytes came through: {remarks}")
    return peak, remarks


def measure() -> list[tuple[str, float, float, float]]:
    """In bytes."""
    (large, remarks), (small, _) = _peak_printing(10**9), _peak_printing(10**7)
    if "max_recording" not in remarks:
        raise RuntimeError("The recording did not say that it reached its cap.")
    allow_many_files()
    one = resident_with(1)
    each = (resident_with(SANDBOXES) - one) / (SANDBOXES - 1)
    return [
        (f"growth for each of {SANDBOXES} sandboxes at once, none failing", each, 3e6, 1.0),
        ("peak while a run prints 1 GB, beside 10 MB", large, small, 1.1),
    ]
