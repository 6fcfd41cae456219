"""Puts the parts together, and offers the operations that the command line, the API and the service share."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.base.errors import CoveyError, NotFoundError, RefusedError, UsageError
from runner.base.locks import flocked
from runner.base.processes import allow_many_files
from runner.base.state import StateDir
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.config.fields import suggestion
from runner.config.load import load_settings
from runner.config.locate import find_state
from runner.config.people import owners
from runner.config.settings import Agent, Settings
from runner.net.outbound import Outbound
from runner.policy.resolve import task_policy
from runner.runs.spec import Command
from runner.store import approvals
from runner.store.approval_context import resumes_on_approval
from runner.store.checkout_work import last_pushed_from
from runner.store.people import Person
from runner.store.task_record import RunningError, TaskRecord
from runner.store.task_request import TaskRequest
from runner.store.task_state import Approval, TaskState
from runner.store.tasks import TaskStore
from runner.tasks import kin
from runner.tasks.follow_up import FollowUp
from runner.tasks.lifecycle import Driver, Observer, Work, require_no_wider
from runner.tasks.money import Purse, purse_of
from runner.tasks.new import NewTask, resolve
from runner.tasks.pick import pick
from runner.tasks.repos import Repo, Repos, checkout_of_task, checkouts_in_turn, find_work
from runner.tasks.request import checked, queue
from runner.wall.backend import Backend
from runner.wall.spec import Progress

if TYPE_CHECKING:
    from runner.backends.docker.backend import DockerBackend
    from runner.tasks.apply import Agree, Applied
    from runner.tasks.attach import Attach
    from runner.tasks.push import Push
    from runner.tasks.recheck import Recheck


def backend_for(settings: Settings, state: StateDir | None = None) -> Backend:
    """The only place that picks the back end. Its library loads here, and it connects at its first use."""
    if settings.backend == "docker":
        return engine_for(settings, state)
    from runner.backends.kubernetes.backend import KubernetesBackend

    assert settings.kubernetes
    volume = settings.state.shared
    return KubernetesBackend(state or settings.state, settings.kubernetes, volume, settings.accept_unenforced)


def engine_for(settings: Settings, state: StateDir | None = None) -> "DockerBackend":
    from runner.backends.docker.backend import DockerBackend

    return DockerBackend(state or settings.state, settings.accept_unenforced, Outbound.of(settings))


class App:
    """Each part is made at its first use, so a task can be stopped even while the settings are broken."""

    def __init__(
        self, settings: Settings | None = None, backend: Backend | None = None, *, served: bool = False
    ) -> None:
        self._served = served
        if settings:
            self.settings, self.state = settings, settings.state
        if backend:
            self.backend = backend

    @cached_property
    def settings(self) -> Settings:
        return load_settings()

    @cached_property
    def state(self) -> StateDir:
        return find_state()

    @cached_property
    def backend(self) -> Backend:
        return backend_for(self.settings)

    @property
    def tasks(self) -> TaskStore:
        return TaskStore(self.state)

    @property
    def repos(self) -> Repos:
        return Repos(self.settings, lambda name: self.backend.reap(name))

    async def start(
        self, new: NewTask, stop: Stop | None = None, observer: Observer | None = None
    ) -> TaskState:
        """Drive a new task to its end. Wrong usage raises, and leaves no task behind."""
        if new.agent and new.repo and new.repo.name in self.settings.projects:
            self._require_project(self.settings.agent(new.agent), new.repo.name)
        request, repo = await in_thread(resolve, new, self.settings, self.repos, stop=stop)
        await in_thread(self._require_nameable, request, new.budget_usd)
        return await self._driver(stop, observer).start(request, _work(request, repo, new.command), new.files)

    async def drive(
        self,
        task: str,
        more: FollowUp | None = None,
        stop: Stop | None = None,
        observer: Observer | None = None,
    ) -> TaskState:
        """Go on with a task in this process: with `more`, or else only if it is ready for the service.

        A task that is queued or running is only handed a reply.
        """
        record = await in_thread(self.tasks.open, task)
        await in_thread(self._require_nameable, record.fold().request, more.budget_usd if more else None)
        work = _work(record.fold().request)
        reply = more if more and more.reply is not None else None

        def accept(state: TaskState) -> None:
            if more:
                more.write(record)
            elif not state.ready:
                raise RefusedError(f"Task {state.id} is no longer waiting to be started.")

        if not (reply and (await in_thread(record.state)).phase in ("queued", "live")):
            with suppress(*[RunningError] * bool(reply)):
                return await self._driver(stop, observer).resume(record, work, accept)
        assert reply
        return (await in_thread(self.follow_up, task, reply)).fold()

    async def attach(self, task: str, visit: "Attach", stop: Stop, observer: Observer) -> TaskState:
        return await visit.join(self._driver(stop, observer), await in_thread(self.tasks.open, task))

    async def start_attached(
        self, new: NewTask, visit: "Attach", stop: Stop, observer: Observer
    ) -> TaskState:
        request, visit.repo = await in_thread(resolve, new, self.settings, self.repos, stop=stop)
        await in_thread(self._require_nameable, request, new.budget_usd)
        return await self._driver(stop, observer).start(replace(request, attached=True), visit)

    def follow_up(self, task: str, more: FollowUp) -> TaskRecord:
        """Leave it for whoever drives the task, or for `covey serve`."""
        record = self.tasks.open(task)
        request = record.fold().request
        if more.tightens_only and (more.reply, more.answer) != (None, None):
            self.require_no_wider(request)
        self._require_nameable(request, more.budget_usd)
        more.leave(record)
        return record

    def require_no_wider(self, request: TaskRequest) -> None:
        """Only an admin instructs a task whose policy is wider than its agent's own."""
        if request.policy:
            agent = self.settings.agents.get(request.agent) or Agent()
            require_no_wider(self.settings, agent, request.policy)

    def pick(self, task: str, number: int, who: Person) -> TaskRecord:
        """Make try `number`, from 1, the one that the task is about."""
        pick(record := self.tasks.open(task), number, who)
        return record

    async def carry_out_push(self, record: TaskRecord, stop: Stop) -> None:
        """The one that was left to the service, or that an approval has released."""
        from runner.tasks.push import carry_out

        await carry_out(self._driver(stop, None), record)

    async def push(
        self, task: str, push: "Push", stop: Stop | None = None, observer: Observer | None = None
    ) -> dict[str, Any]:
        return await push.send(self._driver(stop, observer), await in_thread(self.tasks.open, task))

    async def recheck(self, recheck: "Recheck") -> None:
        await recheck.run(self._driver(None, None), await in_thread(self.tasks.open, recheck.task))

    def finish(self, record: TaskRecord) -> TaskState:
        """The task's true state, once the steps that a kill or an outage left open have been tried again."""
        if record.state().has_open_steps:
            from runner.shipping.steps import finish_steps

            with suppress(CoveyError):  # Broken settings keep nobody from reading a task.
                finish_steps(self.settings, record)
        return record.state()

    def apply(self, name: str, to: Path | None, who: Person, agree: "Agree" = False) -> "Applied":
        """`name` is a task's id or a checkout's host path."""
        from runner.tasks.apply import apply_in_turn

        task = None if "/" in name or Path(name).exists() else self.tasks.open(name).id
        checkouts = checkouts_in_turn(self.state, task) if task else [find_work(self.state, name)]
        return apply_in_turn(checkouts, task, to, who, lambda name: self.backend.reap(name), agree)

    def patch(self, task: str, position: int | None = None, *, against_target: bool = False) -> bytes:
        """That of the task's checkout, or of the one at `position` among several, from 1."""
        from runner.checkout.changes.lists import compute_changes, make_patch
        from runner.checkout.publish.standing import standing_patch

        state = self.tasks.open(task).fold()
        if position is not None and not 1 <= position <= len(state.checkouts):
            raise NotFoundError(f"Task {state.id} has no checkout {position}. It has {len(state.checkouts)}.")
        known = checkout_of_task(self.state, state.id, state.checkouts[position - 1] if position else None)
        if against_target:
            return standing_patch(known, last_pushed_from(state, str(known.path)))[1]
        return make_patch(known, compute_changes(known))

    def submit(self, new: NewTask, *, unattended: bool = False) -> TaskState:
        """Queue a task for `covey serve`. An unusable policy is reported now, not in the night.

        Where it is `unattended`, nobody can be told, so a fault of the install holds the task in the queue.
        """
        if unattended:
            return queue(
                self.state, resolve(new, self.settings, self.repos, look_up=False)[0], new.files, new.said
            ).state()
        agent = self.settings.agent(new.agent)
        if new.repo:
            self._require_project(agent, new.repo.name)
        request = checked(resolve(replace(new, agent=agent.name), self.settings, self.repos)[0])
        if new.tightens_only:
            require_no_wider(self.settings, agent, request.policy)
        task_policy(self.settings, agent, request.policy)
        self._require_nameable(request, new.budget_usd)
        return queue(self.state, request, new.files, new.said).state()

    def stop(self, task: str, who: Person, *, withdraws: bool = True) -> TaskRecord:
        """Ask the task, and all that it has queued, to stop. This does not wait."""
        kin.stop_all(record := self.tasks.open(task), who, withdraws=withdraws)
        return record

    def set_budget(self, record: TaskRecord, usd: float, who: Person) -> list[str]:
        """A new total for it and all that share its budget. Returns the tasks that can now go on."""
        request = checked(replace(record.fold().request, budget_usd=usd))
        policy = self._driver(None, None).policy_of(request)
        kin.require_within(policy, usd, policy.budget.most)
        return kin.set_budget(record, usd, who)

    def purse(self, record: TaskRecord) -> Purse:
        policy = self._driver(None, None).policy_of(record.fold().request)
        return purse_of(self.settings, policy, record)

    def add_money(self, record: TaskRecord, usd: float, who: Person) -> list[str]:
        """As `set_budget`, with what is to be added."""
        checked(replace(record.fold().request, budget_usd=usd))
        # Of two people who add at the same moment, both count.
        with flocked(self.state.tasks / record.family().root / "money.lock"):
            total = self.purse(record).total_with(usd)
            return kin.set_budget(record, total, who)

    def decide(
        self, approval: str, who: Person, *, approved: bool, comment: str = ""
    ) -> tuple[TaskRecord, Approval]:
        record, found = approvals.find(self.tasks, approval)
        # Broken settings keep nobody from denying a call.
        names = owners(self.settings.people) if approved and found.others else None
        decided = approvals.decide(
            record, found.id, approved=approved, who=who, comment=comment, owners=names
        )
        if approved and not decided.by_hand and resumes_on_approval(record.state()):
            with suppress(RefusedError):
                FollowUp(who).leave(record)
        return record, decided

    def build_image(self, base: str | None, progress: Progress) -> str:
        """An engine builds it, also for a cluster."""
        with closing(engine_for(self.settings)) as engine:
            if self.settings.backend == "docker":
                engine.check()
            return engine.build_image(base, Outbound.of(self.settings), progress)

    def _require_project(self, agent: Agent, name: str) -> None:
        if name not in (own := self.settings.projects_of(agent)):
            advice = suggestion(name, own)
            raise UsageError(f"Agent {agent.name} has no project {one_line(name, 80)!r}. {advice}")

    def _require_nameable(self, request: TaskRequest, usd: float | None) -> None:
        """Under a policy without `max_usd`, a figure above `usd` is lowered when the task starts."""
        if usd is None:
            return
        checked(replace(request, budget_usd=usd))
        try:
            policy = self._driver(None, None).policy_of(request)
        except CoveyError:
            return  # Its start says what is wrong with the policy.
        kin.require_within(policy, usd, policy.budget.max_usd)

    def _driver(self, stop: Stop | None, observer: Observer | None) -> Driver:
        allow_many_files()
        return Driver(self.settings, self.backend, stop or Stop(), observer or Observer(), self._served)


def _work(request: TaskRequest, repo: Repo | None = None, command: Command | None = None) -> Work:
    """Only the code for this kind of task is loaded, so that `covey exec` starts quickly."""
    match kind := request.kind:
        case _ if request.review:
            from runner.tasks.review import work_on_review

            return work_on_review
        case "run":
            from runner.tasks.outer import work_alone

            return work_alone
        case "team":
            from runner.teams.work import work_as_team

            return work_as_team
        case "code":
            from runner.tasks.code import Code

            return Code(repo)
        case "learn":
            from runner.tasks.learn import Learn

            return Learn(repo)
        case "check" if repo:
            from runner.tasks.check import CheckRepo

            return CheckRepo(repo)
        case "prepare" if repo:
            from runner.tasks.prepare import PrepareRepo

            return PrepareRepo(repo)
        case "exec" if command:
            from runner.tasks.command import Exec

            return Exec(command, repo)
        case _:
            raise RefusedError(
                f"This task has no conversation, and cannot be resumed. Run it again with `covey {kind}`."
            )
