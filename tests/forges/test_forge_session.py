import gzip
import json
import ssl
import subprocess
import sys

import pytest
import trustme

from runner.base.errors import TargetError, UsageError
from runner.forges.allowance import rate_limit_wait
from runner.forges.connect import connect
from runner.forges.session import ATTEMPTS
from runner.net.outbound import Outbound
from tests.support.forge_fixtures import ForgeAgent, only_github, only_gitlab
from tests.support.forge_gitlab import GitLabServer
from tests.support.forge_server import HANG_UP, TOKEN, Reply


@pytest.fixture
def elsewhere():
    with GitLabServer().serving() as server:
        yield server


async def test_a_read_outlasts_passing_faults(forge, forge_agent):
    forge.add("Cart")
    for reply in (HANG_UP, Reply(503, b"<html>"), Reply(429, {}, {"Retry-After": 0})):
        forge.fail("GET", "/issues$", reply)
    assert len((await forge_agent("list_issues"))["issues"]) == 1


@pytest.mark.parametrize(
    ("reply", "message", "attempts"),
    [
        (Reply(500, b"<html>"), "500: Internal Server Error. Try again later", ATTEMPTS),
        (Reply(429, {}, {"Retry-After": 1800}), "Try again in 1800 s", 1),
        (Reply(403, {"error": "insufficient_scope"}), "insufficient_scope. Check the token's scopes", 1),
        (Reply(404, {"message": "Gone\n\x1b[2J"}), r"404: Gone \\x1b", 1),
        (Reply(200, b"<html>Sign in"), "did not answer as the git... API does", 1),
        (Reply(200, [{"unexpected": 1}]), "did not answer as the git... API does", 1),
    ],
)
async def test_a_lasting_fault_is_one_line_with_the_next_step(forge, forge_agent, reply, message, attempts):
    forge.fail("GET", "/issues$", reply, times=99)
    with pytest.raises(TargetError, match=message):
        await forge_agent("list_issues")
    assert sum(call.path.endswith("/issues") for call in forge.calls) == attempts


@pytest.mark.parametrize(
    ("status", "headers", "said", "seconds"),
    [
        (403, {"retry-after": "7", "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1090"}, "", 7),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1090"}, "", 90),
        (403, {"x-ratelimit-remaining": "9", "x-ratelimit-reset": "1090"}, "secondary rate limit", 60),
        (403, {"x-ratelimit-remaining": "9"}, "Forbidden", None),
        (429, {"ratelimit-remaining": "0", "ratelimit-reset": "1030"}, "", 30),
        (429, {"retry-after": "Thu, 01 Jan 1970 00:17:00 GMT"}, "", 20),
        (429, {"retry-after": "soon"}, "", 60),
    ],
)
def test_rate_limits_are_read_as_the_forges_document_them(status, headers, said, seconds):
    assert rate_limit_wait(status, headers, said, now=1000) == seconds


def test_a_callers_mistake_is_not_blamed_on_the_forge(forge, forge_agent):
    forge.add("Cart")
    project = forge_agent.settings.project("shop")
    with pytest.raises(AttributeError), connect(Outbound(), project) as client:
        [issue.no_such_field for issue in client.issues("open", None)]
    with pytest.raises(TypeError), connect(Outbound(), project) as client:
        client.set_status("abc123", "success", "It names no branch")


async def test_a_time_that_is_none_is_a_bad_reply(forge, forge_agent):
    forge.add("Cart", updated="yesterday")
    with pytest.raises(TargetError, match="did not answer as"):
        await forge_agent("read_issue", number=1)


async def test_a_compressed_reply_is_unpacked_once_and_bounded_by_its_full_size(
    forge, forge_agent, monkeypatch
):
    packed = gzip.compress(json.dumps([]).encode() + b" " * 5000)
    forge.fail("GET", "/issues$", Reply(200, packed, {"Content-Encoding": "gzip"}), times=2)
    assert (await forge_agent("list_issues"))["issues"] == []
    monkeypatch.setattr("runner.forges.transport.MAX_REPLY", 1000)
    with pytest.raises(TargetError, match="Gave up"):
        await forge_agent("list_issues")


async def test_a_redirect_to_another_origin_is_not_followed(forge, forge_agent, elsewhere):
    forge.fail("GET", "/issues$", Reply(302, headers={"Location": f"{elsewhere.origin}/issues"}))
    with pytest.raises(TargetError, match="does not get the token"):
        await forge_agent("list_issues")
    assert elsewhere.calls == []


async def test_a_paging_link_to_another_origin_is_not_followed(forge, forge_agent, elsewhere):
    forge.link_origin = elsewhere.origin
    for number in range(101):
        forge.add(f"Issue {number}")
    if forge.name == "gitlab":
        assert len((await forge_agent("list_issues", offset=100))["issues"]) == 1
    else:
        with pytest.raises(TargetError, match="does not get the token"):
            await forge_agent("list_issues", offset=100)
    assert elsewhere.calls == []


async def test_endless_pages_and_huge_replies_are_given_up(forge, forge_agent, monkeypatch):
    monkeypatch.setattr("runner.forges.transport.MAX_REQUESTS", 5)
    monkeypatch.setattr("runner.forges.transport.MAX_REPLY", 1000)
    again = {"Link": f'<{forge.origin}{forge.api_path}/issues>; rel="next"'}
    for reply in (Reply(200, b"x" * 2000), Reply(200, [], again)):
        forge.faults.clear()
        forge.fail("GET", "/issues$", reply, times=99)
        with pytest.raises(TargetError, match="Gave up"):
            await forge_agent("list_issues")


async def test_netrc_is_not_read(forge, forge_agent, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password private\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    await forge_agent("list_issues")
    assert {call.headers["authorization"] for call in forge.calls} == {f"Bearer {TOKEN}"}


@only_github
async def test_a_bad_token_is_named_but_never_shown(forge_agent, monkeypatch):
    for token, error in (("expired-1234", TargetError), ("expired-1234\nmore", UsageError)):
        monkeypatch.setenv("SHOP_TOKEN", token)
        with pytest.raises(error, match="token") as raised:
            await forge_agent("list_issues")
        assert "expired-1234" not in str(raised.value)


async def test_a_private_authority_is_trusted_only_when_it_is_set(forge, forge_agent, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with type(forge)().serving(tls) as server:
        agent = ForgeAgent(server, tmp_path)
        with pytest.raises(TargetError, match="set ca_file"):
            await agent("list_issues")
        assert server.calls == []
        for where in ({"ca_file": tmp_path / "ca.pem"}, {"settings": {"ca_file": tmp_path / "ca.pem"}}):
            agent.configure(**where)
            assert (await agent("list_issues"))["issues"] == []


async def test_the_company_proxy_is_used_for_a_forge_elsewhere_and_not_for_one_on_loopback(
    forge, forge_agent
):
    with type(forge)().serving() as proxy:
        proxy.add("Seen through the proxy")
        settings = {"proxy": proxy.origin, "no_proxy": ""}
        forge_agent.configure(settings)
        assert (await forge_agent("list_issues"))["issues"] == []
        # Only the proxy is connected to, so this name is never looked up.
        forge_agent.configure(settings, url=forge.clone_url.replace("127.0.0.1", "forge.test"))
        assert len((await forge_agent("list_issues"))["issues"]) == 1


@only_gitlab
async def test_a_subgroup_on_a_gitlab_under_a_sub_path_is_reached(forge, forge_agent):
    forge.prefix, forge.path = "/lab", "team/web/shop"
    forge.add("Cart")
    forge_agent.configure(api_url=f"{forge.origin}/lab/api/v4")
    assert (await forge_agent("read_issue", number=1))["title"] == "Cart"


def test_offering_the_actions_loads_no_client_library():
    code = (
        "import sys, runner.actions.bridge, runner.actions.forge\n"
        "print(*{'requests', 'mcp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
