"""Fills in submodules as plain files. Their URLs come from the repository, so they are untrusted."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner.base.errors import CoveyError, OutageError, RefusedError, TargetError
from runner.base.removal import remove_tree
from runner.base.state import StateDir
from runner.base.text import one_line
from runner.checkout.core import limits
from runner.checkout.core.address import Address, parse_address
from runner.checkout.core.git import Git, object_format, split_nul
from runner.checkout.core.manifest import list_tree
from runner.checkout.core.source import Source, Veto
from runner.checkout.core.trees import SUBMODULE
from runner.checkout.sources.lookup import matching_project, project_of_copy, source_of
from runner.checkout.sources.mirror import open_mirror
from runner.checkout.sources.remote import list_refs

if TYPE_CHECKING:
    from runner.config.settings import Settings

_PLAIN_PATH = re.compile(r"(/?[\w~][\w.~+-]*)(/[\w.~+-]+)*/?")


def submodule_source(url: str, parent: Source, settings: Settings) -> Source:
    """Where the host may fetch this URL from: a configured project, or the parent's own server."""
    if parent.is_local and parent.project:
        parent = source_of(settings.projects[parent.project], settings)
    home = parse_address(parent.url)
    if url.startswith(("./", "../")):
        address = replace(home, path=posixpath.normpath(posixpath.join(home.path, url)))
    else:
        address = parse_address(url)
    if project := matching_project([address], settings.projects):
        return source_of(project, settings)
    if address.scheme == "file" or not address.same_server(home) or not _is_plain(address):
        raise RefusedError("its URL is neither on the project's own host nor a configured project")
    # Only the path is taken over, so the credentials go to the very origin that they were given for.
    path = ("/" if home.path.startswith("/") else "") + address.path.lstrip("/")
    if project := matching_project([parse_address(home.origin + path)], settings.projects):
        return source_of(project, settings)
    return replace(parent, url=home.origin + path, name=address.name, project=None, follow_redirects=False)


def gitlinks(listing: Mapping[str, str]) -> dict[str, str]:
    return {path: summary.split()[2] for path, summary in listing.items() if summary.startswith(SUBMODULE)}


@dataclass
class Submodules:
    """Collects what was filled in below `tree`, and why the rest was not."""

    state: StateDir
    settings: Settings
    veto: Veto
    tree: Path
    index: Path
    listing: dict[str, str] = field(default_factory=dict)
    mirrors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tried: int = 0

    def fill(
        self, git: Git, commit: str, links: Mapping[str, str], parent: Source, above: tuple[str, ...] = ()
    ) -> None:
        urls = _declared_urls(git, commit) if links else {}
        for path, wanted in links.items():
            full_path = "/".join((*above, path))
            self.tried += 1
            try:
                if self.tried > limits.SUBMODULES or len(above) >= limits.SUBMODULE_DEPTH:
                    raise RefusedError("there are too many submodules, or they nest too deeply")
                source = _initialised(parent, path, self.settings) or self._declared(urls.get(path), parent)
                why = self.veto(source.project, wanted)
                if why and (source.project or not _is_public(source)):
                    raise RefusedError(why)
                source, inner = self._fetch(source, wanted)
                listing = self._extract(inner, wanted, full_path)
            except OutageError as error:  # Left empty, it would stay so after the server is back.
                error.project = error.project or parent.project
                raise
            except CoveyError as error:
                self.notes.append(
                    f"The submodule {one_line(full_path)} is left empty: {str(error).rstrip('.')}."
                )
            else:
                self.fill(inner, wanted, gitlinks(listing), source, (*above, path))

    def _declared(self, url: str | None, parent: Source) -> Source:
        if not url:
            raise RefusedError(".gitmodules gives no URL for it, or says not to update it")
        return submodule_source(url, parent, self.settings)

    def _fetch(self, source: Source, commit: str) -> tuple[Source, Git]:
        try:
            with open_mirror(self.state, source, object_format(commit)) as mirror:
                found = mirror.update(source, commit)
        except TargetError:
            # GitLab answers a URL without the suffix with a redirect, which is not followed here.
            if source.follow_redirects or source.url.endswith(".git"):
                raise
            return self._fetch(replace(source, url=source.url.rstrip("/") + ".git"), commit)
        if not found:
            raise RefusedError(f"{source.url} does not have the commit {commit}")
        self.mirrors.append(mirror.path.name)
        return source, mirror.git

    def _extract(self, git: Git, commit: str, path: str) -> dict[str, str]:
        target = self.tree / path
        if os.path.realpath(target) != str(target) or not target.is_dir():
            raise RefusedError("its path is not a plain directory")
        self.index.unlink(missing_ok=True)
        try:
            git.with_env(GIT_INDEX_FILE=self.index).in_tree(target).run("read-tree", "--reset", "-u", commit)
        except TargetError:
            remove_tree(target)
            target.mkdir()
            target.chmod(0o755)
            raise
        listing = list_tree(git, commit)
        self.listing |= {f"{path}/{name}": summary for name, summary in listing.items()}
        return listing


def _is_public(source: Source) -> bool:
    """Whether it answers over HTTP with no credential."""
    address = parse_address(source.url)
    origin = address.origin if address.is_web else f"https://{address.host}"
    url = f"{origin}/{address.path.strip('/').removesuffix('.git')}.git"
    try:
        if address.host:
            list_refs(Source(url, source.name, outbound=source.outbound, follow_redirects=False))
    except CoveyError:
        return False
    return bool(address.host)


def _is_plain(address: Address) -> bool:
    return bool(_PLAIN_PATH.fullmatch(address.path)) and ".." not in address.path.split("/")


def _initialised(parent: Source, path: str, settings: Settings) -> Source | None:
    """The submodule in a local working copy, where the user has fetched it already."""
    directory = os.path.join(parent.url, path)
    if parent.is_local and os.path.realpath(directory) == directory and os.path.exists(f"{directory}/.git"):
        return Source(directory, os.path.basename(directory), project_of_copy(Path(directory), settings))
    return None


def declared_submodules(git: Git, commit: str) -> dict[str, dict[str, str]]:
    """The keys of .gitmodules, by each submodule's name."""
    done = git.attempt("config", "--no-includes", "-z", "--list", "--blob", f"{commit}:.gitmodules")
    declared: dict[str, dict[str, str]] = {}
    for key, _, value in (entry.partition("\n") for entry in split_nul(done.stdout)):
        if parts := re.fullmatch(r"submodule\.(.+)\.(\w+)", key):
            declared.setdefault(parts[1], {})[parts[2]] = value
    return declared


def _declared_urls(git: Git, commit: str) -> dict[str, str]:
    return {
        keys["path"].rstrip("/"): keys.get("url", "")
        for keys in declared_submodules(git, commit).values()
        if "path" in keys and keys.get("update") != "none"
    }
