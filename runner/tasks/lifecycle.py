"""A task from its start to its recorded status, whatever its work is."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from runner.base.background import alongside, to_the_end
from runner.base.credentials import scrubbed
from runner.base.disk import is_low, require_free_disk
from runner.base.errors import CoveyError, ForbiddenError, RefusedError, SandboxError, UsageError, reason
from runner.base.locks import flocked_unless_stopped
from runner.base.stop import GivenUp, Stop
from runner.base.threads import entered, in_thread
from runner.config.settings import Agent, Settings
from runner.policy.resolve import task_policy, widening
from runner.policy.tables import Policy
from runner.runs.context import TaskContext
from runner.runs.halt import Setback, setback_of
from runner.store.attachments import File
from runner.store.events.task import PolicyApplied, TaskHindered
from runner.store.people import at_the_terminal
from runner.store.recording import Recording
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import ASKING, Obstacle, Outcome, TaskState
from runner.store.tasks import TaskStore
from runner.tasks.kin import named_figure, stop_queued
from runner.tasks.request import checked, queue
from runner.wall.backend import Backend

Work = Callable[[TaskContext, TaskState | None, Stop], Awaitable[Outcome]]
"""Takes the task, the state that it was resumed from if it was, and the signal to stop."""

_STOP_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Observer:
    on_start: Callable[[TaskRecord], None] | None = None
    on_notice: Callable[[str], None] | None = None


@dataclass(frozen=True)
class Driver:
    """Drives tasks in this process. Cancelling `start` or `resume` stops the task cleanly."""

    settings: Settings
    backend: Backend
    stop: Stop = field(default_factory=Stop)
    observer: Observer = field(default_factory=Observer)
    served: bool = False
    """Whether it is the service's, which comes back to what an outage has ended."""

    async def start(self, request: TaskRequest, work: Work, files: Sequence[File] = ()) -> TaskState:
        """Wrong usage that can be known beforehand raises, and leaves no task behind."""
        request = checked(request)
        store = TaskStore(self.settings.state)
        try:
            agent, policy = await in_thread(self.preflight, request)
        except RefusedError as error:
            with store.begin(request) as record:
                record.end(Outcome("refused", error=str(error)))
                return record.fold()
        with store.begin(request, files) as record:
            return await self._drive(record, agent, policy, work, None)

    async def resume(
        self, record: TaskRecord, work: Work, accept: Callable[[TaskState], None], *, attached_by: str = ""
    ) -> TaskState:
        """Go on with a task that has ended, or start a queued one. `accept` is that of `record.started`."""
        agent, policy = await in_thread(lambda: self.preflight(record.fold().request))
        before = None

        def remember(state: TaskState) -> None:
            nonlocal before
            accept(state)
            before = copy.deepcopy(record.fold()) if state.starts else None

        async with entered(record.started(remember, served=self.served, attached_by=attached_by)):
            return await self._drive(record, agent, policy, work, before)

    def context_of(self, record: TaskRecord) -> TaskContext:
        """For work in an ended task that needs no model, under today's policy. It blocks."""
        request = record.fold().request
        return self._context(record, agent_of(self.settings, request), self.policy_of(request))

    def policy_of(self, request: TaskRequest) -> Policy:
        return task_policy(self.settings, agent_of(self.settings, request), request.policy)

    def preflight(self, request: TaskRequest) -> tuple[Agent, Policy]:
        """Raises where such a task could not start now. It blocks."""
        settings = self.settings
        agent = agent_of(settings, request)
        policy = task_policy(settings, agent, request.policy)
        if request.tightens_only:
            require_no_wider(settings, agent, request.policy)
        require_free_disk(settings.state, settings.min_free_disk)
        if request.kind in ("run", "team") or request.branch:
            from runner.store.receipts.chain import Chain

            Chain(settings.state).key()  # Or it would spend its money, and then could not push.
        if request.kind not in ("check", "prepare") and (folder := settings.harness_dir_of(agent)):
            from runner.claude.harness_dir.survey import survey

            survey(settings, folder)
        if request.has_model:
            from runner.providers.choice import provider_of

            provider_of(settings)
            self.backend.image(settings.image)
        return agent, policy

    async def _drive(
        self, record: TaskRecord, agent: Agent, policy: Policy, work: Work, before: TaskState | None
    ) -> TaskState:
        outcome = Outcome("stopped", error="Stopped before it ended.")
        stop, ended, task, setback = Stop(self.stop), False, None, None
        is_attached = bool(record.fold().attached_by)

        def end_unless_replied(seen: set[str]) -> None:
            nonlocal ended
            ended = record.end(outcome, seen)

        try:
            task = self._begin(record, agent, policy)
            task.halt.stop = stop if self.served else None
            async with alongside(watch_for_stop(record, stop)):
                await in_thread(self._finish_steps, record, stop=stop)
            while not ended:
                seen = set() if _has_open_tries(record.fold()) else set(record.fold().replies)
                async with alongside(watch_for_stop(record, stop)):
                    outcome = await to_the_end(work(task, before, stop), stop)
                outcome = _with_open_question(outcome, record.fold())
                with suppress(GivenUp):
                    await in_thread(self._finish_steps, record, stop=stop)
                if is_attached:  # Whoever drives it next gets the replies.
                    break
                if stop.is_set() or outcome.status not in {"done", *ASKING} or _has_open_tries(record.fold()):
                    break
                # A reply that came too late for the last run gets one of its own.
                await in_thread(end_unless_replied, seen)
                before = None if ended else replace(copy.deepcopy(record.fold()), outcome=outcome)
        except GivenUp:
            pass
        except RefusedError as error:
            outcome, setback = Outcome("refused", error=str(error)), setback_of(error)
        except Exception as error:
            setback = setback_of(error)
            outcome = Outcome(
                "failed", error=reason(error), cause="install" if isinstance(error, SandboxError) else None
            )
            if not isinstance(error, CoveyError):
                secrets = self.settings.secrets()
                outcome = Outcome("failed", error=scrubbed(reason(error), secrets))
                record.save_traceback(error, secrets)
            raise
        finally:
            try:
                if not ended:
                    await in_thread(self._end, record, outcome, (task and task.halt.setback) or setback)
            finally:  # On a full disk the service lives on.
                if task:
                    await in_thread(task.held.close)
            # Ctrl-C is a person's stop. What the service cuts off as it ends leaves the queue as it is.
            if outcome.status == "stopped" and not (
                self.served or is_attached or record.fold().stop_requested
            ):
                await in_thread(stop_queued, record, at_the_terminal())
        return record.fold()

    def _end(self, record: TaskRecord, outcome: Outcome, setback: Setback | None) -> None:
        """Record the ending, with the cause that makes the service go on with the task. It blocks."""
        state = record.fold()
        is_unfinished = outcome.status == "stopped" or (outcome.status == "done" and state.replies)
        if not self.served or state.stop_requested:
            pass
        elif setback:
            if outcome.cause != setback.outcome.cause:
                outcome = replace(setback.outcome, result=outcome.result)
            if setback.obstacle != Obstacle():
                record.write_ending(lambda: record.log.append(TaskHindered(obstacle=setback.obstacle)))
        elif is_unfinished and self.stop.is_set():
            outcome = Outcome(
                "stopped", outcome.result, "The service was shut down while it ran.", cause="restart"
            )
        elif outcome.cause == "install" and is_low(self.settings.state, self.settings.min_free_disk):
            outcome = replace(outcome, cause="disk")
        record.end(outcome)

    def _finish_steps(self, record: TaskRecord) -> None:
        """Wait for a `covey push` that is under way, and finish what an earlier push left open. It blocks."""
        if record.push_lock.exists():
            with flocked_unless_stopped(record.push_lock):
                pass
        if record.fold().has_open_steps:
            from runner.shipping.steps import finish_steps

            finish_steps(self.settings, record)

    def _context(self, record: TaskRecord, agent: Agent, policy: Policy) -> TaskContext:
        settings, budget = self.settings, record.budget()
        record.keep_reserve()
        if self.observer.on_start:
            self.observer.on_start(record)
        recording = Recording(record.recording_path, settings.max_recording)
        enqueue, on_notice = partial(queue, settings.state), self.observer.on_notice
        return TaskContext(
            settings, self.backend, agent, policy, record, recording, budget, enqueue, on_notice
        )

    def _begin(self, record: TaskRecord, agent: Agent, policy: Policy) -> TaskContext:
        request = record.fold().request
        asked, widened = named_figure(record), tuple[str, ...]()
        with suppress(UsageError):  # The agent's own policy may be what is broken.
            widened = widening(self.settings, agent, request.policy)
        limit = policy.budget.limit(asked)
        record.log.append(
            PolicyApplied(
                policy=policy.name,
                digest=policy.digest,
                budget_usd=limit,
                daily_usd=self.settings.served_daily_usd(agent) if self.served else agent.daily_usd,
                ceiling=self.settings.ceiling,
                widened=widened,
            )
        )
        record.budget().open("task", None, limit)
        task = self._context(record, agent, policy)
        task.note_policy(policy)
        for warning in self.settings.warnings:
            task.notify(warning)
        if asked is not None and asked != limit:
            task.notify(f"The budget is ${limit:g}, not ${asked:g}: policy {policy.name} allows no more.")
        return task


def require_no_wider(settings: Settings, agent: Agent, policy: str | None) -> None:
    if wider := widening(settings, agent, policy):
        raise ForbiddenError(
            f"Policy {policy} is wider than that of agent {agent.name}: {'; '.join(wider[:5])}. "
            "Leave the policy out, or ask an admin."
        )


async def watch_for_stop(record: TaskRecord, stop: Stop) -> None:
    """`covey stop` speaks through the event log, so it needs no pid and works from any process."""
    while not record.fold().stop_requested:  # noqa: ASYNC110
        await asyncio.sleep(_STOP_POLL_SECONDS)
    stop.set()


def _with_open_question(outcome: Outcome, state: TaskState) -> Outcome:
    """A question that stood beside an approval is put again, since deciding that has not answered it."""
    if not state.open_question or outcome.question or outcome.status not in ("done", "blocked"):
        return outcome
    return replace(outcome, status="blocked", question=state.open_question)


def _has_open_tries(state: TaskState) -> bool:
    """Replies wait until the best of them is picked."""
    return state.request.tries > 1 and not state.best


def agent_of(settings: Settings, request: TaskRequest) -> Agent:
    # These are a person's own, so they need no agent to be configured.
    personal = request.kind in {"code", "exec", "check", "prepare", "learn"} and request.agent == "default"
    return Agent() if personal and "default" not in settings.agents else settings.agent(request.agent)
