"""Local stand-ins for GitLab and GitHub, written from their API documentation."""

import hashlib
import json
import math
import os
import re
import subprocess
import threading
import time
from base64 import b64decode
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "forge-token-5f1c0de9a7b34e21"
ACCOUNT = "covey-bot"
CHANGES = {  # With GitLab's system note for each.
    "edited": "changed the description",
    "renamed": "<p>changed title from <code>a</code> to <code>b</code></p>",
    "ticked": "marked the checklist item **a** as completed",
    "closed": "",
    "reopened": "",
}
_serial = count(1000)
_START = datetime.now(UTC)


@dataclass
class Note:
    author: str
    body: str
    kind: str = "comment"  # comment, diff, review, system, a change of the item, or label with its name
    id: int = field(default_factory=lambda: next(_serial))
    withheld: bool = False  # Internal on GitLab, and minimized on GitHub.
    edited: str | None = None
    since: datetime = field(default_factory=lambda: _START)

    @property
    def time(self):
        return f"{self.since + timedelta(seconds=self.id):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Item:
    """An issue, or with `source` a merge or pull request."""

    number: int
    title: str
    body: str | None = None
    author: str = "maintainer"
    labels: tuple = ()
    state: str = "open"
    notes: list = field(default_factory=list)
    source: str | None = None
    target: str = "main"
    draft: bool = False
    fork: bool = False
    updated: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")
    jobs: dict = field(default_factory=dict)  # name: success, failed or running
    confidential: bool = False
    commit: str = ""

    @property
    def sha(self):
        return f"{self.commit}{self.number:0{40 - len(self.commit)}x}"

    def label(self, name, by):
        self.labels = (*self.labels, name)
        self.notes.append(Note(by, name, "label"))

    def change(self, kind, **fields):
        """Its author has `edited`, `renamed`, `closed` or `reopened` it, or `ticked` a box in an edit."""
        vars(self).update(fields)
        self.notes.append(Note(self.author, CHANGES[kind], kind))


@dataclass
class Status:
    """A commit status. `state` is the forge's own word."""

    commit: str
    name: str
    state: str
    description: str = ""
    ref: str | None = None
    pipeline: int | None = None


@dataclass
class Edit:
    """What one call changed of a request: its `title`, `body` or `draft`."""

    number: int
    changes: dict


@dataclass
class Call:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict | None
    is_counted: bool = True  # Against the rate limit.


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


HANG_UP = Reply(0)


@dataclass
class Fault:
    method: str
    pattern: str
    reply: Reply
    times: int
    after_work: bool


class ForgeServer:
    """The state and the HTTP side. A subclass has the routes of one forge."""

    def __init__(self, path="team/shop", prefix=""):
        self.path, self.prefix = path, prefix
        self.origin = ""
        self.link_origin = None
        self.items, self.calls, self.faults, self.commands = [], [], [], []
        self.statuses, self.edits = [], []  # Oldest first.
        self.can_push = True
        self.labels = []
        self.visibility = "private"
        self.writers = ["maintainer", ACCOUNT]
        self.token = TOKEN
        self.repo = None  # A bare repository to serve at `clone_url`.
        self.delay = 0  # Seconds that each call takes.
        self.down, self.turned_away = set(), Counter()  # "git" and "api" answer 503 while they are down.
        self.limit, self.reset, self.used = 5000, math.ceil(time.time()) + 3600, Counter()
        self._lock = threading.Lock()

    def add(self, title, **fields):
        self.items.append(Item(self.next_number(fields.get("source")), title, **fields))
        return self.items[-1]

    def edit(self, item, **changes):
        self.edits.append(Edit(item.number, changes))
        vars(item).update(changes)

    def head_of(self, item):
        """The tip of a request's branch where the repository has it, and otherwise a made-up commit."""
        if self.repo and not item.commit:
            if (loose := self.repo / f"refs/heads/{item.source}").is_file():  # A list asks for hundreds.
                return loose.read_text().strip()
            command = ["git", "-C", self.repo, "rev-parse", "--verify", "-q", f"refs/heads/{item.source}"]
            return subprocess.run(command, capture_output=True, text=True).stdout.strip() or item.sha
        return item.sha

    def statuses_of(self, commit):
        """The latest under each name."""
        return {status.name: status for status in self.statuses if status.commit == commit}

    @property
    def clone_url(self):
        return f"{self.origin}{self.prefix}/{self.path}.git"

    @property
    def requests(self):
        return [item for item in self.items if item.source]

    @property
    def posts(self):
        return [call for call in self.calls if call.method == "POST" and "graphql" not in call.path]

    def fail(self, method, pattern, reply, *, times=1, after_work=False):
        """Answer the next matching calls with `reply`; with `after_work`, having done what they asked."""
        self.faults.append(Fault(method, pattern, reply, times, after_work))

    def answer(self, call):
        time.sleep(self.delay)
        with self._lock:
            self.calls.append(call)
            for fault in self.faults:
                if fault.times and fault.method == call.method and re.search(fault.pattern, call.path):
                    fault.times -= 1
                    if fault.after_work:
                        self._route(call)
                    return fault.reply
            return self._metered(call)

    def use_up(self, seconds, left=0):
        """Only `left` calls are allowed until the reset."""
        self.used["core"], self.reset = self.limit - left, math.ceil(time.time() + seconds)

    def _metered(self, call):
        """With ETags and the rate limit. Only GitHub does not count a 304, and counts GraphQL apart."""
        if time.time() >= self.reset:
            self.used, self.reset = Counter(), math.ceil(time.time()) + 3600
        is_github, headers = self.name == "github", {}
        resource = "graphql" if call.path.endswith("/graphql") else "core"
        if self.used[resource] < self.limit:
            reply = self._route(call)
            if call.method == "GET" and reply.status == 200:
                content = repr((call.headers.get("authorization"), reply.body)).encode()
                headers["ETag"] = f'W/"{hashlib.sha256(content).hexdigest()}"'
                if call.headers.get("if-none-match") == headers["ETag"]:
                    reply, call.is_counted = Reply(304, b""), not is_github
            self.used[resource] += call.is_counted
        elif resource == "graphql":
            reply = Reply(200, {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]})
        elif is_github:
            reply = Reply(403, {"message": "API rate limit exceeded for user ID 7."})
        else:
            reply = Reply(429, b"Retry later", {"Retry-After": math.ceil(self.reset - time.time())})
        used = self.used[resource]
        figures = {"Limit": self.limit, "Remaining": self.limit - used, "Reset": self.reset}
        figures |= {"Used": used, "Resource": resource} if is_github else {"Observed": used}
        headers |= {f"{'X-' * is_github}RateLimit-{name}": value for name, value in figures.items()}
        return reply if reply is HANG_UP else Reply(reply.status, reply.body, headers | reply.headers)

    def beside_the_api(self, call):
        return None

    def _route(self, call):
        if reply := self.beside_the_api(call):
            return reply
        if call.headers.get("authorization") != f"Bearer {self.token}":
            return Reply(401, {"message": self.unauthorized})
        for method, pattern, handler in self.routes():
            match = re.fullmatch(self.prefix + self.api_path + pattern, call.path)
            if match and method == call.method:
                try:
                    return handler(call, *match.groups())
                except StopIteration:
                    break
        return Reply(404, {"message": "Not Found"})

    def label_routes(self, repository):
        def add(call):
            self.labels.append(call.body)
            return Reply(201, call.body)

        route = f"{repository}/labels"
        return [("GET", route, lambda call: self.page(call, self.labels)), ("POST", route, add)]

    def page(self, call, rows, key=None):
        if since := call.query.get("since") or call.query.get("updated_after"):
            rows = [row for row in rows if row.get("updated_at", since)[:19] >= since[:19]]
        size, number = min(100, int(call.query.get("per_page", 20))), int(call.query.get("page", 1))
        headers = {}
        if number * size < len(rows):
            query = urlencode(call.query | {"page": number + 1})
            headers["Link"] = f'<{self.link_origin or self.origin}{call.path}?{query}>; rel="next"'
        chunk = rows[(number - 1) * size : number * size]
        return Reply(200, {key: chunk, "total_count": len(rows)} if key else chunk, headers)

    @contextmanager
    def serving(self, tls=None, port=0):
        server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        server.forge = self
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield self
        finally:
            server.shutdown()
            server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle_call(self):
        url = urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if (part := "git" if ".git/" in url.path else "api") in self.server.forge.down:
            self.server.forge.turned_away[part] += 1
            return self.send(Reply(503, b"Service Unavailable"))
        if part == "git":
            return self.serve_git(url, headers, raw)
        call = Call(self.command, url.path, dict(parse_qsl(url.query)), headers, json.loads(raw or "null"))
        reply = self.server.forge.answer(call)
        return None if reply is HANG_UP else self.send(reply)

    def serve_git(self, url, headers, body):
        login = b64decode(headers.get("authorization", "").removeprefix("Basic ")).decode()
        if login.partition(":")[2] != self.server.forge.token:
            return self.send(Reply(401, b"", {"WWW-Authenticate": 'Basic realm="git"'}))
        env = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items()}
        env |= {"PATH": os.environ["PATH"], "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": ACCOUNT}
        env |= {"GIT_PROJECT_ROOT": str(self.server.forge.repo), "PATH_INFO": url.path.partition(".git")[2]}
        env |= {"REQUEST_METHOD": self.command, "QUERY_STRING": url.query}
        env |= {"CONTENT_TYPE": headers.get("content-type", "")}
        output = subprocess.check_output(["git", "http-backend"], env=env, input=body)
        head, _, content = output.partition(b"\r\n\r\n")
        return self.send(
            Reply(200, content, dict(line.split(": ", 1) for line in head.decode().splitlines()))
        )

    def send(self, reply):
        is_raw = isinstance(reply.body, bytes)
        data = reply.body if is_raw else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        kind = "text/html" if is_raw else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(ConnectionError):  # The caller was killed.
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = handle_call

    def log_message(self, *args):
        pass
