"""From what a person calls a repository to a checkout."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from runner.checkout.model import Checkout
from runner.checkout.revision import find_revision
from runner.checkout.source import source_for
from runner.checkout.workspace import CheckedOut, Workspace, find_checkout
from runner.credentials import without_userinfo
from runner.errors import NotFoundError, RefusedError, UsageError
from runner.record.store import TaskStore
from runner.runs.context import TaskContext
from runner.runs.stopping import in_thread
from runner.sandbox.docker_engine import DockerEngine
from runner.sandbox.spec import sandbox_user
from runner.settings import Settings
from runner.state import StateDir

_TASK_ID = re.compile(r"[0-9a-f-]{4,}")


@dataclass(frozen=True)
class Repo:
    name: str
    """A git URL, a local repository, a project's name, the host path of a checkout, or a task's id."""
    ref: str | None = None
    include_uncommitted: bool = False
    folder: str = ""
    """Where `name` is a folder inside a repository or a checkout: its path from the top."""

    @property
    def label(self) -> str:
        return without_userinfo(self.name)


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


def find_repo(settings: Settings, repo: Repo) -> Repo:
    """With a task's id resolved and `folder` set. Raises for a wrong name or ref, before there is a task."""
    if repo.name not in settings.projects:
        if _TASK_ID.fullmatch(repo.name) and not os.path.exists(repo.name):
            with suppress(NotFoundError):
                return replace(repo, name=str(checkout_of_task(settings.state, repo.name).path))
        if known := find_checkout(settings.state, Path(repo.name)):
            return replace(repo, folder=_folder(known.path, repo.name))
    source = source_for(repo.name, settings)
    if repo.ref not in {None, "", "HEAD"}:
        find_revision(source, repo.ref)
    in_working_copy = repo.name not in settings.projects and Path(source.url, ".git").exists()
    return replace(repo, folder=_folder(Path(source.url), repo.name)) if in_working_copy else repo


def _folder(top: Path, name: str) -> str:
    path = Path(os.path.realpath(os.path.expanduser(name)))
    parts = path.relative_to(top).parts if path.is_relative_to(top) and path.is_dir() else ()
    return "" if ".git" in parts else "/".join(parts)


def checkout_of_task(state: StateDir, name: str) -> Checkout:
    """The only checkout of a task."""
    task = TaskStore(state).open(name).fold()
    if len(task.checkouts) > 1:
        raise UsageError(
            f"Task {task.id} has several checkouts. Name one by its path: {', '.join(task.checkouts)}"
        )
    if not task.checkouts:
        raise UsageError(
            f"Task {task.id} has no checkout, so it changed nothing. See `covey show {task.id}`."
        )
    if known := find_checkout(state, Path(task.checkouts[0])):
        return known
    raise RefusedError(
        f"The checkout of task {task.id} was removed. `covey show {task.id}` still has its diff."
    )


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
def peek(settings: Settings, repo: Repo, tell: Callable[[str], None]) -> Iterator[Checkout]:
    """A checkout to look at. One that was made for the purpose is removed again."""
    opened = open_checkout(settings, find_repo(settings, repo))
    try:
        for note in opened.notes:
            tell(note)
        yield opened.checkout
    finally:
        if opened.new:
            Workspace(settings.state, opened.checkout.owner, sandbox_user()).remove(
                DockerEngine(settings.state).reap
            )
