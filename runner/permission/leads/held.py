"""Which changed paths a guard on CI or harness files holds, though it does not name them."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from runner.base.text import decode
from runner.checkout.core.git import Git, split_nul
from runner.checkout.core.trees import parents_of
from runner.permission.leads.files import CommitFiles, Files
from runner.permission.leads.follow import HOOKS, Reach, TooMuch
from runner.permission.leads.lead import Lead
from runner.permission.leads.readers import HOOK_KEYS, json_table
from runner.permission.leads.shell import command_leads
from runner.policy.guards import Link

Links = dict[str, tuple[Link, ...]]

_OF_A_REPOSITORY = ("head", "config", "config.worktree", "commondir", "hooks")


class Survey:
    """What the CI and harness files of some states of a repository lead to. It blocks."""

    def __init__(self, states: Iterable[tuple[Files, Mapping[str, Iterable[Lead]]]]) -> None:
        self.states: list[Files] = []
        self.reaches: list[Reach] = []
        self._fault: str | None = None
        for files, more in states:
            self.states.append(files)
            try:
                self.reaches.append(Reach(files, more))
            except TooMuch as error:
                self._fault = f"the CI and harness files could not be followed, as {error}"

    def links(self, paths: Collection[str], before: Files, after: Files) -> Links:
        """Where the files could not be followed, any path may be one that they lead to."""
        repositories = _repositories(after, *self.states)
        packages = [path for path in paths if posixpath.basename(path) == "package.json"]
        old, new = (_tables(files, packages) for files in (before, after))
        found = {}
        for path in paths:
            links = list(self._links(path, old.get(path), new.get(path)))
            if (folder := _repository_of(path, repositories)) is not None:
                links.append(Link(HOOKS, f"git takes {folder or 'the top folder'} for a repository"))
            if self._fault:
                links += [Link(root, self._fault) for root in (".github", ".gitlab-ci.yml", ".claude")]
            if links:
                found[path] = tuple(dict.fromkeys(links))
        return found

    def _links(self, path: str, old: dict[str, Any] | None, new: dict[str, Any] | None) -> Iterator[Link]:
        def differs(key: str) -> bool:
            return old is None or new is None or old.get(key) != new.get(key)

        for visit in (visit for reach in self.reaches for visit in reach.visits_of(path)):
            # A package's name decides whether a command that chooses among packages runs its scripts.
            if (
                visit.kind != "package"
                or differs("scripts")
                or (differs("name") and "scripts" in (new or ()))
            ):
                yield visit.link
        if posixpath.basename(path) == "package.json" and any(map(differs, HOOK_KEYS)):
            yield Link(HOOKS, "it sets up git hooks")


def state_of(git: Git, commit: str) -> tuple[Files, dict[str, list[Lead]]]:
    """A commit's files, and the folders that any file near the top makes git's hooks, as a README may."""
    near_the_top = (":(glob)*", ":(glob)*/*")
    listing = git.run("grep", "-IizF", "-e", "core.hookspath", commit, "--", *near_the_top, ok=(0, 1))
    more: dict[str, list[Lead]] = {}
    for row in listing.split(b"\n")[:100]:
        for name, line in [split_nul(row + b"\0")[:2]] if b"\0" in row else ():
            leads = command_leads(line.replace('"', " ").replace(",", " "))
            folders = (lead for lead in leads if lead.kind == "folder")
            more.setdefault(name.removeprefix(f"{commit}:"), []).extend(folders)
    return CommitFiles(git, commit), more


def _tables(files: Files, paths: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Without those that are too large to read."""
    absent: dict[str, dict[str, Any]] = {path: {} for path in paths if path not in files.modes}
    read = files.read([path for path in paths if path in files.modes])
    return absent | {path: json_table(decode(data, "replace")) for path, data in read.items()}


def _repositories(*states: Files) -> set[str]:
    """Git obeys the `config` of any folder that has `HEAD`, and `objects` or `commondir`."""
    paths = {path.lower() for files in states for path in files.modes}
    heads = {posixpath.dirname(path) for path in paths if posixpath.basename(path) == "head"}
    places = {place for path in paths for place in (*parents_of(path), path)} if heads else set()
    return {
        folder
        for folder in heads
        if any(posixpath.join(folder, name) in places for name in ("objects", "refs", "commondir"))
    }


def _repository_of(path: str, repositories: Collection[str]) -> str | None:
    if "" in repositories and path.lower().partition("/")[0] in _OF_A_REPOSITORY:
        return ""
    return next((folder for folder in parents_of(path) if folder.lower() in repositories), None)
