"""Sandboxes as containers of Docker or Podman."""

import signal
import socket
from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

from runner.backends.directories import Directories, SandboxDirectory
from runner.backends.docker import container, selinux
from runner.backends.docker.daemon import Daemon, engine_address
from runner.backends.docker.host import Volumes, as_the_engine_sees, own_volumes, this_host
from runner.backends.docker.labels import INIT, Labels, copy_init
from runner.backends.docker.overlays import Overlays
from runner.backends.docker.support import EngineInfo, engine_problem, runtime_problem
from runner.backends.docker.watch import ContainerWatch
from runner.backends.furnishing import furnish
from runner.base.disk import require_free_disk
from runner.base.errors import CoveyError, UsageError
from runner.base.state import StateDir
from runner.base.stop import GivenUp, Stop
from runner.base.stored import digest
from runner.base.threads import in_thread
from runner.claude.release import PINNED, Release, read_choice
from runner.config.backends import Limit
from runner.install import recipe
from runner.net.outbound import Outbound
from runner.wall.backend import BackendInfo, Selinux
from runner.wall.confinement import Facts, require_confined
from runner.wall.listeners import serving
from runner.wall.mounts import prepare_mount_points
from runner.wall.spec import Exit, Image, Progress, SandboxSpec, Serve, Streams

_NO_APPARMOR = (
    "Sandboxes run without Podman's AppArmor profile, which on this host would let none of their processes "
    "signal another. The rest of the wall holds; see docs/hosts.md."
)
_NO_SECCOMP = "The engine filters no system calls. Use one with seccomp support."


class _Sandbox:
    """What one run has acquired so far. Set from a thread, so that a cancellation cannot lose it."""

    directory: SandboxDirectory | None = None
    lifeline: socket.socket
    gates: list[tuple[Serve, socket.socket]]
    container = ""
    may_exist = False
    is_being_made = False
    """The engine was left making it, and would answer no call before it is done."""


class DockerBackend:
    """Implements `Backend`."""

    name = "docker"

    def __init__(
        self, state: StateDir, accepted: Collection[Limit] = (), outbound: Outbound | None = None
    ) -> None:
        self.state = state
        self._accepted = accepted
        self._outbound = outbound or Outbound()
        self.daemon = Daemon()
        self._directories = Directories(state, self._remove_orphan)

    def describe(self) -> EngineInfo:
        return self.daemon.describe()

    def address(self) -> str:
        return engine_address()

    def check(self, runtime: str = "runc") -> BackendInfo:
        info = self.describe()
        problem = engine_problem(info, this_host(self.state, self._volumes))
        if problem := problem or runtime_problem(info, runtime):
            raise UsageError(problem)
        warnings = [] if "seccomp" in info.security else [("seccomp", _NO_SECCOMP)]
        if container.forgoes_apparmor(info):
            warnings.append(("AppArmor", _NO_APPARMOR))
        return BackendInfo(info.name, info.version, info.address, info.kernel, tuple(warnings))

    @cached_property
    def _volumes(self) -> Volumes | None:
        return own_volumes(self.daemon)

    @cached_property
    def _overlays(self) -> Overlays:
        return Overlays(self.state, self.daemon, self._volumes)

    def can_overlay(self, image: str | None, runtime: str) -> bool:
        return runtime == "runc" and self._overlays.work(self.image(image).id)

    def selinux(self, image: str | None, runtime: str) -> Selinux | None:
        if not selinux.own_context():
            return None
        self.check(runtime)
        return selinux.find_out(self.state, self.describe(), self.image(image).id, runtime, self._run)

    def close(self) -> None:
        self.daemon.close()

    def image(self, name: str | None) -> Image:
        name = name or self._default_image()
        if choice := read_choice(self.state):
            name = self.with_release(name, choice.release, lambda _: None)
        found = self._inspect(name)
        variables = (entry.partition("=") for entry in (found.get("Config") or {}).get("Env") or ())
        return Image(name, found["Id"], {key: value for key, _, value in variables})

    def build_image(self, base: str | None, outbound: Outbound, progress: Progress) -> str:
        """The name of the default image, or of `base` with the runner's needs added. Built if missing."""
        from runner.backends.docker.image import build_image

        tag = build_image(self.daemon, base, outbound, progress)
        if own_ids := container.own_ids(self.describe()):
            # So that no run has to wait for Podman's copy of the image.
            config = {"Image": tag, "Cmd": ["true"], "NetworkDisabled": True, "HostConfig": own_ids}
            self.daemon.remove(self.daemon.create(f"covey-first-{digest(tag)}", config))
        return tag

    def with_packages(self, image: Image, packages: Sequence[str], progress: Progress) -> Image:
        from runner.backends.docker.image import add_packages

        return self.image(add_packages(self.daemon, image, packages, self._outbound, progress))

    def with_release(self, name: str, release: Release, progress: Progress) -> str:
        """The name of that image with this Claude Code. It is built once, and then kept."""
        found = self._inspect(name)
        labels = (found.get("Config") or {}).get("Labels") or {}
        if labels.get(recipe.RELEASE_LABEL, PINNED) == release.number:
            return name
        if not self.daemon.inspect_image(tag := recipe.release_tag(name, found["Id"], release)):
            from runner.backends.docker.image import add_release

            add_release(self.daemon, name, tag, release, self._outbound, progress)
        return tag

    def remove_image(self, name: str) -> None:
        from runner.backends.docker.image import remove_image

        remove_image(self.daemon, name)

    def reap(self, name: str) -> None:
        self._directories.reap(name)

    def reap_orphans(self) -> None:
        self._directories.reap_orphans()

    async def run(self, spec: SandboxSpec, streams: Streams, stop: Stop) -> Exit:
        return await self._run(spec, streams, stop, None)

    async def _run(self, spec: SandboxSpec, streams: Streams, stop: Stop, confined: bool | None) -> Exit:
        """Only a trial of SELinux says whether it is `confined`."""
        sandbox = _Sandbox()
        try:
            with suppress(GivenUp):
                await in_thread(self._create, sandbox, spec, streams.stdin is not None, confined, stop=stop)
            if stop.is_set():
                return Exit(128 + signal.SIGTERM, "stopped")
            engine = self.describe()

            def admit(facts: Facts) -> None:
                require_confined(facts, spec, self._accepted, engine.vouches_for, engine.how_to_get_limits)

            async with serving(*sandbox.gates) as gates:
                watch = ContainerWatch(
                    self.daemon, sandbox.container, spec, self.state, admit, sandbox.lifeline, gates
                )
                try:
                    ending = await watch.run(streams, stop)
                    sandbox.may_exist = engine.podman
                    return ending
                finally:
                    # Before the gates are left, so that no connection to them is still open.
                    await in_thread(lambda: self._remove(sandbox))
        finally:
            await in_thread(lambda: self._release(sandbox))

    def _default_image(self) -> str:
        whole = recipe.image_tag()
        return next(filter(self.daemon.inspect_image, (whole, whole + recipe.NO_INSTALLER)), whole)

    def _inspect(self, name: str) -> dict[str, Any]:
        if found := self.daemon.inspect_image(name):
            return found
        # On the wrong engine the image is missing too, and building it there would not help.
        self.check()
        if name == recipe.image_tag():
            raise UsageError("The sandbox image is not built yet. Run `covey image build`.")
        raise UsageError(f"The engine has no image {name!r}. Make one with `covey image build --from IMAGE`.")

    def _create(self, sandbox: _Sandbox, spec: SandboxSpec, stdin: bool, confined: bool | None) -> None:
        if not spec.argv:
            raise UsageError("There is no command to run. Name one.")
        self.check(spec.runtime)
        image = self._inspect(spec.image or self._default_image())
        require_free_disk(self.state, spec.min_free_disk)
        if confined is None and (found := self.selinux(spec.image, spec.runtime)):
            confined = not found.obstacle
        labels = None if confined is None else Labels.of(self.state, spec, confines=confined)
        directory = sandbox.directory = self._directories.claim(spec.name)
        mounts = [*spec.mounts, *furnish(directory.path, spec)]
        prepare_mount_points(mounts, spec.work_dir)
        with labels.on_sockets() if labels else nullcontext():
            sandbox.lifeline = directory.listen("lifeline")
            sandbox.gates = [(gate.serve, directory.listen(str(gate.port))) for gate in spec.gates]
        has_init = bool(labels) and self.describe().podman and copy_init(directory.path / "shared")
        if labels:
            labels.put_on(mounts)
        binds = [as_the_engine_sees(mount, self._volumes) for mount in mounts if not mount.layers]
        config = container.container_config(spec, binds, image, self.describe(), labels)
        if has_init:
            config["Entrypoint"][:0], config["HostConfig"]["Init"] = (INIT, "--"), False
        layered = [mount for mount in mounts if mount.layers]
        config["HostConfig"]["Mounts"] += self._overlays.volumes(directory.path.name, layered, image["Id"])
        config["Labels"] = {container.STATE_LABEL: str(self.state.root), container.NAME_LABEL: spec.name}
        config["OpenStdin"] = config["StdinOnce"] = stdin
        sandbox.may_exist = True
        try:
            sandbox.container = self.daemon.create(directory.path.name, config)
        except GivenUp:
            sandbox.is_being_made = True
            raise

    def _remove(self, sandbox: _Sandbox) -> None:
        if sandbox.directory and sandbox.may_exist and not sandbox.is_being_made:
            # The error that led here is the one to report. The lifeline and the next reaping do the rest.
            with suppress(CoveyError, GivenUp):
                self.daemon.remove(sandbox.directory.path.name)
                sandbox.may_exist = False

    def _release(self, sandbox: _Sandbox) -> None:
        if sandbox.directory:
            self._remove(sandbox)
            if not sandbox.may_exist:
                self._overlays.clear(sandbox.directory.path.name)
            sandbox.directory.close(container_gone=not sandbox.may_exist)

    def _remove_orphan(self, name: str) -> None:
        self.daemon.remove(name)
        self._overlays.clear(name)
