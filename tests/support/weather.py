"""A provider that answers from the scripted model, has the troubles that it is told to, and keeps a bill."""

import json
import socket
import struct
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from runner.demo import wire
from runner.demo.script import Request
from runner.providers.metering import read_usage
from runner.providers.prices import load_prices, tariff_of
from tests.support.gateway import event

TROUBLES = ("529", "429", "reset", "cut")
_OVERLOADED = event("error", error={"type": "overloaded_error", "message": "Overloaded"})
_THINKING = {"type": "thinking", "thinking": ""}
_HIDDEN_TOKENS = 200


class Provider:
    def __init__(self, model, trouble=lambda request, attempt: None):
        """`trouble` gives one of TROUBLES, another status, "cut while thinking", "error event" or None.

        It can also give a whole answer, as a status, its JSON and its headers.
        """
        self.model, self.trouble = model, trouble
        self.retry_after = 1
        self.billed, self.met = [], Counter()
        self._attempts, self._port = Counter(), 0

    def __enter__(self):
        self.come_back()
        self.url = f"http://127.0.0.1:{self._port}"
        return self

    def __exit__(self, *_):
        self.go_down()

    @property
    def bill(self):
        return sum(self.billed)

    def go_down(self):
        self._server.shutdown()
        self._server.server_close()

    def come_back(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._server.provider, self._port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def next_trouble(self, request):
        self._attempts[key := (request.prompt, request.turn)] += 1
        trouble = self.trouble(request, self._attempts[key] - 1)
        self.met[str(trouble[0]) if isinstance(trouble, tuple) else trouble] += 1
        return trouble

    def charge(self, message, **usage):
        tariff = tariff_of(load_prices(None, {}), message["model"])
        self.billed.append(tariff.cost(read_usage({**message["usage"], **usage})))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = Request(json.loads(self.rfile.read(int(self.headers["content-length"]))), {}, self.path)
        with suppress(ConnectionError):
            if "count_tokens" in self.path:
                self.send(200, {"input_tokens": wire.input_tokens(request)})
            else:
                self.answer(request, self.server.provider)

    def answer(self, request, provider):
        trouble = provider.next_trouble(request)
        if isinstance(trouble, tuple):
            return self.send(*trouble)
        if trouble == "reset":
            return self.reset()
        if trouble and trouble.isdigit():
            error = {"type": "error", "error": {"type": "api_error", "message": "Not now"}}
            return self.send(
                int(trouble), error, {"retry-after": provider.retry_after} if trouble == "429" else {}
            )
        reply = provider.model.reply(request)
        if reply.status != 200:
            return self.send(reply.status, wire.error(reply))
        message = wire.message(request, reply)
        if not request.body.get("stream"):
            provider.charge(message)
            return self.send(200, message)
        events = list(wire.events(message))
        if trouble == "cut while thinking":
            provider.charge(message, output_tokens=_HIDDEN_TOKENS)
            events = [events[0], event("content_block_start", index=0, content_block=_THINKING)]
        else:
            provider.charge(message)
            events = events[:3] if trouble else events
            events += [_OVERLOADED] * (trouble == "error event")
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"".join(events))
        return None

    def send(self, status, value, headers=None):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        for name, text in (headers or {}).items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
