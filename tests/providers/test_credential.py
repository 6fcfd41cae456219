import pytest

from runner.base.errors import UsageError
from runner.config.settings import Settings
from runner.providers.credential import PLACEHOLDER, find_credential, placeholder_env, require_credential


def test_the_first_credential_wins_and_sets_the_placeholders_kind():
    credential = require_credential(Settings(auth_token="hush", oauth_token="other"))
    assert credential.headers() == {"authorization": "Bearer hush"}
    assert placeholder_env(credential) == {"ANTHROPIC_AUTH_TOKEN": PLACEHOLDER}
    assert "hush" not in repr(credential)


def test_a_missing_credential_names_the_next_step():
    assert find_credential(Settings()) is None
    with pytest.raises(UsageError, match="Export ANTHROPIC_API_KEY"):
        require_credential(Settings())
