"""Follows the leads from a repository's CI and harness files, to the end."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache

from runner.base.text import decode, one_line
from runner.checkout.core.trees import LINK, parents_of
from runner.permission.leads.files import MAX_FILE_BYTES, Files
from runner.permission.leads.lead import VARIABLE, Kind, Lead
from runner.permission.leads.readers import leads_of
from runner.permission.leads.values import MOST_READINGS, readings, values_in
from runner.policy import globs
from runner.policy.guards import Link
from runner.policy.implied import implied_paths
from runner.policy.load import load_policy

MAX_FILES = 20_000
MAX_BYTES = 32 << 20
MAX_LEADS = 300_000
HOOKS = ".githooks"
"""A guard that holds this folder holds every other way to make git run something."""

_MAX_FOLDERS = 24
_MAX_LINKS = 8
_PACKAGE_DEPTH = 2
_MAX_STEPS_TOLD = 4
# An editor runs these only when a person asks for it, and they name the project's own programs.
_NOT_READ = re.compile(r"(^|/)(\.vscode/launch\.json$|\.idea/|node_modules/|\.yarn/|\.hg/|\.jj/|\.sl/)")
_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*([._-]test|[._]spec)\.\w+|tests?\.\w+|conftest\.py)$")
_TOOLING = re.compile(
    r"(^|/)(\.[^/]+|_?(scripts?|tools?|tooling|ci|hack|bin|hooks|deploy|actions?|mcp[^/]*))/"
)
_PRODUCT = re.compile(r"(src|lib|app|source|pkg|internal|tests?)/")
_MUST_BE_READ = (".yml", ".yaml", ".json", ".toml", ".md", ".sh")


class TooMuch(Exception):
    """The leads could not be followed to their end."""


@cache
def _names() -> tuple[tuple[str, ...], ...]:
    """The shipped guards' paths: the globs for one name, and those for a folder and a name in it."""
    stated = [glob for guard in load_policy("default").guard for glob in guard.when.get("paths", ())]
    names = [glob.removeprefix("**/") for glob in (*stated, *implied_paths(stated))]
    return tuple(tuple(name for name in names if name.count("/") == count) for count in (0, 1))


@lru_cache(maxsize=65_536)
def is_configuration(path: str) -> bool:
    """Whether it is a CI or harness file by its name, or lies in such a folder."""
    folder, _, name = path.rpartition("/")
    single, double = _names()
    return (
        globs.matches(single, name, any_case=True)
        or globs.matches(double, f"{posixpath.basename(folder)}/{name}", any_case=True)
        or bool(folder and is_configuration(folder))
    )


@dataclass(frozen=True)
class Visit:
    """A file to read."""

    path: str
    name: str
    """Its path as its reader knows it, which differs behind a link."""
    root: str
    kind: Kind = ""
    names: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    folders: tuple[str, ...] = field(default=("",), compare=False)
    """Where its commands may run."""
    steps: tuple[str, ...] = field(default=(), compare=False)

    def leads_in(self, text: str) -> list[Lead]:
        return list(dict.fromkeys(leads_of(self.name, text, self.kind, self.names, self.only)))

    @property
    def link(self) -> Link:
        steps = (
            self.steps if len(self.steps) <= _MAX_STEPS_TOLD else (self.steps[0], "leads on", self.steps[-1])
        )
        return Link(self.root, one_line(", which ".join(steps), 400))


class Reach:
    """All that the files lead to, whether or not it exists yet. Paths are compared in any letter case."""

    def __init__(self, files: Files, more: Mapping[str, Iterable[Lead]] | None = None) -> None:
        """`more` are further leads of git hooks, by what states them. Raises TooMuch."""
        self._files = files
        self._by_lower = {path.lower(): path for path in files.modes}
        self._links = files.read([path for path, mode in files.modes.items() if mode == LINK])
        self._exact: dict[str, dict[str, Visit]] = defaultdict(dict)
        self._patterns: dict[str, dict[str, Visit]] = defaultdict(dict)
        self._matching: dict[str, list[str]] = {}
        self._expanded: set[Visit] = set()
        self._seen: set[Visit] = set()
        self._followed: dict[Visit, list[Lead]] = {}
        self._values: dict[str, dict[str, list[str]]] = {}
        self._filled: set[tuple[Visit, int]] = set()
        self._tops: dict[str, set[str]] = defaultdict(set)
        self._pending: list[Visit] = []
        self._texts: dict[str, str] = {}
        self._leads = self._bytes = 0
        self._start(more or {})
        while self._pending:
            self._read_next()
            if not self._pending:
                self._fill_in()

    def visits_of(self, path: str) -> list[Visit]:
        """One for each file from which a way leads there."""
        found = dict(self._exact.get(path.lower(), {}))
        for pattern, visits in self._patterns.items():
            if _pattern(pattern).fullmatch(path):
                found = visits | found
        return list(found.values())

    def texts(self) -> Iterator[tuple[Visit, str]]:
        return ((visit, self._texts[visit.path]) for visit in self._seen if visit.path in self._texts)

    def _start(self, more: Mapping[str, Iterable[Lead]]) -> None:
        for path in sorted(self._files.modes):
            if is_configuration(path):
                owner = re.split(r"(?:^|/)\.[^/]*/", path)[0] if "/." in f"/{posixpath.dirname(path)}" else ""
                self._arrive(Visit(path, path, path, folders=("", owner)), is_start=True)
            elif posixpath.basename(path) == "package.json" and path.count("/") <= _PACKAGE_DEPTH:
                self._queue(Visit(path, path, HOOKS, "package", folders=(posixpath.dirname(path),)))
        for origin, leads in more.items():
            self._follow(Visit(origin, origin, HOOKS), list(leads))

    def _queue(self, visit: Visit) -> None:
        if visit not in self._seen and not _NOT_READ.search(visit.name):
            self._seen.add(visit)
            self._pending.append(visit)

    def _read_next(self) -> None:
        visits, self._pending = self._pending[:200], self._pending[200:]
        unread = {visit.path for visit in visits} - self._texts.keys()
        for path, data in self._files.read(unread).items():
            self._texts[path] = "" if b"\0\0" in data else decode(data, "replace").removeprefix("\ufeff")
            self._bytes += len(self._texts[path])
        if len(self._texts) > MAX_FILES or self._bytes > MAX_BYTES:
            raise TooMuch(f"they are more than {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB")
        for visit in visits:
            if (text := self._texts.get(visit.path)) is None:
                if visit.name.endswith(_MUST_BE_READ):
                    raise TooMuch(f"{one_line(visit.path)} is larger than {MAX_FILE_BYTES >> 20} MiB")
            elif not visit.name.endswith(".vscode/tasks.json") or "folderOpen" in text:
                self._followed[visit] = visit.leads_in(text)
                self._follow(visit, self._followed[visit])

    def _fill_in(self) -> None:
        """Read the files again with their variables' values. One in capitals may come from any other file."""
        shared: dict[str, list[str]] = defaultdict(list)
        for path, text in self._texts.items():
            if path not in self._values:
                self._values[path] = values_in(path, text)
            for name in filter(str.isupper, self._values[path]):
                shared[name] += self._values[path][name][: MOST_READINGS - len(shared[name])]
        filled = cache(lambda path: readings(self._texts[path], self._values[path], shared))
        for visit, known in self._followed.items():
            texts = [text for text in filled(visit.path) if (visit, hash(text)) not in self._filled]
            self._filled |= {(visit, hash(text)) for text in texts}
            found = dict.fromkeys(lead for text in texts for lead in visit.leads_in(text))
            if new := found.keys() - known:
                known += (lead for lead in found if lead in new)
                self._follow(visit, known)

    def _follow(self, visit: Visit, leads: list[Lead]) -> None:
        own = posixpath.dirname(visit.name)
        folders = [*visit.folders, own]
        entered = (lead.path for lead in leads if lead.verb == "enters")
        folders += [path for written in entered for path in _places(written, folders[:]) if "*" not in path]
        folders = list(dict.fromkeys(folders))[:_MAX_FOLDERS]
        tops = self._tops[visit.root]
        tops.update(top for lead in leads if lead.verb == "checks out" for top in _places(lead.path, [""]))
        for lead in (lead for lead in leads if lead.verb not in ("enters", "checks out")):
            bases = {"instructions": [own], "module": [own, ""]}.get(lead.kind, folders)
            places = list(_places(lead.path, bases))
            places += [one[len(top) + 1 :] for one in places for top in tops if one.startswith(f"{top}/")]
            for path in dict.fromkeys(places):
                if not (path and self._counts(visit, lead, path)):
                    continue
                subject = "" if visit.steps else f"{visit.name} "
                steps = tuple(dict.fromkeys((*visit.steps, f"{subject}{lead.verb} {path}")))
                is_included = lead.verb == "includes"
                runs_in = (
                    (posixpath.dirname(path),)
                    if not is_included and lead.kind in ("make", "package")
                    else tuple(folders)
                )
                kind = lead.kind if lead.kind != "module" else ""
                self._arrive(Visit(path, path, visit.root, kind, lead.names, lead.only, runs_in, steps))

    def _counts(self, visit: Visit, lead: Lead, path: str) -> bool:
        """Here is the line: tests, and source that a script imports, are what CI is there to run."""
        if lead.kind == "module":
            folder = posixpath.dirname(visit.name)
            is_beside = bool(folder) and posixpath.dirname(path) == folder and not _PRODUCT.match(path)
            is_package = f"{folder}/__init__.py" in self._files.modes
            is_tooling = _TOOLING.search(path) and not _PRODUCT.match(path)
            return bool(is_tooling or (is_beside and not is_package)) and not _TEST.search(path)
        is_driver = path.endswith((".sh", ".bash", ".ps1")) and not _PRODUCT.match(path)
        is_check = lead.verb == "runs" and _TEST.search(path) and not is_driver
        return not is_check or bool(_TOOLING.search(path) and not _PRODUCT.match(path))

    def _arrive(self, visit: Visit, *, is_start: bool = False, links: int = 0) -> None:
        self._leads += 1
        if self._leads > MAX_LEADS:
            raise TooMuch(f"they name more than {MAX_LEADS:,} paths")
        path = visit.path
        if "*" in path or visit.kind == "folder":
            pattern = f"{path}/**" if visit.kind == "folder" else path
            if visit not in self._expanded:
                self._expanded.add(visit)
                self._patterns[pattern].setdefault(visit.root, visit)
                for found in self._expand(pattern):
                    name = visit.name + found[len(path) :] if visit.kind == "folder" else found
                    kind = "" if visit.kind == "folder" else visit.kind
                    runs_in = (posixpath.dirname(found),) if kind == "package" else visit.folders
                    self._arrive(
                        replace(visit, path=found, name=name, kind=kind, folders=runs_in), links=links
                    )
        for place in () if is_start else (*parents_of(path), path):
            # A link or a submodule in the place of a folder would bring another file there.
            self._exact[place.lower()].setdefault(visit.root, visit)
        link = next((place for place in (*parents_of(path), path) if place in self._links), None)
        if link is None:
            if real := self._by_lower.get(path.lower()):
                self._queue(replace(visit, path=real))
        elif links < _MAX_LINKS:
            self._through(visit, link, links + 1)

    def _through(self, visit: Visit, link: str, links: int) -> None:
        target = posixpath.join(posixpath.dirname(link), self._links[link].decode(errors="surrogateescape"))
        path = posixpath.normpath(target + visit.path[len(link) :])
        if path.startswith(("/", "../")) or path in (".", ".."):
            return
        step = f"leads by a link to {path}" if visit.steps else f"{visit.name} links to {path}"
        is_folder = link == visit.path and path not in self._files.modes and not visit.kind
        onward = replace(visit, path=path, steps=(*visit.steps, step))
        self._arrive(replace(onward, kind="folder") if is_folder else onward, links=links)

    def _expand(self, pattern: str) -> list[str]:
        if pattern not in self._matching:
            self._leads += len(self._files.modes) // 100
            self._matching[pattern] = list(filter(_pattern(pattern).fullmatch, self._files.modes))
        return self._matching[pattern]


def _places(written: str, folders: Iterable[str]) -> Iterator[str]:
    """Where in the repository a path may point. A variable at its start is taken for any of the folders."""
    path = re.sub(f"^(?:{VARIABLE}/?)+", "", written)
    if path != written:
        folders = [*folders, ""]
    path = re.sub(f"{VARIABLE}+", "*", path)
    if path.startswith(("/", "~")) or "://" in path or len(path) > 500 or path.count("*") > 4:
        return
    if "*" in path and not re.search(r"\w", re.sub(r"\*\.\w+$", "", path)):
        return  # It names nothing but a kind of file.
    for place in dict.fromkeys(posixpath.normpath(posixpath.join(folder, path)) for folder in folders):
        if not f"{place}/".startswith("../"):
            yield "" if place == "." else place


@lru_cache(maxsize=4096)
def _pattern(glob: str) -> re.Pattern[str]:
    """As a shell and GitLab read it: only `**` crosses folders."""
    meanings = {r"\*\*/": "(?:.*/)?", r"\*\*": ".*", r"\*": "[^/]*"}
    text = re.sub(r"\\\*\\\*/?|\\\*", lambda found: meanings[found[0]], re.escape(glob))
    return re.compile(text, re.IGNORECASE | re.DOTALL)
