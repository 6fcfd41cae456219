"""A run's own copy of its pages. Only the text of pages goes back, so nothing else reaches another run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runner.base.errors import CoveyError, UsageError
from runner.base.locks import flocked
from runner.base.stored import read_record, write_record
from runner.base.syncing import sync_paths
from runner.runs.context import TaskContext
from runner.runs.spec import RunSpec
from runner.runs.wiki import files
from runner.runs.wiki.view import View
from runner.wall.mounts import own_directory


@dataclass(frozen=True)
class Copy:
    """Its methods block. The run may be writing to `path` meanwhile."""

    view: View
    path: Path

    @classmethod
    def of_seat(cls, task: TaskContext, member: str | None) -> Self:
        return cls(View.of_task(task), task.workspace(member).root / "wiki")

    @classmethod
    def of_run(cls, task: TaskContext, spec: RunSpec) -> Self:
        if spec.checkout:
            return cls(View.of_checkout(task, spec.checkout.project), spec.checkout.store / "wiki")
        return cls.of_seat(task, spec.member)

    @contextmanager
    def in_step(self) -> Iterator[Path]:
        """Take in what the run wrote, give the wiki's own directory, and then bring the copy up to it."""
        with flocked(self.path.with_suffix(".lock")):
            given = (read_record(self._record, pages=dict) or {"pages": {}})["pages"]
            before = dict(given)
            try:
                self._take_in(given)
                yield self.view.task.wiki_dir
                self._hand_out(given)
            finally:
                if given != before:
                    # Otherwise a page that a power cut has emptied would pass for the run's edit.
                    sync_paths(self.path, (f"{page}.md" for page, _ in given.items() - before.items()))
                    write_record(self._record, {"pages": given})

    def sync(self) -> None:
        own_directory(self.path)
        with self.in_step():
            pass

    @property
    def _record(self) -> Path:
        """Each page of the copy, as the host last saw it."""
        return self.path.with_suffix(".json")

    def _take_in(self, given: dict[str, str]) -> None:
        wiki, listing = self.view.task.wiki_dir, files.list_pages(self.path)
        for page in given.keys() - listing.pages if listing.complete else ():
            with suppress(CoveyError):
                if self.view.has(page) and files.read_page(wiki, page) == (given[page], True):
                    files.remove_page(wiki, page)
            del given[page]
        for page in listing.pages:
            try:
                text, is_whole = files.read_page(self.path, page)
                if not text.strip("\0") and given.get(page):
                    given[page] = text  # A power cut in mid-run leaves this, so it is handed out again.
                elif text != given.get(page) or not is_whole:
                    self._store(page, given.get(page), text, is_whole)
                    given[page] = text
            except CoveyError as error:
                self.view.task.notify(f"The wiki did not take {self.path / page}.md: {error}")

    def _store(self, page: str, old: str | None, text: str, is_whole: bool) -> None:
        """Lines that were added are appended, so that those of another run stay."""
        wiki, target = self.view.task.wiki_dir, self.view.to_write(page)
        if not is_whole:
            raise files.too_large(page)
        if text.startswith(old or "") and (target != page or old or files.has_page(wiki, target)):
            files.append_page(wiki, target, text.removeprefix(old or ""))
        elif target != page or not _is_whole(wiki, page):
            files.append_page(wiki, target, text)
        else:
            files.write_page(wiki, page, text)

    def _hand_out(self, given: dict[str, str]) -> None:
        wiki = self.view.task.wiki_dir
        pages = self.view.shown(files.list_pages(wiki).pages)
        for page in given.keys() - pages:
            with suppress(CoveyError):
                files.remove_page(self.path, page)
                del given[page]
        for page in pages:
            with suppress(CoveyError):
                text = files.read_page(wiki, page)[0]
                if text != given.get(page):
                    files.put_page(self.path, page, text.encode(errors="replace")[: files.MAX_PAGE_BYTES])
                    given[page] = files.read_page(self.path, page)[0]


def _is_whole(wiki: Path, page: str) -> bool:
    """A run has only the start of a page that a person made too long, and must not cut it short."""
    try:
        return files.read_page(wiki, page)[1]
    except UsageError:
        return True
