"""The install's key, and its receipts in their order. Each names the digest of the one before."""

import time
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from runner.base.errors import DamagedError
from runner.base.locks import flocked
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record, write_whole
from runner.base.text import iso_time
from runner.store.receipts.envelope import STATEMENT, Json, NotValid, digest_of, sign, unpacked


class Chain:
    def __init__(self, state: StateDir) -> None:
        self._directory = state.receipts
        self.key_path = state.receipts / "key.json"
        self._head_path = state.receipts / "head.json"

    def path(self, number: int) -> Path:
        return self._directory / f"{number:08}.json"

    def numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self._directory.glob("*.json") if path.stem.isdecimal())

    def key(self) -> Ed25519PrivateKey:
        """Made at its first use."""
        with flocked(self._directory / "lock"):
            return self._key()

    def append(self, kind: str, subject: list[Json], predicate: Json) -> tuple[int, str]:
        """The new link's number and digest."""
        with flocked(self._directory / "lock"):
            key, (last, previous) = self._key(), self._head()
            place = {"number": last + 1, "previous": previous, "sealed": iso_time(time.time())}
            statement = {"_type": STATEMENT, "subject": subject, "predicateType": kind}
            envelope, digest = sign({**statement, "predicate": {**place, **predicate}}, key)
            write_whole(self.path(last + 1), envelope)
            write_record(self._head_path, {"number": last + 1, "digest": digest})
            return last + 1, digest

    def _key(self) -> Ed25519PrivateKey:
        if stored := read_record(self.key_path, ed25519=str):
            with suppress(ValueError):
                return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(stored["ed25519"]))
        if stored or self.numbers():
            raise DamagedError(self.key_path, "is missing or damaged, and receipts rest on it. Restore it.")
        key = Ed25519PrivateKey.generate()
        write_record(self.key_path, {"ed25519": key.private_bytes_raw().hex()})
        return key

    def _head(self) -> tuple[int, str | None]:
        """The file only saves a listing. A crash can leave it one behind."""
        with suppress(DamagedError):
            head = read_record(self._head_path, number=int, digest=str)
            if head and not self.path(head["number"] + 1).exists():
                return head["number"], head["digest"]
        if not (last := max(self.numbers(), default=0)):
            return 0, None
        try:
            return last, digest_of(unpacked(self.path(last).read_bytes())[0])
        except NotValid:
            return last, None
