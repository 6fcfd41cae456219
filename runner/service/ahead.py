"""What the service does for tasks to come: it prepares default branches, and keeps room on the disk."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from runner.app import App
from runner.base.credentials import scrubbed
from runner.base.errors import CoveyError, DamagedError, UsageError, reason
from runner.base.logs import logger
from runner.base.stop import GivenUp
from runner.base.stored import read_record, write_record
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.checkout.sources.lookup import source_for
from runner.checkout.sources.revision import find_revision
from runner.checks.default_branch import setup_note
from runner.environments.copies import remove_abandoned
from runner.environments.disk_budget import trim
from runner.environments.environment import Environment
from runner.environments.resolve import resolve_environment
from runner.store.task_state import TaskState
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo
from runner.views.project_notes import ProjectNotes, Remote, Setup, Tests

LOOK_SECONDS = 30.0
_TRIM_SECONDS = 10.0


async def keep_to_disk_budget(app: Callable[[], App]) -> None:
    while True:
        settings = app().settings
        with suppress(CoveyError, OSError):  # A round says what is wrong with the disk.
            await in_thread(remove_abandoned, settings.state)
            for snapshot in await in_thread(trim, settings.state, settings.max_snapshot_disk):
                logger.info("Removed {} to stay within max_snapshot_disk", snapshot.path.name)
        await asyncio.sleep(_TRIM_SECONDS)


async def prepare_ahead(app: Callable[[], App]) -> None:
    while True:
        await prepare_what_moved(app())
        await asyncio.sleep(LOOK_SECONDS)


async def prepare_what_moved(app: App) -> None:
    """One project at a time. The first look at a project only notes where its default branch is."""
    path, tips = app.state.service / "default-branches.json", dict[str, str | None]()
    with suppress(DamagedError, OSError):
        tips = (read_record(path, tips=dict) or {"tips": {}})["tips"]
    for name in app.settings.projects:
        try:
            tip = await in_thread(look_at_remote, app, name)
        except (CoveyError, OSError, GivenUp):
            continue  # The project's page and its next task tell of it.
        if name in tips and tips[name] != tip:
            await _prepare(app, name)
        if tips.get(name, "") != tip:
            tips[name] = tip
            with suppress(OSError):
                await in_thread(write_record, path, {"tips": tips})


def look_at_remote(app: App, project: str) -> str | None:
    """The tip of its default branch. What is found is noted for the project's page. It blocks."""
    notes = ProjectNotes(app.state, project)
    found = known = notes.read(Remote) or Remote()
    try:
        tip = find_revision(source_for(project, app.settings), None)
        found = Remote(branch=tip.ref, commit=tip.object_id or "")
        return tip.object_id
    except CoveyError as error:
        found = Remote(branch=known.branch, commit=known.commit, error=_told(app, error))
        raise
    finally:
        if found != known:
            notes.keep(found)


def read_environment(app: App, project: str) -> Environment:
    """That of its default branch, which is noted too. It blocks, and runs none of the project's code."""
    notes = ProjectNotes(app.state, project)
    with app.repos.peek(Repo(project), lambda _: None) as checkout:
        try:
            environment = resolve_environment(app.settings, checkout)
        except UsageError as error:
            notes.keep(Setup(commit=checkout.baseline, error=_told(app, error)))
            raise
    notes.keep(setup_note(environment, checkout.baseline, app.settings.secrets()))
    return environment


def _told(app: App, error: CoveyError) -> str:
    return one_line(scrubbed(str(error), app.settings.secrets()), 1000)


def _has_environment(app: App, project: str) -> bool:
    environment = read_environment(app, project)
    return bool(environment.setup or environment.tools or environment.packages or environment.services)


def _note_failed_setup(app: App, project: str, task: TaskState) -> None:
    notes = ProjectNotes(app.state, project)
    commit, error = (notes.read(Setup) or Setup()).commit, (task.outcome.error or "").partition("\n")[0]
    notes.keep(
        Tests(commit=commit, task=task.id, policy=task.policy, passed=False, is_prepared=False, error=error)
    )


async def _prepare(app: App, project: str) -> None:
    """A snapshot belongs to a policy, so there is one task for each policy that may work on the project."""
    settings = app.settings
    agents = {
        one.policy: one.name for one in settings.agents.values() if project in settings.projects_of(one)
    }
    try:
        if await in_thread(_has_environment, app, project):
            for agent in agents.values():
                state = await app.start(NewTask("prepare", agent=agent, repo=Repo(project)))
                logger.info("Task {} prepared {}: {}", state.id, project, state.status)
                if state.status == "failed" and not state.outcome.cause:
                    await in_thread(_note_failed_setup, app, project, state)
    except (CoveyError, OSError, GivenUp) as error:
        logger.warning("{} was not prepared: {}", project, reason(error))
