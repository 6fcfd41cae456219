"""A token's earlier replies, with which a question can be asked again for free.

They are encrypted with the token, so no other token is given them, and a copy of the state directory
holds no text of the forge's. All of it is a cache: a file that cannot be read or written costs one call.
"""

import hmac
import os
import time
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel

from runner.base.stored import write_whole

MAX_BYTES = 64 << 20
"""Of all tokens together. What was used longest ago goes first."""
MAX_ONE = 4 << 20
_BLOCK = 4096
_PRUNE_SECONDS = 60
_NONCE = 12


class Stored(BaseModel):
    at: float
    etag: str | None
    link: str | None
    body: str


class Replies:
    def __init__(self, folder: Path, token: str) -> None:
        self._folder = folder
        self._token = token.encode()
        self._cipher = AESGCM(hmac.digest(self._token, b"replies", "sha256"))

    def get(self, question: str) -> Stored | None:
        path = self._path(question)
        with suppress(OSError, InvalidTag, ValueError):
            data = path.read_bytes()
            os.utime(path)
            plain = self._cipher.decrypt(data[:_NONCE], data[_NONCE:], question.encode())
            return Stored.model_validate_json(plain)
        return None

    def keep(self, question: str, reply: Stored) -> None:
        if len(plain := reply.model_dump_json().encode()) <= MAX_ONE:
            nonce = os.urandom(_NONCE)
            with suppress(OSError):
                sealed = self._cipher.encrypt(nonce, plain, question.encode())
                write_whole(self._path(question), nonce + sealed, synced=False)
                self._prune()

    def _path(self, question: str) -> Path:
        return self._folder / hmac.digest(self._token, f"name {question}".encode(), "sha256").hex()[:32]

    def _prune(self) -> None:
        mark = self._folder.with_suffix(".pruned")
        if mark.exists() and abs(time.time() - mark.stat().st_mtime) < _PRUNE_SECONDS:
            return
        mark.touch()
        files = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                files.append((path.stat(), path))
        used = 0
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            if (used := used + max(stat.st_size, _BLOCK)) > MAX_BYTES:
                path.unlink(missing_ok=True)
