"""Debian 13 in an emulated machine with no network. It has control groups v2, systemd and SELinux."""

import base64
import json
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.base.locks import flocked
from runner.install.recipe import image_tag
from tests.hosts import images
from tests.hosts.isolation import UNSHARE, call, scratch
from tests.hosts.trees import cached, debian_tree

_SUITE, _PYTHON = "trixie", "3.13"
_PACKAGES = """
linux-image-cloud-amd64 systemd systemd-sysv udev kmod dbus dbus-user-session libpam-systemd login procps
docker.io docker-cli podman crun runc catatonit passt slirp4netns rootlesskit fuse-overlayfs netavark uidmap
iproute2 nftables iptables apparmor selinux-policy-default policycoreutils qemu-guest-agent python3-venv git
"""
_CHANGE_DISK = Path(__file__).with_name("guest_disk.sh")
PATIENCE = 1800
"""Seconds for a boot or a command."""


def _system():
    return debian_tree("debian-13", _SUITE, _PACKAGES.split(), "apt")


def _make_disk(folder):
    folder.chmod(0o755)
    (folder / "root").mkdir()
    call("mke2fs", "-t", "ext4", "-O", "^has_journal", "-d", _system(), folder / "disk", "16G")
    call("docker", "save", "--output", archive := folder / "images.tar", image_tag())
    archive.chmod(0o644)
    call(*UNSHARE, _CHANGE_DISK, folder, "furnish", image_tag())
    archive.unlink()


@contextmanager
def disk():
    """With the image in each engine's store, and this clone installed in /opt/covey."""
    folder = cached("guest", (str(_system()), image_tag(), _CHANGE_DISK.read_text()), _make_disk)
    with flocked(folder / "lock"):
        images.fetch_wheels(folder / "wheels", _PYTHON)
        call(*UNSHARE, _CHANGE_DISK, folder, "install")
        yield folder / "disk"


def _emulator():
    tree = debian_tree("qemu", _SUITE, ("qemu-system-x86", "seabios"))
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    loader = (libraries / "ld-linux-x86-64.so.2", "--library-path", libraries)
    firmware = ("-L", tree / "usr/share/qemu", "-L", tree / "usr/share/seabios")
    return "env", f"QEMU_MODULE_DIR={libraries}/qemu", *loader, tree / "usr/bin/qemu-system-x86_64", *firmware


@contextmanager
def booted(disk, security):
    """`security` is the kernel's module, apparmor or selinux. What the guest writes is thrown away."""
    call(*UNSHARE, _CHANGE_DISK, disk.parent, f"for_{security}")
    with scratch() as home:
        options = f"""
            -accel tcg -cpu max -smp 1 -m 5G -nodefaults -nic none -display none -no-reboot
            -drive file={disk},format=raw,if=virtio,cache=unsafe,snapshot=on -serial file:{home}/console
            -chardev socket,id=agent,path={home}/agent,server=on,wait=off
            -device virtio-serial -device virtserialport,chardev=agent,name=org.qemu.guest_agent.0
            -kernel {_system()}/vmlinuz -initrd {_system()}/initrd.img -append
        """.split()
        kernel = f"root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off security={security}"
        with subprocess.Popen([*_emulator(), *options, kernel], stdin=subprocess.DEVNULL) as machine:
            try:
                guest, deadline = Guest(home), time.monotonic() + PATIENCE
                while not guest.answers():
                    assert machine.poll() is None and time.monotonic() < deadline, guest.console()
                    time.sleep(1)
                guest.run("systemctl is-system-running --wait")
                yield guest
            finally:
                machine.kill()


class Guest:
    """Speaks to qemu's guest agent."""

    def __init__(self, home):
        self.home = home

    def console(self):
        return (self.home / "console").read_text(errors="replace")[-4000:]

    def answers(self):
        with suppress(OSError):
            return self._ask("guest-ping", seconds=5) == {}

    def run(self, script, user="root"):
        """In a login session of that user. The script ends at the first command that fails."""
        shell = ["-l", user, "-c", 'exec bash -ec "$(cat)" </dev/null']
        given = {"input-data": base64.b64encode(script.encode()).decode(), "capture-output": True}
        started = self._ask("guest-exec", path="/usr/sbin/runuser", arg=shell, **given)
        deadline = time.monotonic() + PATIENCE
        while not (ending := self._ask("guest-exec-status", **started))["exited"]:
            assert time.monotonic() < deadline, f"This did not end: {script}"
            time.sleep(1)
        out, err = (base64.b64decode(ending.get(f"{one}-data", "")).decode() for one in ("out", "err"))
        return subprocess.CompletedProcess(script, ending.get("exitcode", -1), out, err)

    def __call__(self, script, user="root"):
        done = self.run(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def _ask(self, command, seconds=PATIENCE, **arguments):
        question = {"execute": command, "arguments": arguments, "id": secrets.token_hex(4)}
        with socket.socket(socket.AF_UNIX) as agent:
            agent.settimeout(seconds)
            agent.connect(str(self.home / "agent"))
            agent.sendall(json.dumps(question).encode() + b"\n")
            # Answers to questions that were given up may come first.
            for line in agent.makefile():
                if question["id"] in line:
                    answer = json.loads(line)
                    assert "error" not in answer, line
                    return answer["return"]
        raise ConnectionError("The guest has ended.")
