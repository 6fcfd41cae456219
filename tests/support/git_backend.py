"""Runs in the git server's container: basic authentication in front of git http-backend."""

import base64
import json
import os
import ssl
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).parent


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.read_body()
        path, _, query = self.path.partition("?")
        credentials = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        password = credentials.partition(":")[2]
        with (ROOT / "requests.jsonl").open("a") as log:
            log.write(json.dumps({"path": path, "password": password}) + "\n")
        repository = path.partition(".git/")[0].lstrip("/")
        failures, redirect = (ROOT / f"{repository}.git.{kind}" for kind in ("failures", "redirect"))
        if password != sys.argv[1]:
            self.reply(401, {"WWW-Authenticate": 'Basic realm="git"'})
        elif failures.exists() and (left := int(failures.read_text())):
            failures.write_text(str(left - 1))
            self.reply(503, {})
        elif redirect.exists():
            self.reply(302, {"Location": redirect.read_text() + self.path})
        else:
            self.run_backend(path, query, body)

    do_GET = do_POST

    def run_backend(self, path, query, body):
        env = {
            "PATH": os.defpath,
            "GIT_PROJECT_ROOT": str(ROOT),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run(["git", "http-backend"], env=env, input=body, stdout=subprocess.PIPE).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.pop("Status", "200").split()[0]), headers, content)

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def reply(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if (ROOT / "server.pem").exists():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(ROOT / "server.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    (ROOT / "port.new").write_text(str(server.server_port))
    (ROOT / "port.new").rename(ROOT / "port")
    server.serve_forever()
