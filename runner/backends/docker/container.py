"""The wall: everything that the engine is told about a sandbox."""

import os
import resource
from collections.abc import Mapping, Sequence
from typing import Any

from runner.backends.docker.labels import Labels
from runner.backends.docker.support import EngineInfo
from runner.backends.furnishing import ENTRY, entry_arguments
from runner.config.reserved import HOSTNAME, WAYS_OUT
from runner.wall.spec import SYSTEM_PATH, Mount, SandboxSpec, sandbox_user

STATE_LABEL = "covey.state"
NAME_LABEL = "covey.sandbox"
_CRUN_PROFILE = "/etc/apparmor.d/crun"
_OPEN_FILES = 65536
"""Engines default to as much as a billion, and some programs size their tables by it."""


def container_config(
    spec: SandboxSpec,
    mounts: Sequence[Mount],
    image: Mapping[str, Any],
    engine: EngineInfo,
    labels: Labels | None = None,
) -> dict[str, Any]:
    """The body of `POST /containers/create`. `image` is the engine's description of `spec.image`."""
    inherited = image.get("Config") or {}
    tmpfs = {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={spec.limits.memory}"}
    # Each VOLUME of the image would become writable storage outside every limit.
    volumes = {path.rstrip("/") for path in inherited.get("Volumes") or ()} - {
        m.target for m in (*mounts, *spec.mounts)
    }
    # With the engine's own labels, the sandbox could reach neither its mounts nor its gates.
    selinux = (
        labels.options if labels and labels.confines else ["label=disable"] * ("selinux" in engine.security)
    )
    config: dict[str, Any] = {
        "Image": image["Id"],
        "Entrypoint": ["/bin/sh", ENTRY],
        "Cmd": entry_arguments(spec),
        # Only the entry script sees these. A name without a value unsets the image's variable.
        "Env": [*(entry.partition("=")[0] for entry in inherited.get("Env") or ()), f"PATH={SYSTEM_PATH}"],
        "WorkingDir": "/",
        "Hostname": HOSTNAME,
        "User": "{}:{}".format(*sandbox_user()),
        "Healthcheck": {"Test": ["NONE"]},
        "NetworkDisabled": True,
        "HostConfig": {
            "NetworkMode": "none",
            "IpcMode": "private",
            # The default of 64 MB is too little for a browser or a database. It counts towards the memory.
            "ShmSize": spec.limits.memory,
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges", *selinux],
            "Runtime": spec.runtime,
            "Init": True,
            "Memory": spec.limits.memory,
            "MemorySwap": spec.limits.memory,
            "NanoCpus": int(min(spec.limits.cpus, engine.cpus) * 1e9),
            "PidsLimit": spec.limits.pids,
            # The kernel may hand a core dump to a program on the host.
            "Ulimits": [_ulimit("core", 0), _ulimit("nofile", _open_files())],
            "Tmpfs": dict.fromkeys(sorted(volumes), "ro") | tmpfs,
            "Mounts": [_bind(mount) for mount in mounts],
            "LogConfig": {"Type": "none"},
            "AutoRemove": True,
        },
    }
    if "cpus" in engine.unenforced:
        del config["HostConfig"]["NanoCpus"]  # It would refuse this one, and passes over the others.
    if engine.podman:
        _for_podman(config, engine)
    return config


def own_ids(engine: EngineInfo) -> dict[str, str]:
    """For the `HostConfig`. At an image's first such container, Podman may copy all of that image."""
    return {"UsernsMode": "keep-id"} if engine.podman and engine.is_rootless and os.geteuid() else {}


def forgoes_apparmor(engine: EngineInfo) -> bool:
    """Podman's profile would be stacked on crun's, and then lets no process in a sandbox signal another."""
    return engine.podman and "apparmor" in engine.security and os.path.exists(_CRUN_PROFILE)


def _ulimit(name: str, most: int) -> dict[str, Any]:
    return {"Name": name, "Soft": most, "Hard": most}


def _open_files() -> int:
    """No more than the runner may have, since not every engine can raise the host's limit."""
    return min(_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1])


def _bind(mount: Mount) -> dict[str, Any]:
    return {
        "Type": "bind",
        "Source": str(mount.source),
        "Target": mount.target,
        "ReadOnly": not mount.writable,
        # Whatever is mounted below the source would come along, and stay writable.
        "BindOptions": {"NonRecursive": True},
    }


def _for_podman(config: dict[str, Any], engine: EngineInfo) -> None:
    host = config["HostConfig"]
    # It would fill a name without a value from its own environment, and adds its own proxy.
    blank = [*config["Env"][:-1], *(name for name in WAYS_OUT if name.lower().endswith("proxy"))]
    config["Env"] = [*(f"{name}=" for name in blank), config["Env"][-1]]
    # Under a read-only root it mounts a writable one, and only a container that is kept tells of its memory.
    # On Fedora and RHEL it would put the host's subscription keys into /run/secrets.
    host["Tmpfs"] = {"/run": "ro", "/run/secrets": "ro", **host["Tmpfs"]}
    host["AutoRemove"] = False
    # Its default can be above what the host allows.
    if (most := resource.getrlimit(resource.RLIMIT_NPROC)[1]) != resource.RLIM_INFINITY:
        host["Ulimits"].append(_ulimit("nproc", most))
    # Its runtime fails on a limit whose controller is missing.
    if "memory" in engine.unenforced:
        del host["Memory"], host["MemorySwap"]
    if "pids" in engine.unenforced:
        del host["PidsLimit"]
    if forgoes_apparmor(engine):
        host["SecurityOpt"].append("apparmor=unconfined")
    host |= own_ids(engine)
