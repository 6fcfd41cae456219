"""An agent whose project `shop` is on a local GitLab or GitHub."""

import pytest

from tests.support.forge_agent import caller_of, perform, settings_with
from tests.support.forge_github import GitHubServer
from tests.support.forge_gitlab import GitLabServer
from tests.support.forge_server import TOKEN
from tests.support.git import make_repo


class ForgeAgent:
    def __init__(self, server, tmp_path):
        self.server, self.tmp_path = server, tmp_path
        self.configure()

    def configure(self, settings=None, **project):
        url = self.server.clone_url
        shop = {"name": "shop", "url": url, "forge": self.server.name, "token_env": "SHOP_TOKEN", **project}
        self.settings = settings_with(
            self.tmp_path,
            projects={"shop": shop, "other": shop | {"name": "other"}},
            agents={"default": {"projects": ["shop"]}},
            **settings or {},
        )

    async def __call__(self, verb, **params):
        from runner.actions.forge import forge_actions

        caller = caller_of(self.settings)
        name = f"{self.server.name}:{verb.replace('request', self.server.noun)}"
        return await perform(forge_actions(caller.projects), caller, name, **{"project": "shop", **params})


@pytest.fixture(params=[GitLabServer, GitHubServer], ids=["gitlab", "github"])
def forge(request):
    with request.param().serving() as server:
        yield server


@pytest.fixture
def forge_agent(forge, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setattr("runner.forges.session.FIRST_PAUSE", 0)
    return ForgeAgent(forge, tmp_path)


@pytest.fixture
def forge_project(forge, tmp_path, monkeypatch):
    """Gives the forge a repository, and returns the settings that name it."""
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    forge.repo = make_repo(tmp_path / "shop.git", {"cart.py": "TOTAL = 1\n"}, bare=True)
    return f'[projects.shop]\nurl = "{forge.clone_url}"\nforge = "{forge.name}"\ntoken_env = "SHOP_TOKEN"\n'


only_gitlab = pytest.mark.parametrize("forge", [GitLabServer], indirect=True)
only_github = pytest.mark.parametrize("forge", [GitHubServer], indirect=True)
