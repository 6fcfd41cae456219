import subprocess
import sys

import pytest

from runner.actions.bridge import bridged_actions
from runner.base.errors import UsageError
from runner.config.load import load_settings
from tests.support import mcp_tickets

BEARER = f"Bearer {mcp_tickets.TOKEN}"


def settings_of(tmp_path, text):
    (tmp_path / "covey.toml").write_text(f"[mcp.tickets]\n{text}")
    return load_settings(tmp_path / "covey.toml")


@pytest.mark.slow
async def test_a_remote_server_gets_its_headers_and_their_secrets_are_redacted(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGIN", BEARER)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-model-key")
    cases = {
        'headers_env = { Authorization = "LOGIN" }': None,
        f'headers = {{ Authorization = "{BEARER}" }}': None,
        'headers_env = { X-Key = "NOT_SET" }': "NOT_SET",
        'headers_env = { X-Key = "ANTHROPIC_API_KEY" }': "model key",
    }
    with subprocess.Popen([sys.executable, mcp_tickets.__file__, "http"], stdout=subprocess.PIPE) as server:
        try:
            url = f'url = "http://127.0.0.1:{int(server.stdout.readline())}/mcp"'
            for text, fault in cases.items():
                settings, notices = settings_of(tmp_path, f"{url}\n{text}"), []
                async with bridged_actions(settings, ["tickets"], notices.append) as actions:
                    assert fault in notices[0] if fault else actions
                assert fault or mcp_tickets.TOKEN in settings.secrets()
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('command = "x"\nheaders = { A = "b" }', "only with `url`"),
        ('url = "https://a.test"\ntoken_env = "T"\nheaders_env = { Authorization = "U" }', "twice"),
        ('url = "https://a.test"\nheaders = { A = "b\\nC: d" }', "one line"),
    ],
)
def test_headers_that_cannot_be_sent_are_refused(tmp_path, text, said):
    with pytest.raises(UsageError, match=said):
        settings_of(tmp_path, text)
