"""What all runs of one task share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from runner.base.credentials import looks_secret, redacted
from runner.base.syncing import sync_tree
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import tree_of
from runner.checkout.workspace import Workspace
from runner.config.settings import Agent, Project, Settings
from runner.policy.tables import Policy
from runner.runs.halt import Halt
from runner.runs.holdings import Holdings
from runner.store.budget import Budget
from runner.store.events.decisions import PolicyRead
from runner.store.events.scope import ProjectRead
from runner.store.events.task import CheckoutOpened, Notice
from runner.store.recording import Recording
from runner.store.task_record import TaskRecord
from runner.store.task_request import TaskRequest
from runner.wall.backend import Backend
from runner.wall.spec import sandbox_user

_MOST_SYNCED = 200
"""Entries of a checkout, nearest to its top first, that are synced beside its first run."""


@dataclass(frozen=True)
class TaskContext:
    settings: Settings
    backend: Backend
    agent: Agent
    policy: Policy
    record: TaskRecord
    recording: Recording
    budget: Budget
    queue: Callable[[TaskRequest], TaskRecord]
    """Checks a request, and makes a task of it for `covey serve`."""
    on_notice: Callable[[str], None] | None = None
    held: Holdings = field(default_factory=Holdings)
    halt: Halt = field(default_factory=Halt)
    _noted: set[tuple[str, ...]] = field(default_factory=set)

    @property
    def wiki_dir(self) -> Path:
        """The operator may have made it a link. No run can: it lies in the agent's own directory."""
        return (self.settings.state.agent_files(self.agent.name) / "wiki").resolve()

    @property
    def projects(self) -> dict[str, Project]:
        """The agent's, as far as the task's scope has them."""
        scope, own = self.record.fold().request.scope, self.settings.projects_of(self.agent)
        return {name: project for name, project in own.items() if not scope or name in scope}

    @property
    def servers(self) -> list[str]:
        """The agent's MCP servers, as far as the task's scope has them."""
        request, own = self.record.fold().request, self.settings.servers_of(self.agent)
        return [name for name in own if not request.scope or name in request.servers]

    def note_read(self, project: str) -> None:
        """Call it before anything of the project reaches a run."""
        if project not in self.record.fold().read:
            self.record.log.append(ProjectRead(project=project))

    def workspace(self, member: str | None = None) -> Workspace:
        """The home and checkouts of the task, or of one member of its team."""
        owner = f"{self.record.id}.{member}" if member else self.record.id
        return Workspace(self.settings.state, owner, sandbox_user())

    def note_checkout(self, checkout: Checkout) -> None:
        """It blocks."""
        tree = tree_of(checkout.git, checkout.baseline)
        if not checkout.owner.startswith(self.record.id):
            # So that `gc` knows of this use even when the log is damaged.
            (checkout.state.work / checkout.owner / f"used-by-{self.record.id}").touch()
        # Both can be made again. But a run's commits would go with its .git, and a person may look first.
        self.held.later(partial(sync_tree, checkout.git_dir))
        self.held.later(partial(sync_tree, checkout.path, most=_MOST_SYNCED))
        self.record.log.append(
            CheckoutOpened(
                path=str(checkout.path),
                project=checkout.project,
                baseline=checkout.baseline,
                tree=tree,
                ref=checkout.ref,
            )
        )

    def note_policy(self, policy: Policy) -> None:
        """Keep the text of a policy that is applied, once for each start of the task."""
        if (key := (policy.digest, *policy.texts.values())) not in self._noted:
            self._noted.add(key)
            texts = redacted(policy.texts, self.secrets_under(policy))
            self.record.log.append(PolicyRead(policy=policy.name, digest=policy.digest, texts=texts))

    def secrets_under(self, policy: Policy, more: Mapping[str, str] | None = None) -> list[str]:
        """The host's, and the variables of the policy and of `more` that look like one."""
        variables = (*policy.outer.env.items(), *policy.sub.env.items(), *(more or {}).items())
        return [*self.settings.secrets(), *(value for name, value in variables if looks_secret(name, value))]

    def keep_traceback(self, error: Exception) -> None:
        self.record.save_traceback(error, self.settings.secrets())

    def notify(self, text: str) -> None:
        """Tell the user something, once, and keep it in the record."""
        if text not in self.record.fold().notices:
            self.record.log.append(Notice(text=text))
            if self.on_notice:
                self.on_notice(text)
