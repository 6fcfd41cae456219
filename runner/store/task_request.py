"""What a task was asked to do, as its log keeps it."""

import re
from dataclasses import dataclass
from typing import Literal

from runner.store.forge_words import title_in

TaskKind = Literal["run", "code", "exec", "check", "prepare", "team", "learn"]
MAX_TASK_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class TaskRequest:
    """What was asked for. It names the policy and does not copy it: a resumed task is under today's."""

    kind: TaskKind
    text: str
    agent: str = "default"
    policy: str | None = None
    budget_usd: float | None = None
    model: str | None = None
    max_turns: int | None = None
    harness: Literal["full", "instructions", "none"] | None = None
    parent: str | None = None
    """The task whose run created this one, or whose work and budget it has taken over."""
    key: str | None = None
    depth: int = 0
    heartbeat: str | None = None
    check: bool | None = None
    """Whether the check runs after a sub-run. By default it does where the project has one."""
    repairs: int | None = None
    """How often a failed check goes back to the sub-run. By default as often as the project says."""
    folder: str = ""
    """Where in the checkout a `code` task starts."""
    user: str = ""
    """Who started it, as far as the host knows."""
    also: tuple[str, ...] = ()
    """Who else has had a say in its text, or in the task that created it."""
    tightens_only: bool = False
    """Whether that person may not name a policy that is wider than the agent's own."""
    repo: str = ""
    """The project of a `code` task, which it checks out when it starts."""
    ref: str | None = None
    tries: int = 1
    topic: str = ""
    """The issue or request that a forge started it for, such as shop#12."""
    topic_url: str = ""
    """Where people read what the forge started it for."""
    branch: str = ""
    """Where a `code` task pushes its change when it ends, with a request for it."""
    title: str = ""
    """Of that commit and request."""
    projects: tuple[str, ...] = ()
    """The only projects of a task that comes from a trigger. The trigger's own is the first."""
    servers: tuple[str, ...] = ()
    """The only MCP servers of such a task."""
    read: tuple[str, ...] = ()
    """The projects that were read by whoever wrote its text."""
    member: str | None = None
    """The member of the parent's team that queued it."""
    root: str = ""
    """The task that a person, a trigger or a heartbeat started, whose budget this one draws on."""
    asker: str = ""
    """Who asked for it on the forge, by their name there. They are asked to review its request."""
    replaces: str = ""
    """The task whose open request and branch it takes over."""
    mends: int | None = None
    """A person's request in its first project, to whose branch it may commit."""
    review: int | None = None
    """The request in its first project that it is to review. Such a task commits nothing."""
    review_commit: str = ""
    review_target: str = ""
    attached: bool = False
    """Whether `covey attach` began it, so that its text is no prompt."""

    @property
    def heading(self) -> str:
        """What people call the task: the title of its issue, or else its text. Show it through `headline`."""
        if self.attached:
            return self.title or self.text
        return (title_in(self.text) if self.topic else "") or self.text

    @property
    def scope(self) -> tuple[str, ...]:
        """The projects that it is confined to. Empty where it has all of its agent's."""
        # Earlier releases stored only the topic.
        return self.projects or ((re.sub(r"[#!]\d+$", "", self.topic),) if self.topic else ())

    @property
    def issue(self) -> tuple[str, int] | None:
        """The project and the number of the issue that a forge started it for."""
        project, mark, number = self.topic.rpartition("#")
        return (project, int(number)) if mark else None

    @property
    def has_model(self) -> bool:
        return self.kind not in {"exec", "check", "prepare"}
