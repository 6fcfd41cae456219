"""A GitHub App's tokens, from a local server that checks the documented requests."""

import time
from datetime import UTC, datetime

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from runner.base.errors import TargetError, UsageError
from runner.checkout.sources import github_app
from runner.checkout.sources.lookup import probe, source_of
from tests.support.forge_fixtures import ForgeAgent
from tests.support.forge_github import GitHubServer
from tests.support.forge_server import Note, Reply
from tests.support.git import make_repo

KEY = RSAKey.generate_key(2048)


class WithAnApp(GitHubServer):
    lifetime, issued = 3600, 0

    def beside_the_api(self, call):
        if "installation" not in call.path:
            return super().beside_the_api(call)
        claims = jwt.decode(call.headers["authorization"].removeprefix("Bearer "), KEY, ["RS256"]).claims
        if claims["iss"] != "42" or not claims["iat"] < time.time() < claims["exp"] < time.time() + 600:
            return Reply(401, {"message": "Bad credentials"})
        if call.path == "/api/v3/repos/team/shop/installation":
            return Reply(200, {"id": 5, "app_slug": "night"})
        assert (call.path, call.body) == (
            "/api/v3/app/installations/5/access_tokens",
            {"repositories": ["shop"]},
        )
        self.issued += 1
        self.token = f"ghs_made_up_installation_{self.issued}"
        expires = datetime.fromtimestamp(time.time() + self.lifetime, UTC)
        return Reply(201, {"token": self.token, "expires_at": f"{expires:%Y-%m-%dT%H:%M:%SZ}"})


@pytest.fixture
def agent(tmp_path, monkeypatch):
    monkeypatch.setattr(github_app, "_issued", {})
    (tmp_path / "app.pem").write_bytes(KEY.as_pem(private=True).replace(b"\n", b"\r\n"))
    with WithAnApp().serving() as server:
        server.repo = make_repo(tmp_path / "shop.git", {"a": "a"}, bare=True)
        agent = ForgeAgent(server, tmp_path)
        agent.configure(token_env=None, app_id=42, app_key=tmp_path / "app.pem")
        yield agent


async def test_one_token_serves_git_and_the_api_and_is_redacted(agent):
    agent.server.add("Issue", notes=[Note("night[bot]", "Mine")])

    assert (await agent("read_issue", number=1))["comments"][0]["own"]
    assert "default branch main" in probe(source_of(agent.settings.project("shop"), agent.settings))
    assert agent.server.issued == 1 and agent.server.token in agent.settings.secrets()


def test_a_token_that_is_about_to_expire_is_renewed_for_a_source_that_is_in_use(agent):
    agent.server.lifetime = 60
    source = source_of(agent.settings.project("shop"), agent.settings)
    assert probe(source) == probe(source) and agent.server.issued == 2


async def test_a_wrong_id_or_key_names_the_next_step(agent, tmp_path):
    agent.configure(token_env=None, app_id=43, app_key=tmp_path / "app.pem")
    with pytest.raises(TargetError, match="Check app_id"):
        await agent("list_issues")
    (tmp_path / "app.pem").write_text("no key")
    with pytest.raises(UsageError, match="no private RSA key"):
        await agent("list_issues")
