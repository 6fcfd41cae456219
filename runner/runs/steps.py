"""The runs that the host makes by itself around a sub-run: the tools, the setup and the check."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from runner.base.errors import CoveyError, RefusedError
from runner.base.stop import Stop
from runner.base.threads import entered, in_thread
from runner.checkout.core.layout import Checkout
from runner.environments.causes import diagnose, unreachable
from runner.environments.copies import require_room
from runner.environments.disk_budget import trim
from runner.environments.environment import Environment
from runner.environments.services import service_files, service_listeners, service_variables
from runner.environments.snapshots import Snapshot
from runner.runs.context import TaskContext
from runner.runs.spec import Command, RunResult, RunSpec, Surroundings, new_run_id
from runner.store.events.decisions import Egress
from runner.store.task_state import Status

DETECTED_SECONDS = 1200.0
"""The time limit of a step that nobody asked for."""

_SHOWN_LINES = 20


class NotPrepared(CoveyError):
    """A step failed or was stopped, so the run cannot start."""

    def __init__(
        self, message: str, status: Status = "failed", limit_hit: str = "", unreachable: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.status = status
        self.cut_off = status == "stopped" or limit_hit in ("disk", "own_disk")
        self.out_of_memory = limit_hit == "memory"
        self.unreachable = frozenset(unreachable)


@dataclass(frozen=True)
class Prepared:
    """What the steps so far have made ready for one run. `spec` is that run's."""

    task: TaskContext
    spec: RunSpec
    checkout: Checkout
    environment: Environment
    stop: Stop
    around: Surroundings = field(default_factory=Surroundings)
    identity: tuple[str, ...] = ()
    """Of the image and of the installed tools."""
    notices: tuple[str, ...] = ()
    left_out: str = ""
    """Why a detected step was left out."""
    is_proposed: bool = False
    """Whether a sub-run wrote the environment, so that its setup counts as that of a run's commit."""

    def telling(self, *texts: str) -> Self:
        for text in texts:
            self.task.notify(text)
        return replace(self, notices=(*self.notices, *texts))

    def without(self, error: NotPrepared) -> Self:
        """Tell the user that a detected step is left out, without failing the run."""
        if self.stop.is_set():
            raise error
        first, *rest = str(error).split("\n")
        text = "\n".join([f"{first} The run goes on without this step.", *rest])
        # The check meets the same failure again, with its output in another order.
        what = first.partition(" (it exited")[0]
        if not any(told.startswith(what) for told in self.task.record.fold().notices):
            self.task.notify(text)
        return replace(self, notices=(*self.notices, text), left_out=str(error))

    @property
    def with_services(self) -> Surroundings:
        """The surroundings of the run itself. The steps before it have no services."""
        env = service_variables(self.environment) | dict(self.around.env)
        listeners = service_listeners(self.environment, self.spec.rules.forwards)
        files = {**self.around.files, **service_files(self.environment)}
        return replace(self.around, env=env, files=files, listeners=listeners)

    @property
    def has_egress(self) -> bool:
        return bool(self.spec.policy.egress("setup"))

    @property
    def reach(self) -> object:
        """What the policy lets a step see and fetch, for a snapshot's key."""
        policy = self.spec.policy
        rules = [rule.model_dump(exclude={"why", "origin"}) for rule in policy.egress("setup")]
        return [rules, policy.sub.env, policy.runtime]

    def step(self, argv: tuple[str, ...], assignment: str, *, detected: bool = False) -> RunSpec:
        return replace(
            self.spec,
            id=new_run_id(),
            program=Command(argv),
            assignment=assignment,
            work_dir=self.checkout.sandbox_path,
            step="setup",
            surroundings=as_in_ci(self.around),
            time_limit=DETECTED_SECONDS if detected else None,
            inbox=None,
        )

    def failure(self, what: str, step: RunSpec, result: RunResult, advice: str) -> NotPrepared:
        """The error for a failed step: its cause, the refused hosts, what to do, and the output's end."""
        if result.status == "stopped":
            return NotPrepared("Stopped while the environment was being prepared.", "stopped")
        lines = [line.rstrip() for line in result.result.splitlines() if line.strip()][-_SHOWN_LINES:]
        found = diagnose(result.printed)
        cause = result.error or f"it exited with {result.exit_code}{f': {found.line}' if found else ''}"
        if found and found.advice and not result.limit_hit:
            no_services = "Setup has no services, so move that command into `check`."
            advice = f"{no_services if found.kind == 'service' else found.advice} {advice}"
        if refused := self.task.record.fold().runs[step.id].refused_hosts:
            hosts = ", ".join(host for host, _ in refused.most_common(10))
            advice = (
                f"It was refused {hosts}. `covey policy learn {self.task.record.id}` prints the lines to add."
            )
            listed = (
                one for one in self.task.record.log.read(Egress) if one.cause in ("not_stored", "read_only")
            )
            advice = next((one.reason for one in listed if one.run == step.id), advice)
        output = ["The end of its output:", *lines] if len(lines) > 1 else []
        message = "\n".join([f"{what} ({cause}). {advice}", *output])
        return NotPrepared(message, result.status, result.limit_hit, unreachable(result.printed, refused))

    @asynccontextmanager
    async def making(self, snapshot: Snapshot) -> AsyncIterator[None]:
        """Tasks that start together make a snapshot only once, and the tries of one task fail only once."""
        failures = self.task.held.failures
        await in_thread(self.task.held.hold, snapshot)
        if snapshot.is_locked() and snapshot.record() is None:
            self.task.notify("Waiting for another run, which is preparing the same environment.")
        async with entered(snapshot.locked(), self.stop):
            if snapshot in failures and self.task.record.fold().request.tries > 1:
                raise failures[snapshot]
            try:
                yield
            except NotPrepared as error:
                failures[snapshot] = error
                raise

    def keep_to_disk_budget(self) -> None:
        settings = self.task.settings
        self.task.held.later(lambda: trim(settings.state, settings.max_snapshot_disk))

    def require_room(self, size: int) -> None:
        """For a copy. It blocks."""
        try:
            require_room(self.task.settings, size)
        except RefusedError:
            self.task.held.settle()  # An earlier copy may be on its way out.
            require_room(self.task.settings, size)


def as_in_ci(around: Surroundings) -> Surroundings:
    return replace(around, env={"CI": "true", **around.env})


def line_by_line(command: str) -> tuple[str, ...]:
    """How a project's command is run: a failing line ends it, and so does a failing part of a pipe."""
    if "\n" not in command.strip():
        return ("bash", "-eo", "pipefail", "-c", command)
    return ("bash", "-c", Path(__file__).with_name("lines.sh").read_text(), "lines", command)
