"""`git:checkout` and `git:commit`. Git runs on the host, with credentials that no container sees."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from pydantic import Field

from runner.actions.base import Action, planned, simple
from runner.actions.review import vouched_head
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checkout.core.lock import CheckoutBusy
from runner.checkout.sources.lookup import source_of
from runner.config.forges import FORGES
from runner.permission.approval import submodule_guard
from runner.permission.call import Caller, Params, Plan
from runner.runs.sub_run import locked
from runner.shipping.commit import CommitParams, plan_push
from runner.shipping.own_requests import branch_to_go_on
from runner.shipping.remote import follow_branch
from runner.shipping.template import template_of

_HEAD_OF_A_REQUEST = re.compile(r"refs/(?:pull|merge-requests)/([1-9][0-9]{0,8})/head")


class CheckoutParams(Params):
    project: str
    ref: str | None = Field(
        None,
        description="A branch, tag or commit, or a pull request's head: refs/pull/N/head, on GitLab "
        "refs/merge-requests/N/head. The default branch if left out",
    )
    fresh: bool = Field(False, description="Start again from upstream. Use it before a second, unrelated fix")


async def _checkout(caller: Caller, params: CheckoutParams) -> dict[str, Any]:
    task = caller.task
    project = caller.project(params.project)
    source = await in_thread(source_of, project, task.settings)
    veto, from_trigger = submodule_guard(caller), bool(task.record.fold().request.scope)
    head = _HEAD_OF_A_REQUEST.fullmatch(params.ref or "") if from_trigger and project.forge else None
    at = (await in_thread(vouched_head, caller, project, int(head[1]))).commit if head else None
    own = None if params.ref else await in_thread(_branch_to_go_on, caller, params.project)
    made = await in_thread(
        lambda: caller.workspace.checkout(
            source,
            task.settings,
            task.backend.reap,
            ref=params.ref or own,
            fresh=params.fresh,
            veto=veto,
            at=at,
            only_published=from_trigger and not at,
        )
    )
    await in_thread(task.note_checkout, made.checkout)
    notes = [*made.notes, *[f"This is {own}, the branch of the open pull request. Commit to it."] * bool(own)]
    if not made.new:
        with suppress(CheckoutBusy):  # The sub-run that has it started from the branch's tip.
            async with locked(task, made.checkout):
                notes += await in_thread(follow_branch, task, made.checkout)
    if made.saved_patch:
        task.notify(f"Work in {made.checkout.name} that was not pushed is saved as {made.saved_patch}.")
        notes.append("The earlier work in this checkout was saved as a patch on the host.")
    reply = {"path": made.checkout.sandbox_path, "baseline": made.checkout.baseline, "notes": notes}
    template = await in_thread(template_of, task.settings, made.checkout)
    return reply | ({"request_template": template.text} if template else {})


def _branch_to_go_on(caller: Caller, project: str) -> str | None:
    """Work that has begun on the default branch goes on there."""
    has_begun = any(one.project == project and one.from_head for one in caller.workspace.all())
    return None if has_begun else branch_to_go_on(caller.task, project)


@asynccontextmanager
async def _prepare_commit(caller: Caller, params: CommitParams) -> AsyncIterator[Plan]:
    checkout = await in_thread(caller.checkout, params.checkout_path)
    source = await in_thread(source_of, caller.project(checkout.project), caller.task.settings)
    # Nothing sets this stop: when the outer run ends or hangs up, the call is cancelled.
    async with plan_push(caller, checkout, source, params, Stop()) as plan:
        yield plan


def git_actions() -> list[Action]:
    """Both actions. They can also be called under each forge's name, and are not offered so."""
    actions = [
        simple(
            "git:checkout",
            "Check one of your projects out. Returns its path, which you can read but not write. "
            "Calling it again keeps the work that is there, and adds what others pushed to your branch. "
            "If it returns a request_template, a pull request's description fills that in.",
            CheckoutParams,
            _checkout,
        ),
        planned(
            "git:commit",
            "Commit a checkout's changes, have the host check that very commit, and push it to a branch of "
            "the project's remote. Returns the check too. One that fails is pushed, as a draft.",
            CommitParams,
            _prepare_commit,
        ),
    ]
    aliases = [
        replace(action, name=action.name.replace("git:", f"{forge}:"), listed=False)
        for forge in FORGES
        for action in actions
    ]
    return [*actions, *aliases]
