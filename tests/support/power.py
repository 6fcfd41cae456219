"""An ext4 disk in a file, whose power can be cut. What is only in the kernel's memory then is lost."""

import fcntl
import os
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

_SHUTDOWN, _WITHOUT_FLUSHING = 0x8004587D, struct.pack("I", 2)


def _run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


class Disk:
    def __init__(self, image, path):
        self.image, self.path = image, path

    def mount(self):
        _run("mount", "-o", "loop", self.image, self.path)

    def unmount(self):
        """The loop device goes by itself with the last open file."""
        if os.path.ismount(self.path):
            _run("umount", "--lazy", self.path)

    def cut(self, *processes):
        """Stop the disk at once, kill the processes, and mount a copy of its image in the same place."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(descriptor, _SHUTDOWN, _WITHOUT_FLUSHING)
        finally:
            os.close(descriptor)
        for process in processes:
            process.kill()
            process.wait()
        _run("cp", "--sparse=always", self.image, copy := self.image.with_suffix(".copy"))
        self.unmount()
        copy.replace(self.image)
        self.mount()


@contextmanager
def mounted_disk(folder: Path, size="4G"):
    """Mounted at `folder/disk`. It skips the test of a user who may not mount."""
    disk = Disk(folder / "disk.img", folder / "disk")
    disk.path.mkdir()
    try:
        _run(
            "mkfs.ext4",
            "-q",
            "-J",
            "size=16",
            "-E",
            "lazy_itable_init=1,lazy_journal_init=1",
            disk.image,
            size,
        )
        disk.mount()
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("It needs mkfs.ext4, and a user who may mount a loop image.")
    try:
        yield disk
    finally:
        disk.unmount()
        disk.image.unlink()
