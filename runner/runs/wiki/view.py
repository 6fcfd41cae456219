"""Which pages a run may have. A page in the folder of a project belongs to it, and all others are general."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from runner.base.errors import RefusedError
from runner.forges.visibility import exposure, visibility_of
from runner.runs.context import TaskContext
from runner.runs.wiki.files import page_name


@dataclass(frozen=True)
class View:
    """Its methods block."""

    task: TaskContext
    projects: tuple[str, ...]
    has_general: bool

    @classmethod
    def of_task(cls, task: TaskContext) -> Self:
        """General pages may tell of any project of the agent's, so a task that lacks one has none."""
        scope, own = task.record.fold().request.scope, task.projects
        projects = tuple(sorted(own, key=lambda name: name not in scope[:1]))
        return cls(task, projects, not scope or own.keys() == task.settings.projects_of(task.agent).keys())

    @classmethod
    def of_checkout(cls, task: TaskContext, project: str | None) -> Self:
        return cls(task, (project,) if project else (), False)

    def owner(self, page: str) -> str | None:
        folder = page.partition("/")[0]
        return folder if folder in self.task.settings.projects else None

    def has(self, page: str) -> bool:
        return owner in self.projects if (owner := self.owner(page)) else self.has_general

    def shown(self, pages: list[str]) -> list[str]:
        """Those that a run gets unasked. Another project's would count as a read, and hold its writes."""
        read = self.task.record.fold().read
        return [
            page
            for page in pages
            if self.has(page) and (self.owner(page) in (None, *read) or self._are_alike)
        ]

    def to_read(self, page: str) -> str:
        """The page that this name means here."""
        if self.has(page):
            return page
        if self.owner(page) or not self.projects:
            raise RefusedError(f"The page {page} is not this run's. It has those of: {self._names}.")
        return page_name(f"{self.projects[0]}/{page}")

    def to_write(self, page: str) -> str:
        """Where a page goes, so that it tells nothing to a task of a more visible project."""
        page, read = self.to_read(page), self.task.record.fold().read
        readers = [owner] if (owner := self.owner(page)) else self.projects
        if not any(exposure(self.task.settings, read, reader) for reader in readers):
            return page
        for project in sorted(read & set(self.projects)):
            if not exposure(self.task.settings, read, project):
                return page_name(f"{project}/{page}")
        raise RefusedError(
            f"The page {page} was not written, since no project is known to be as private as all that "
            "this task has read. State `visibility` on the projects in the settings."
        )

    def note_read(self, page: str) -> None:
        if owner := self.owner(page):
            self.task.note_read(owner)

    @property
    def _names(self) -> str:
        return ", ".join(self.projects) or "no project"

    @cached_property
    def _are_alike(self) -> bool:
        settings = self.task.settings
        return len(self.projects) == 1 or all(
            visibility_of(settings, settings.projects[name]) == "private" for name in self.projects
        )
