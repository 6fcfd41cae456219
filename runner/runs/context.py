"""What all runs of one task share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from runner.checkout.model import Checkout
from runner.checkout.workspace import Workspace
from runner.policy.model import Policy
from runner.record.budget import Budget
from runner.record.recording import Recording
from runner.record.store import TaskRecord
from runner.sandbox.spec import Engine, sandbox_user
from runner.settings import Agent, Settings


@dataclass(frozen=True)
class TaskContext:
    settings: Settings
    engine: Engine
    agent: Agent
    policy: Policy
    record: TaskRecord
    recording: Recording
    budget: Budget
    on_notice: Callable[[str], None] | None = None

    @property
    def wiki_dir(self) -> Path:
        """The operator may have made it a link. No run can: it lies in the agent's own directory."""
        return (self.settings.state.agent(self.agent.name) / "wiki").resolve()

    def workspace(self, member: str | None = None) -> Workspace:
        """The home and checkouts of the task, or of one member of its team."""
        owner = f"{self.record.id}.{member}" if member else self.record.id
        return Workspace(self.settings.state, owner, sandbox_user())

    def note_checkout(self, checkout: Checkout) -> None:
        self.record.log.append(
            "checkout_opened", path=str(checkout.path), project=checkout.project, baseline=checkout.baseline
        )

    def notify(self, text: str) -> None:
        """Tell the user something, once, and keep it in the record."""
        if text not in self.record.fold().notices:
            self.record.log.append("notice", text=text)
            if self.on_notice:
                self.on_notice(text)
