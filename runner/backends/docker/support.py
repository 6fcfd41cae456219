"""Which engines can hold a sandbox. Pure decisions over what the engine says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from runner.base.errors import SandboxError
from runner.base.text import one_line

_USE_ANOTHER = "Point DOCKER_HOST at a Docker Engine that runs as root on this Linux host."


@dataclass(frozen=True)
class EngineInfo:
    address: str
    version: str
    system: str
    kernel: str
    cpus: int
    runtimes: tuple[str, ...]
    security: tuple[str, ...]
    """Such as `seccomp`, `selinux`, `rootless` and `userns`."""
    unenforced: tuple[str, ...]
    """The limits that this host's control groups cannot hold."""
    podman: bool

    @classmethod
    def parse(cls, address: str, info: Mapping[str, Any]) -> "EngineInfo":
        """From the answer to `GET /info`."""
        limits = {"MemoryLimit": "memory", "CpuCfsQuota": "CPU", "PidsLimit": "process"}
        options = info.get("SecurityOptions") or ()
        return cls(
            address=address,
            version=info.get("ServerVersion", ""),
            system=info.get("OperatingSystem", ""),
            kernel=info.get("KernelVersion", ""),
            cpus=info.get("NCPU") or 1,
            runtimes=tuple(sorted(info.get("Runtimes") or ())),
            security=tuple(option.split(",")[0].removeprefix("name=") for option in options),
            unenforced=tuple(name for key, name in limits.items() if not info.get(key)),
            podman="BuildahVersion" in info,
        )


def engine_failure(doing: str, reason: object) -> SandboxError:
    return SandboxError(f"The engine could not {doing}: {one_line(str(reason), 400)}. Run `covey doctor`.")


def remote_problem(address: str) -> str | None:
    if address.startswith("unix://"):
        return None
    scheme = address.partition("://")[0] if "://" in address else "tcp"
    return f"The engine is remote ({scheme}), but a sandbox mounts this host's sockets. {_USE_ANOTHER}"


def _cause(info: EngineInfo, host_kernel: str) -> str | None:
    if info.podman:
        return "is Podman, which is not supported"
    if "Docker Desktop" in info.system:
        return "is Docker Desktop, whose virtual machine cannot reach this host's sockets"
    if info.kernel != host_kernel:
        return f"is remote or in a virtual machine (its kernel is {info.kernel}), out of reach of our sockets"
    if "rootless" in info.security:
        return "is rootless, so a sandbox's user could not write to its own checkout"
    if "userns" in info.security:
        return "uses userns-remap, so a sandbox's user could not write to its own checkout"
    return None


def engine_problem(info: EngineInfo, host_kernel: str, selinux_enforcing: bool) -> str | None:
    """Why no sandbox can run on this engine, with the next step."""
    if cause := _cause(info, host_kernel):
        return f"The engine {cause}. {_USE_ANOTHER}"
    if selinux_enforcing and "selinux" in info.security:
        return (
            "SELinux is enforcing, and keeps containers from the runner's sockets. "
            "Use an engine that runs without --selinux-enabled."
        )
    if info.unenforced:
        return (
            f"The engine cannot enforce {' or '.join(info.unenforced)} limits. "
            "Enable the memory, cpu and pids control groups on this host."
        )
    return None


def runtime_problem(info: EngineInfo, runtime: str) -> str | None:
    if runtime in info.runtimes:
        return None
    return (
        f"The policy asks for the runtime {runtime}, which the engine does not have. "
        "Install it and list it under `runtimes` in the engine's daemon.json, or change the policy."
    )
