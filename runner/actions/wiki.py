"""The agent's memory: Markdown pages that outlive its tasks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import Field

from runner.actions.base import Action, P, simple
from runner.base.errors import CoveyError
from runner.base.text import cut, one_line, printable
from runner.base.threads import in_thread
from runner.permission.call import Caller, Params
from runner.runs.wiki.copy import Copy
from runner.runs.wiki.files import (
    MAX_PAGE_BYTES,
    append_page,
    list_pages,
    page_name,
    read_page,
    write_page,
)
from runner.runs.wiki.view import View

MAX_HITS = 20
MAX_LINES_PER_HIT = 3
MAX_INDEX_PAGE = 4000
MAX_INDEX_LIST = 8000


class Search(Params):
    query: str = Field(
        max_length=200, description="Words to look for, in any letter case; none matches every page"
    )


class Page(Params):
    page: str = Field(
        description="Such as shop/testing: notes on a project go into the folder of its name, which its "
        "sub-runs can read. What you write after reading projects is kept in their folder. "
        "The page `index` is shown at the start of each task"
    )


class Content(Page):
    content: str = Field(description="Markdown. A page's first line is its summary in the index")


def wiki_actions() -> list[Action]:
    return [
        _action("search", "Search your wiki, the memory that outlives this task.", Search, _search),
        _action("read", "Read a page of your wiki.", Page, _read),
        _action("write", "Create or replace a page of your wiki.", Content, _write),
        _action("append", "Add lines to a page of your wiki, which is created if need be.", Content, _append),
    ]


def wiki_index(view: View) -> str:
    """The page `index`, then the other pages with their first lines. Empty where there are none."""
    directory = view.task.wiki_dir
    listing = list_pages(directory)
    shown = view.shown(listing.pages)
    others = [name for name in shown if name not in view.indexes]
    lines: list[str] = []
    room = MAX_INDEX_LIST
    for name in others:
        summary = _first_line(_text(directory, name, 1024))
        line = f"- {name}: {summary}" if summary else f"- {name}"
        room -= len(line) + 1
        if room < 0:
            break
        lines.append(line)
    if len(lines) < len(others) or not listing.complete:
        lines.append("There are more pages. Find them with covey:wiki_search.")
    hidden = filter(view.has, set(listing.pages) - set(shown))
    if unread := {owner for name in hidden for owner in view.owners(name)}:
        lines.append(f"There are pages on {', '.join(sorted(unread))}. Find them with covey:wiki_search.")
    fronts = (printable(_text(directory, name)).strip() for name in view.indexes if name in shown)
    return "\n\n".join(filter(None, (*(cut(text, MAX_INDEX_PAGE) for text in fronts), "\n".join(lines))))


def _action(verb: str, summary: str, model: type[P], work: Callable[[View, Path, P], Any]) -> Action:
    def perform(caller: Caller, params: P) -> Any:
        copy = Copy.of_seat(caller.task, caller.member)
        with copy.in_step() as directory:
            return work(copy.view, directory, params)

    return simple(f"covey:wiki_{verb}", summary, model, lambda *call: in_thread(perform, *call))


def _text(directory: Path, name: str, limit: int = MAX_PAGE_BYTES) -> str:
    """A page's text, or nothing if it was removed or replaced since it was listed."""
    try:
        return read_page(directory, name, limit)[0]
    except CoveyError:
        return ""


def _first_line(text: str) -> str:
    lines = (line.strip("#- \t") for line in text.splitlines())
    return one_line(next(filter(None, lines), ""), 120)


def _search(view: View, directory: Path, params: Search) -> dict[str, Any]:
    words = set(params.query.casefold().split())
    listing = list_pages(directory)
    hits: list[tuple[int, str, list[str]]] = []
    for name in filter(view.has, listing.pages):
        text = _text(directory, name)
        folded = f"{name}\n{text}".casefold()
        found = [word for word in words if word in folded]
        if found or not words:
            hits.append((-len(found), name, _excerpts(text, found) or [_first_line(text)]))
    pages = []
    for _, name, lines in sorted(hits)[:MAX_HITS]:
        view.note_read(name)
        pages.append({"page": name, "lines": lines})
    return {"pages": pages, "more": len(hits) > len(pages) or not listing.complete}


def _excerpts(text: str, words: list[str]) -> list[str]:
    excerpts: list[str] = []
    for line in text.splitlines() if words else ():
        folded = line.casefold()
        if places := [folded.find(word) for word in words if word in folded]:
            start = max(0, min(places) - 80)
            excerpts.append(("…" if start else "") + one_line(line[start : start + 1000]))
            if len(excerpts) == MAX_LINES_PER_HIT:
                break
    return excerpts


def _read(view: View, directory: Path, params: Page) -> dict[str, Any]:
    name = view.to_read(page_name(params.page))
    text, whole = read_page(directory, name)
    view.note_read(name)
    return {"page": name, "content": text, "truncated": not whole}


def _write(view: View, directory: Path, params: Content) -> dict[str, Any]:
    name = view.to_write(asked := page_name(params.page))
    # It has not asked to replace the notes that lie where this one is sent.
    put = write_page if name == view.to_read(asked) else append_page
    return {"page": name, "bytes": put(directory, name, params.content)}


def _append(view: View, directory: Path, params: Content) -> dict[str, Any]:
    name = view.to_write(page_name(params.page))
    return {"page": name, "bytes": append_page(directory, name, params.content)}
