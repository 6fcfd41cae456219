"""A project as its page shows it, from the settings and from what is stored. It asks nobody."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from runner.base.credentials import scrubbed, without_userinfo
from runner.base.errors import CoveyError
from runner.config.forges import FORGES
from runner.config.settings import Project, Settings
from runner.environments.environment import FILE
from runner.forges.probe import probe_credentials
from runner.policy.resolve import task_policy
from runner.service.web.vitals import Vitals
from runner.timeline.words import without_retry
from runner.views.index import TaskIndex
from runner.views.listing import TaskRow
from runner.views.project_notes import Connection, ProjectNotes, Remote, Setup, Tests

_TITLES = {
    "credentials": "Its credentials are missing",
    "CA": "Its certificate authority cannot be used",
    "git": "Its remote cannot be reached",
    "push": "Nothing can be pushed",
    "API": "The forge does not let the agent work",
    "issues": "Its issues cannot be read",
    "triggers": "Its triggers cannot work",
    "label": "Its label is missing",
    "check": "It could not be checked to the end",
}


class Problem(NamedTuple):
    title: str
    detail: str
    """With the next step."""
    link: str = ""
    at: float | None = None
    """When it was found, where it may have passed since."""


@dataclass(frozen=True)
class ProjectView:
    project: Project
    remote: Remote | None
    connection: Connection | None
    setup: Setup | None
    tests: Tests | None
    problems: list[Problem]
    requests: dict[int, TaskRow]
    """The open pull requests of tasks, as far as the service has seen."""

    @property
    def address(self) -> str:
        return without_userinfo(self.project.url)

    @property
    def noun(self) -> str:
        return FORGES[self.project.forge].noun if self.project.forge else "pull request"

    @property
    def has_moved(self) -> bool:
        """Whether the default branch has a later commit than the one whose tests are known."""
        tests, remote = self.tests, self.remote
        return bool(tests and remote and remote.commit not in ("", tests.commit))


def project_view(settings: Settings, project: Project, index: TaskIndex, vitals: Vitals) -> ProjectView:
    notes = ProjectNotes(settings.state, project.name)
    remote, connection, setup, tests = (
        notes.read(Remote),
        notes.read(Connection),
        notes.read(Setup),
        notes.read(Tests),
    )
    if tests and setup and not (setup.has_check if tests.is_prepared else tests.commit == setup.commit):
        tests = None  # It is of a check or a setup that the project no longer has.
    found = [
        *_of_the_connection(settings, project, remote, connection),
        *_of_the_service(project, vitals),
        *_of_the_environment(project, setup, tests),
    ]
    secrets = settings.secrets()
    distinct = {one.detail: one for one in found}.values()
    problems = [one._replace(detail=without_userinfo(scrubbed(one.detail, secrets))) for one in distinct]
    requests = index.open_requests_in(project.name)
    return ProjectView(project, remote, connection, setup, tests, problems, requests)


def trigger_budget(settings: Settings, project: Project) -> float | None:
    """What a triggered task gets where nobody names a figure."""
    if not (triggers := project.triggers):
        return None
    try:
        return triggers.budget_usd or task_policy(settings, settings.agent(triggers.agent), None).budget.usd
    except CoveyError:
        return None  # The service holds its tasks, and says why.


def _of_the_connection(
    settings: Settings, project: Project, remote: Remote | None, connection: Connection | None
) -> Iterator[Problem]:
    name, passed, detail = probe_credentials(settings, project)
    if not passed:
        yield Problem(_TITLES[name], detail)
        return  # The rest would only fail for the same reason.
    if remote and remote.error:
        yield Problem(_TITLES["git"], remote.error)
    for name, passed, detail in connection.findings if connection else ():
        assert connection
        is_overtaken = name == "git" and remote and (remote.error or remote.at > connection.at)
        if not (passed or is_overtaken or name == "credentials"):
            yield Problem(_TITLES.get(name, name), detail, at=connection.at)


def _of_the_service(project: Project, vitals: Vitals) -> Iterator[Problem]:
    if trouble := vitals.troubles.get(project.name):
        yield Problem("Its triggers are not heard", trouble)
    for hold in vitals.holds:
        if hold.project == project.name or (hold.project is None and hold.is_fault):
            goes_on = "They go on by themselves once that has passed."
            yield Problem("Its tasks are held", f"{without_retry(hold.reason)} {goes_on}")


def _of_the_environment(project: Project, setup: Setup | None, tests: Tests | None) -> Iterator[Problem]:
    learn = f"`covey env {project.name} --learn` has an agent propose one."
    if setup and setup.error:
        yield Problem("Its environment cannot be read", setup.error, at=setup.at)
    elif setup and not (setup.has_check or project.check):
        advice = f"Set `check` in the project's settings or in `{FILE}`. {learn}"
        yield Problem(
            "It has no check", f"Changes are pushed without their tests being run. {advice}", at=setup.at
        )
    if tests and not tests.is_prepared:
        advice = f"Correct its environment in the project's settings or in `{FILE}`. {learn}"
        yield Problem("Its setup fails", f"{tests.error} {advice}", f"/tasks/{tests.task}", tests.at)
