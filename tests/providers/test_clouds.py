"""Each provider's documented request, at a server on loopback. Every credential here is made up."""

import hashlib
import hmac
import json
import os
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from runner.base.errors import UsageError
from runner.config.provider import ProviderSettings
from runner.config.settings import Settings
from runner.providers import bedrock, foundry, vertex
from runner.providers.choice import provider_of
from runner.providers.prices import Usage, load_prices, model_id, tariff_of
from tests.support.gateway import KEY, OPUS, STREAM, STREAM_USD, ask, counting, gateway, sse
from tests.support.origin import serving

SECRET = "made-up-cloud-secret-0123456789"


@pytest.fixture(autouse=True)
def _no_credential_of_the_machine(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUD", "IDENTITY_", "MSI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for remembered in (bedrock._session, foundry._entra, vertex._credentials):
        remembered.cache_clear()


def through(tmp_path, monkeypatch, answer=None, *, path="", **provider):
    """A gateway whose provider is at the test's upstream, which `Settings.base_url` names."""
    real = Settings.__init__

    def at_the_upstream(self, **values):
        real(self, **values, provider={**provider, "url": values["base_url"] + path})

    monkeypatch.setattr(Settings, "__init__", at_the_upstream)
    return gateway(tmp_path, *[answer] if answer else [], count=counting(7))


def token_server(lifetime):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            self.server.requests.append(parse_qs(body or self.path.partition("?")[2]))
            token = {"access_token": f"{SECRET}-{len(self.server.requests)}", "token_type": "Bearer"}
            token |= {"expires_in": lifetime, "expires_on": int(time.time()) + lifetime}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(token).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    return serving(Handler)


def signature(seen, secret):
    """Signature Version 4, worked out from what arrived."""
    stated = dict(part.split("=") for part in seen.headers["authorization"].split(" ", 1)[1].split(", "))
    scope, names = stated["Credential"].partition("/")[2], stated["SignedHeaders"]
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", seen.path, "", headers, names, hashlib.sha256(seen.raw).hexdigest()])
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    text = [
        "AWS4-HMAC-SHA256",
        seen.headers["x-amz-date"],
        scope,
        hashlib.sha256(request.encode()).hexdigest(),
    ]
    return scope, stated["Signature"] == hmac.digest(key, "\n".join(text).encode(), "sha256").hex()


async def test_bedrock_gets_a_signed_request_for_its_own_model_id(tmp_path, monkeypatch):
    for name, value in {
        "ACCESS_KEY_ID": "AKIDEXAMPLE",
        "SECRET_ACCESS_KEY": SECRET,
        "SESSION_TOKEN": "made-up",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    async with through(tmp_path, monkeypatch, kind="bedrock", region="eu-west-1", path="/anthropic") as rig:
        assert (await rig.post(ask(stream=True))).body == STREAM

    (seen,) = rig.seen
    scope, holds = signature(seen, SECRET)
    assert holds and scope.endswith("/eu-west-1/bedrock-mantle/aws4_request")
    assert (seen.path, seen.body["model"]) == ("/anthropic/v1/messages", f"anthropic.{OPUS}")
    assert seen.headers["x-amz-security-token"] == "made-up" and KEY not in str(seen.headers)
    assert rig.budget.spent() == pytest.approx(1.1 * STREAM_USD)


@pytest.mark.parametrize(
    ("provider", "variable", "header", "value"),
    [
        (
            {"kind": "bedrock", "region": "us-east-1"},
            "AWS_BEARER_TOKEN_BEDROCK",
            "authorization",
            f"Bearer {SECRET}",
        ),
        ({"kind": "foundry"}, "ANTHROPIC_FOUNDRY_API_KEY", "x-api-key", SECRET),
        ({"kind": "foundry"}, "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "authorization", f"Bearer {SECRET}"),
    ],
)
async def test_a_clouds_key_is_sent_and_kept_out_of_the_reply(
    tmp_path, monkeypatch, provider, variable, header, value
):
    async def echo(request):
        return sse(f": {request.headers[header]}\n\n".encode() + STREAM)

    monkeypatch.setenv(variable, SECRET)
    async with through(
        tmp_path, monkeypatch, echo, headers={"anthropic-workspace-id": "w-1"}, **provider
    ) as rig:
        answer = await rig.post(headers={"anthropic-workspace-id": "w-of-the-sandbox"})

    assert (rig.seen[0].headers[header], rig.seen[0].headers["anthropic-workspace-id"]) == (value, "w-1")
    assert answer.status == 200 and SECRET.encode() not in answer.body and KEY not in str(rig.seen[0].headers)


@pytest.mark.slow
async def test_foundry_gets_an_entra_token(tmp_path, monkeypatch):
    with token_server(3600) as entra:
        monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
        monkeypatch.setenv("IDENTITY_ENDPOINT", f"http://127.0.0.1:{entra.port}/token")
        monkeypatch.setenv("IDENTITY_HEADER", "made-up")
        async with through(tmp_path, monkeypatch, kind="foundry", path="/anthropic") as rig:
            await rig.post()
            await rig.post()

    assert [asked["resource"] for asked in entra.requests] == [["https://ai.azure.com"]]
    assert [(seen.path, seen.headers["authorization"]) for seen in rig.seen] == [
        ("/anthropic/v1/messages", f"Bearer {SECRET}-1")
    ] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("lifetime", "tokens"), [(3600, [1, 1, 1]), (1, [1, 2, 3])])
async def test_vertex_gets_its_own_paths_and_a_token_that_is_renewed(tmp_path, monkeypatch, lifetime, tokens):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    model = "claude-sonnet-4-5-20250929"
    with token_server(lifetime) as google:
        account = {"type": "service_account", "project_id": "p-1", "client_email": "covey@example.test"}
        account |= {"private_key": key.decode(), "token_uri": f"http://127.0.0.1:{google.port}/token"}
        (tmp_path / "account.json").write_text(json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        async with through(tmp_path, monkeypatch, kind="vertex", region="global", project="p-1") as rig:
            await rig.post(ask(model=model, stream=True))
            await rig.post(ask(model=model))
            await rig.post({"model": model, "messages": ask()["messages"]}, "/v1/messages/count_tokens")

    models = "/v1/projects/p-1/locations/global/publishers/anthropic/models"
    assert [seen.path for seen in rig.seen] == [
        f"{models}/claude-sonnet-4-5@20250929:streamRawPredict",
        f"{models}/claude-sonnet-4-5@20250929:rawPredict",
        f"{models}/count-tokens:rawPredict",
    ]
    assert [seen.body.get("model") for seen in rig.seen] == [None, None, "claude-sonnet-4-5@20250929"]
    assert {seen.body["anthropic_version"] for seen in rig.seen} == {"vertex-2023-10-16"}
    assert [seen.headers["authorization"] for seen in rig.seen] == [f"Bearer {SECRET}-{n}" for n in tokens]


@pytest.mark.parametrize(
    ("provider", "address"),
    [
        ({"kind": "bedrock", "region": "eu-west-1"}, "https://bedrock-mantle.eu-west-1.api.aws/anthropic"),
        ({"kind": "foundry", "resource": "corp"}, "https://corp.services.ai.azure.com/anthropic"),
        (
            {"kind": "vertex", "region": "us-east5", "project": "p"},
            "https://us-east5-aiplatform.googleapis.com",
        ),
        ({"kind": "vertex", "region": "global", "project": "p"}, "https://aiplatform.googleapis.com"),
    ],
)
def test_each_cloud_has_its_documented_address(provider, address):
    assert str(provider_of(Settings(provider=provider)).base) == address


@pytest.mark.parametrize("region", [None, "evil.test/"])
def test_a_missing_or_odd_region_is_named(region):
    with pytest.raises(UsageError, match=r"provider\.region"):
        provider_of(Settings(provider={"kind": "bedrock", "region": region}))


async def test_a_gateway_gets_the_token_and_never_the_key(tmp_path):
    async with gateway(tmp_path, auth_token=SECRET) as rig:
        await rig.post()

    assert rig.seen[0].headers["authorization"] == f"Bearer {SECRET}" and KEY not in str(rig.seen[0].headers)


@pytest.mark.parametrize(
    ("model", "factor"),
    [
        ("anthropic/claude-sonnet-4-5", 1),
        ("claude-sonnet-4-5@20250929", 1),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", 1),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 1.1),
    ],
)
def test_each_spelling_of_a_model_has_its_price(model, factor):
    prices, usage = load_prices(None, {}), Usage(input=1000, output=1000)
    assert tariff_of(prices, model).cost(usage) == pytest.approx(
        factor * prices["claude-sonnet-4-5"].cost(usage)
    )


def test_an_alias_without_a_price_costs_as_the_dearest_of_its_tier():
    provider = ProviderSettings(aliases={"sonnet": "team-sonnet"})
    prices = load_prices(None, {}, provider)

    assert model_id("sonnet", provider) == "team-sonnet"
    assert prices["team-sonnet"].output == max(one.output for name, one in prices.items() if "sonnet" in name)
