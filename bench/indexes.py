"""HTTPS from inside a container: a read-only index, whose TLS the proxy ends, against a tunnel."""

import os
import resource
import socketserver
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.proxy import CURL, MIB, origin, seconds_in
from runner.wall.egress.authority import stand_in

ROUNDS = 5
REQUESTS = 3000
TARGET = 2
_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 4096\r\n\r\n" + bytes(4096)


class _Small(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        for line in self.rfile:
            if not line.strip():
                self.wfile.write(_ANSWER)


def _run(folder: Path, port: int, read_only: bool, *command: str) -> tuple[str, float]:
    """What it prints, and the CPU seconds of the runner, in which the proxy is."""
    rule = f'host = "x.test", to = "127.0.0.1:{port}", read_only = {str(read_only).lower()}'
    (policy := folder / "policy.toml").write_text(f"version = 1\nsub.egress = [{{ {rule} }}]\n")
    env = {**os.environ, "COVEY_STATE_DIR": f"{folder}/state", "COVEY_CA_FILE": f"{folder}/ca.pem"}
    covey = [str(Path(sys.executable).with_name("covey")), "exec", "--policy", str(policy), "--"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    said = subprocess.check_output([*covey, *command], env=env, stdin=subprocess.DEVNULL, text=True)
    return said, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _download(folder: Path, port: int, read_only: bool) -> tuple[float, float]:
    said, cpu = _run(folder, port, read_only, *CURL, "https://x.test/")
    return seconds_in(said), cpu


def _small(folder: Path, port: int, read_only: bool) -> tuple[float, float]:
    said, cpu = _run(folder, port, read_only, *CURL[:-1], "%{time_total} ", f"https://x.test/[1-{REQUESTS}]")
    return sum(map(float, said.split())), cpu


def measure() -> list[tuple[str, float, float, float]]:
    """Per row: the work, the seconds when read-only and by a tunnel, and the highest ratio wanted."""
    authority, serving = stand_in()
    with (
        tempfile.TemporaryDirectory() as scratch,
        origin(tls=serving("x.test")) as large,
        origin(tls=serving("x.test"), handler=_Small) as small,
    ):
        Path(scratch, "ca.pem").write_bytes(authority)
        rows = []
        for work, timed, port in (
            (f"{MIB} MiB", _download, large),
            (f"{REQUESTS} small files", _small, small),
        ):
            rounds = [
                (*timed(Path(scratch), port, True), *timed(Path(scratch), port, False)) for _ in range(ROUNDS)
            ]
            ours, our_cpu, tunnel, tunnel_cpu = map(statistics.median, zip(*rounds, strict=True))
            rows.append((f"{work} from a read-only index, against a tunnel", ours, tunnel, TARGET))
            rows.append((f"{work}: the CPU time of the whole `covey exec`", our_cpu, tunnel_cpu, TARGET))
        return rows
