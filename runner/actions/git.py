"""`git:checkout` and `git:commit`. Git runs on the host, with credentials that no container sees."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, Field

from runner.actions.base import Action, Caller, Params, Plan, planned, simple
from runner.base.threads import in_thread
from runner.checkout.publish.commit import branch_name, plan_commit, push_commit
from runner.checkout.sources.lookup import source_of
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.runs.sub_run import locked


class CheckoutParams(Params):
    project: str
    ref: str | None = Field(None, description="A branch, tag or commit; the default branch if left out")
    fresh: bool = Field(False, description="Start again from upstream. Use it before a second, unrelated fix")


class CommitParams(Params):
    checkout_path: str = Field(description="The path that git:checkout returned")
    branch: str = Field(description="A new branch, or one that you made before; never the default branch")
    message: str = Field(pattern=r"\S", max_length=100_000)
    changed_files: tuple[str, ...] = Field(
        (), validation_alias=AliasChoices("changed_files", "files"), description="As dev:agent returned it"
    )
    deleted: tuple[str, ...] = Field((), description="As dev:agent returned it")


async def _checkout(caller: Caller, params: CheckoutParams) -> dict[str, Any]:
    task = caller.task
    source = source_of(caller.project(params.project), task.settings)
    withheld = task.settings.projects.keys() - caller.projects.keys()
    made = await in_thread(
        lambda: caller.workspace.checkout(
            source, task.settings, task.backend.reap, ref=params.ref, fresh=params.fresh, withheld=withheld
        )
    )
    task.note_checkout(made.checkout)
    notes = list(made.notes)
    if made.saved_patch:
        task.notify(f"Work in {made.checkout.name} that was not pushed is saved as {made.saved_patch}.")
        notes.append("The earlier work in this checkout was saved as a patch on the host.")
    return {"path": made.checkout.sandbox_path, "baseline": made.checkout.baseline, "notes": notes}


@asynccontextmanager
async def _prepare_commit(caller: Caller, params: CommitParams) -> AsyncIterator[Plan]:
    checkout = await in_thread(caller.checkout, params.checkout_path)
    project = caller.project(checkout.project)
    branch = await in_thread(branch_name, params.branch)
    async with locked(caller.task, checkout):
        commit = await in_thread(plan_commit, checkout, params.changed_files, params.deleted)

        async def perform() -> dict[str, str]:
            source = source_of(project, caller.task.settings)
            pushed = await in_thread(push_commit, checkout, source, commit, branch, params.message)
            return {"branch": branch, "commit": pushed}

        # Guards and approvals see one spelling of each value.
        values = {
            "checkout_path": checkout.sandbox_path,
            "branch": branch,
            "message": params.message,
            "changed_files": sorted(set(params.changed_files)),
            "deleted": sorted(set(params.deleted)),
        }
        yield Plan(perform, values, project.name, checkout, commit.tree, tuple(commit.paths))


def git_actions(projects: Mapping[str, Project]) -> list[Action]:
    """Both actions, and their aliases under each forge's name, which are offered where a project uses it."""
    used = {project.forge for project in projects.values()}
    actions = [
        simple(
            "git:checkout",
            "Check one of your projects out. Returns its path, which you can read but not write. "
            "Calling it again keeps the work that is there.",
            CheckoutParams,
            _checkout,
        ),
        planned(
            "git:commit",
            "Commit the listed files of a checkout on top of its baseline, and push them to a branch of the "
            "project's remote.",
            CommitParams,
            _prepare_commit,
        ),
    ]
    aliases = [
        replace(action, name=action.name.replace("git:", f"{forge}:"), listed=forge in used)
        for forge in FORGES
        for action in actions
    ]
    return [*actions, *aliases]
