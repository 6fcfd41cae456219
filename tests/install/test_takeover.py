import json
import os
from pathlib import Path

import pytest

from runner.base.errors import UsageError
from runner.config.load import load_settings
from runner.config.locate import config_path
from runner.demo.scripted_api import say
from runner.install.init import Draft, settings_text, write
from runner.install.takeover import take_over
from runner.providers.call import MESSAGES, Envelope
from runner.providers.choice import provider_of
from runner.providers.prices import load_prices, model_id, tariff_of
from runner.providers.refusal import Refusal
from tests.support.git import make_repo

SECRET = "made-up-gateway-key-0123456789"


@pytest.fixture
def claude(monkeypatch):
    """Writes the settings of the host's own Claude Code."""
    # Loading the settings may set variables.
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if not k.startswith("AWS_")})
    path = Path(os.environ["CLAUDE_CONFIG_DIR"], "settings.json")
    path.parent.mkdir()

    def put(env=(), **others):
        path.write_text("\ufeff" + json.dumps({"env": dict(env), **others}, indent=1), newline="\r\n")
        return path

    return put


def taken_over():
    found = take_over()
    write(config_path(), settings_text(Draft(model_text=found.text())), replace=False)
    assert SECRET not in config_path().read_text() + str(found.notes)
    return load_settings(), " ".join(found.notes)


@pytest.mark.parametrize("in_file", [True, False])
@pytest.mark.parametrize(
    ("env", "provider"),
    [
        (
            {
                "CLAUDE_CODE_USE_BEDROCK": "1",
                "AWS_REGION": "eu-west-1",
                "ANTHROPIC_MODEL": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
                "ANTHROPIC_SMALL_FAST_MODEL": "anthropic.claude-haiku-4-5",
            },
            {
                "kind": "bedrock",
                "region": "eu-west-1",
                "model": "claude-sonnet-4-5",
                "aliases": {"haiku": "anthropic.claude-haiku-4-5"},
            },
        ),
        (
            {"CLAUDE_CODE_USE_VERTEX": "true", "CLOUD_ML_REGION": "eu", "ANTHROPIC_VERTEX_PROJECT_ID": "p-1"},
            {"kind": "vertex", "region": "eu", "project": "p-1"},
        ),
        (
            {
                "CLAUDE_CODE_USE_BEDROCK": "0",
                "CLAUDE_CODE_USE_FOUNDRY": "1",
                "ANTHROPIC_FOUNDRY_RESOURCE": "team",
                "ANTHROPIC_DEFAULT_OPUS_MODEL": "big",
                "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a b\nX-Unit: 7",
            },
            {
                "kind": "foundry",
                "resource": "team",
                "aliases": {"opus": "big"},
                "headers": {"x-team": "a b", "x-unit": "7"},
                "custom_headers": True,
            },
        ),
    ],
)
def test_a_clouds_set_up_becomes_settings(claude, env, provider, in_file):
    claude(env) if in_file else os.environ.update(env)
    with pytest.raises(UsageError, match=r"CLAUDE_CODE_USE_\w+.*covey init"):
        provider_of(load_settings())
    assert taken_over()[0].provider.model_dump(exclude_defaults=True).items() >= provider.items()


def test_a_deployment_with_a_long_context_is_priced_under_the_id_that_is_sent(claude):
    claude({"ANTHROPIC_DEFAULT_OPUS_MODEL": "big[1m]"})
    provider = taken_over()[0].provider
    assert model_id("opus", provider) == "big"
    assert tariff_of(load_prices(None, {}, provider), "big")


def test_a_gateways_address_with_a_token_in_its_path_is_kept_private(claude):
    claude({"ANTHROPIC_BASE_URL": (url := "https://gateway.test/0a1b2c3d4e5f60718293/claude")})
    assert take_over().is_private and taken_over()[0].base_url == url


def test_secrets_stay_in_claude_codes_file_and_are_used_from_there(claude):
    os.environ["ANTHROPIC_BASE_URL"] = "https://other.test"
    env = {"ANTHROPIC_BASE_URL": "https://gateway.test", "ANTHROPIC_AUTH_TOKEN": SECRET, "PATH": "/nowhere"}
    claude(env | {"ANTHROPIC_CUSTOM_HEADERS": f"X-Api-Token: {SECRET}2"})
    settings, _ = taken_over()
    assert (settings.base_url, settings.auth_token.get_secret_value()) == ("https://gateway.test", SECRET)
    assert settings.provider.headers == {"x-api-token": f"{SECRET}2"}
    assert os.environ["PATH"] != "/nowhere"


@pytest.mark.parametrize(
    "header", ['X-Config: {"api_key":"hunter22"}', "X-Gate: Bearer hunter22", "A: hunter22"]
)
def test_no_headers_value_is_copied(claude, header):
    claude({"ANTHROPIC_CUSTOM_HEADERS": header})
    assert "custom_headers = true" in (text := take_over().text()) and "hunter22" not in text


def test_a_secret_header_of_the_environment_is_missed_where_it_is_not_set(claude):
    os.environ |= {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_CUSTOM_HEADERS": f"X-Api-Token: {SECRET}"}
    taken_over()
    del os.environ["ANTHROPIC_CUSTOM_HEADERS"]
    with pytest.raises(UsageError, match="ANTHROPIC_CUSTOM_HEADERS"):
        provider_of(load_settings())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "as JSON"),
        ('{"env": []}', "as JSON"),
        ('{"model": ["opus"]}', "model was left out"),
        ('{"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "ANTHROPIC_BEDROCK_BASE_URL": "https://a.test"}}', "Invoke"),
        ('{"env": {"ANTHROPIC_BASE_URL": "https://a:b@a.test", "ANTHROPIC_API_KEY": "k"}}', "no login"),
    ],
)
def test_what_cannot_be_taken_over_is_named(claude, text, said):
    claude().write_text(text)
    found = take_over()
    assert found.text() == "" and said in found.notes[0]


@pytest.mark.parametrize("helper", [f"echo {SECRET}; exit 1", f"echo {SECRET} twice", "echo sk-ant-oat01-x"])
async def test_a_helper_that_gives_no_key_is_refused_without_its_words(claude, helper):
    os.environ["COVEY_PROVIDER__KEY_COMMAND"] = helper
    with pytest.raises(Refusal, match="key_command") as refused:
        await provider_of(load_settings()).request(MESSAGES, Envelope.of({}, {}), {})
    assert SECRET not in refused.value.reason


@pytest.mark.more
def test_after_init_a_run_reaches_the_gateway_as_the_hosts_claude_code_would(covey, model, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-must-not-be-sent")
    env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_DEFAULT_SONNET_MODEL": "team-sonnet"}
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: shop")
    stated = {"env": env, "model": "sonnet", "apiKeyHelper": f"echo >>{covey.home}/asked; echo {SECRET}"}
    (folder := Path(os.environ["CLAUDE_CONFIG_DIR"])).mkdir()
    (folder / "settings.json").write_text(json.dumps(stated))
    assert covey("init", "--offline").returncode == 0
    assert covey.json("init", "--provider")["text"] in config_path().read_text()
    assert SECRET not in config_path().read_text()

    model.on("job", say("Finished."))
    assert covey.json("code", make_repo(covey.home / "r", {"a": ""}), "job")["status"] == "done"
    (request,) = model.requests
    assert (request.body["model"], request.headers["x-api-key"]) == ("team-sonnet", SECRET)
    assert request.headers["x-team"] == "shop"
    assert (covey.home / "asked").read_text() == "\n"
