"""The wall: everything that the engine is told about a sandbox."""

from collections.abc import Mapping, Sequence
from typing import Any

from runner.config.reserved import HOSTNAME
from runner.wall.spec import RUN_DIR, SYSTEM_PATH, Mount, SandboxSpec, sandbox_user

STATE_LABEL = "covey.state"
NAME_LABEL = "covey.sandbox"


def container_config(
    spec: SandboxSpec, mounts: Sequence[Mount], image: Mapping[str, Any], host_cpus: int
) -> dict[str, Any]:
    """The body of `POST /containers/create`. `image` is the engine's description of `spec.image`."""
    inherited = image.get("Config") or {}
    tmpfs = {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={spec.limits.memory}"}
    # Each VOLUME of the image would become writable storage outside every limit.
    volumes = {path.rstrip("/") for path in inherited.get("Volumes") or ()} - {m.target for m in mounts}
    return {
        "Image": image["Id"],
        "Entrypoint": ["/bin/sh", f"{RUN_DIR}/entry.sh"],
        "Cmd": _entry_arguments(spec),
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
            "SecurityOpt": ["no-new-privileges"],
            "Runtime": spec.runtime,
            "Init": True,
            "Memory": spec.limits.memory,
            "MemorySwap": spec.limits.memory,
            "NanoCpus": int(min(spec.limits.cpus, host_cpus) * 1e9),
            "PidsLimit": spec.limits.pids,
            # The kernel may hand a core dump to a program on the host.
            "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
            "Tmpfs": dict.fromkeys(sorted(volumes), "ro") | tmpfs,
            "Mounts": [_bind(mount) for mount in mounts],
            "LogConfig": {"Type": "none"},
            "AutoRemove": True,
        },
    }


def _bind(mount: Mount) -> dict[str, Any]:
    return {
        "Type": "bind",
        "Source": str(mount.source),
        "Target": mount.target,
        "ReadOnly": not mount.writable,
        # Whatever is mounted below the source would come along, and stay writable.
        "BindOptions": {"NonRecursive": True},
    }


def _entry_arguments(spec: SandboxSpec) -> list[str]:
    # `env` would take such a command for one more variable. `nice` only passes it on.
    argv = ("/usr/bin/nice", "-n0", "--", *spec.argv) if "=" in spec.argv[0] else spec.argv
    ports = " ".join(str(gate.port) for gate in spec.gates)
    return [ports, spec.work_dir, *(f"{name}={value}" for name, value in spec.env.items()), *argv]
