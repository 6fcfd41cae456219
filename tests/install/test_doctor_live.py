import pytest

from runner.demo.scripted_api import fail, say

pytestmark = pytest.mark.more


def line(covey, name, *flags, **options):
    (found,) = (one for one in covey.json("doctor", *flags, **options)["checks"] if one["name"] == name)
    return found["status"], found["detail"]


def test_with_a_subscription_token_only_claude_code_speaks_and_no_task_is_left(covey, model):
    model.on("connection", say("OK"))
    env = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-0123456789abcdef"}
    status, detail = line(covey, "model", "--live", env=env)
    assert status == "ok" and "CLAUDE_CODE_OAUTH_TOKEN" in detail, detail
    (request,) = model.requests
    assert "Bash" in request.tool_names and model.token_counts == []
    assert covey.json("ls") == [] and not list(covey.state.shared.glob("doctor-*"))


@pytest.mark.parametrize("name", ["fable"])
def test_the_cap_pays_for_the_dearest_model_where_tokens_cannot_be_counted(covey, model, name):
    model.on("connection", say("OK"))
    covey.configure(f'[agents.night]\nmodel = "{name}"')
    env = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-0123456789abcdef"}
    status, detail = line(covey, "model", "--live", env=env)
    assert status == "ok" and name in detail, detail


@pytest.mark.parametrize("status", [400, 401, 529])
def test_a_failure_is_told_in_the_providers_words(covey, model, status):
    model.on("connection", fail(status, "Ask the platform team"))
    verdict, detail = line(covey, "model", "--live")
    assert verdict == "failed" and "Ask the platform team" in detail, detail


@pytest.mark.parametrize(
    ("settings", "name", "named"),
    [
        ('[agents.night]\nmodel = "claude-opus-9"', "agents", "has no price"),
        ('policy = "policy.toml"\nprovider.model = "sonnet"', "agents", "models.allow"),
        ('policy = "policy.toml"', "agents", "models.allow"),
        ("[agents.night]\ndaily_usd = 0", "agents", "daily_usd"),
        ("[service]\ndaily_usd = 0.01", "agents", "pays for no model call"),
        ('daemon_token = "short"', "service", "could be guessed"),
        ('[mcp.tickets]\ncommand = "no-such-program"', "mcp tickets", "did not start"),
    ],
)
def test_what_no_task_could_work_with_fails(covey, settings, name, named):
    covey.policy('models.allow = ["claude-haiku-*"]')
    covey.configure(settings)
    status, detail = line(covey, name)
    assert status == "failed" and named in detail, detail


def test_a_key_command_that_gives_no_key_fails(covey, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    covey.configure('provider.key_command = "exit 3"')
    status, detail = line(covey, "credential")
    assert status == "failed" and "status 3" in detail, detail
