"""A task from its start to its recorded status, whatever its work is."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from runner.errors import RefusedError
from runner.gates.credential import require_credential
from runner.policy.model import Policy
from runner.policy.resolve import task_policy
from runner.processes import GivenUp
from runner.record.model import Outcome, TaskRequest, TaskState
from runner.record.recording import Recording
from runner.record.request import checked
from runner.record.store import TaskRecord, TaskStore
from runner.runs.context import TaskContext
from runner.runs.failure import reason
from runner.runs.stopping import alongside
from runner.sandbox.docker_engine import DockerEngine
from runner.sandbox.spec import Engine
from runner.sandbox.waiting import to_the_end
from runner.sandbox.watch import require_free_disk
from runner.settings import Agent, Settings

Work = Callable[[TaskContext, TaskState | None, asyncio.Event], Awaitable[Outcome]]
"""Takes the task, the state that it was resumed from if it was, and the signal to stop."""

_STOP_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Driver:
    """Drives tasks in this process. Cancelling `start` or `resume` stops the task cleanly."""

    settings: Settings
    engine: Engine
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    on_start: Callable[[TaskRecord], None] | None = None
    on_notice: Callable[[str], None] | None = None

    @classmethod
    def on_docker(cls, settings: Settings) -> "Driver":
        return cls(settings, DockerEngine(settings.state))

    async def start(self, request: TaskRequest, work: Work) -> TaskState:
        """Wrong usage that can be known beforehand raises, and leaves no task behind."""
        request = checked(request)
        store = TaskStore(self.settings.state)
        try:
            agent, policy = await asyncio.to_thread(self._preflight, request)
        except RefusedError as error:
            with store.begin(request) as record:
                record.end(Outcome("refused", error=str(error)))
                return record.fold()
        with store.begin(request) as record:
            return await self._drive(record, agent, policy, work, None)

    async def resume(
        self, record: TaskRecord, work: Work, answer: tuple[str, str] | None = None, *, if_ready: bool = False
    ) -> TaskState:
        """Go on with a task that has ended, or start a queued one. `answer` is a text and who gave it."""
        agent, policy = await asyncio.to_thread(self._preflight, record.fold().request)
        before = None

        def accept(state: TaskState) -> None:
            nonlocal before
            if if_ready and not state.ready:
                raise RefusedError(f"Task {state.id} is no longer waiting to be started.")
            if answer and state.resumable:
                record.log.append("question_answered", answer=answer[0], by=answer[1])
            _check_resumable(record.fold())
            before = copy.deepcopy(state) if state.starts else None

        with record.started(accept):
            return await self._drive(record, agent, policy, work, before)

    def _preflight(self, request: TaskRequest) -> tuple[Agent, Policy]:
        settings = self.settings
        # These are a person's own, so they need no agent to be configured.
        personal = request.kind in {"code", "exec", "check"} and request.agent not in settings.agents
        agent = Agent() if personal else settings.agent(request.agent)
        policy = task_policy(settings, agent, request.policy)
        require_free_disk(settings.state.root, settings.min_free_disk)
        if request.has_model:
            require_credential(settings)
            self.engine.image(settings.image)
        return agent, policy

    async def _drive(
        self, record: TaskRecord, agent: Agent, policy: Policy, work: Work, before: TaskState | None
    ) -> TaskState:
        outcome = Outcome("stopped", error="Stopped before it ended.")
        halt = asyncio.Event()
        try:
            record.keep_reserve()
            if self.on_start:
                self.on_start(record)
            task = self._context(record, agent, policy)
            async with alongside(self._pass_on_stop(halt), _watch_for_stop(record, halt)):
                outcome = await to_the_end(work(task, before, halt), halt)
        except GivenUp:
            pass
        except RefusedError as error:
            outcome = Outcome("refused", error=str(error))
        except Exception as error:
            outcome = Outcome("failed", error=reason(error))
            raise
        finally:
            record.end(outcome)
        return record.fold()

    def _context(self, record: TaskRecord, agent: Agent, policy: Policy) -> TaskContext:
        asked = record.fold().request.budget_usd
        limit = min((usd for usd in (asked, policy.budget.usd) if usd is not None), default=None)
        record.log.append(
            "policy_applied",
            policy=policy.name,
            digest=policy.digest,
            budget_usd=limit,
            daily_usd=agent.daily_usd,
        )
        budget = record.budget()
        budget.open("task", None, limit)
        recording = Recording(record.recording_path, self.settings.max_recording)
        task = TaskContext(
            self.settings, self.engine, agent, policy, record, recording, budget, self.on_notice
        )
        if asked is not None and asked != limit:
            task.notify(f"The budget is ${limit:g}, not ${asked:g}: policy {policy.name} allows no more.")
        return task

    async def _pass_on_stop(self, halt: asyncio.Event) -> None:
        await self.stop.wait()
        halt.set()


async def _watch_for_stop(record: TaskRecord, halt: asyncio.Event) -> None:
    """`covey stop` speaks through the event log, so it needs no pid and works from any process."""
    while not record.fold().stop_requested:  # noqa: ASYNC110
        await asyncio.sleep(_STOP_POLL_SECONDS)
    halt.set()


def _check_resumable(state: TaskState) -> None:
    if state.status != "queued" and not state.resumable:
        raise RefusedError(f"Task {state.id} is {state.status} and cannot be resumed. Start a new one.")
    if state.status == "blocked" and state.pending_approvals and not state.has_news:
        name = state.pending_approvals[0].id
        raise RefusedError(
            f"Task {state.id} waits for approval. Run `covey approve {name}` or `covey deny {name}` first."
        )
