"""A task that calls its actions on a real Gitea, with no run and no container."""

import os
import tempfile
from dataclasses import replace
from types import SimpleNamespace

import pytest

from runner.actions.forge import forge_actions
from runner.actions.git import git_actions
from runner.shipping.own_requests import take_over
from runner.store.events.task import TaskStarted
from tests.support.covey_fixtures import wait_for
from tests.support.forge_agent import caller_of, perform, settings_with
from tests.support.git import git, make_repo, push_files, write_files
from tests.support.gitea_fixtures import PASSWORD


class Task:
    def __init__(self, settings, **request):
        caller = caller_of(settings, **{"topic": "shop#1", "projects": ("shop",), **request})
        self.caller = replace(caller, task=replace(caller.task, backend=SimpleNamespace(reap=lambda _: None)))
        self.record = caller.task.record
        self.record.log.append(TaskStarted())
        caller.task.note_policy(caller.task.policy)
        take_over(self.caller.task)

    async def __call__(self, name, **params):
        return await perform(
            [*git_actions(), *forge_actions(self.caller.projects)], self.caller, name, **params
        )

    async def check_out(self, **params):
        reply = await self("git:checkout", **{"project": "shop", **params})
        self.checkout = self.caller.checkout(reply["path"])
        return reply

    async def commit(self, files, branch="fix", message="Fix it"):
        write_files(self.checkout.path, files)
        return await self(
            "git:commit", checkout_path=self.checkout.sandbox_path, branch=branch, message=message
        )

    async def open(self, branch="fix", **params):
        params = {"project": self.checkout.project, "source_branch": branch, "title": "Fix it", **params}
        return await self("gitea:create_pull_request", **params)

    async def ship(self, **params):
        await self.check_out()
        await self.commit({"notes": "mine\n"})
        return await self.open(**params)


class Team:
    """A repository with the issues 1 and 2, as its people see it."""

    def __init__(self, gitea, name, tmp_path):
        self.gitea, self.name = gitea, name
        self.api = gitea.add_repository(name, make_repo(tmp_path / name, {"notes": "one\n"}))
        self.remote = f"{gitea.url.replace('://', f'://writer:{PASSWORD}@')}/owner/{name}.git"
        self.project = {"url": f"{gitea.url}/owner/{name}.git", "forge": "gitea", "token_env": "SHOP_TOKEN"}
        self.settings = settings_with(tmp_path, projects={"shop": {"name": "shop", **self.project}})
        for title in ("Wrong total", "Another"):
            self("POST", "/issues", title=title)

    def __call__(self, method, path, user="writer", **body):
        return self.gitea(user, method, self.api + path, **body)

    def task(self, **request):
        return Task(self.settings, **request)

    def push(self, files, branch="main"):
        return push_files(self.remote, files, branch)

    def branch(self, name, files):
        with tempfile.TemporaryDirectory() as clone:
            git(clone, "clone", "-q", self.remote, ".")
            git(clone, "push", "-q", "origin", f"HEAD:refs/heads/{name}")
        return self.push(files, name)

    def head(self, branch):
        return self("GET", f"/commits?sha={branch}&limit=1")[0]

    def merge(self, number, how="merge", **options):
        wait_for(lambda: self("GET", f"/pulls/{number}")["mergeable"])
        self("POST", f"/pulls/{number}/merge", Do=how, **options)


@pytest.fixture
def team(gitea, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", gitea.tokens["bot"])
    return Team(gitea, f"shop-{os.urandom(4).hex()}", tmp_path)
