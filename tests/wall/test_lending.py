"""The proxy adds a credential that the sandbox never sees."""

import gzip
import ssl
from base64 import b64encode
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler

import pytest
import trustme

from runner.base.errors import UsageError
from runner.config.load import load_settings
from tests.support.origin import live_proxy, pinned, serving

TOKEN = "made-up/token+5f1c0e77"
UPLOAD_PACK = "Content-Type: application/x-git-upload-pack-request\r\n"


class Echo(BaseHTTPRequestHandler):
    """Repeats the request's headers in every place that it can, a byte at a time."""

    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers))
        body, login = str(self.headers).encode(), self.headers.get("Authorization", "")
        self.send_response(302 if "moved" in self.path else 200, login)
        for name in ("X-Seen", "Set-Cookie"):
            self.send_header(name, login)
        self.send_header("Location", "https://other.test/")
        if "zipped" in self.path:
            self.send_header("Content-Encoding", "gzip")
            body = gzip.compress(body)
        self.end_headers()
        for position in range(len(body)):
            self.wfile.write(body[position : position + 1])

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def lending(tmp_path, monkeypatch):
    monkeypatch.setenv("PKGS_TOKEN", TOKEN)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    @asynccontextmanager
    async def start(rule=None, certified="pkgs.test", host="pkgs.test", **credential):
        credentials = {"pkgs": {"hosts": ["pkgs.test"], "token_env": "PKGS_TOKEN", **credential}}
        with serving(Echo, authority.issue_cert(certified)) as origin:
            rules = [pinned(host, origin, credential="pkgs", **rule or {})]
            async with live_proxy(
                tmp_path, rules, lends=True, credentials=credentials, ca_file=tmp_path / "ca.pem"
            ) as proxy:

                async def ask(line, headers="", host="pkgs.test"):
                    client = await proxy.client()
                    assert (await client.connect("pkgs.test:443")).status == 200
                    trusting = ssl.create_default_context(cadata=proxy.lender.authority.decode())
                    await client.writer.start_tls(trusting, server_hostname="pkgs.test")
                    return await client.ask(f"{line} HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n")

                proxy.ask, proxy.seen = ask, origin.requests
                yield proxy

    return start


@pytest.mark.parametrize(
    ("credential", "header", "value"),
    [
        ({}, "Authorization", f"Bearer {TOKEN}"),
        ({"user": "me"}, "Authorization", "Basic " + b64encode(f"me:{TOKEN}".encode()).decode()),
        ({"header": "Private-Token"}, "Private-Token", TOKEN),
    ],
)
async def test_the_origin_gets_the_credential_and_its_echo_is_masked(lending, credential, header, value):
    async with lending(**credential) as proxy:
        reply = await proxy.ask("GET /simple/", "Authorization: Bearer own\r\nRange: bytes=0-3\r\n")

    ((_, _, headers),) = proxy.seen
    assert headers.get_all(header) == [value] and "Range" not in headers and "own" not in str(headers)
    assert reply.status == 200 and b"****" in reply.body and b"set-cookie" not in reply.headers
    assert value.split()[-1].rstrip("=") not in repr(reply) + repr(proxy.events())
    assert proxy.events()[0]["credential"] == "pkgs"


@pytest.mark.parametrize(
    ("line", "headers", "passes"),
    [
        ("GET /simple/six/", "", True),
        ("GET /simple", "", True),
        ("GET /lib.git/info/refs?service=git-upload-pack", "", True),
        ("POST /lib.git/git-upload-pack", UPLOAD_PACK, True),
        ("PUT /simple/six/", "", True),
        ("POST /simple/six/", "", False),
        ("DELETE /simple/six/", "", False),
        ("POST /simple/upload?x=/git-upload-pack", UPLOAD_PACK, False),
        ("POST /lib.git/git-upload-pack", "", False),
        ("GET /@team%2flib", "", True),
        ("GET /@team%2f..%2fvault.git/", "", False),
        ("GET /simple-private/", "", False),
        ("GET /vault.git/info/refs", "", False),
        ("GET /simple/../vault.git/", "", False),
        ("GET /simple/%2e%2E/vault.git/", "", False),
        ("GET /simple/%252e%252e/vault.git/", "", False),
        ("GET /simple/..;/vault.git/", "", False),
        ("GET /lib.git/info/refs?service=git-receive-pack", "", False),
        ("PUT /lib.git/git-receive%2Dpack", "", False),
        ("GET https://other.test/simple/", "", False),
    ],
)
async def test_only_reading_and_the_rules_methods_pass_below_the_paths(lending, line, headers, passes):
    async with lending({"methods": ["PUT"]}, paths=["/simple/", "/lib.git/", "/@team/"]) as proxy:
        reply = await proxy.ask(line, headers)

    assert (reply.status, len(proxy.seen)) == ((200, 1) if passes else (403, 0))
    assert proxy.events()[0]["allowed"] == passes


async def test_it_goes_to_no_other_host_whatever_the_request_or_the_policy_says(lending):
    async with lending(host="*.test") as proxy:
        fronted = await proxy.ask("GET /", host="other.test")
        other = await (await proxy.client()).connect("other.test:443")
        plain = await (await proxy.client()).get("http://pkgs.test/")
        assert (fronted.status, other.status, plain.status, proxy.seen) == (403, 403, 403, [])

        assert (await proxy.ask("GET /moved")).status == 302 and len(proxy.seen) == 1


async def test_an_origin_that_cannot_be_verified_gets_nothing(lending):
    async with lending(certified="other.test") as proxy:
        reply = await proxy.ask("GET /")

    assert (reply.status, proxy.seen) == (502, []) and b"ca_file" in reply.body


async def test_a_reply_that_cannot_be_screened_is_withheld(lending):
    async with lending() as proxy:
        assert (await proxy.ask("GET /zipped", "Accept-Encoding: gzip\r\n")).status == 502


def test_on_a_projects_host_a_credential_needs_paths(settings_file):
    text = '[projects.shop]\nurl = "https://git.test/shop.git"\n'
    text += '[credentials.lib]\nhosts = ["git.test"]\ntoken_env = "T"'
    with pytest.raises(UsageError, match="paths"):
        load_settings(settings_file(text))
    assert load_settings(settings_file(text + '\npaths = ["/lib.git/"]')).credentials["lib"].paths
