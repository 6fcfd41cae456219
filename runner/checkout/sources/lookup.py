"""Finds the source that a name, a URL or a path stands for, and the project that it belongs to."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.base.text import one_line
from runner.checkout.core.address import Address, parse_address
from runner.checkout.core.git import Git, GitError, split_nul
from runner.checkout.core.source import Source
from runner.checkout.sources.remote import list_refs
from runner.config.forges import FORGES
from runner.net.outbound import Outbound

if TYPE_CHECKING:
    from runner.config.settings import Project, Settings


def source_for(repo: str, settings: Settings) -> Source:
    """The source that a project's name, a git URL or a local repository stands for."""
    if repo in settings.projects:
        return source_of(settings.projects[repo], settings)
    address = Address("file", os.path.abspath(repo)) if repo and os.path.exists(repo) else parse_address(repo)
    spellings = [address]
    if address.scheme == "file":
        if not os.path.exists(address.path):
            names = f" ({', '.join(settings.projects)})" if settings.projects else ""
            raise UsageError(
                f"There is no repository at {one_line(address.path)}. "
                f"Give a git URL, a local repository or a project's name{names}."
            )
        address = Address("file", str(repository_root(Path(address.path), settings.state)))
        spellings = [address, *_other_spellings(Path(address.path))]
    project = matching_project(spellings, settings.projects)
    if project is None:
        return _source(address, None, settings)
    if address.scheme == "file":
        return Source(address.url, project.name, project.name, author=project.author)
    source = source_of(project, settings)
    if address.username and not (source.token or source.issue_token or source.ssh_key):
        return _source(address, project, settings)
    return source


def source_of(project: Project, settings: Settings) -> Source:
    address = parse_address(project.url)
    if address.scheme == "file":
        address = Address("file", os.path.realpath(address.path))
    return _source(address, project, settings)


def project_of_copy(root: Path, settings: Settings) -> str | None:
    project = matching_project([Address("file", str(root)), *_other_spellings(root)], settings.projects)
    return project.name if project else None


def probe(source: Source) -> str:
    """Ask the source for its branches, changing nothing, and describe the answer."""
    refs = list_refs(source)
    if not refs.ids:
        return "reachable, and empty"
    return f"reachable, default branch {refs.default_branch or 'not set'}"


def token_of(project: Project, outbound: Outbound) -> str | None:
    """The one in the settings, or one that its GitHub App is issued. It blocks."""
    if not project.app_id:
        return project.token()
    from runner.checkout.sources.github_app import installation_of

    return installation_of(project, outbound).token


def is_copy_of(root: Path, url: str, commit: str | None) -> bool:
    """Whether a working copy has that commit, or that URL as a remote."""
    if commit and Git.of_user(root).commit_id(commit):
        return True
    return any(parse_address(url).same_repository(spelling) for spelling in _other_spellings(root))


def is_partial_clone(source: Source) -> bool:
    """Such a clone lacks the files of older commits, and git will not fetch them on another's behalf."""
    marks = r"^(remote\..*\.promisor|extensions\.partialclone)$"
    if not (source.is_local and os.path.isdir(source.url)):
        return False
    return Git.of_user(Path(source.url)).succeeds("config", "--local", "--get-regexp", marks)


def matching_project(spellings: list[Address], projects: Mapping[str, Project]) -> Project | None:
    """The project decides the policy, so two candidates are an error and never a guess."""
    matches = [
        project
        for project in projects.values()
        if any(parse_address(project.url).same_repository(spelling) for spelling in spellings)
    ]
    if len(matches) > 1:
        names = " and ".join(project.name for project in matches)
        raise UsageError(f"{spellings[0].url} belongs to the projects {names}. Give one project's name.")
    return matches[0] if matches else None


def repository_root(path: Path, state: StateDir) -> Path:
    """The top of the user's working copy, or the bare repository, that holds `path`."""
    path = Path(os.path.realpath(path))
    if path.is_relative_to(state.work) or path.is_relative_to(state.shared / "agents"):
        raise UsageError(
            f"{path} lies where runs can write, so git is not run there. Name your own repository."
        )
    if not path.is_dir():
        raise UsageError(f"{path} is not a directory. Name a git repository.")
    git = Git.of_user(path)
    try:
        if top := git.text("rev-parse", "--show-toplevel", ok=(0, 128)):
            return Path(top)
        git_dir = Path(git.text("rev-parse", "--absolute-git-dir"))
    except GitError as error:
        raise UsageError(f"Cannot use {path}: {error.reason}. Name a git repository.") from None
    return git_dir.parent if git_dir.name == ".git" else git_dir


def _other_spellings(root: Path, hops: int = 3) -> list[Address]:
    """A repository's remotes, theirs in turn where they are local, and a worktree's main repository."""
    git = Git.of_user(root)
    found = [Address("file", git.text("rev-parse", "--path-format=absolute", "--git-common-dir"))]
    stored = split_nul(git.run("config", "-z", "--get-regexp", r"^remote\..*\.(push)?url$", ok=(0, 1)))
    urls = {entry.partition("\n")[2] for entry in stored}
    # `ls-remote --get-url` applies the user's `insteadOf` rules, and opens no connection.
    urls |= {git.text("ls-remote", "--get-url", "--", url) for url in urls if url}
    for url in sorted(urls):
        with suppress(UsageError, GitError):
            address = parse_address(url)
            if address.scheme == "file" and not url.startswith(("file:", "~")):
                address = replace(address, path=os.path.normpath(root / url))
            found.append(address)
            if address.scheme == "file" and hops and os.path.isdir(address.path):
                found += _other_spellings(Path(address.path), hops - 1)
    return found


def _source(address: Address, project: Project | None, settings: Settings) -> Source:
    username, token = address.username, address.password
    configured = project.token() if project and address.is_web else None
    if configured:
        token = configured
    elif token is None:
        # In `https://TOKEN@host/...` the token stands where a user name would.
        username, token = None, username
    source = Source(
        address.url,
        address.name,
        username=username or (FORGES[project.forge].git_user if project and project.forge else "oauth2"),
        token=token,
        outbound=Outbound.of(settings),
        signing_key=settings.signing_key,
    )
    if project is None:
        return source
    return replace(
        source,
        name=project.name,
        project=project.name,
        ssh_key=project.ssh_key,
        known_hosts=project.known_hosts,
        outbound=source.outbound.to(project),
        issue_token=partial(token_of, project, source.outbound) if project.app_id else None,
        author=project.author,
    )
