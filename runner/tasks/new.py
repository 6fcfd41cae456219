"""A new task as it is asked for, and what the names in it stand for."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner.base.errors import UsageError
from runner.checkout.workspace import find_checkout
from runner.config.settings import Settings
from runner.policy.tables import Harness
from runner.runs.spec import Command
from runner.store.attachments import File
from runner.store.forge_words import Said
from runner.store.people import Person, at_the_terminal
from runner.store.review import ReviewAsk
from runner.store.task_request import TaskKind, TaskRequest
from runner.tasks.repos import Repo, Repos

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class NewTask:
    """What a person or a program asks for, before any name in it has been looked up."""

    kind: TaskKind
    text: str = ""
    agent: str | None = None
    policy: str | None = None
    budget_usd: float | None = None
    model: str | None = None
    max_turns: int | None = None
    harness: Harness | None = None
    check: bool | None = None
    repo: Repo | None = None
    command: Command | None = None
    who: Person = field(default_factory=at_the_terminal)
    also: tuple[Person, ...] = ()
    tightens_only: bool = False
    tries: int = 1
    repairs: int | None = None
    topic: str = ""
    branch: str = ""
    title: str = ""
    asker: str = ""
    topic_url: str = ""
    replaces: str = ""
    mends: int | None = None
    review: ReviewAsk | None = None
    key: str | None = None
    parent: str | None = None
    root: str = ""
    projects: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    said: Said = ()


def resolve(
    new: NewTask, settings: Settings, repos: Repos, *, look_up: bool = True
) -> tuple[TaskRequest, Repo | None]:
    repo = repos.find(new.repo) if new.repo and look_up else new.repo
    agent = settings.agent(new.agent).name if new.agent or new.kind in {"run", "team"} else "default"
    if new.tries > 1 and not (repo and not find_checkout(settings.state, Path(repo.name))):
        raise UsageError("Each try needs a checkout of its own. Name a repository or a project.")
    request = TaskRequest(
        new.kind,
        new.text,
        agent,
        new.policy,
        new.budget_usd,
        new.model,
        new.max_turns,
        new.harness,
        check=True if new.tries > 1 and new.check is None else new.check,
        tries=new.tries,
        repairs=new.repairs,
        topic=new.topic,
        branch=new.branch,
        title=new.title,
        topic_url=new.topic_url,
        asker=new.asker,
        replaces=new.replaces,
        mends=new.mends,
        key=new.key,
        parent=new.parent,
        root=new.root,
        projects=new.projects,
        servers=new.servers,
        user=new.who.user,
        also=tuple(person.user for person in new.also),
        tightens_only=new.tightens_only,
    )
    if ask := new.review:
        request = replace(request, review=ask.number, review_commit=ask.commit, review_target=ask.target)
    if new.command:
        return replace(request, text=new.text or shlex.join(new.command.argv)), repo
    if repo and new.kind in {"check", "prepare"}:
        return replace(request, text=f"{new.kind.capitalize()} {repo.label}"), repo
    if repo and new.kind == "learn":
        request = replace(request, text=f"Find the environment of {repo.label}")
    if repo and repo.name in settings.projects:
        return replace(request, repo=repo.name, ref=repo.ref), repo
    return replace(request, folder=repo.folder if repo else ""), repo
