"""Keeps tasks waiting while a project's remote or the disk is in trouble, and finds out when that is over."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from runner.base.background import alongside
from runner.base.disk import free_disk, is_low
from runner.base.errors import CoveyError, OutageError, RemotePart
from runner.base.logs import logger
from runner.base.threads import in_thread
from runner.checkout.sources.lookup import source_of
from runner.checkout.sources.remote import list_refs, try_a_push
from runner.config.settings import Settings
from runner.forges.connect import connect
from runner.net.outbound import Outbound
from runner.service.holds import Hold, disk_hold
from runner.store.task_record import TaskRecord
from runner.store.task_state import Obstacle
from runner.views.listing import TaskRow

LONGEST_PAUSE = 15.0
"""Seconds between two probes of a remote."""
_ROUND_SECONDS = 0.5
_TASK_PAUSES = (0, 10, 45, 300, 3600)
"""Seconds before each further try of a task whose trouble no probe can see."""


@dataclass
class _Remote:
    error: str
    parts: set[RemotePart] = field(default_factory=set)
    failed_probes: int = 0
    due: float = 0


@dataclass
class _Wait:
    ended: float | None
    obstacle: Obstacle
    until: float


class Setbacks:
    """All its pauses are on the monotonic clock."""

    def __init__(self) -> None:
        self._remotes: dict[str, _Remote] = {}
        self._waits: dict[str, _Wait] = {}

    def observe(self, settings: Settings, waiting: Sequence[TaskRow]) -> None:
        """Note what has ended the tasks that wait to go on. It blocks."""
        hit = [row for row in waiting if row.wake == "comeback" and row.cause in ("forge", "disk")]
        self._waits = {row.id: self._wait_of(settings, row) for row in hit}
        if is_low(settings.state, settings.min_free_disk):
            for row in hit:
                if row.cause == "disk":
                    self._waits[row.id].until = 0
        else:
            settings.state.filled_by.unlink(missing_ok=True)

    def hold_of(self, settings: Settings, row: TaskRow) -> Hold | None:
        """It blocks."""
        wait = self._waits.get(row.id)
        for project in (wait and wait.obstacle.project, row.request.repo, *row.request.scope[:1]):
            if project and (remote := self._remotes.get(project)):
                reason = f"The tasks of project {project} go on once its server is back. {remote.error}"
                return Hold(reason, is_fault=False, project=project, is_news=remote.failed_probes > 0)
        if not wait:
            return None
        if (size := wait.obstacle.size) and free_disk(settings.state) - size < settings.min_free_disk:
            return disk_hold(settings, row.error)
        if time.monotonic() < wait.until:
            return Hold(f"{row.error} The task tries again by itself.", is_fault=False, is_news=False)
        return None

    async def watch(self, settings: Callable[[], Settings]) -> None:
        """Runs until it is cancelled."""
        async with alongside() as background:  # So that one silent server keeps no other's tasks waiting.
            while True:
                for project, remote in list(self._remotes.items()):
                    if remote.due <= time.monotonic():
                        remote.due = math.inf
                        background.start(self._ask(settings(), project, remote))
                await asyncio.sleep(_ROUND_SECONDS)

    def _wait_of(self, settings: Settings, row: TaskRow) -> _Wait:
        if (known := self._waits.get(row.id)) and known.ended == row.ended:
            return known
        obstacle = TaskRecord(settings.state, row.id).fold().obstacle
        if obstacle.project and obstacle.part:
            self._remotes.setdefault(obstacle.project, _Remote(obstacle.error)).parts.add(obstacle.part)
        return _Wait(row.ended, obstacle, time.monotonic() + _TASK_PAUSES[row.comebacks - 1])

    async def _ask(self, settings: Settings, project: str, remote: _Remote) -> None:
        for part in list(remote.parts):
            if await in_thread(_is_down, settings, project, part):
                remote.failed_probes += 1
                remote.due = time.monotonic() + min(remote.failed_probes, LONGEST_PAUSE)
                return
        if remote.failed_probes:
            logger.info("The server of project {} is back", project)
            for wait in list(self._waits.values()):
                if wait.obstacle.project == project:
                    wait.until = 0
        del self._remotes[project]


def _is_down(settings: Settings, name: str, part: RemotePart) -> bool:
    """Any other error, such as a wrong token, is for the tasks to meet and report."""
    try:
        project = settings.project(name)
        if part == "fetch":
            list_refs(source_of(project, settings))
        elif part == "push":
            try_a_push(source_of(project, settings))
        elif project.forge:
            with connect(Outbound.of(settings), project) as forge:
                forge.repository()
    except (CoveyError, OSError) as error:
        return isinstance(error, OutageError)
    return False
