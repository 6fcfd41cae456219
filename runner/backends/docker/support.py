"""Which engines can hold a sandbox. Pure decisions over what the engine says of itself."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from runner.base.errors import SandboxError
from runner.base.text import one_line
from runner.config.backends import Limit

_USE_ANOTHER = (
    "Point DOCKER_HOST at a Docker or Podman on this Linux host, or run covey with `docker compose`."
)
_DENIED = "SELinux or AppArmor may keep the engine out of that folder. Set state_dir to one below /var/lib."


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
    unenforced: tuple[Limit, ...]
    """The limits that it admits it cannot hold."""
    podman: bool
    is_rootless: bool
    is_snap: bool
    has_cgroup_v2: bool

    @classmethod
    def parse(
        cls, address: str, info: Mapping[str, Any], controllers: Collection[str] | None = None
    ) -> "EngineInfo":
        """From the answer to `GET /info`. Its control group's `controllers`, where known, overrule that."""
        limits: dict[str, Limit] = {"MemoryLimit": "memory", "CpuCfsQuota": "cpus", "PidsLimit": "pids"}
        if controllers is not None:
            named = {"MemoryLimit": "memory", "CpuCfsQuota": "cpu", "PidsLimit": "pids"}
            info = {**info, **{key: name in controllers for key, name in named.items()}}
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
            is_rootless=bool(info.get("Rootless")) or "name=rootless" in options,
            is_snap=info.get("DockerRootDir", "").startswith("/var/snap/"),
            has_cgroup_v2=info.get("CgroupVersion") == "2",
        )

    @property
    def name(self) -> str:
        return f"{'Podman' if self.podman else 'Docker'}{' (rootless)' * self.is_rootless}"

    @property
    def vouches_for(self) -> set[Limit]:
        """Podman claims every limit, whether or not it holds."""
        return set() if self.podman or self.is_rootless else set(get_args(Limit)) - set(self.unenforced)

    @property
    def how_to_get_limits(self) -> str:
        if not self.is_rootless:
            return "Limits need the kernel's memory, cpu and pids control groups."
        if not self.has_cgroup_v2:
            return (
                "Without root, limits need version 2 of the control groups. "
                "Boot with `systemd.unified_cgroup_hierarchy=1`."
            )
        return (
            "Without root, systemd must delegate the controllers to your user. As root, run `systemctl edit "
            "user@.service`, add `Delegate=cpu memory pids` under `[Service]`, and restart the host."
        )


@dataclass(frozen=True)
class Host:
    """Where the runner itself runs."""

    kernel: str
    user: Literal["root", "namespaced root", "other"] = "root"
    is_engines_container: bool = False
    state_in_home: bool = False


def engine_failure(doing: str, reason: object) -> SandboxError:
    said = one_line(str(reason), 400)
    advice = _DENIED if "permission denied" in said.lower() and "mount" in said else "Run `covey doctor`."
    return SandboxError(f"The engine could not {doing}: {said}. {advice}")


def remote_problem(address: str) -> str | None:
    if address.startswith("unix://"):
        return None
    scheme = address.partition("://")[0] if "://" in address else "tcp"
    return f"The engine is remote ({scheme}), but a sandbox mounts this host's sockets. {_USE_ANOTHER}"


def _cause(info: EngineInfo, host: Host) -> str | None:
    if "Docker Desktop" in info.system and not host.is_engines_container:
        return "is Docker Desktop, whose virtual machine cannot reach this host's sockets"
    if info.kernel != host.kernel:
        return f"is remote or in a virtual machine (its kernel is {info.kernel}), out of reach of our sockets"
    if "userns" in info.security and not info.is_rootless:
        return "uses userns-remap, so a sandbox's user could not write to its own checkout"
    return None


def engine_problem(info: EngineInfo, host: Host) -> str | None:
    """Why no sandbox can run on this engine, with the next step."""
    if cause := _cause(info, host):
        return f"The engine {cause}. {_USE_ANOTHER}"
    if info.is_rootless and (host.user == "root" or (host.user == "other" and not info.podman)):
        how = "" if info.podman else ", as `rootlesskit covey ...`"
        return f"The engine is rootless, with other uids than this process. Run covey as its user{how}."
    if info.is_snap and not (host.state_in_home or host.is_engines_container):
        return (
            "The engine is a snap, which can mount only from folders in your home that are not hidden. "
            "Set state_dir to one such as ~/covey, or install Docker from a package."
        )
    return None


def runtime_problem(info: EngineInfo, runtime: str) -> str | None:
    if info.podman and runtime != "runc":
        return f"The policy asks for {runtime}, which Podman's API ignores. Use Docker, or change the policy."
    if runtime in info.runtimes or info.podman:
        return None
    return (
        f"The policy asks for the runtime {runtime}, which the engine does not have. "
        "Install it and list it under `runtimes` in the engine's daemon.json, or change the policy."
    )
