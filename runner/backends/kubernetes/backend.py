"""Sandboxes as pods."""

import asyncio
import os
import secrets
import shutil
import signal
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from runner.backends.directories import Directories, SandboxDirectory
from runner.backends.furnishing import entry_arguments, furnish, write_readable
from runner.backends.kubernetes import status
from runner.backends.kubernetes.cluster import Cluster, Json
from runner.backends.kubernetes.network import require_sole_policy
from runner.backends.kubernetes.pod import CLOSED, NAME_LABEL, OPEN, STATE_LABEL, Pods
from runner.backends.kubernetes.session import CHANNELS, MAY_BE_RUNNING, Session, patiently
from runner.backends.kubernetes.surveys import Surveys
from runner.backends.kubernetes.switchboard import LEASE, Switchboard, switchboard_at
from runner.base.background import Background, alongside
from runner.base.disk import require_free_disk
from runner.base.errors import CoveyError, SandboxError, UsageError
from runner.base.state import StateDir
from runner.base.stop import GivenUp, Stop, thread_stop
from runner.base.stored import digest
from runner.base.threads import entered, in_thread
from runner.config.backends import Kubernetes, Limit
from runner.install import recipe
from runner.policy.hosts import join_authority
from runner.wall.backend import BackendInfo, Selinux
from runner.wall.confinement import Facts, require_confined
from runner.wall.listeners import serving
from runner.wall.mounts import prepare_mount_points
from runner.wall.spec import Exit, Image, Mount, Progress, SandboxSpec, Streams

_HERE = Path(__file__).parent
_MARGIN = 5
_NO_LIMITS = (
    "Kubernetes has no limit on processes for one pod; the kubelet's podPidsLimit holds for all of a node's."
)
_NOT_CLOSED = {
    "network-policy": "This cluster does not enforce NetworkPolicy. "
    'Use a network plugin that does, or set `lockdown = "init"`.',
    "init": "The lockdown container's rules have no effect on this runtime. Use a NetworkPolicy.",
}


class _Started(NamedTuple):
    session: Session
    jobs: Background
    gates: Sequence[asyncio.Task[None]]
    facts: Facts
    image_id: str


class KubernetesBackend:
    """Implements `Backend`."""

    name = "kubernetes"

    def __init__(
        self, state: StateDir, settings: Kubernetes, volume: Path, accepted: Collection[Limit] = ()
    ) -> None:
        self.state = state
        self.cluster = Cluster(settings.namespace)
        self.labels = {STATE_LABEL: digest(str(state.root))}
        self._settings, self._volume, self._accepted = settings, volume, accepted
        self._directories = Directories(state, self._remove)
        self._surveys = Surveys(self._survey)

    @property
    def _board(self) -> Switchboard:
        return switchboard_at(self._settings.host, self._settings.port)

    def address(self) -> str:
        return self.cluster.address

    def check(self, runtime: str = "runc") -> BackendInfo:
        version, board = self.cluster.version(), self._board
        self.cluster.pods(self.labels)
        return BackendInfo(
            "Kubernetes", version, self.address(), "", (), join_authority(board.host, board.closed_port)
        )

    def close(self) -> None:
        self.cluster.close()

    def image(self, name: str | None) -> Image:
        return self._surveys.of(name or recipe.image_tag(), self._place())

    def with_packages(self, image: Image, packages: Sequence[str], progress: Progress) -> Image:
        raise UsageError(
            f"A cluster cannot build an image with the packages {', '.join(packages)}. Build one with them, "
            "push it where the nodes can pull it, and give the project that `image` and `packages = []`."
        )

    def can_overlay(self, image: str | None, runtime: str) -> bool:
        return False

    def selinux(self, image: str | None, runtime: str) -> Selinux | None:
        return None

    def reap(self, name: str) -> None:
        self._directories.reap(name)

    def reap_orphans(self) -> None:
        self._directories.reap_orphans()

    async def run(self, spec: SandboxSpec, streams: Streams, stop: Stop) -> Exit:
        if not spec.argv:
            raise UsageError("There is no command to run. Name one.")
        try:
            image = await in_thread(self.image, spec.image, stop=stop)
            async with self._started(spec, stop, closed=True) as pod:
                self._admit(pod, spec, image)
                return await pod.session.run(pod.jobs, spec, self.state, streams, pod.gates, stop)
        except GivenUp:
            return Exit(128 + signal.SIGTERM, "stopped")

    def _admit(self, pod: _Started, spec: SandboxSpec, image: Image) -> None:
        if pod.facts.get("network") != "closed":
            raise SandboxError(
                f"The run's pod could reach a port that it must not. {_NOT_CLOSED[self._settings.lockdown]}"
            )
        require_confined(pod.facts, spec, self._accepted, ("memory", "cpus"), _NO_LIMITS)
        if pod.image_id != image.id:
            self._surveys.forget(image.name, self._place())
            raise SandboxError(
                f"The image {image.name} has changed, or differs between nodes. "
                "Try again, or name it by its digest."
            )

    def _place(self) -> str:
        return f"{self.address()} {self._board.host} {self._board.closed_port}"

    def _labels_of(self, directory: str) -> dict[str, str]:
        return {**self.labels, NAME_LABEL: digest(directory)}

    def _survey(self, image: str) -> tuple[Facts, str]:
        """Start an unrestricted pod that only reports. In a thread of its own, where no loop runs."""
        self.check()
        spec = SandboxSpec(f"survey-{secrets.token_hex(4)}", image, ("true",), "/", {})
        stop = thread_stop.get() or Stop()

        async def report() -> tuple[Facts, str]:
            async with self._started(spec, stop, closed=False) as pod:
                return pod.facts, pod.image_id

        with ThreadPoolExecutor(1) as thread:
            facts, image_id = thread.submit(asyncio.run, report()).result()
        if facts.get("network") != "open":
            raise UsageError(
                f"An unrestricted pod cannot reach port {self._board.closed_port} of {self._board.host}, "
                "so no run could show that its own network is closed. Open that port to the pods."
            )
        return facts, image_id

    @asynccontextmanager
    async def _started(self, spec: SandboxSpec, stop: Stop, *, closed: bool) -> AsyncIterator[_Started]:
        """A pod whose command waits. Afterwards nothing in it runs, whether or not the cluster says so."""
        owner = None
        if self._settings.lockdown == "network-policy":
            labels = {**self._labels_of(self._directories.name_of(spec.name)), **(CLOSED if closed else OPEN)}
            owner = await patiently(
                lambda: require_sole_policy(self.cluster, self._settings, labels),
                self._settings.start_timeout,
                stop.is_set,
            )
        async with entered(self._claimed(spec)) as directory:
            name = f"covey-{digest(directory.path.name)[:10]}-{secrets.token_hex(3)}"
            ports = [str(gate.port) for gate in spec.gates]
            gates = [(gate.serve, directory.listen(str(gate.port))) for gate in spec.gates]
            with ExitStack() as held:
                line = held.enter_context(self._board.line([*CHANNELS, *ports], directory.connect))
                session = Session(self.cluster, name, directory, line, held)
                manifest = await in_thread(
                    lambda: self._prepare(name, directory, spec, line.credential, closed, owner)
                )
                async with serving(*gates) as served:
                    try:
                        async with alongside() as jobs:
                            heard = await session.start(jobs, manifest, self._settings.start_timeout, stop)
                            yield _Started(session, jobs, served, *heard)
                    finally:
                        self._board.hang_up(line)
                        session.renew_mark()

    @contextmanager
    def _claimed(self, spec: SandboxSpec) -> Iterator[SandboxDirectory]:
        require_free_disk(self.state, spec.min_free_disk)
        directory, is_gone = self._directories.claim(spec.name), False
        try:
            yield directory
        finally:
            try:
                # The error that led here is the one to report. The next reaping does the rest.
                with suppress(CoveyError):
                    self._remove(directory.path.name)
                    is_gone = True
            finally:
                directory.close(container_gone=is_gone)

    def _prepare(
        self,
        name: str,
        directory: SandboxDirectory,
        spec: SandboxSpec,
        credential: bytes,
        closed: bool,
        owner: Json | None,
    ) -> Json:
        files = self._files_of(directory.path.name)
        files.parent.mkdir(0o700, exist_ok=True)
        arguments = b"".join(os.fsencode(word) + b"\0" for word in entry_arguments(spec))
        shared, *others = furnish(
            files / name, spec, {"arguments": arguments, "init.sh": (_HERE / "init.sh").read_bytes()}
        )
        own = {
            "relay.sh": (_HERE / "relay.sh").read_bytes(),
            "key.pem": credential,
            "ca.pem": self._board.authority,
        }
        for file, content in own.items():
            write_readable(files / name / "own", file, content)
        prepare_mount_points(mounts := [*spec.mounts, *others], spec.work_dir)
        relay = [replace(shared, target="/relay/shared"), Mount(files / name / "own", "/relay/own")]
        pods = Pods(self._settings, self._volume, self._board)
        return pods.manifest(
            name, self._labels_of(directory.path.name), spec, mounts, relay, closed=closed, owner=owner
        )

    def _files_of(self, directory: str) -> Path:
        return self.state.shared / "pods" / directory

    def _remove(self, directory: str) -> None:
        """Return once none of its processes lives: its node has said so, or its lease has run out.

        Nobody holds its lifeline any more, and a command that has not started by now never will.
        """
        mark, labels = self.state.sandboxes / directory / MAY_BE_RUNNING, self._labels_of(directory)
        silent = 0.0
        with suppress(FileNotFoundError):
            silent = max(0.0, time.time() - mark.stat().st_mtime)
        deadline = time.monotonic() + LEASE + _MARGIN - silent
        while mark.exists() and time.monotonic() < deadline:
            with suppress(SandboxError):
                # A pod that is missing may have been forced out of the API while its node is cut off.
                if (pods := self.cluster.pods(labels)) and all(map(status.ending_of, pods)):
                    break
            time.sleep(0.25)
        mark.unlink(missing_ok=True)
        for pod in self.cluster.pods(labels):
            self.cluster.delete(pod["metadata"]["name"], grace=0)
        shutil.rmtree(self._files_of(directory), ignore_errors=True)
