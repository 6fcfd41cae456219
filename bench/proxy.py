"""One download through the egress proxy from inside a container, against tinyproxy with no container."""

import os
import socket
import socketserver
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MIB = 512
ROUNDS = 3
TARGET = 1 / 1.5
CURL = ("curl", "-q", "-fsS", "--noproxy", "", "-o", "/dev/null", "-w", "%{size_download} %{time_total}")


class _Download(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\nConnection: close\r\n\r\n" % (MIB << 20))
        block = bytes(1 << 20)
        for _ in range(MIB):
            self.wfile.write(block)


@contextmanager
def origin(
    address: str = "127.0.0.1",
    tls: ssl.SSLContext | None = None,
    handler: type[socketserver.StreamRequestHandler] = _Download,
) -> Iterator[int]:
    with socketserver.TCPServer((address, 0), handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def tinyproxy(directory: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = directory / "tinyproxy.conf"
    config.write_text(f"Listen 127.0.0.1\nPort {port}\nLogLevel Critical\nMaxClients 10\nTimeout 600\n")
    with subprocess.Popen(["tinyproxy", "-d", "-c", config], stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            else:
                raise RuntimeError("tinyproxy did not start.")
            yield port
        finally:
            process.terminate()


def _seconds(command: list[str], env: dict[str, str]) -> float:
    """By curl's own clock, so that the container's start is not counted."""
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True)
    return seconds_in(done.stdout.decode())


def seconds_in(said: str) -> float:
    size, seconds = said.split()
    if int(size) != MIB << 20:
        raise RuntimeError(f"The download was cut at {int(size)} bytes.")
    return float(seconds)


def measure() -> list[tuple[str, float, float, float]]:
    """Per row: the work, our seconds, the reference's, and the most that ours/reference should be."""
    with tempfile.TemporaryDirectory() as scratch, origin() as port, tinyproxy(Path(scratch)) as tiny:
        policy = Path(scratch, "policy.toml")
        policy.write_text(f'version = 1\nsub.egress = [{{ host = "x.test", to = "127.0.0.1:{port}" }}]\n')
        env = {**os.environ, "COVEY_STATE_DIR": f"{scratch}/state"}
        covey = [str(Path(sys.executable).with_name("covey")), "exec", "--policy", str(policy), "--"]
        rows = []
        for how, flags in (("a CONNECT tunnel", ["--proxytunnel"]), ("plain HTTP", [])):
            ours = [*covey, *CURL, *flags, "http://x.test/"]
            reference = [*CURL, *flags, "--proxy", f"127.0.0.1:{tiny}", f"http://127.0.0.1:{port}/"]
            rounds = [(_seconds(ours, env), _seconds(reference, env)) for _ in range(ROUNDS)]
            our_time, their_time = map(statistics.median, zip(*rounds, strict=True))
            rows.append((f"{MIB} MiB through the proxy, by {how}", our_time, their_time, TARGET))
        return rows
