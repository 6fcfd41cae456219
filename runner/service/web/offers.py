"""What a visitor can do with a task now, and if not, why. The reasons are those that the POST would give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from runner.app import App
from runner.base.errors import CoveyError
from runner.checkout.workspace import find_checkout
from runner.config.forges import FORGES
from runner.config.people import owners
from runner.config.service import Role
from runner.service.web.roles import Visitor
from runner.shipping.whole import subject_of
from runner.store.checkout_work import has_changes, has_unpushed
from runner.store.four_eyes import objection
from runner.store.task_record import TaskRecord
from runner.store.task_state import Approval, TaskState
from runner.tasks import refusals
from runner.tasks.money import Purse
from runner.tasks.push import branch_for
from runner.tasks.repos import under_todays_project
from runner.views.outside import Outside

_USUAL_TOP_UP = 5


@dataclass(frozen=True)
class Offer:
    """True where the visitor can do it."""

    fits: bool
    """Whether the task's state calls for it. If not, a page says nothing of it."""
    why: str = ""
    """Why it cannot be done."""

    def __bool__(self) -> bool:
        return self.fits and not self.why


@dataclass(frozen=True)
class Pushable:
    """A checkout with work that is not pushed, and the values that push it with one click."""

    position: int
    name: str
    branch: str
    message: str
    request: str
    """`pull request` or `merge request`. Empty where its project has no forge."""
    has_request: bool
    """Whether the branch has one already."""
    is_pushed: bool
    """Whether only the request is left to open."""


@dataclass(frozen=True)
class Offers:
    """Each is worked out at its first use. It blocks, and changes nothing."""

    app: App
    record: TaskRecord
    task: TaskState
    visitor: Visitor

    @cached_property
    def reply(self) -> Offer:
        fits = self.task.request.has_model and self.task.allows("reply")
        return self._instructing(fits, refusals.why_not_reply(self.task))

    @cached_property
    def answer(self) -> Offer:
        fits = self.task.asks and not self.task.answer
        return self._instructing(fits, refusals.why_not_resume(self.task, with_answer=True))

    @cached_property
    def resume(self) -> Offer:
        task = self.task
        is_broke = task.status == "budget_exhausted" and self.purse and self.purse.is_spent
        fits = task.resumable and not (task.ready or task.asks or is_broke or refusals.why_not_resume(task))
        return Offer(fits, self._lacks("operator"))

    @cached_property
    def stop(self) -> Offer:
        """It also cancels a resume, a waiting reply and a push."""
        return Offer(self.task.has_what_to_stop, self._lacks("operator"))

    @property
    def is_stopping(self) -> bool:
        return self.task.stop_requested and (self.task.phase == "live" or self.task.is_pushing)

    @cached_property
    def pick(self) -> Offer:
        return self._instructing(self.task.request.tries > 1, refusals.why_not_pick(self.task))

    @cached_property
    def push(self) -> Offer:
        fits = not (refusals.why_not_push(self.task) or self.task.has_open_push) and bool(self.pushable)
        return self._instructing(fits, "")

    @cached_property
    def pushable(self) -> list[Pushable]:
        task, settings, found = self.task, self.app.settings, []
        outside = Outside(settings.state)
        for position, path in enumerate(task.checkouts, 1):
            if task.best not in (None, path) or not has_changes(task, path):
                continue
            try:
                known = find_checkout(settings.state, Path(path))
                name = under_todays_project(settings, known).project if known else None
            except CoveyError:
                continue
            forge = project.forge if (project := settings.projects.get(name or "")) else None
            branch = branch_for(task, path, outside)
            has_request = (name, branch) in task.request_branches or bool(task.request.mends)
            if known and (has_unpushed(task, path) or (forge and not has_request)):
                request = FORGES[forge].noun if forge else ""
                message = subject_of(task.request)
                shown, is_pushed = name or known.path.name, not has_unpushed(task, path)
                found.append(Pushable(position, shown, branch, message, request, has_request, is_pushed))
        return found

    @cached_property
    def purse(self) -> Purse | None:
        """None while its policy cannot be read."""
        try:
            return self.app.purse(self.record)
        except CoveyError:
            return None

    @cached_property
    def add_money(self) -> Offer:
        task, purse = self.task, self.purse
        if not purse or purse.limit is None or task.phase == "closed" or task.outcome.cause == "daily_limit":
            return Offer(fits=False)
        return Offer(task.request.has_model, self._lacks("operator") or ("" if purse.room else purse.bound))

    @property
    def top_up(self) -> float:
        """An amount to suggest. One model call can reserve a few dollars, so less may not be enough."""
        return min(self.purse.room, max(_USUAL_TOP_UP, self.purse.limit or 0)) if self.purse else 0

    def approve(self, approval: Approval) -> Offer:
        why = self._lacks("approver")
        if approval.others and not why:
            names = owners(self.app.settings.people)
            why = objection(self.visitor.who.user, self.task.instructors, names) or ""
        return Offer(approval.status == "pending", why)

    def deny(self, approval: Approval) -> Offer:
        return Offer(approval.status == "pending", self._lacks("approver"))

    def _instructing(self, fits: bool, why: str) -> Offer:
        why = self._lacks("operator") or why
        if fits and not why and not self.visitor.may("admin"):
            why = _refusal(lambda: self.app.require_no_wider(self.task.request))
        return Offer(fits, why)

    def _lacks(self, role: Role) -> str:
        return _refusal(lambda: self.visitor.require(role))


def _refusal(require: Callable[[], None]) -> str:
    try:
        require()
    except CoveyError as error:
        return str(error)
    return ""
