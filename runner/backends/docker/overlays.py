"""Mounts with layers below them. The engine mounts each as a volume, so a sandbox needs no capability."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.backends.docker.daemon import Daemon
from runner.backends.docker.host import Volumes, as_the_engine_sees
from runner.base.errors import CoveyError
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.base.stop import GivenUp
from runner.base.stored import digest
from runner.wall.spec import Mount

_SEPARATORS = re.compile(r'[,:\\"]')


class Overlays:
    """Every method blocks."""

    def __init__(self, state: StateDir, daemon: Daemon, volumes: Volumes | None) -> None:
        # The kernel wants its own folder on the same disk as the one that takes the writes.
        self._root = state.shared / "overlays"
        self._daemon, self._volumes = daemon, volumes

    def work(self, image: str) -> bool:
        """Tried once for each engine and disk. A rootless engine, and Podman, would need other options."""
        engine = self._daemon.describe()
        if engine.podman or engine.is_rootless or _SEPARATORS.search(self._seen(self._root)):
            return False
        if "selinux" in engine.security:  # Docker labels each file of a volume, which would copy every layer.
            return False
        self._root.mkdir(0o700, exist_ok=True)
        tried = self._root / digest(
            engine.address, engine.version, engine.kernel, str(self._root.stat().st_dev)
        )
        if not tried.exists():
            with suppress(CoveyError), tempfile.TemporaryDirectory(dir=self._root, prefix="probe-") as folder:
                Path(folder, "0").mkdir()
                if self._mount_once(Path(folder, "0"), image):
                    tried.touch()
        return tried.exists()

    def volumes(self, sandbox: str, mounts: Sequence[Mount], image: str) -> list[dict[str, Any]]:
        """For the `Mounts` of the sandbox of this name."""
        found = []
        for number, mount in enumerate(mounts):
            (own := self._root / sandbox / str(number)).mkdir(parents=True, exist_ok=True)
            (own.parent / "image").write_text(image)
            found.append(self._volume(mount, own))
        return found

    def clear(self, sandbox: str) -> None:
        """Once its container is gone."""
        folder = self._root / sandbox
        with suppress(OSError, CoveyError, GivenUp):
            for own in folder.glob("[0-9]*"):
                # After a deletion the kernel leaves a file of root's there. A new mount removes it.
                if not _cleared(own):
                    self._mount_once(own, (folder / "image").read_text())
            remove_tree(folder)

    def _mount_once(self, own: Path, image: str) -> bool:
        """Whether that worked. To look at a file, the engine mounts the volumes and starts nothing."""
        upper, lower = own.with_name("upper"), own.with_name("lower")
        upper.mkdir(exist_ok=True)
        lower.mkdir(exist_ok=True)
        (lower / "file").touch()
        mounts = [self._volume(Mount(upper, "/probe", True, (lower,)), own)]
        config = {"Image": image, "Cmd": ["true"], "NetworkDisabled": True, "HostConfig": {"Mounts": mounts}}
        name = f"covey-overlay-{digest(str(own))}"
        try:
            return self._daemon.has_file(self._daemon.create(name, config), "/probe/file")
        finally:
            self._daemon.remove(name)
            _cleared(own)

    def _volume(self, mount: Mount, own: Path) -> dict[str, Any]:
        options = (
            f"lowerdir={':'.join(map(self._seen, mount.layers))}",
            f"upperdir={self._seen(mount.source)},workdir={self._seen(own)}",
            # With these off, each file that a run changes is whole in the source, where the host reads it.
            f"index=off,metacopy=off,redirect_dir={'off' if mount.is_listed else 'on'},nosuid,nodev",
        )
        driver = {
            "Name": "local",
            "Options": {"type": "overlay", "device": "overlay", "o": ",".join(options)},
        }
        return {
            "Type": "volume",
            "Target": mount.target,
            "VolumeOptions": {"NoCopy": True, "DriverConfig": driver},
        }

    def _seen(self, path: Path) -> str:
        return str(as_the_engine_sees(Mount(path, ""), self._volumes).source)


def _cleared(own: Path) -> bool:
    """The kernel's folder is root's, so another user can remove it only while it is empty."""
    with suppress(OSError):
        (own / "work").rmdir()
    with suppress(OSError):
        remove_tree(own / "work")
    return not (own / "work").exists()
