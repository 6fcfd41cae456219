"""Namespaces for a test host: no route out, and each process, mount and interface ends with the test."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

CLONE = Path(__file__).parents[2]
CGROUPS = Path("/sys/fs/cgroup")
UNSHARE = ("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child")

# A kubelet or an engine would write these. It gets copies, so that the kernel's own stay as they are.
_KERNEL_SETTINGS = ("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops")
_KERNEL_SETTINGS += ("kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes")


def call(*words, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{words}: {done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def succeeds(*words):
    return subprocess.run([*map(str, words)], capture_output=True).returncode == 0


def spawn(log, *words):
    with log.open("a") as output:
        return subprocess.Popen(
            [*map(str, words)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            start_new_session=True,
        )


def hierarchies():
    is_v2 = (CGROUPS / "cgroup.controllers").exists()
    return [CGROUPS] if is_v2 else [one for one in CGROUPS.iterdir() if not one.is_symlink()]


@contextmanager
def scratch():
    """A folder with a short path, for sockets. Control groups that have its name go with it."""
    home = Path(tempfile.mkdtemp(prefix="covey-", dir="/tmp"))
    home.chmod(0o755)
    try:
        yield home
    finally:
        shutil.rmtree(home)
        for group in (root / home.name for root in hierarchies()):
            for _ in range(100):
                for folder, _, _ in os.walk(group, topdown=False):
                    with suppress(OSError):
                        os.rmdir(folder)
                if not group.exists():
                    break
                time.sleep(0.1)
            assert not group.exists(), f"{group} is left."


def furnish(home, *, as_root):
    """From inside the namespaces. A rootless engine cannot mount a /proc of which parts are covered."""
    call("ip", "link", "set", "lo", "up")
    for setting in _KERNEL_SETTINGS if as_root else ():
        if (real := Path("/proc/sys", setting)).exists():
            (copy := home / real.name).write_text(real.read_text())
            call("mount", "--bind", copy, real)
    for folder in ("/run", "/var/lib", "/var/log"):
        cover(Path(folder))
    (data := home / "data").mkdir()
    if call("stat", "-f", "-c", "%T", home).startswith(("overlay", "fuse")):
        call("mount", "-t", "tmpfs", "-o", "mode=755", "none", data)  # An overlay cannot lie on an overlay.
    return data


def cover(folder):
    """Put an empty folder that anyone may enter over it. This clone and its Python stay in sight."""
    needed = (path.resolve() for path in (CLONE, Path(sys.prefix), Path(sys.base_prefix)))
    kept = {path: os.open(path, os.O_PATH) for path in needed if path.is_relative_to(folder)}
    call("mount", "-t", "tmpfs", "-o", "mode=755", "none", folder)
    for path, descriptor in kept.items():
        path.mkdir(parents=True, exist_ok=True)
        call("mount", "--no-canonicalize", "--bind", f"/proc/{os.getpid()}/fd/{descriptor}", path)
        os.close(descriptor)
