"""Prepares a project's environment behind the wall: first its image and its tools, then its setup."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from runner.base.errors import CoveyError, SandboxError, UsageError
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import entered, in_thread
from runner.environments import tools
from runner.environments.environment import Environment
from runner.environments.services import service_listeners, service_tools, service_variables
from runner.environments.snapshots import Snapshot
from runner.runs.context import TaskContext
from runner.runs.run import run
from runner.runs.spec import Command, RunResult, RunSpec, Surroundings, new_run_id
from runner.store.task_state import Status
from runner.wall.mounts import own_directory
from runner.wall.spec import Mount

DETECTED_SECONDS = 1200.0
"""The time limit of a step that nobody asked for."""

_SHOWN_LINES = 20


class NotPrepared(CoveyError):
    """A step failed or was stopped, so the run cannot start."""

    def __init__(self, message: str, status: Status = "failed") -> None:
        super().__init__(message)
        self.status = status


class Preparation:
    """The steps that come before one run. `spec` is that run's, and `around` grows as they succeed."""

    def __init__(self, task: TaskContext, spec: RunSpec, environment: Environment, stop: Stop) -> None:
        self.task = task
        self.spec = spec
        self.environment = environment
        self.stop = stop
        self.around = Surroundings()
        self.notices: list[str] = []
        self.identity: list[str] = []
        """Of the image and of the installed tools."""
        self._listeners = service_listeners(environment, spec.rules.forwards)

    def tell(self, text: str) -> None:
        self.notices.append(text)
        self.task.notify(text)

    @property
    def with_services(self) -> Surroundings:
        """The surroundings of the run itself. The steps before it have no services."""
        env = service_variables(self.environment) | dict(self.around.env)
        return replace(self.around, env=env, listeners=self._listeners)

    @property
    def has_egress(self) -> bool:
        return bool(self.spec.policy.egress("setup"))

    @property
    def reach(self) -> object:
        """What the policy lets a step see and fetch, for a snapshot's key."""
        policy = self.spec.policy
        rules = [rule.model_dump(exclude={"why", "origin"}) for rule in policy.egress("setup")]
        return [rules, policy.sub.env, policy.runtime]

    async def install(self) -> None:
        """The image and the tools. Raises NotPrepared."""
        environment = self.environment
        for note in environment.notes:
            self.tell(note)
        self.around = Surroundings(environment.image, self._variables())
        needed = service_tools(environment)
        wanted = dict.fromkeys(environment.tools, "tools")
        if not (wanted or needed or environment.packages or environment.setup):
            return
        await in_thread(self._choose_image)
        if wanted and environment.is_detected("tools"):
            try:
                await self._add_tools(wanted | needed, detected=True)
                return
            except NotPrepared as error:
                self.go_on_without(error)
                wanted = {}
        if wanted or needed:
            await self._add_tools(wanted | needed, detected=False)

    def go_on_without(self, error: NotPrepared) -> None:
        """Tell the user that a detected step is left out, without failing the run."""
        if self.stop.is_set():
            raise error
        first, *rest = str(error).split("\n")
        self.tell("\n".join([f"{first} The run goes on without this step.", *rest]))

    def _variables(self) -> dict[str, str]:
        environment, env = self.environment, {}
        # With a lock file, another index would make uv write that file anew.
        if (index := self.spec.rules.env.get("PIP_INDEX_URL")) and not environment.has_uv_lock:
            env["UV_DEFAULT_INDEX"] = index
        # uv takes a copied project for a changed one, and would build it again, perhaps without the egress.
        if "uv sync" in (environment.setup or "") and not re.search(
            r"--(all-)?(group|extra|with)", environment.check or ""
        ):
            env["UV_NO_SYNC"] = "1"
        return env | dict(environment.env)

    def _choose_image(self) -> None:
        engine, environment = self.task.backend, self.environment
        image = engine.image(environment.image or self.task.settings.image)
        if environment.packages:
            try:
                image = engine.with_packages(image, environment.packages, self.task.notify)
            except (SandboxError, UsageError) as error:
                raise NotPrepared(f"{environment.origins['packages'].where}: {error}") from None
        self.around, self.identity = replace(self.around, image=image.name), [image.id]

    async def _add_tools(self, packages: dict[str, str], *, detected: bool) -> None:
        """`packages` has the key that asks for each."""
        snapshot = Snapshot.of(self.task.settings.state, "tools", self.identity, sorted(packages), self.reach)
        installed = snapshot.path / "files"
        async with self.holding(snapshot):
            if (record := snapshot.use()) is None:
                try:
                    await in_thread(snapshot.begin)
                    await self._install_tools(
                        packages, Mount(own_directory(installed), tools.TOOLS_DIR, True), detected
                    )
                    record = {"id": new_run_id(), "tools": list(packages), "env": tools.activation(installed)}
                    snapshot.finish(record)
                except BaseException:
                    await in_thread(snapshot.discard)
                    raise
        self.identity.append(record["id"])
        self.around = replace(
            self.around,
            env={**record["env"], **self.around.env},
            path=(tools.TOOLS_BIN,),
            mounts=(Mount(installed, tools.TOOLS_DIR),),
            files=tools.loader_files(installed),
        )

    async def _install_tools(self, packages: dict[str, str], target: Mount, detected: bool) -> None:
        origins, listed = self.environment.origins, " ".join(packages)
        if not self.has_egress:
            raise NotPrepared(
                f"{origins[next(iter(packages.values()))].where}: Policy {self.spec.policy.name} allows no "
                f"egress, so {listed} cannot be installed. `covey init` writes a policy that allows it."
            )
        step = replace(
            self.step(tools.install_command(list(packages)), listed, first=True, detected=detected),
            step="tools",
            checkout=None,
            work_dir="/tmp",
            surroundings=Surroundings(self.around.image, mounts=(target,)),
        )
        result = await run(self.task, step, self.stop)
        if result.status != "done":
            missing = [name for name in packages if _is_missing(name, result.result)]
            where = origins[packages[(missing or list(packages))[0]]].where
            what = f"{' '.join(missing or packages)} could not be installed from conda-forge"
            advice = "Check the name and the version, as with `micromamba search -c conda-forge NAME`."
            raise self.failure(f"{where}: {what}", step, result, advice)

    def step(self, argv: tuple[str, ...], assignment: str, *, first: bool, detected: bool) -> RunSpec:
        """Only a `first` step, which runs on the baseline and before any agent, gets the [setup] egress."""
        return replace(
            self.spec,
            id=new_run_id(),
            program=Command(argv),
            assignment=assignment,
            work_dir=self.spec.checkout.sandbox_path if self.spec.checkout else self.spec.work_dir,
            step="setup",
            surroundings=self.around,
            prepares=first,
            time_limit=DETECTED_SECONDS if detected else None,
        )

    def failure(self, what: str, step: RunSpec, result: RunResult, advice: str) -> NotPrepared:
        """The error for a failed step: its cause, the refused hosts, what to do, and the output's end."""
        if result.status == "stopped":
            return NotPrepared("Stopped while the environment was being prepared.", "stopped")
        lines = [line.rstrip() for line in result.result.splitlines() if line.strip()][-_SHOWN_LINES:]
        last = f": {one_line(lines[-1], 300)}" if lines else ""
        cause = result.error or f"it exited with {result.exit_code}{last}"
        if refused := self.task.record.fold().runs[step.id].refused_hosts:
            hosts = ", ".join(host for host, _ in refused.most_common(10))
            advice = (
                f"It was refused {hosts}. `covey policy learn {self.task.record.id}` prints the lines to add."
            )
        output = ["The end of its output:", *lines] if len(lines) > 1 else []
        return NotPrepared("\n".join([f"{what} ({cause}). {advice}", *output]), result.status)

    @asynccontextmanager
    async def holding(self, snapshot: Snapshot) -> AsyncIterator[None]:
        """Hold a snapshot's lock, so that tasks which start together make it only once."""
        if snapshot.is_locked() and snapshot.use() is None:
            self.task.notify("Waiting for another run, which is preparing the same environment.")
        async with entered(snapshot.locked(), self.stop):
            yield


def _is_missing(package: str, output: str) -> bool:
    name = re.escape(re.split(r"[ =<>!~]", package)[0])
    return bool(re.search(rf"(?m)─ {name}\b.*(does not exist|not installable)", output))
