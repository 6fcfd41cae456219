import json
import time
from base64 import urlsafe_b64encode
from pathlib import Path

import pytest
from aiohttp import DummyCookieJar, web
from aiohttp.test_utils import TestClient, TestServer, make_mocked_request

import runner
from runner.app import App
from runner.base.errors import RefusedError, TargetError, UsageError
from runner.config.service import ServiceSettings
from runner.config.settings import Settings
from runner.service.web import signin
from runner.service.web.sessions import Cookies
from runner.service.web.site import create_site
from tests.support import timelines

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
ERRORS = {"usage": UsageError("Bad."), "refused": RefusedError("Busy."), "target": TargetError("Down.")}


@pytest.fixture
async def client(state):
    async def ok(request):
        return web.json_response({})

    async def fail(request):
        raise ERRORS[request.match_info["kind"]]

    settings = Settings(state_dir=state.root, service=ServiceSettings(allowed_hosts=("covey.example.com",)))
    app = create_site(lambda: App(settings), settings.service, TOKEN)
    app.add_routes([web.route("*", "/api/later", ok), web.get("/api/fail/{kind}", fail)])
    app.add_routes([web.get("/metrics", ok), web.get("/healthz", ok)])
    async with TestClient(TestServer(app), cookie_jar=DummyCookieJar()) as client:
        yield client


async def signed_in(client):
    response = await client.get(f"/?token={TOKEN}", allow_redirects=False)
    return {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}


def origin(client):
    return f"http://{client.host}:{client.port}"


async def test_every_route_but_health_and_signing_in_wants_the_token(client):
    admitted = set()
    for route in client.app.router.routes():
        path = route.resource.canonical.replace("{", "").replace("}", "")
        response = await client.request(route.method.replace("*", "POST"), path, allow_redirects=False)
        if response.status != 401:
            admitted.add(path)
    static = {f"/static/{path.name}" for path in Path(runner.__file__).parent.rglob("static/*")}
    assert admitted == {"/healthz", *signin.PATHS, *static}
    assert (await client.get("/no/such/page")).status == 401


@pytest.mark.parametrize(
    "value", ["Bearer", "Bearer wrong", f"Bearer {TOKEN}x", "Bearer é", f"Basic {TOKEN}"]
)
async def test_anything_but_the_token_is_refused(client, value):
    response = await client.get("/api/later", headers={"Authorization": value})
    assert response.status == 401
    assert "Bearer" in (await response.json())["error"]


async def test_programs_send_the_token_in_a_header_and_not_in_the_address(client):
    assert (await client.post("/api/later", headers=BEARER)).status == 200
    assert (await client.get(f"/api/later?token={TOKEN}")).status == 401


@pytest.mark.parametrize("token", ["", " \n"])
def test_an_empty_token_is_refused_at_start(state, token):
    with pytest.raises(UsageError, match="token is empty"):
        create_site(lambda: App(Settings(state_dir=state.root)), ServiceSettings(), token)


async def test_the_link_becomes_a_strict_cookie_and_leaves_the_address(client):
    response = await client.get(f"/approvals?token={TOKEN}&q=1", allow_redirects=False)
    cookie = response.headers["Set-Cookie"]
    assert (response.status, response.headers["Location"]) == (303, "/approvals?q=1")
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie and TOKEN not in cookie
    assert (await client.get("/", headers=await signed_in(client))).status == 200


async def test_a_wrong_link_sets_no_cookie_and_is_not_echoed(client):
    response = await client.get("/?token=nearly-the-token")
    assert response.status == 401
    assert "Set-Cookie" not in response.headers and "nearly-the-token" not in await response.text()


async def test_a_cookie_that_expired_or_was_altered_is_refused(client, monkeypatch):
    def packed(value):
        return urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    name, _, value = (await signed_in(client))["Cookie"].partition("=")
    head, claims, signature = value.split(".")
    odd_heads = (
        {"alg": "none"},
        {"alg": []},
        {"alg": "HS256", "crit": 1},
        {"alg": "HS256", "crit": [{}]},
        "alg",
        1,
    )
    monkeypatch.setattr(signin, "SESSION_SECONDS", -1)
    for refused in (
        f"{head}.{packed({'exp': time.time() + 10**8, 'content': {}})}.{signature}",
        *(f"{packed(odd)}.{claims}.{end}" for odd in odd_heads for end in ("", signature)),
        *("x", "..", "é.é.é", TOKEN),
        (await signed_in(client))["Cookie"].partition("=")[2],
    ):
        assert (await client.get("/", headers={"Cookie": f"{name}={refused}"})).status == 401, refused
    assert (await client.get("/", headers={"Cookie": f"{name}={value}"})).status == 200


def test_a_cookie_holds_only_for_its_purpose_its_token_and_its_key():
    cookies, response = Cookies(b"token", b"key"), web.Response()
    cookies.put(make_mocked_request("GET", "/"), response, "signin", 60, state="a")
    value = response.cookies["covey-signin"].value
    request = make_mocked_request("GET", "/", {"Cookie": f"covey={value}; covey-signin={value}"})

    assert cookies.get(request, "signin") == {"state": "a"}
    assert cookies.get(request, "session") is None
    assert Cookies(b"new", b"key").get(request, "signin") is None
    assert Cookies(b"token", b"new").get(request, "signin") is None


@pytest.mark.parametrize(
    "target", ["//x.test", "https://x.test", "/\\x.test", "/\t/x.test", "/a\r\nX: y", ""]
)
async def test_signing_in_never_leads_to_another_site(client, target):
    response = await client.post("/signin", data={"token": TOKEN, "next": target}, allow_redirects=False)
    assert (response.status, response.headers["Location"]) == (303, "/")


async def test_only_the_services_own_names_pass_as_host(client):
    async def status(host, path="/"):
        return (await client.get(path, headers={**BEARER, "Host": host})).status

    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8642", "[::1]:8642", "covey.example.com."):
        assert await status(host) == 200, host
    for host in ("x.test", "localhost.x.test", "x.test@localhost", "localhost/x", "localhost:x", "[::1"):
        assert await status(host) in {400, 403}, host
    assert await status("x.test", "/healthz") == 403


async def test_a_page_of_another_origin_changes_nothing(client, state):
    task, cookie = timelines.ended(state, status="blocked"), await signed_in(client)
    for foreign in ({"Origin": "http://x.test"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {}):
        assert (await client.post(f"/tasks/{task.id}/stop", headers=cookie | foreign)).status == 403
    assert (await client.get("/api/later", headers=BEARER | {"Origin": "http://x.test"})).status == 403
    assert task.record.state().status == "blocked"
    await client.post(f"/tasks/{task.id}/stop", headers=cookie | {"Origin": origin(client)})
    assert task.record.state().status == "stopped"


async def test_it_works_behind_a_proxy_that_rewrites_host(client):
    headers = {"Origin": "https://covey.example.com", "X-Forwarded-Proto": "https"}
    response = await client.post("/signin", data={"token": TOKEN}, headers=headers, allow_redirects=False)
    assert response.status == 303 and "Secure" in response.headers["Set-Cookie"]


async def test_every_response_carries_a_policy_without_inline_code(client):
    for path, headers in (("/", BEARER), ("/", {}), ("/nothing", BEARER), ("/api/later", BEARER)):
        policy = (await client.get(path, headers=headers)).headers["Content-Security-Policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )


@pytest.mark.parametrize(("kind", "status"), [("usage", 400), ("refused", 409), ("target", 424)])
async def test_our_errors_become_json_under_api(client, kind, status):
    response = await client.get(f"/api/fail/{kind}", headers=BEARER)
    assert (response.status, await response.json()) == (status, {"error": str(ERRORS[kind])})


async def test_a_form_that_cannot_be_read_gets_a_clean_refusal(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (await client.post("/signin", data=b"token=\xff", headers=form)).status == 400
    assert (
        await client.post("/signin", data=b"x", headers={"Content-Type": "multipart/form-data"})
    ).status == 415
