"""Picks a project's back end. The HTTP libraries load here, at the first call."""

from collections.abc import Iterator
from contextlib import contextmanager

from runner.actions.forges.address import address_of
from runner.actions.forges.model import Forge
from runner.errors import TargetError
from runner.settings import Project, Settings


@contextmanager
def connect(settings: Settings, project: Project) -> Iterator[Forge]:
    from runner.actions.forges.session import ApiSession

    address = address_of(project)
    malformed: tuple[type[Exception], ...] = (ValueError, LookupError, TypeError, AttributeError)
    with ApiSession(settings, project, address.api) as session:
        forge: Forge
        if project.forge == "gitlab":
            from runner.actions.forges.gitlab import GitLab

            forge, malformed = GitLab(session, address), malformed + GitLab.malformed
        else:
            from runner.actions.forges.github import GitHub

            forge = GitHub(session, address)
        try:
            yield forge
        except malformed as error:
            # The error's own text may quote the reply, which has not passed the issue filter.
            raise TargetError(
                f"{address.api} did not answer as the {project.forge} API does ({type(error).__name__}). "
                f"Check the forge and api_url of project {project.name}."
            ) from error
