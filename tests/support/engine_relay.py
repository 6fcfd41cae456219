"""A socket in front of the engine, so that one runner can lose it while everyone else keeps it."""

import select
import socket
import socketserver
import tempfile
import threading
from contextlib import contextmanager, suppress

from runner.backends.docker.daemon import engine_address, socket_path


class EngineRelay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, path):
        super().__init__(path, socketserver.BaseRequestHandler)
        self.address = f"unix://{path}"
        self.before_request = lambda data: None
        """Sees what the runner sends, and may hold it back."""
        self._engine = str(socket_path(engine_address()))
        self._down = False
        self._clients = []

    def drop(self, *, for_good=False):
        self._down = for_good
        for client in list(self._clients):
            _shut(client, socket.SHUT_RDWR)

    def finish_request(self, client, _):
        self._clients.append(client)
        if self._down:
            return
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self._engine)
            threading.Thread(target=_pour, args=(engine, client), daemon=True).start()
            _pour(client, engine, self.before_request)
            # After a half close the answer is still to come.
            _await_hang_up(client)
            _shut(engine, socket.SHUT_RDWR)


def _pour(source, target, inspect=lambda data: None):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            inspect(data)
            target.sendall(data)
    _shut(target, socket.SHUT_WR)


def _await_hang_up(end):
    poll = select.poll()
    poll.register(end, select.POLLHUP)
    poll.poll()


def _shut(end, how):
    with suppress(OSError):
        end.shutdown(how)


@contextmanager
def engine_relay():
    # Not in pytest's directory, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as directory, EngineRelay(f"{directory}/engine") as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        yield relay
        relay.drop(for_good=True)
        relay.shutdown()
