"""From what a person calls a repository to a checkout."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from runner.base.credentials import without_userinfo
from runner.base.errors import NotFoundError, RefusedError, UsageError
from runner.base.state import StateDir
from runner.base.stop import Stop
from runner.base.threads import in_thread
from runner.checkout.core.layout import Checkout
from runner.checkout.core.lock import Reap
from runner.checkout.sources.lookup import source_for, source_of
from runner.checkout.sources.revision import find_revision
from runner.checkout.workspace import CheckedOut, Workspace, find_checkout
from runner.config.settings import Settings
from runner.permission.call import Caller, Plan, never
from runner.permission.judge import Judge
from runner.store.tasks import TaskStore
from runner.wall.spec import sandbox_user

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


@dataclass(frozen=True)
class Repos:
    settings: Settings
    reap: Reap

    def find(self, repo: Repo) -> Repo:
        """With a task's id resolved and `folder` set. Raises for a wrong name or ref."""
        state, is_project = self.settings.state, repo.name in self.settings.projects
        if not is_project:
            if is_task_id(repo.name, self.settings):
                with suppress(NotFoundError):
                    return replace(repo, name=str(checkouts_in_turn(state, repo.name)[-1].path))
            if known := find_checkout(state, Path(repo.name)):
                return replace(repo, folder=_folder(known.path, repo.name))
        source = source_for(repo.name, self.settings)
        if repo.ref not in {None, "", "HEAD"}:
            find_revision(source, repo.ref)
        in_working_copy = not is_project and Path(source.url, ".git").exists()
        return replace(repo, folder=_folder(Path(source.url), repo.name)) if in_working_copy else repo

    def open(self, repo: Repo, caller: Caller | None = None, attempt: int = 1) -> CheckedOut:
        """The checkout that `repo` names, or a new one. Without a `caller` it belongs to no task.

        Each further `attempt` gets a workspace of its own, and is not judged again.
        """
        from runner.permission.approval import require_permission_now, submodule_guard

        settings = self.settings
        if repo.name not in settings.projects and (known := find_checkout(settings.state, Path(repo.name))):
            if repo.include_uncommitted or repo.ref not in {None, known.ref}:
                raise UsageError(
                    f"{repo.name} is a checkout of {known.ref}, where work goes on as it is. "
                    "Name the repository itself to start from somewhere else."
                )
            return CheckedOut(under_todays_project(settings, known), new=False)
        source = source_for(repo.name, settings)
        owner = caller.task.record.id if caller else f"checkout-{os.urandom(5).hex()}"
        workspace = Workspace(settings.state, owner + f".try{attempt}" * (attempt > 1), sandbox_user())
        # A working copy of the project is the person's own, and nothing is fetched for it.
        is_fetched = (
            source.project and source.url == source_of(settings.project(source.project), settings).url
        )
        params = {"project": source.project, **({"ref": repo.ref} if repo.ref else {})}
        if caller and is_fetched and attempt == 1:
            require_permission_now(caller, "git:checkout", Plan(never, params, source.project))
        elif is_fetched and not caller and (why := self._veto(source.project, repo.ref)):
            raise RefusedError(f"{why.rstrip('.')}. Name a working copy of your own instead.")
        return workspace.checkout(
            source,
            settings,
            self.reap,
            ref=repo.ref,
            include_uncommitted=repo.include_uncommitted,
            veto=submodule_guard(caller) if caller else self._veto,
        )

    def _veto(self, project: str | None, ref: str | None) -> str | None:
        """With no task, the settings' policy judges, and nobody can be asked."""
        if project is None:
            return None
        judge = Judge.outside(self.settings)
        params = {"project": project, **({"ref": ref} if ref else {})}
        decision = judge.decide(judge.call("git:checkout", params, project))
        return None if decision.effect == "allow" else decision.reason

    @contextmanager
    def peek(self, repo: Repo, tell: Callable[[str], None]) -> Iterator[Checkout]:
        """A checkout to look at. One that was made for the purpose is removed again."""
        opened = self.open(self.find(repo))
        try:
            for note in opened.notes:
                tell(note)
            yield opened.checkout
        finally:
            if opened.new:
                Workspace(self.settings.state, opened.checkout.owner, sandbox_user()).remove(self.reap)


def is_task_id(name: str, settings: Settings) -> bool:
    """Whether it is written like one, and is no project's or folder's name."""
    return bool(_TASK_ID.fullmatch(name)) and name not in settings.projects and not os.path.exists(name)


def _folder(top: Path, name: str) -> str:
    path = Path(os.path.realpath(os.path.expanduser(name)))
    parts = path.relative_to(top).parts if path.is_relative_to(top) and path.is_dir() else ()
    return "" if ".git" in parts else "/".join(parts)


def find_work(state: StateDir, name: str) -> Checkout:
    """A checkout by its host path, or that of a task."""
    if known := find_checkout(state, Path(name)):
        return known
    if "/" in name or Path(name).exists():
        raise UsageError(f"{name} is not one of the runner's checkouts. `covey checkout REPO` makes one.")
    return checkout_of_task(state, name)


def find_all_work(state: StateDir, name: str, tell: Callable[[str], None]) -> list[Checkout]:
    """As `find_work`, or all that are left of a task's several. `tell` hears of those that were removed."""
    task = None if "/" in name or Path(name).exists() else TaskStore(state).open(name).fold()
    if task is None or task.best or len(task.checkouts) < 2:
        return [find_work(state, name)]
    found = {path: find_checkout(state, Path(path)) for path in task.checkouts}
    if not (left := [known for known in found.values() if known]):
        return [checkout_of_task(state, name, task.checkout)]
    for path in (path for path, known in found.items() if not known):
        tell(f"covey: {path} was removed. `covey diff {task.id}` still has its diff.")
    return left


def checkout_of_task(state: StateDir, name: str, path: str | None = None) -> Checkout:
    """The only checkout of a task, or that of its best try, or the one at `path`."""
    task = TaskStore(state).open(name).fold()
    if len(task.checkouts) > 1 and not (path or task.best):
        raise UsageError(
            f"Task {task.id} has several checkouts. Name one by its path: {', '.join(task.checkouts)}"
        )
    if not task.checkout:
        raise UsageError(
            f"Task {task.id} has no checkout, so it changed nothing. See `covey show {task.id}`."
        )
    if known := find_checkout(state, Path(path or task.checkout)):
        return known
    saved = state.saved_from(path or task.checkout)
    rest = (
        f"Its work is saved in {saved}." if saved.exists() else f"`covey show {task.id}` still has its diff."
    )
    raise RefusedError(f"The checkout of task {task.id} was removed. {rest}")


def checkouts_in_turn(state: StateDir, name: str) -> list[Checkout]:
    """As `checkout_of_task`, and then each in which a follow-up went on from a branch that it had pushed."""
    task = TaskStore(state).open(name).fold()
    if len(task.checkouts) > 1 and not task.best:
        first, *later = found = [checkout_of_task(state, task.id, path) for path in task.checkouts]
        pushed = {(one.project, one.branch) for one in task.changes.values() if one.head}
        if (
            len(pushed) == 1
            and {(one.project, one.ref) for one in later} == pushed
            and first.url == later[0].url
        ):
            return found
    return [checkout_of_task(state, name)]


def under_todays_project(settings: Settings, checkout: Checkout) -> Checkout:
    """The project decides the policy, and may have been listed or renamed since the checkout was made."""
    if checkout.project in settings.projects:
        return checkout
    gone = checkout.url.startswith("/") and not os.path.exists(checkout.url)
    return replace(checkout, project=None if gone else source_for(checkout.url, settings).project)


async def checkout_for(caller: Caller, repo: Repo, stop: Stop, attempt: int = 1) -> Checkout:
    task = caller.task
    opened = await in_thread(Repos(task.settings, task.backend.reap).open, repo, caller, attempt, stop=stop)
    await in_thread(task.note_checkout, opened.checkout)
    if not opened.new:
        from runner.runs.reads import inherit_reads

        await in_thread(inherit_reads, task, opened.checkout)
    for note in opened.notes:
        task.notify(note)
    return opened.checkout
