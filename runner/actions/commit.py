"""A commit from its lists to its receipt, for `git:commit` and `covey push` alike."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, Field

from runner.actions.base import Caller, Params, Plan, never
from runner.actions.dev import check_spec
from runner.actions.permission import call_of, policy_of, require_permission
from runner.base.errors import CoveyError
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.source import Source
from runner.checkout.core.trees import tree_of
from runner.checkout.publish.commit import branch_name, plan_commit, push_commit, push_receipt, tree_to_push
from runner.checkout.publish.message import harmless, naming_task
from runner.environments.resolve import resolve_environment
from runner.policy.guards import decide_guard, names_action
from runner.runs.sub_run import check_in_checkout, locked
from runner.store.events.task import CommitPushed
from runner.store.receipts.sealing import stored_receipt
from runner.store.task_state import Pushed

_REWORDED = "The message was changed, so that it runs no command, skips no pipeline and speaks for no person."


class CommitParams(Params):
    checkout_path: str = Field(description="The path that git:checkout returned")
    branch: str = Field(description="A new branch, or one that you made before; never the default branch")
    message: str = Field(pattern=r"\S", max_length=100_000)
    changed_files: tuple[str, ...] = Field(
        (), validation_alias=AliasChoices("changed_files", "files"), description="As dev:agent returned it"
    )
    deleted: tuple[str, ...] = Field((), description="As dev:agent returned it")


@asynccontextmanager
async def plan_push(
    caller: Caller, checkout: Checkout, source: Source, params: CommitParams, stop: Stop
) -> AsyncIterator[Plan]:
    branch, message = await in_thread(branch_name, params.branch), harmless(params.message, source.author)
    async with locked(caller.task, checkout):
        commit = await in_thread(plan_commit, checkout, params.changed_files, params.deleted)
        checked = None

        def push() -> dict[str, Any]:
            text = message.strip() and naming_task(message, caller.task.record.id)
            pushed = push_commit(checkout, source, commit, branch, text, checked)
            notes = [_REWORDED] * (message != params.message) + _seal(
                caller, checkout, source, branch, pushed
            )
            return {"branch": branch, "commit": pushed, **({"notes": notes} if notes else {})}

        # Guards and approvals see one spelling of each value.
        values = {
            "checkout_path": checkout.sandbox_path,
            "branch": branch,
            "message": message,
            "changed_files": sorted(set(params.changed_files)),
            "deleted": sorted(set(params.deleted)),
        }
        plan = Plan(
            lambda: in_thread(push), values, source.project, checkout, commit.tree, tuple(commit.paths)
        )
        if await in_thread(_turns_on_check, caller, plan):
            checked = await in_thread(tree_to_push, checkout, source, commit, branch)
            plan = replace(plan, params={**values, "check": await _check(caller, checkout, checked, stop)})
        yield plan


def _turns_on_check(caller: Caller, plan: Plan) -> bool:
    """Whether a guard asks for the check, and the commit is not denied without it."""
    guards, call = policy_of(caller, plan).guard, call_of(caller, "git:commit", plan)
    asks = any("check" in guard.when and names_action(guard, call, broad=True) for guard in guards)
    return asks and decide_guard(guards, call).effect != "deny"


async def _check(caller: Caller, checkout: Checkout, tree: str, stop: Stop) -> str:
    task, spec = caller.task, await in_thread(check_spec, caller, checkout)
    check = task.record.fold().check_of(tree)
    if check is None or check.exit_code is None or check.checkout != str(checkout.path):
        trust = spec.policy.sub.harness == "full"
        if not (await in_thread(lambda: resolve_environment(task.settings, checkout, trust=trust))).check:
            return "none"
        # It runs the repository's code, as any check does.
        asked = Plan(
            never, {"cwd": checkout.sandbox_path}, checkout.project, checkout, tree, runs_harness=True
        )
        await require_permission(caller, "dev:check", asked)
        check = await check_in_checkout(task, spec, stop, asked=False, tree=tree)
    return "passed" if check.passed else "failed"


def _seal(caller: Caller, checkout: Checkout, source: Source, branch: str, commit: str) -> list[str]:
    """Gives notes on what could not be done. The commit is pushed all the same."""
    record, settings = caller.task.record, caller.task.settings
    tree = tree_of(checkout.git, commit)
    record.log.append(
        CommitPushed(push=Pushed(str(checkout.path), source.project, source.url, branch, commit, tree))
    )
    record.seal("push")
    try:
        if source.project and settings.project(source.project).push_receipts:
            push_receipt(checkout, source, commit, stored_receipt(settings.state, record.log).envelope)
    except CoveyError as error:
        caller.task.notify(str(error))
        return [str(error)]
    return []
