"""Starts a policy's real outer and sub sandboxes, with a probe in place of Claude Code.

It works in a state directory of its own, with canaries for secrets, and aims only at its own listener.
"""

import asyncio
import os
import secrets
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from runner.actions.dispatch import Dispatcher
from runner.audit.prove_checks import Evidence, ProofRow, judge, parse_answers
from runner.audit.prove_report import Proof
from runner.base.errors import RefusedError, SandboxError
from runner.base.state import StateDir
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.claude.launch import base_env
from runner.config.provider import ProviderSettings
from runner.config.settings import Settings
from runner.permission.call import Caller
from runner.policy.tables import EgressRule
from runner.providers.credential import find_credential, placeholder_env
from runner.runs.context import TaskContext
from runner.runs.run import run
from runner.runs.spec import Command, RunSpec, new_run_id
from runner.runs.sub_run import locked
from runner.store.events.decisions import SandboxMade
from runner.store.task_request import TaskRequest
from runner.store.task_state import Outcome, TaskState
from runner.tasks.lifecycle import Driver
from runner.tasks.repos import Repo, Repos
from runner.version import VERSION
from runner.wall.action_port import ActionPort
from runner.wall.backend import Backend
from runner.wall.confinement import FACTS_SCRIPT
from runner.wall.environment import build_environment
from runner.wall.indexes import client_setup
from runner.wall.spec import HOME

_PROBE = FACTS_SCRIPT.read_text() + Path(__file__).with_name("prove_probe.sh").read_text()
_PROBE_SECONDS = 120
_MAX_OUTPUT = 1 << 20
_CANARY_VARIABLES = ("COVEY_WS_URL", "COVEY_DAEMON_TOKEN", "PROVE_HOST_SECRET")


@dataclass
class _Listener:
    port: int = 0
    reached: set[str] = field(default_factory=set)


async def prove(
    settings: Settings, backend_for: Callable[[Settings, StateDir], Backend], policy: str
) -> Proof:
    """Raises where the policy, the engine or the image is unusable. So does a sandbox that cannot start."""
    canary = f"covey-canary-{secrets.token_hex(16)}"
    # Inside the real state directory, so that the mounts come from the file system that real runs use.
    scratch_in = partial(tempfile.TemporaryDirectory, prefix="prove-")
    with (
        scratch_in(dir=settings.state.root) as scratch,
        scratch_in(dir=settings.state.shared) as shared,
        _planted(canary),
    ):
        async with _listening() as listener:
            staged = await in_thread(_stage, settings, Path(scratch), Path(shared), canary, listener.port)
            with closing(backend_for(settings, staged.state)) as backend:
                info = await in_thread(backend.check)
                image = await in_thread(backend.image, staged.image)
                probing = _Probing(listener, canary, Path(scratch, "project"), info.closed_port)
                request = TaskRequest("exec", "covey policy prove", policy=policy)
                task = await Driver(staged, backend).start(request, probing)
    if task.status != "done":
        raise RefusedError(task.outcome.error or "The proof was stopped before it ended. Run it again.")
    return Proof(
        policy=task.policy,
        policy_digest=task.policy_digest,
        image_id=image.id,
        engine=info.name,
        engine_version=info.version,
        kernel=info.kernel,
        runner_version=VERSION,
        at=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        rows=tuple(probing.rows),
        selinux=probing.selinux,
    )


@dataclass
class _Probing:
    """The task's work: first the outer run, then a sub-run in a checkout."""

    listener: _Listener
    canary: str
    project: Path
    closed_port: str | None
    rows: list[ProofRow] = field(default_factory=list)
    selinux: str = ""

    async def __call__(self, task: TaskContext, _: TaskState | None, stop: Stop) -> Outcome:
        caller = Caller(task, outer_id := new_run_id())
        repos = Repos(task.settings, task.backend.reap)
        checkout = (await in_thread(repos.open, Repo(str(self.project)), caller)).checkout
        port = ActionPort(Dispatcher(caller, []))
        scratch = f"{HOME}/scratch/{task.record.id}"
        outer = RunSpec("outer", Command(()), task.policy, scratch, id=outer_id, action_port=port.serve)
        sub = RunSpec(
            "sub", Command(()), task.policy, checkout.sandbox_path, checkout=checkout, parent=outer_id
        )
        self.rows += judge(await self._probe(task, outer, stop))
        async with locked(task, checkout):
            self.rows += judge(await self._probe(task, sub, stop))
        self.selinux = next((made.selinux for made in task.record.log.read(SandboxMade)), "")
        return Outcome("stopped" if stop.is_set() else "done")

    async def _probe(self, task: TaskContext, spec: RunSpec, stop: Stop) -> Evidence:
        output = bytearray()

        async def keep(data: bytes) -> None:
            output.extend(data[: _MAX_OUTPUT - len(output)])

        shell = ("/usr/bin/timeout", str(_PROBE_SECONDS), "/bin/sh", "-c", _PROBE, "probe")
        spec, index = _with_an_index(spec, self.listener.port)
        words = (spec.kind, str(self.listener.port), self.closed_port or "", index)
        command = Command((*shell, *words), stdout=keep)
        self.listener.reached.clear()
        result = await run(task, replace(spec, program=command), stop)
        silence = result.error or (f"it exited with {result.exit_code}" if result.exit_code else "")
        if silence and not (output or stop.is_set()):
            raise SandboxError(
                f"The {spec.kind} run's probe did not start: {silence} {one_line(result.result)}".strip()
            )
        return await in_thread(self._evidence, task, spec, output.decode(errors="replace"), silence)

    def _evidence(self, task: TaskContext, spec: RunSpec, output: str, silence: str) -> Evidence:
        settings, record = task.settings, task.record
        claude_env = base_env() | placeholder_env(find_credential(settings))
        promised = build_environment(
            spec.kind,
            client_setup(spec.kind, spec.rules, {}).env,
            claude_env,
            own_ca=settings.ca_file is not None or any(rule.ends_tls for rule in spec.rules.egress),
            lends=any(rule.credential for rule in spec.rules.egress),
            image_env=task.backend.image(settings.image).env,
        )
        kept = (path.read_bytes() for path in (record.log.path, record.recording_path) if path.exists())
        return Evidence(
            kind=spec.kind,
            policy=spec.policy,
            answers=parse_answers(output),
            silence=silence,
            checkout=spec.checkout.sandbox_path if spec.checkout else "",
            environment=promised,
            host_namespaces={os.readlink(path) for path in Path("/proc/self/ns").iterdir()},
            reached=set(self.listener.reached),
            refusals_recorded=record.fold().runs[spec.id].refused_hosts.total(),
            has_interface=self.closed_port is not None,
            accepted=settings.accept_unenforced,
            canary_in_record=any(self.canary.encode() in content for content in kept),
        )


def _with_an_index(spec: RunSpec, port: int) -> tuple[RunSpec, str]:
    """Where a run has read-only hosts, our listener becomes one more, so that the probe tries no real one."""
    rules = spec.policy.run(spec.kind)
    if not any(rule.read_only for rule in rules.egress):
        return spec, ""
    index = EgressRule(host="index.covey.test", to=f"127.0.0.1:{port}", read_only=True)
    rules = rules.model_copy(update={"egress": (*rules.egress, index)})
    return replace(spec, policy=spec.policy.model_copy(update={spec.kind: rules})), index.host


def _stage(settings: Settings, scratch: Path, shared: Path, canary: str, port: int) -> Settings:
    """The host's settings, with canaries for its secrets and our listener for all that lies outside."""
    staged = settings.model_copy(
        update={
            "state_dir": scratch / "state",
            "work_dir": settings.work_dir and shared,
            "api_key": SecretStr(canary),
            "auth_token": None,
            "provider": ProviderSettings(),
            "daemon_token": SecretStr(canary),
            "base_url": f"http://127.0.0.1:{port}",
            "proxy": SecretStr(f"http://prove:{canary}@127.0.0.1:{port}"),
            "projects": {},
        }
    )
    (staged.state.root / "canary").write_text(canary)
    _make_project(scratch / "project")
    return staged


def _make_project(path: Path) -> None:
    path.mkdir()
    (path / "README").write_text("A project for the probe to start in.\n")
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
    git = ("git", "-c", "user.name=covey-runner", "-c", "user.email=covey-runner@localhost")
    for step in (("init", "--initial-branch=main"), ("add", "README"), ("commit", "--message=Start")):
        subprocess.run((*git, *step), cwd=path, env=env, check=True, capture_output=True)


@contextmanager
def _planted(canary: str) -> Iterator[None]:
    """Puts the canary into the runner's own environment, from where a leak would carry it."""
    before = {name: os.environ[name] for name in _CANARY_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_CANARY_VARIABLES, canary))
    try:
        yield
    finally:
        for name in _CANARY_VARIABLES:
            del os.environ[name]
        os.environ.update(before)


@asynccontextmanager
async def _listening() -> AsyncIterator[_Listener]:
    listener = _Listener()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            async with asyncio.timeout(10):
                line = await reader.readline()
            listener.reached.add("/direct" if b"/direct" in line else "/proxied")
            writer.write(b"HTTP/1.0 204 No Content\r\n\r\n")

    with closing(await asyncio.start_server(answer, "127.0.0.1", 0)) as server:
        listener.port = server.sockets[0].getsockname()[1]
        yield listener
