"""From what a person calls a repository to a checkout."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from runner.checkout.model import Checkout
from runner.checkout.revision import find_revision
from runner.checkout.source import source_for
from runner.checkout.workspace import CheckedOut, Workspace, find_checkout
from runner.errors import UsageError
from runner.runs.context import TaskContext
from runner.runs.stopping import in_thread
from runner.sandbox.docker_engine import DockerEngine
from runner.sandbox.spec import sandbox_user
from runner.settings import Settings


@dataclass(frozen=True)
class Repo:
    name: str
    """A git URL, a local repository, a project's name, or the host path of a checkout."""
    ref: str | None = None
    include_uncommitted: bool = False


def open_checkout(settings: Settings, repo: Repo, owner: str | None = None) -> CheckedOut:
    """The checkout that `repo` names, or a new one. Without an `owner` it belongs to no task."""
    state = settings.state
    if repo.name not in settings.projects and (known := find_checkout(state, Path(repo.name))):
        if repo.include_uncommitted or repo.ref not in {None, known.ref}:
            raise UsageError(
                f"{repo.name} is a checkout of {known.ref}, where work goes on as it is. "
                "Name the repository itself to start from somewhere else."
            )
        return CheckedOut(_under_todays_project(settings, known), new=False)
    source = source_for(repo.name, settings)
    workspace = Workspace(state, owner or f"checkout-{os.urandom(5).hex()}", sandbox_user())
    reap = DockerEngine(state).reap
    return workspace.checkout(
        source, settings, reap, ref=repo.ref, include_uncommitted=repo.include_uncommitted
    )


def check_repo(settings: Settings, repo: Repo) -> None:
    """Raises for a wrong name or ref, before there is a task that it would fail."""
    if repo.name in settings.projects or not find_checkout(settings.state, Path(repo.name)):
        source = source_for(repo.name, settings)
        if repo.ref not in {None, "", "HEAD"}:
            find_revision(source, repo.ref)


def _under_todays_project(settings: Settings, checkout: Checkout) -> Checkout:
    """The project decides the policy, and may have been listed or renamed since the checkout was made."""
    if checkout.project in settings.projects:
        return checkout
    gone = checkout.url.startswith("/") and not os.path.exists(checkout.url)
    return replace(checkout, project=None if gone else source_for(checkout.url, settings).project)


async def checkout_for(task: TaskContext, repo: Repo, stop: asyncio.Event) -> Checkout:
    opened = await in_thread(open_checkout, task.settings, repo, task.record.id, stop=stop)
    task.note_checkout(opened.checkout)
    for note in opened.notes:
        task.notify(note)
    return opened.checkout


@contextmanager
def peek(settings: Settings, repo: str, ref: str | None = None) -> Iterator[Checkout]:
    """A checkout to look at. One that was made for the purpose is removed again."""
    opened = open_checkout(settings, Repo(repo, ref))
    try:
        yield opened.checkout
    finally:
        if opened.new:
            Workspace(settings.state, opened.checkout.owner, sandbox_user()).remove(
                DockerEngine(settings.state).reap
            )
