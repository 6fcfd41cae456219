"""Who can see a project, and whether a write to one can show what was read in another. It blocks."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from runner.base.errors import CoveyError, OutageError
from runner.config.forges import Visibility
from runner.config.settings import Project, Settings
from runner.net.outbound import Outbound

if TYPE_CHECKING:
    from runner.forges.interface import Repository

_AUDIENCE: tuple[Visibility, ...] = ("private", "internal", "public")
_OPEN_TO_THE_WORLD = ("github.com", "gitlab.com", "codeberg.org")


def visibility_of(settings: Settings, project: Project) -> Visibility | Literal["unknown"]:
    """As the settings state it, or else as the forge says now. Take "unknown" for the worse case."""
    return _repository(settings, project).visibility or "unknown"


def exposure(
    settings: Settings, read: Collection[str], target: str | None, *, waits: bool = False
) -> str | None:
    """Why a write to `target` may show one of the projects in `read` to more people. None if it cannot.

    An unknown visibility counts as private for what was read, and as public for what is written.
    For a task that `waits` out an outage of the forge, one is raised instead.
    """
    if not (others := sorted(set(read) - {target})):
        return None
    project = settings.projects.get(target or "")
    shown = (project and _repository(settings, project, waits).visibility) or "unknown"
    for name in others if shown != "private" else ():
        source = settings.projects.get(name)
        kept = _least_visible(settings, source, project.host if project else "", waits) if source else None
        if _AUDIENCE.index(kept or "private") < _AUDIENCE.index("public" if shown == "unknown" else shown):
            advice = "" if kept and shown != "unknown" else ". A project's `visibility` can state it"
            return (
                f"the task has read {name} (visibility {kept or 'unknown'}), and writes to "
                f"{target or 'a repository that is no project'} (visibility {shown}){advice}"
            )
    return None


def _least_visible(settings: Settings, project: Project, other_host: str, waits: bool) -> Visibility | None:
    repository = _repository(settings, project, waits)
    if repository.has_private_parts:
        return "private"
    # What a company's own server calls public may be open only inside its network.
    is_apart = not project.visibility and project.host not in (other_host, *_OPEN_TO_THE_WORLD)
    return "internal" if repository.visibility == "public" and is_apart else repository.visibility


def _repository(settings: Settings, project: Project, waits: bool = False) -> "Repository":
    from runner.forges.connect import connect
    from runner.forges.interface import Repository

    if project.visibility or not project.forge:
        on_this_host = project.url.startswith(("/", "file://"))
        return Repository(visibility=project.visibility or ("private" if on_this_host else None))
    try:
        with connect(Outbound.of(settings), project) as forge:
            return forge.repository()
    except CoveyError as error:
        if waits and isinstance(error, OutageError):
            raise
        return Repository()
