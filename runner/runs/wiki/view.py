"""Which pages a run may have. A page belongs to the projects of its folder, and all others are general."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runner.base.errors import RefusedError
from runner.base.stored import digest, read_record, write_record
from runner.runs.context import TaskContext
from runner.runs.wiki.files import has_page, page_in

_LONGEST_JOINT_NAME = 80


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

    @property
    def indexes(self) -> list[str]:
        """The pages that stand whole in a prompt, if they are shown."""
        return ["index", *(f"{project}/index" for project in self.projects[:1])]

    def owners(self, page: str) -> frozenset[str]:
        folder = page.partition("/")[0]
        recorded = read_record(self._record_of(folder), projects=list) or {"projects": []}
        return frozenset([*recorded["projects"], *{folder} & self.task.settings.projects.keys()])

    def has(self, page: str) -> bool:
        return owners.issubset(self.projects) if (owners := self.owners(page)) else self.has_general

    def shown(self, pages: list[str]) -> list[str]:
        """Those that a run gets unasked: of the projects that it has read, or of its only one."""
        known = self._read.union(self.projects if len(self.projects) == 1 else ())
        shown = [page for page in pages if self.has(page) and self.owners(page) <= known]
        for page in shown:
            self.note_read(page)
        return shown

    def to_read(self, page: str) -> str:
        """The page that this name means here. One that does not exist means where it would be written."""
        page, wiki = self._in_scope(page), self.task.wiki_dir
        kept = self._place_of(page)
        return kept if kept != page and self.has(kept) and not has_page(wiki, page) else page

    def to_write(self, page: str) -> str:
        """Where a page goes, so that only a run which has all that this task has read can have it.

        Visibility plays no part, since it changes. A folder's projects are recorded, since they change too.
        """
        page = self._place_of(self._in_scope(page))
        record = self._record_of(page.partition("/")[0])
        known = (read_record(record, projects=list) or {"projects": []})["projects"]
        if not (owners := self.owners(page) | self._read).issubset(known):
            write_record(record, {"projects": sorted(owners)})
        return page

    def note_read(self, page: str) -> None:
        for owner in self.owners(page):
            self.task.note_read(owner)

    def _in_scope(self, page: str) -> str:
        if self.has(page):
            return page
        if self.owners(page) or not self.projects:
            names = ", ".join(self.projects) or "no project"
            raise RefusedError(f"The page {page} is not this run's. It has those of: {names}.")
        return page_in(self.projects[0], page)

    def _place_of(self, page: str) -> str:
        if (read := self._read) <= self.owners(page):
            return page
        folder = "+".join(sorted(read))
        if len(read) > 1 and len(folder) > _LONGEST_JOINT_NAME:
            folder = f"{folder[:40]}+{digest(folder)}"
        return page_in(folder, page)

    @property
    def _read(self) -> frozenset[str]:
        return self.task.record.fold().read

    def _record_of(self, folder: str) -> Path:
        return self.task.settings.state.agent(self.task.agent.name) / "wiki-folders" / f"{folder}.json"
