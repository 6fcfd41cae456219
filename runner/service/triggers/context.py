"""What the steps of one look share."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from runner.app import App
from runner.base.errors import NotFoundError
from runner.config.forges import Triggers
from runner.config.settings import Project
from runner.forges.forge import Forge
from runner.forges.reading import Screen
from runner.forges.vouching import Vouching
from runner.service.triggers.memory import Memory
from runner.service.triggers.voice.outbox import Item, Outbox
from runner.store.conversation import Conversation
from runner.store.task_state import TaskState


@dataclass
class LookContext:
    app: App
    project: Project
    triggers: Triggers
    forge: Forge
    memory: Memory
    item: Item

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.project.issues, self.forge.account())

    @cached_property
    def vouching(self) -> Vouching:
        return Vouching(self.app.state, self.project, self.forge, self.screen.account)

    @cached_property
    def outbox(self) -> Outbox:
        return Outbox(self.app.state, self.project.name)

    @property
    def request_noun(self) -> str:
        return self.project.request_noun

    @property
    def mention(self) -> str | None:
        return self.triggers.mention or (self.screen.account and f"@{self.screen.account}")

    def name_of(self, item: Item) -> str:
        return f"{self.project.name}{'#' if item[0] == 'issue' else '!'}{item[1]}"

    def task(self, conversation: Conversation) -> TaskState | None:
        """None also where its record was removed."""
        with suppress(NotFoundError):
            return self.app.tasks.open(conversation.task).state() if conversation.task else None
        return None
