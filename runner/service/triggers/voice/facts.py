"""All that the host's words about one task are made from."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from runner.config.settings import Project, Settings
from runner.policy.tables import BudgetPolicy
from runner.service.triggers.voice.outbox import Item
from runner.store.events.voice import DemandPassed, RequestSeen, StopExplained
from runner.store.task_state import ASKING, LIVE, Outcome, TaskState
from runner.views.heads import Heads
from runner.views.listing import TaskRow


def asks(outcome: Outcome) -> bool:
    """Whether it ended with a question, and not only to wait for an approval."""
    is_for_approval = (outcome.correlation_key or "").startswith("approval:")
    return outcome.status in ASKING and bool(outcome.question or not is_for_approval)


def addressed(people: Sequence[str], text: str) -> str:
    """A bot's name, such as `ci[bot]`, cannot be mentioned."""
    names = (f"@{name}" for name in dict.fromkeys(people) if re.fullmatch(r"[\w.-]+", name))
    return " ".join([*names, text])


@dataclass(frozen=True)
class Facts:
    settings: Settings
    project: Project
    task: TaskState
    home: Item
    """Where its status comment is."""
    demands: Sequence[DemandPassed]
    queued: Sequence[TaskRow]
    """The tasks that it has queued, and theirs."""
    cost: float
    """Of all the tasks that share its budget."""
    earlier: Sequence[TaskRow]
    """The tasks that the comment was about before."""
    heads: Heads
    requests: Mapping[int, RequestSeen]
    stop: StopExplained | None
    budget: BudgetPolicy | None
    mention: str
    publishable: Callable[[Item, str], str | None]

    @property
    def noun(self) -> str:
        return self.project.request_noun

    @property
    def asker(self) -> list[str]:
        """The last person who asked for work, if any has."""
        return [demand.person for demand in self.demands if demand.person][-1:]

    @property
    def is_at_rest(self) -> bool:
        return self.task.status not in LIVE and not self.task.ready

    @property
    def figure(self) -> float | None:
        if self.task.budget_usd is not None or self.budget is None:
            return self.task.budget_usd
        return self.budget.limit(self.task.request.budget_usd)

    @property
    def opened(self) -> dict[int, str]:
        """By number, the URLs of the requests in this project that it and the tasks below it have opened."""
        every = (self.task.requests, *(row.requests for row in self.queued))
        return {key[1]: url for some in every for key, url in some.items() if key[0] == self.project.name}

    def name_of(self, item: Item) -> str:
        sign = "!" if (item[0], self.project.forge) == ("request", "gitlab") else "#"
        return f"{'issue' if item[0] == 'issue' else self.noun} {sign}{item[1]}"

    def page(self, task: str = "") -> str:
        """Where the rest is to be read."""
        task = task or self.task.id
        url = self.settings.service.page_of(task)
        return f"[the task's page]({url})" if url else f"the task's page (`covey show {task}`)"

    def quoted(self, item: Item, what: str, text: str) -> str:
        """`what` names the text, as in "Its report"."""
        if not text.strip():
            return ""
        quotation = self.publishable(item, text)
        return (
            f"{what}:\n\n{quotation}"
            if quotation
            else f"{what} may not be posted here. It is on {self.page()}."
        )
