"""The work of `covey attach`: a sub-run with a person at Claude Code's own terminal."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace

from runner.actions.dev import plan_sub_run, sub_run_spec
from runner.base.errors import ForbiddenError, RefusedError, UsageError
from runner.base.stop import Stop
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.claude.launch import Conversation
from runner.claude.terminal import Terminal
from runner.permission.approval import Pending, require_permission
from runner.permission.call import Caller
from runner.runs.context import TaskContext
from runner.store.events.scope import BudgetNamed
from runner.store.ledger import dollars
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_state import ASKING, Outcome, TaskState
from runner.tasks.code_runs import params_for
from runner.tasks.lifecycle import Driver
from runner.tasks.money import Purse, purse_of
from runner.tasks.repos import Repo, checkout_for, checkout_of_task, checkouts_in_turn
from runner.tasks.request import checked

TEXT = "Work with a person at Claude Code's terminal"
"""In place of a task's text, and of a sub-run's for the guards."""

_SUGGESTED_USD = 2
_FRAME = """\
You are working in a checkout of this project, and a person has joined you at the terminal. You have no \
target systems and cannot push; local commits are fine. The person checks and pushes the changes afterwards.
"""


@dataclass
class Attach:
    terminal: Terminal
    who: Person
    model: str | None = None
    checkout: str | None = None
    """The name or the number of one among a task's several."""
    budget_usd: float | None = None
    """The new total."""
    repo: Repo | None = None
    ending: Outcome | None = field(default=None, init=False)
    """Of this visit. A task that was there before may keep its own."""

    async def join(self, driver: Driver, record: TaskRecord) -> TaskState:
        """Take a task that has ended. Whatever can be refused is refused before anything is written."""
        state = await in_thread(record.state)
        _require_at_rest(state)
        checked(replace(state.request, model=self.model, budget_usd=self.budget_usd))
        known = await in_thread(_checkout, record, self.checkout)
        self.repo = Repo(str(known.path))
        await in_thread(_require_money, driver, record, self.budget_usd)

        def accept(state: TaskState) -> None:
            _require_at_rest(state)
            if self.budget_usd is not None:
                record.log.append(BudgetNamed(usd=self.budget_usd, who=self.who))

        return await driver.resume(record, self, accept, attached_by=self.who.user)

    async def __call__(self, task: TaskContext, before: TaskState | None, stop: Stop) -> Outcome:
        caller, turns = Caller(task, None, by_hand=True), task.record.fold().turns
        assert self.repo
        self.ending = Outcome("stopped", error="Stopped before the terminal opened.")
        try:
            self.ending = await self._sit(caller, await checkout_for(caller, self.repo, stop), stop)
        except Pending as pending:
            again = f"Once it is approved, run `covey attach {task.record.id}`."
            self.ending = Outcome("stopped", error=f"{pending} {again}")
        except RefusedError as error:
            self.ending = Outcome("refused", error=str(error))
        if before is None:
            return self.ending
        has_ended_it = task.record.fold().turns > turns or _was_only_cut_off(before)
        return self.ending if has_ended_it and _is_theirs_to_finish(before) else before.outcome

    async def _sit(self, caller: Caller, checkout: Checkout, stop: Stop) -> Outcome:
        state = caller.task.record.fold()
        if caller.task.budget.available() == 0:
            raise RefusedError(await in_thread(_why_nothing_is_left, caller.task))
        last = next(reversed(state.sub_runs_in(str(checkout.path))), None)
        params = params_for(caller, checkout, TEXT, last.dir if last else None)
        params = params.model_copy(update={"model": self.model or params.model})
        spec = await in_thread(sub_run_spec, caller, checkout, params, last.session if last else None)
        assert isinstance(spec.program, Conversation)
        program = replace(spec.program, prompt="", frame=_FRAME, terminal=self.terminal)
        async with plan_sub_run(caller, replace(spec, program=program, assignment=""), params, stop) as plan:
            await require_permission(caller, "dev:agent", plan)
            reply = await plan.perform()
        return Outcome(reply["status"], reply["result"], reply["error"])


def _was_only_cut_off(task: TaskState) -> bool:
    """Where all the work was a person's, no model has anything to finish, and leaving is enough."""
    is_all_theirs = all(run.attached_by for run in task.sub_runs_in(task.checkout))
    return bool(task.request.attached) and task.status != "done" and is_all_theirs and not task.replies


def _is_theirs_to_finish(task: TaskState) -> bool:
    """A question stays open, a report stays, and so does what an outer run or a push has still to do."""
    request = task.request
    owes_more = request.kind != "code" or request.topic or request.branch or task.ships_to
    has_report = task.status == "done" and any(not run.attached_by for run in task.sub_runs_in(task.checkout))
    return not (owes_more or has_report or task.status in ASKING)


def _require_at_rest(task: TaskState) -> None:
    if task.attached_by:
        raise RefusedError(
            f"{one_line(task.attached_by)} is attached to task {task.id}. Wait until they leave."
        )
    if task.phase in ("live", "queued"):
        raise RefusedError(
            f"Task {task.id} is {task.status}. Send it a message with `covey reply {task.id} TEXT`, "
            f"or take over after `covey stop {task.id}`."
        )
    if task.is_pushing or task.is_push_due:
        raise RefusedError(f"Task {task.id} is being pushed. Wait for that, or run `covey stop {task.id}`.")
    if task.wake:
        raise RefusedError(
            f"Task {task.id} is about to go on. Let `covey serve` or `covey resume {task.id}` do that, "
            f"or take over after `covey stop {task.id}`."
        )


def _checkout(record: TaskRecord, wanted: str | None) -> Checkout:
    """Where follow-ups have checked the task's branch out, the latest of those. It blocks."""
    if wanted is None:
        with suppress(UsageError, RefusedError):  # Naming one, below, tells what is wrong.
            return checkouts_in_turn(record.state_dir, record.id)[-1]
    return checkout_of_task(record.state_dir, record.id, _chosen(record.fold(), wanted))


def _chosen(task: TaskState, wanted: str | None) -> str:
    """The path of the checkout with this name or number."""
    names = [path.rpartition("/")[2] for path in task.checkouts]
    if not names:
        raise UsageError(
            f"Task {task.id} has no checkout to work in. Go on with `covey reply {task.id} TEXT`, "
            "or name a repository."
        )
    numbered = list(enumerate(names, 1))
    wanted = wanted or ("1" if len(names) == 1 else task.best and str(task.checkouts.index(task.best) + 1))
    found = [task.checkouts[number - 1] for number, name in numbered if wanted in (name, str(number))]
    if len(found) != 1:
        listed = ", ".join(f"{number} ({one_line(name)})" for number, name in numbered)
        raise UsageError(f"Say which checkout of task {task.id} to open, with --checkout N: {listed}.")
    if task.best not in (None, found[0]):
        raise UsageError(
            f"Task {task.id} goes on with another try. "
            f"Run `covey pick {task.id} {task.checkouts.index(found[0]) + 1}` first."
        )
    return found[0]


def _require_money(driver: Driver, record: TaskRecord, total: float | None) -> None:
    """It blocks."""
    task = record.fold()
    purse = purse_of(driver.settings, driver.policy_of(task.request), record)
    has_run_out = task.is_out_of_money and not task.outcome.cause
    if total is None:
        if has_run_out and purse.limit == task.budget_usd:
            raise RefusedError(f"{_out_of_money(task)} {_a_total_that_does(purse)}")
    elif total > purse.most:
        raise ForbiddenError(purse.bound)
    elif total <= purse.spent or (has_run_out and total <= (task.budget_usd or 0)):
        raise RefusedError(
            f"--budget is the new total, and {dollars(total)} is too little for task {task.id}, "
            f"which has spent {dollars(purse.spent)}. {_a_total_that_does(purse)}"
        )


def _a_total_that_does(purse: Purse) -> str:
    floor = max(purse.limit or 0, purse.spent)
    total = min(purse.most, math.ceil(floor) + _SUGGESTED_USD)
    figure = f"{total:f}".rstrip("0").rstrip(".")
    return f"Name a higher total, such as `--budget {figure}`." if total > floor else purse.bound


def _out_of_money(task: TaskState) -> str:
    spent = f"{dollars(task.total_usd)} of {dollars(task.budget_usd or 0)}"
    return f"Task {task.id} is out of money: it has spent {spent}."


def _why_nothing_is_left(context: TaskContext) -> str:
    """It blocks."""
    task = context.record.fold()
    if task.budget_usd is not None and task.total_usd >= task.budget_usd:
        purse = purse_of(context.settings, context.policy, context.record)
        return f"{_out_of_money(task)} {_a_total_that_does(purse)}"
    return f"Agent {task.request.agent} has spent its `daily_usd`. Raise that, or wait for the next UTC day."
