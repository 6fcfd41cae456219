"""Real git servers on loopback: git http-backend and sshd, each in a container."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.git import make_repo

TOKEN = "test-token-5f1c0e77"
_PROGRAM = Path(__file__).with_name("git_backend.py")


@dataclass(frozen=True)
class GitServer:
    root: Path
    origin: str
    ca_file: Path | None = None
    token: str = TOKEN

    def add(self, name, files) -> tuple[str, Path]:
        """A new bare repository's URL, and its path on the host."""
        return f"{self.origin}/{name}.git", make_repo(self.root / f"{name}.git", files, bare=True)

    def fail_next(self, name, times):
        """Answer this many requests for the repository with 503."""
        (self.root / f"{name}.git.failures").write_text(str(times))

    def redirect(self, name, origin):
        (self.root / f"{name}.git.redirect").write_text(origin)

    def requests(self) -> list[dict]:
        """Each with its `path` and the `password` that came with it."""
        log = self.root / "requests.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


@contextmanager
def git_server(image, root: Path, tls=False, names=()):
    """Serves the bare repositories in `root` to callers that have TOKEN."""
    from testcontainers.core.container import DockerContainer

    shutil.copy(_PROGRAM, root / "server.py")
    if tls:
        import trustme

        authority = trustme.CA()
        authority.cert_pem.write_to_path(root / "ca.pem")
        authority.issue_cert("127.0.0.1", *names).private_key_and_cert_chain_pem.write_to_path(
            root / "server.pem"
        )
    owner = root.stat()
    container = (
        DockerContainer(image)
        .with_kwargs(network_mode="host", user=f"{owner.st_uid}:{owner.st_gid}", entrypoint=["python3"])
        .with_volume_mapping(str(root), "/srv/git", "rw")
        .with_command(["/srv/git/server.py", TOKEN])
    )
    with container:
        _wait_for((root / "port").exists, container.get_logs)
        origin = f"{'https' if tls else 'http'}://127.0.0.1:{(root / 'port').read_text()}"
        yield GitServer(root, origin, root / "ca.pem" if tls else None)


@dataclass(frozen=True)
class SshServer:
    origin: str
    key: Path
    known_hosts: Path


@contextmanager
def ssh_server(backend, root: Path, served: Path):
    """Lets one key in, to the repositories below `served`."""
    from testcontainers.core.container import DockerContainer

    for name in ("host key", "user key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / name], check=True)
    (root / "sshd_config").write_text(
        f'HostKey "{root}/host key"\nAuthorizedKeysFile "{root}/user key.pub"\n'
        "StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nAcceptEnv GIT_PROTOCOL\n"
    )
    owner = f"{root.stat().st_uid}:{root.stat().st_gid}"
    (root / "passwd").write_text(f"git:*:{owner}::/:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (root / "known hosts").write_text(f"[127.0.0.1]:{port} {(root / 'host key.pub').read_text()}")
    log = root / "sshd.log"
    options = ["-D", "-E", log, "-f", root / "sshd_config", "-o", f"ListenAddress=127.0.0.1:{port}"]
    container = (
        DockerContainer(backend.with_packages(backend.image(None), ["openssh-server"], print).name)
        .with_kwargs(network_mode="host", user=owner, entrypoint=["/usr/sbin/sshd"])
        .with_volume_mapping(str(root), str(root), "rw")
        .with_volume_mapping(str(served), str(served), "rw")
        .with_volume_mapping(str(root / "passwd"), "/etc/passwd")
        .with_tmpfs_mount("/run/sshd", "mode=755")
        .with_command([*map(str, options), "-o", "PidFile=none"])
    )
    with container:
        _wait_for(lambda: log.exists() and "listening" in log.read_text(), container.get_logs)
        yield SshServer(f"ssh://git@127.0.0.1:{port}", root / "user key", root / "known hosts")


def _wait_for(condition, log):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"The server did not start: {log()}"
        time.sleep(0.05)
