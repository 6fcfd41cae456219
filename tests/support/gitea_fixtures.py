"""A real Gitea from conda-forge, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests

from tests.support.covey_fixtures import wait_for
from tests.support.published import conda_programs

PASSWORD = "made-up-pass-1"
_NOBODY = 65534
_SETTINGS = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://localhost:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
"""


class Gitea:
    """`owner` administers it. Its name is localhost, so to a browser it is another site than 127.0.0.1."""

    def __init__(self, url):
        self.url, self.tokens = url, {}

    def __call__(self, user, method, path, **body):
        reply = requests.request(
            method, f"{self.url}/api/v1{path}", json=body or None, auth=(user, PASSWORD), timeout=60
        )
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def add_user(self, name):
        self(
            "owner",
            "POST",
            "/admin/users",
            username=name,
            password=PASSWORD,
            email=f"{name}@example.test",
            must_change_password=False,
        )
        scopes = ["write:repository", "write:issue", "read:user"]
        self.tokens[name] = self(name, "POST", f"/users/{name}/tokens", name="test", scopes=scopes)["sha1"]

    def add_repository(self, name, source=None, owner="owner"):
        """Its API's path. `writer` and `bot` may write to it, and `reader` may read it."""
        self(
            "owner",
            "POST",
            "/user/repos" if owner == "owner" else f"/orgs/{owner}/repos",
            name=name,
            private=True,
        )
        if source:
            login = self.url.replace("://", f"://owner:{PASSWORD}@")
            subprocess.run(
                ["git", "push", "-q", f"{login}/{owner}/{name}.git", "main"], cwd=source, check=True
            )
            # Gitea notes the first push in the background, and until then answers 404 for pull requests.
            wait_for(lambda: not self("owner", "GET", f"/repos/{owner}/{name}")["empty"])
        for user, right in (("writer", "write"), ("bot", "write"), ("reader", "read")):
            self("owner", "PUT", f"/repos/{owner}/{name}/collaborators/{user}", permission=right)
        return f"/repos/{owner}/{name}"


@contextmanager
def running_gitea():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        home, program = Path(folder), f"{folder}/gitea"
        # It refuses to run as root, and another user may not reach the cache.
        shutil.copy(conda_programs("gitea=1.25.5", alone=True) / "gitea", program)
        (home / "app.ini").write_text(_SETTINGS.format(port=port))
        options = {"cwd": home, "env": {"PATH": os.environ["PATH"], "HOME": folder, "GITEA_WORK_DIR": folder}}
        if os.geteuid() == 0:
            for path in (home, home / "app.ini"):
                os.chown(path, _NOBODY, _NOBODY)
            options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
        command = [program, "-c", home / "app.ini"]
        owner = f"admin user create --admin --username owner --password {PASSWORD} --email owner@example.test"
        for words in ("migrate", f"{owner} --must-change-password=false"):
            subprocess.run([*command, *words.split()], check=True, stdout=subprocess.DEVNULL, **options)
        gitea = Gitea(f"http://localhost:{port}")

        def is_up():
            assert server.poll() is None
            with suppress(requests.ConnectionError):
                return requests.get(f"{gitea.url}/api/healthz", timeout=30).ok

        with subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, **options) as server:
            try:
                wait_for(is_up)
                for name in ("writer", "bot", "reader"):
                    gitea.add_user(name)
                yield gitea
            finally:
                server.kill()


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as server:
        yield server
