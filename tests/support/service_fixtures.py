"""The real `covey serve`, and a receiver for its webhook."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests


class Service:
    def __init__(self, covey, port=0):
        self.process = covey.start("serve", "--port", port)
        self.log = []
        while not (line := self.process.stderr.readline()).startswith("Listening on http://127.0.0.1:"):
            self.log.append(line)
            assert line, self.log
        # Unread, a full pipe would stop it.
        threading.Thread(target=self.log.extend, args=(self.process.stderr,), daemon=True).start()
        self.url = line.split()[-1]
        self.token = (covey.state.service / "token").read_text().strip()

    def __call__(self, method, path, token=None, **body):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return requests.request(method, self.url + path, json=body or None, headers=headers, timeout=30)

    def status(self, task):
        return self("GET", f"/api/tasks/{task}").json()["status"]

    def ended(self, count):
        tasks = self("GET", "/api/tasks").json()["tasks"][::-1]
        ended = [task for task in tasks if task["status"] not in {"queued", "running"}]
        return ended if len(ended) >= count else None

    def kill(self):
        self.process.kill()
        self.process.wait()


class Delivery(dict):
    """A webhook's JSON, with the `raw` body and the `headers` that it came with."""


@pytest.fixture
def receiver():
    """A webhook's URL, and what it was told. It fails the first delivery."""
    told = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            raw = self.rfile.read(int(self.headers["Content-Length"]))
            delivery = Delivery(json.loads(raw))
            delivery.raw, delivery.headers = raw, dict(self.headers)
            told.append(delivery)
            self.send_response(500 if len(told) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", told
        server.shutdown()
