"""Where the runner itself runs: as whom, and whether in one of the engine's own containers."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from runner.backends.docker.daemon import Daemon
from runner.backends.docker.support import Host
from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.wall.spec import Mount

Volumes = Mapping[Path, Path]
"""Each of the runner's own mounts, and where the engine has it."""


def own_volumes(daemon: Daemon) -> Volumes | None:
    """None unless this process is in a container of that engine."""
    if not any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        return None
    # An engine mounts /etc/hostname from a folder that has the container's id.
    ids = re.findall(
        r"containers/([0-9a-f]{64})/\S* /etc/hostname ", read_kernel_file("/proc/self/mountinfo")
    )
    for name in (*ids, *re.findall(r"^[0-9a-f]{12}$", os.uname().nodename)):
        if found := daemon.inspect(name):
            return {
                Path(one["Destination"]): Path(one["Source"]) for one in found["Mounts"] if one.get("Source")
            }
    return None


def as_the_engine_sees(mount: Mount, volumes: Volumes | None) -> Mount:
    if volumes is None:
        return mount
    for folder in (mount.source, *mount.source.parents):
        if folder in volumes:
            return replace(mount, source=volumes[folder] / mount.source.relative_to(folder))
    raise UsageError(
        f"{mount.source} is inside this container, where the engine cannot mount it. Put it on a volume."
    )


def this_host(state: StateDir, volumes: Volumes | None) -> Host:
    is_namespaced = read_kernel_file("/proc/self/uid_map").split() not in ([], ["0", "0", "4294967295"])
    return Host(
        kernel=os.uname().release,
        user="other" if os.geteuid() else "namespaced root" if is_namespaced else "root",
        is_engines_container=volumes is not None,
        state_in_home=all(
            re.match(r"/(home/[^/]+|root)/[^.]", str(path)) for path in (state.root, state.shared)
        ),
    )


def read_kernel_file(path: str) -> str:
    """Empty where this kernel has no such file, or nothing to say in it."""
    try:
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""
