"""A commit from its lists to the forge, for `git:commit`, `covey push` and a `code` task alike."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from pydantic import AliasChoices, Field

from runner.base.errors import TargetError, UsageError
from runner.base.stop import Stop, give_up_if_stopped
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import Source
from runner.checkout.publish.branches import Branches, branch_name
from runner.checkout.publish.candidate import Candidate, build_candidate, merge_in
from runner.checkout.publish.message import harmless, naming_task
from runner.checkout.publish.plan import CommitPlan, plan_commit
from runner.checkout.sources.remote import ATTEMPTS
from runner.checks.check import checker_for
from runner.permission.approval import Denied, call_of, require_permission
from runner.permission.call import Caller, Params, Plan, never
from runner.policy.guards import names_action
from runner.runs.sub_run import locked
from runner.shipping import steps
from runner.shipping.closing import closing_no_other
from runner.shipping.own_requests import require_no_other_request
from runner.shipping.remote import branches_of, with_its_author
from runner.shipping.telling import without_secrets
from runner.store.check import Check
from runner.views.results import check_fields

Json = dict[str, Any]

_REWORDED = (
    "The message was changed, so that it runs no command, skips no pipeline, speaks for no person and "
    "closes no other issue."
)


class CommitParams(Params):
    checkout_path: str = Field(description="The path that git:checkout returned")
    branch: str = Field(description="A new branch, or that of your pull request; never the default branch")
    message: str = Field(pattern=r"\S", max_length=100_000)
    changed_files: tuple[str, ...] | None = Field(
        None,
        validation_alias=AliasChoices("changed_files", "files"),
        description="Only to commit a part. Without both lists, the whole change is committed",
    )
    deleted: tuple[str, ...] | None = Field(None, description="As changed_files")


@asynccontextmanager
async def plan_push(
    caller: Caller,
    checkout: Checkout,
    source: Source,
    params: CommitParams,
    stop: Stop,
    target: str | None = None,
) -> AsyncIterator[Plan]:
    branch = await in_thread(branch_name, params.branch)
    async with locked(caller.task, checkout):
        await in_thread(steps.finish_steps, caller.task.settings, caller.task.record, stop=stop)
        await in_thread(require_no_other_request, caller.task, source.project, branch, stop=stop)
        source = await in_thread(with_its_author, caller.task.settings, source, stop=stop)
        yield await _Push(caller, checkout, source, params, branch, target, stop).plan(ATTEMPTS)


async def check_candidate(
    caller: Caller, checkout: Checkout, candidate: Candidate, stop: Stop
) -> Check | None:
    """None where the project has no check that may run. Raises Pending where a guard holds the check."""
    is_asked = caller.task.record.fold().request.check is True
    checker = await in_thread(lambda: checker_for(caller, checkout, candidate, asked=is_asked))
    try:
        if not (await in_thread(checker.environment)).check:
            return None
        if not caller.task.record.fold().has_run(str(checkout.path), candidate.tree):
            # It runs the repository's code, as any check does.
            cwd = {"cwd": checkout.sandbox_path}
            asked = Plan(never, cwd, checkout.project, checkout, candidate.tree, runs_harness=True)
            await require_permission(caller, "dev:check", asked)
    except (Denied, UsageError) as error:
        checker.record(check := checker.not_run(str(error)))
        return check
    check = (await checker.run(stop, reuse="any")).check
    await in_thread(give_up_if_stopped, stop=stop)
    return check


@dataclass(frozen=True)
class _Push:
    caller: Caller
    checkout: Checkout
    source: Source
    params: CommitParams
    branch: str
    target: str | None
    stop: Stop

    async def plan(self, attempts: int) -> Plan:
        # A `code` task that pushes nothing starts sooner without it.
        from runner.shipping.scrutiny import scrutinise

        caller, checkout = self.caller, self.checkout
        lists, branches, candidate = await in_thread(self._candidate, stop=self.stop)
        found = await in_thread(
            scrutinise, caller.task, checkout, self.source, branches, candidate, stop=self.stop
        )
        # Guards and approvals see one spelling of each value.
        values = {
            "checkout_path": checkout.sandbox_path,
            "branch": self.branch,
            "message": await in_thread(without_secrets, caller.task, self.source.project, self._message),
            "changed_files": sorted(set(lists.changed_files)),
            "deleted": sorted(set(lists.deleted)),
        }
        against = {f"What this push changes on {self.branch}": candidate.tip} if candidate.tip else {}
        against[f"The whole change, against {candidate.target or 'its start'}"] = candidate.base
        plan = Plan(
            *(never, values, self.source.project, checkout, candidate.tree, candidate.paths),
            against=against | found.against,
            links=found.links,
            concerns=found.concerns,
            commit=candidate.commit if candidate.commit != candidate.tip else None,
        )
        call = await in_thread(call_of, caller, "git:commit", plan)
        if (await in_thread(caller.judge.foresee, call)).effect == "deny":
            return plan
        check = await check_candidate(caller, checkout, candidate, self.stop)
        guards = (await in_thread(caller.judge.policy_for, plan.project)).guard
        if any("check" in guard.when and names_action(guard, call, broad=True) for guard in guards):
            values = {**values, "check": check.verdict if check else "none"}
        change = caller.task.record.fold().changes.get((self.source.url, self.branch))
        is_there = False
        if change and change.head and candidate.commit == candidate.tip:
            # Where others have pushed on top, nobody is asked just so that their commit gets a receipt.
            decision = await in_thread(caller.judge.foresee, replace(call, params=values))
            is_there = change.head.commit == candidate.commit or decision.effect == "approve"
        perform = partial(self._perform, candidate, check, is_there, attempts)
        return replace(plan, perform=perform, params=values, is_done=is_there)

    @cached_property
    def _message(self) -> str:
        message = harmless(self.params.message, self.source.author)
        return closing_no_other(self.caller.task, self.source.project, message)

    def _candidate(self) -> tuple[CommitPlan, Branches, Candidate]:
        task, checkout, params = self.caller.task, self.checkout, self.params
        branches = branches_of(task, checkout, self.source, self.branch, self.target)
        merged, paths = merge_in(checkout, branches)
        lists = plan_commit(checkout, params.changed_files, params.deleted, paths)
        message = without_secrets(task, self.source.project, self._message)
        message = message.strip() and naming_task(message, task.record.id)
        return lists, branches, build_candidate(checkout, self.source, branches, lists, message, merged)

    async def _perform(
        self, candidate: Candidate, check: Check | None, is_there: bool, attempts: int
    ) -> Json:
        task = self.caller.task
        notes: list[str] | None = []
        if is_there:
            await in_thread(steps.finish_steps, task.settings, task.record, stop=self.stop)
        else:
            notes = await in_thread(
                steps.push, task, self.checkout, self.source, self.branch, candidate, stop=self.stop
            )
        if notes is None:
            return await self._once_more(attempts - 1)
        notes = [_REWORDED] * (self._message != self.params.message) + notes
        return {
            "branch": self.branch,
            "commit": candidate.commit,
            "check": check_fields(task.record.id, check) if check else None,
            **({"notes": notes} if notes else {}),
        }

    async def _once_more(self, attempts: int) -> Json:
        """The branch has moved, so it is another commit, with a check and a judgement of its own."""
        if not attempts:
            raise TargetError(f"The branch {self.branch} kept moving during the push. Try again.")
        plan = await self.plan(attempts)
        await require_permission(self.caller, "git:commit", plan)
        pushed: Json = await plan.perform()
        return pushed
