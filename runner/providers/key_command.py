"""The Messages API with a key that a command prints, as Claude Code's `apiKeyHelper` does."""

import re
import subprocess
import threading
import time
from collections.abc import Mapping

from runner.base.threads import in_thread
from runner.config.secret_source import MINTED
from runner.config.settings import Settings
from runner.providers.call import Envelope, join
from runner.providers.credential import OAUTH_PREFIX
from runner.providers.interface import ProviderRequest, base_url, below
from runner.providers.refusal import Refusal

_KEPT_SECONDS = 300
_TIMEOUT = 30
_RENEWING = threading.Lock()
_keys: dict[str, tuple[float, str]] = {}


class KeyCommand:
    login = "`provider.key_command`"

    def __init__(self, settings: Settings) -> None:
        self._command = settings.provider.key_command or ""
        self.base = base_url(settings.provider.url or settings.base_url)
        self.secrets: list[str] = []

    async def request(self, path: str, envelope: Envelope, fields: Mapping[str, bytes]) -> ProviderRequest:
        key = await in_thread(self.key)
        self.secrets = [*{*self.secrets, key}]
        url = below(self.base, path).with_query({"beta": "true"} if envelope.beta else None)
        login = {"x-api-key": key, "authorization": f"Bearer {key}"}
        return ProviderRequest(url, {**envelope.headers, **login}, join(fields))

    def key(self) -> str:
        """One for all runs, until it is five minutes old."""
        with _RENEWING:
            until, key = _keys.get(self._command, (0.0, ""))
            if time.monotonic() >= until:
                MINTED.append(key := self._ask())
                _keys[self._command] = time.monotonic() + _KEPT_SECONDS, key
            return key

    def _ask(self) -> str:
        """What the command said stays out of each error, since that goes into a sandbox."""
        try:
            done = subprocess.run(
                ["/bin/sh", "-c", self._command],
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise Refusal(504, f"{self.login} did not end within {_TIMEOUT} s.", "busy") from None
        key = done.stdout.decode(errors="replace").strip()
        if done.returncode or not re.fullmatch(r"[!-~]+", key):
            fault = f"exited with status {done.returncode}" if done.returncode else "did not print just a key"
            raise Refusal(401, f"{self.login} {fault}. Run it by hand to see why.", "install")
        if key.startswith(OAUTH_PREFIX):
            reason = f"{self.login} printed a subscription token. Put that in CLAUDE_CODE_OAUTH_TOKEN."
            raise Refusal(401, reason, "install")
        return key
