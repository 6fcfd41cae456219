"""The secrets that the service makes for itself, at its first start."""

import re
import secrets
from base64 import b64encode
from pathlib import Path

from runner.base.errors import UsageError
from runner.base.logs import logger
from runner.base.state import StateDir
from runner.base.stored import write_whole
from runner.config.settings import Settings

SHORTEST_TOKEN = 20


def token_path(state: StateDir) -> Path:
    return state.service / "token"


def service_token(settings: Settings) -> str:
    if not (stated := settings.daemon_token):
        return _kept(token_path(settings.state), secrets.token_urlsafe(32))
    if len(stated.get_secret_value()) < SHORTEST_TOKEN:
        raise UsageError(
            f"The service's token has fewer than {SHORTEST_TOKEN} characters, so it could be guessed. Set "
            "COVEY_DAEMON_TOKEN to what `openssl rand -hex 32` prints, or unset it and one is made."
        )
    return stated.get_secret_value()


def session_key(state: StateDir) -> str:
    """Apart from the token, so that whoever holds that cannot sign in under another's name."""
    return _kept(state.service / "session-key", secrets.token_urlsafe(32))


def webhook_secret(settings: Settings) -> str:
    if stated := settings.service.webhook_secret:
        return stated.get_secret_value()
    new = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
    return _kept(settings.state.service / "webhook-secret", new, rb"whsec_[\w+/]{43}=")


def _kept(path: Path, new: str, shape: bytes = rb"[ -~]{%d,}" % SHORTEST_TOKEN) -> str:
    path.parent.mkdir(exist_ok=True)
    path.touch(0o600)
    if not re.fullmatch(shape, path.read_bytes().strip()):
        if path.stat().st_size:
            logger.warning("{} is damaged or too short, so a new one takes its place", path)
        write_whole(path, f"{new}\n".encode())
    return path.read_text().strip()
