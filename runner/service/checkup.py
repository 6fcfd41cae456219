"""Tries a project when a person asks, and follows the pull requests that no trigger watches."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from runner.app import App
from runner.base.credentials import scrubbed
from runner.base.errors import CoveyError, reason
from runner.base.logs import logger
from runner.base.stop import GivenUp
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.checkout.sources.local_access import write_problem
from runner.config.settings import Project, Settings
from runner.forges.allowance import LOW
from runner.forges.connect import connect
from runner.forges.probe import Finding, probe_label, probe_project
from runner.net.outbound import Outbound
from runner.service.ahead import look_at_remote, read_environment
from runner.service.triggers.voice.outbox import Outbox
from runner.store.events.voice import RequestSeen
from runner.store.people import Person
from runner.store.task_record import TaskRecord
from runner.store.task_state import TaskState
from runner.tasks.new import NewTask
from runner.tasks.repos import Repo
from runner.views.index import TaskIndex
from runner.views.project_notes import Connection, ProjectNotes

_ROUND_SECONDS = 1.0
_LAG_SECONDS = 60
_FOLLOW_SECONDS = 300.0
_FOLLOW_SHOWN_SECONDS = 10.0
"""While a page shows a pull request, since its reader may have just merged it or pushed to it."""
_MOST_AT_ONCE = 20
"""Pull requests of one project that are read in one round."""


class Checkups:
    """One project at a time, since each takes a sandbox beside those of the queue."""

    def __init__(self, app: Callable[[], App], index: TaskIndex) -> None:
        self._app, self._index = app, index
        self._asked: asyncio.Queue[tuple[str, Person]] = asyncio.Queue()
        self.under_way: set[str] = set()

    def ask(self, project: str, who: Person) -> None:
        """From the event loop. Asking again before it has ended does nothing."""
        if project not in self.under_way:
            self.under_way.add(project)
            self._asked.put_nowait((project, who))

    async def run(self) -> None:
        while True:
            name, who = await self._asked.get()
            try:
                await self._check(self._app(), name, who)
            except Exception as error:  # Nothing that a repository holds may end the service.
                logger.warning("Project {} was not checked to the end: {}", name, reason(error))
                await in_thread(self._note_failure, name, error)
            finally:
                self.under_way.discard(name)

    async def _check(self, app: App, name: str, who: Person) -> None:
        settings, project = app.settings, app.settings.project(name)
        findings = await in_thread(_findings, settings, project)
        await in_thread(ProjectNotes(app.state, name).keep, Connection(findings=tuple(findings)))
        with suppress(CoveyError):  # The findings say what is wrong with the forge.
            await in_thread(follow_requests, settings, project, self._index)
        if not any(passed for tried, passed, _ in findings if tried == "git"):
            return
        await in_thread(look_at_remote, app, name)
        if (await in_thread(read_environment, app, name)).check:
            agents = (one.name for one in settings.agents.values() if name in settings.projects_of(one))
            agent = project.triggers.agent if project.triggers else next(agents, None)
            await app.start(NewTask("check", agent=agent, repo=Repo(name), who=who))

    def _note_failure(self, name: str, error: Exception) -> None:
        notes, why = (
            ProjectNotes(self._app().state, name),
            scrubbed(reason(error), self._app().settings.secrets()),
        )
        known = notes.read(Connection)
        notes.keep(
            Connection(findings=(*(known.findings if known else ()), ("check", False, one_line(why, 1000))))
        )


def _findings(settings: Settings, project: Project) -> list[Finding]:
    findings = probe_project(settings, project)
    if problem := write_problem(project.url):
        findings.append(("push", False, f"Nothing can be pushed to it: {problem}."))
    if project.triggers and project.triggers.label and all(passed for _, passed, _ in findings):
        findings.append(probe_label(settings, project))
    return findings


async def follow_unwatched(app: Callable[[], App], index: TaskIndex) -> None:
    began, asked = time.monotonic(), dict[str, float]()
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        for project in (settings := app().settings).projects.values():
            last = asked.get(project.name, began)
            is_shown = index.outside.shown_at.get(project.name, last) > last
            if time.monotonic() - last < (_FOLLOW_SHOWN_SECONDS if is_shown else _FOLLOW_SECONDS):
                continue
            asked[project.name] = time.monotonic()
            with suppress(CoveyError, OSError, GivenUp):  # The next round asks again.
                await in_thread(follow_requests, settings, project, index)


def follow_requests(settings: Settings, project: Project, index: TaskIndex) -> None:
    """Records the state and the head of each, but for the ones that a trigger watches. It blocks."""
    seen, outbox = index.outside.seen(project.name).requests.copy(), Outbox(settings.state, project.name)
    known = {number for number, one in seen.items() if project.triggers or one.state == "merged"}
    if not (project.forge and (own := index.requests_in(project.name, but=known))):
        return
    with connect(Outbound.of(settings), project, reserve=LOW) as forge:
        heads = forge.open_requests()
        for number in () if project.triggers else own.keys() & heads.keys():
            last, head = seen.get(number), heads[number]
            is_news = not last or (last.state, last.commit) != ("open", head)
            if is_news and not _lags(TaskRecord(settings.state, own[number].id).fold(), head):
                outbox.add(RequestSeen(number=number, state="open", commit=head))
        closed = {number for number, one in seen.items() if one.state != "open"}
        for number in sorted(own.keys() - heads.keys() - closed, reverse=True)[:_MOST_AT_ONCE]:
            with suppress(CoveyError):  # One that was deleted keeps no other from its turn.
                outbox.saw(forge.request(number))


def _lags(task: TaskState, head: str | None) -> bool:
    """Whether the forge still shows the commit before the task's last push, which is nobody else's."""
    is_earlier = any(push.commit == head for push in task.pushes)
    is_earlier &= all(change.commit != head for change in task.changes.values())
    return is_earlier and any(time.time() - one.head_at < _LAG_SECONDS for one in task.changes.values())
