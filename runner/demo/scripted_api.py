"""A Messages API on loopback that answers from a script, so that the real Claude Code runs with no key."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import SecretStr

from runner.config.provider import ProviderSettings
from runner.demo import wire
from runner.demo.script import Reply, Request, Step, action, bash, call, fail, hold, say

__all__ = ["Reply", "Request", "ScriptedModel", "Step", "action", "bash", "call", "fail", "hold", "say"]

_MESSAGES = "/v1/messages"
_COUNT_TOKENS = "/v1/messages/count_tokens"


class ScriptedModel:
    """Keeps no state per conversation: a request's own history says which step is next."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        """The requests for a message, in the order they came."""
        self.token_counts: list[Request] = []
        self.closed = threading.Event()
        self._scripts: dict[str, tuple[Step, ...]] = {}

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, name="scripted-model", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        # Wakes the accepting thread, which otherwise notices only at its next poll.
        self._server.socket.shutdown(socket.SHUT_RDWR)
        self._server.shutdown()
        self._server.server_close()

    def settings(self) -> dict[str, Any]:
        """The settings that lead to this model, and keep the host's own credentials out."""
        unused = dict.fromkeys(("auth_token", "oauth_token", "proxy"))
        key = SecretStr("scripted-model-needs-no-key")
        return {"base_url": self.url, "api_key": key, "provider": ProviderSettings(), **unused}

    def on(self, marker: str, *steps: Step) -> None:
        """Script the conversations whose first prompt holds `marker`: a step a turn, the last repeating."""
        if not steps:
            raise ValueError(f"The script for {marker!r} needs at least one step.")
        self._scripts = {**self._scripts, marker: steps}

    def seen(self, marker: str) -> list[Request]:
        return [request for request in self.requests if marker in request.prompt]

    def reply(self, request: Request) -> Reply:
        prompt = request.prompt
        self.requests.append(request)
        matches = [marker for marker in self._scripts if marker in prompt]
        if not matches:
            return fail(400, f"The scripted model has no script for the prompt {prompt[:200]!r}.")
        steps = self._scripts[max(matches, key=len)]
        step = steps[min(request.turn, len(steps) - 1)]
        try:
            reply = step if isinstance(step, Reply) else step(request)
        except Exception as error:
            return fail(400, f"Step {request.turn} raised {error!r} after {request.last_result[:500]!r}.")
        self.closed.wait(reply.delay)
        return reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: the requests are kept instead."""

    def do_POST(self) -> None:
        try:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self._answer(Request(json.loads(self._read_body()), headers, self.path))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self._refuse(fail(400, f"That is no Messages request: {error!r}."))

    def _read_body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _answer(self, request: Request) -> None:
        path = urlsplit(request.path).path
        if path.endswith(_COUNT_TOKENS):
            self.server.model.token_counts.append(request)
            self._send_json(200, {"input_tokens": wire.input_tokens(request)})
        elif not path.endswith(_MESSAGES):
            self._refuse(fail(404, f"The scripted model does not serve {path}."))
        elif (reply := self.server.model.reply(request)).status != 200:
            self._refuse(reply)
        elif request.body.get("stream"):
            self._send(200, "text/event-stream", b"".join(wire.events(wire.message(request, reply))))
        else:
            self._send_json(200, wire.message(request, reply))

    def _refuse(self, reply: Reply) -> None:
        self._send_json(reply.status, wire.error(reply))

    def _send_json(self, status: int, value: Any) -> None:
        self._send(status, "application/json", json.dumps(value).encode())

    def _send(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        if status != 200:
            # Asking again would give the same step again.
            self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(body)
