"""What somebody without a token can make the service do, and when a session or a link ends."""

import asyncio
import gzip
from contextlib import asynccontextmanager

import pytest

from runner.base.errors import ForbiddenError, UsageError
from runner.config.service import Oidc
from runner.config.settings import Settings
from runner.service import hooks
from runner.service.own_secrets import service_token, token_path
from runner.service.web import bodies, oidc, wrong_tokens
from runner.service.web.access import sign_in_links
from tests.support.sandboxes import eventually
from tests.support.site_fixtures import ADMIN, serving

OPEN_ROUTES = ("/hooks/shop", "/signin")


async def cookie_for(client, token):
    response = await client.get(f"/?token={token}", allow_redirects=False)
    return {"Cookie": response.headers.get("Set-Cookie", "").partition(";")[0]}


@asynccontextmanager
async def unfinished(client, path, sent, length):
    """A POST whose body stops after `sent` bytes. Gives what reads the answer."""
    reader, writer = await asyncio.open_connection(client.host, client.port)
    writer.write(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode())
    writer.write(b"x" * sent)
    try:
        yield reader
    finally:
        writer.close()


async def test_signing_out_ends_that_session_and_no_other(state):
    async with serving() as client:
        left, other = [await cookie_for(client, "token") for _ in range(2)]
        origin = {"Origin": f"http://{client.host}:{client.port}"}
        assert (await client.get("/", headers=left)).status == 200

        await client.post("/signout", headers=left | origin)

        assert [(await client.get("/", headers=one)).status for one in (left, other)] == [401, 200]


async def test_a_sign_in_link_works_once_and_is_no_token(state):
    link, expired = (sign_in_links(state).issue(seconds) for seconds in (60, -1))
    async with serving() as client:
        assert (await client.get("/api/tasks", headers={"Authorization": f"Bearer {link}"})).status == 401
        cookies = await asyncio.gather(*(cookie_for(client, one) for one in (link, link, expired)))
        statuses = [(await client.get("/", headers=one)).status for one in cookies]
    assert sorted(statuses[:2]) == [200, 401] and statuses[2] == 401


def test_the_service_takes_no_short_token(state):
    with pytest.raises(UsageError, match="fewer than 20 characters"):
        service_token(Settings(state_dir=state.root, daemon_token="x" * 19))
    state.service.mkdir()
    token_path(state).write_text("x\n")
    assert len(service_token(Settings(state_dir=state.root))) > 40


@pytest.mark.parametrize("path", ["/api/tasks", "/?token=wrong"])
async def test_wrong_tokens_are_logged_and_wait_while_a_right_one_does_not(
    state, service_log, monkeypatch, path
):
    monkeypatch.setattr(wrong_tokens, "_STEP_SECONDS", 100)
    async with serving() as client:
        guess = asyncio.ensure_future(client.get(path, headers={"Authorization": "Bearer wrong"}))
        await eventually(lambda: service_log)
        assert (await client.get("/api/tasks", headers=ADMIN)).status == 200 and not guess.done()
        guess.cancel()
    assert service_log == ["A wrong token came from 127.0.0.1 (1 since the start)"]


@pytest.mark.parametrize("path", [*OPEN_ROUTES, "/api/tasks"])
@pytest.mark.parametrize("body", [gzip.compress(bytes(8 << 20)), b"not gzip"], ids=["gzip", "broken"])
async def test_a_compressed_body_is_refused(state, path, body):
    async with serving() as client:
        response = await client.post(path, data=body, headers={"Content-Encoding": "gzip"})
        assert response.status == 400 and "no compressed body" in await response.text()


@pytest.mark.parametrize("path", OPEN_ROUTES)
async def test_a_body_that_is_slow_or_too_large_is_given_up(state, monkeypatch, path):
    async def without_a_length():
        yield bytes(hooks.MAX_BYTES + 1)

    async with serving() as client:
        assert (await client.post(path, data=without_a_length())).status == 413
        monkeypatch.setattr(bodies, "READ_SECONDS", 0.05)
        for length, status in ((100, b" 408 "), (hooks.MAX_BYTES + 1, b" 413 ")):
            async with unfinished(client, path, 10, length) as reader:
                assert status in await reader.readline()


async def test_unfinished_bodies_hold_bounded_memory_and_keep_no_small_one_out(state, monkeypatch):
    monkeypatch.setattr(bodies, "MOST_HELD", 1 << 20)
    async with serving() as client:
        budget = client.app[bodies.BODIES]
        async with unfinished(client, "/hooks/shop", 1 << 20, 4 << 20):
            await eventually(lambda: budget._held == 1 << 20)
            sizes = (1 << 19, 1 << 14)
            statuses = [(await client.post("/hooks/shop", data=bytes(size))).status for size in sizes]
            assert statuses == [429, 401]
        await eventually(lambda: budget._held == 0)


def provider(**more):
    return Oidc(issuer="https://id.test", client_id="c", client_secret_env="S", **more)


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        ({"preferred_username": "ann", "groups": ["/platform", "/other"]}, "ann"),
        ({"email": "ann@corp.test", "email_verified": True, "groups": "platform"}, "ann@corp.test"),
    ],
)
def test_a_groups_path_and_a_verified_address_are_understood(claims, name):
    assert oidc.admitted(provider(groups={"platform": "viewer"}), claims) == (name, ["platform"])


@pytest.mark.parametrize(
    ("settings", "claims", "reason"),
    [
        ({}, {"preferred_username": "ann", "groups": ["/x/platform"]}, "sent the groups /x/platform"),
        ({}, {"preferred_username": "ann"}, "sent no `groups`"),
        ({}, {"preferred_username": "ann", "_claim_names": {"groups": "src1"}}, "more groups than"),
        ({}, {"email": "a@corp.test", "groups": ["platform"]}, "gave no preferred_username"),
        ({"name_claim": "upn"}, {"email": "a@corp.test", "email_verified": True}, "gave no upn"),
    ],
)
def test_a_refused_sign_in_says_what_the_provider_sent(settings, claims, reason):
    with pytest.raises(ForbiddenError, match=reason):
        oidc.admitted(provider(groups={"platform": "viewer"}, **settings), claims)


async def test_the_providers_own_description_of_an_error_is_shown(state, settings_file, monkeypatch):
    settings_file('[service.oidc]\nissuer = "https://id.test"\nclient_id = "c"\nclient_secret_env = "S"')
    monkeypatch.setattr(oidc, "provider_page", lambda _, __, attempt: f"/{attempt['state']}")
    async with serving() as client:
        left = await client.get("/signin/oidc", allow_redirects=False)
        query = {"state": left.headers["Location"][1:], "error": "invalid", "error_description": "No <scope>"}
        cookie = {"Cookie": left.headers["Set-Cookie"].partition(";")[0]}
        back = await client.get("/signin/oidc/callback", params=query, headers=cookie)
        assert back.status == 403 and "invalid: No &lt;scope&gt;" in await back.text()
