"""The files that every sandbox gets, and how its entry script is called."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from runner.config.reserved import hosts_file
from runner.wall.confinement import FACTS_SCRIPT
from runner.wall.spec import FILES_DIR, HOME, MANAGED_DIR, RUN_DIR, Mount, SandboxSpec, sandbox_user

ENTRY = f"{RUN_DIR}/entry.sh"


def _system_files() -> dict[str, bytes]:
    uid, gid = sandbox_user()
    texts = {
        "/etc/passwd": f"root:x:0:0::/root:/bin/sh\nagent:x:{uid}:{gid}::{HOME}:/bin/bash\n"
        "daemon:x:1:1::/usr/sbin:/usr/sbin/nologin\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
        "/etc/group": f"root:x:0:\nagent:x:{gid}:\ndaemon:x:1:\nnogroup:x:65534:\n",
        "/etc/hosts": hosts_file(),
    }
    return {path: text.encode() for path, text in texts.items()}


def furnish(directory: Path, spec: SandboxSpec, more: Mapping[str, bytes] = {}) -> list[Mount]:
    """Write the sandbox's files, and give their mounts. The first is RUN_DIR, with `more` in it."""
    own = {
        "entry.sh": Path(__file__).with_name("entry.sh").read_bytes(),
        "facts.sh": FACTS_SCRIPT.read_bytes(),
    }
    mounts = [Mount(shared := directory / "shared", RUN_DIR)]
    managed, executables = Mount(directory / "managed", MANAGED_DIR), set(spec.executables)
    for number, (target, content) in enumerate({**_system_files(), **spec.files}.items()):
        inside = PurePosixPath(os.path.normpath(target))
        if inside.is_relative_to(FILES_DIR):
            path = write_readable(shared, inside.relative_to(RUN_DIR), content)
        elif inside.is_relative_to(MANAGED_DIR):
            path = write_readable(managed.source, inside.relative_to(MANAGED_DIR), content)
        else:
            path = write_readable(directory / "files", str(number), content)
            mounts.append(Mount(path, str(inside)))
        if target in executables:
            path.chmod(0o555)
    for name, content in {**own, **more}.items():
        write_readable(shared, name, content)
    return [*mounts, managed] if managed.source.exists() else mounts


def write_readable(folder: Path, name: str | PurePosixPath, content: bytes) -> Path:
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    # Spelt out, because the runner's umask may shut the sandbox's user out.
    path.chmod(0o555 if content.startswith(b"#!") else 0o444)
    for parent in path.parents:
        if parent.is_relative_to(folder):
            parent.chmod(0o755)
    return path


def entry_arguments(spec: SandboxSpec) -> list[str]:
    # `env` would take such a command for one more variable. `nice` only passes it on.
    argv = ("/usr/bin/nice", "-n0", "--", *spec.argv) if "=" in spec.argv[0] else spec.argv
    ports = " ".join(str(gate.port) for gate in spec.gates)
    return [ports, spec.work_dir, *(f"{name}={value}" for name, value in spec.env.items()), *argv]
