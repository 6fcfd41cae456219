"""Random words that hold until they expire or are given back: open sessions, and sign-in links."""

import hashlib
import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.base.syncing import sync


@dataclass(frozen=True)
class Passes:
    """Each is an empty file that is named by its hash and dated at its expiry. Every method blocks."""

    directory: Path

    def issue(self, seconds: float) -> str:
        self.directory.mkdir(parents=True, exist_ok=True)
        for old in self.directory.iterdir():
            with suppress(FileNotFoundError):
                if old.stat().st_mtime < time.time() - 60:  # A newer one may be about to get its date.
                    old.unlink()
        word, expiry = secrets.token_urlsafe(32), time.time() + seconds
        self._path(word).touch(0o600)
        os.utime(self._path(word), (expiry, expiry))
        return word

    def holds(self, word: str) -> bool:
        with suppress(FileNotFoundError):
            return self._path(word).stat().st_mtime > time.time()
        return False

    def take(self, word: str) -> bool:
        """Ends it. Of several who try at once, one is told that it held."""
        with suppress(FileNotFoundError):
            held = self.holds(word)
            self._path(word).unlink()
            sync(self.directory)
            return held
        return False

    def _path(self, word: str) -> Path:
        return self.directory / hashlib.sha256(word.encode(errors="backslashreplace")).hexdigest()
