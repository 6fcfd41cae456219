"""What the service does for tasks to come: it prepares default branches, and keeps room on the disk."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from runner.app import App, NewTask
from runner.base.errors import CoveyError, DamagedError, reason
from runner.base.logs import logger
from runner.base.stop import GivenUp
from runner.base.stored import read_record, write_record
from runner.base.threads import in_thread
from runner.checkout.sources.lookup import source_for
from runner.checkout.sources.revision import find_revision
from runner.environments.copies import remove_abandoned
from runner.environments.disk_budget import trim
from runner.environments.resolve import resolve_environment
from runner.tasks.repos import Repo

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
            tip = await in_thread(_tip, app, name)
        except (CoveyError, OSError, GivenUp):
            continue  # The project's next task tells of it.
        if name in tips and tips[name] != tip:
            await _prepare(app, name)
        if tips.get(name, "") != tip:
            tips[name] = tip
            with suppress(OSError):
                await in_thread(write_record, path, {"tips": tips})


def _tip(app: App, project: str) -> str | None:
    return find_revision(source_for(project, app.settings), None).object_id


def _has_environment(app: App, project: str) -> bool:
    with app.repos.peek(Repo(project), lambda _: None) as checkout:
        environment = resolve_environment(app.settings, checkout)
    return bool(environment.setup or environment.tools or environment.packages or environment.services)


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
    except (CoveyError, OSError, GivenUp) as error:
        logger.warning("{} was not prepared: {}", project, reason(error))
