"""The install's receipts in their order. Each names the digest of the one before."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from runner.base.errors import DamagedError
from runner.base.locks import flocked
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record, write_whole
from runner.base.text import iso_time
from runner.store.receipts.envelope import (
    ROTATION,
    STATEMENT,
    Json,
    NotValid,
    digest_of,
    key_id,
    sign,
    unpacked,
)
from runner.store.receipts.keys import KeyFiles, pem_of

_MEND = "so no receipt can be made. Restore it, or start a new key with `covey key --rotate`."


class Head(NamedTuple):
    """The last link."""

    number: int = 0
    digest: str | None = None
    key: str | None = None
    """The id of the key that signed it, where that is known."""


class Chain:
    def __init__(self, state: StateDir) -> None:
        self._directory = state.receipts
        self.keys = KeyFiles(state)
        self.head_path = state.receipts / "head.json"

    def path(self, number: int) -> Path:
        return self._directory / f"{number:08}.json"

    def numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self._directory.glob("*.json") if path.stem.isdecimal())

    def key(self) -> Ed25519PrivateKey:
        """Made at its first use. Raises where the chain cannot go on with it."""
        with flocked(self._directory / "lock"):
            return self._key(self._head())

    def require_writable(self) -> None:
        """Raises where no receipt could be made now."""
        with flocked(self._directory / "lock"):
            self._key(self._head())
            write_whole(trial := self._directory / "trial", bytes(1 << 16))
            trial.unlink()

    def append(self, kind: str, subject: list[Json], predicate: Json) -> tuple[int, str]:
        """The new link's number and digest."""
        with flocked(self._directory / "lock"):
            head = self._head()
            return self._append(head, kind, subject, predicate, self._key(head))

    def rotate(self, user: str) -> tuple[int, str]:
        """Go on with a new key. The old one signs the mark too, unless it is lost."""
        with flocked(self._directory / "lock"):
            head, old, new = self._head(), self.keys.read(), Ed25519PrivateKey.generate()
            if old and head.key not in (None, key_id(old.public_key())):
                old = None
            signers = [new, old] if old else [new]
            for key in signers:
                self.keys.keep_public(key.public_key())
            subject = {"name": "key", "digest": {"sha256": key_id(new.public_key())}}
            said = {
                "key": pem_of(new.public_key()),
                "replaces": key_id(old.public_key()) if old else head.key,
                "user": user,
            }
            # After a crash between these two, the old key signs nothing more, and a second rotation mends it.
            link = self._append(head, ROTATION, [subject], said, *signers)
            earlier = [old.public_key(), *self.keys.stock()[1]] if old else self.keys.all_public()
            self.keys.write(new)
            self.keys.take_stock(new, earlier)
            return link

    def stored_head(self) -> Head | None:
        """A crash can leave it one behind."""
        with suppress(DamagedError):
            if head := read_record(self.head_path, number=int, digest=str):
                return Head(head["number"], head["digest"], head.get("key"))
        return None

    def _append(
        self, head: Head, kind: str, subject: list[Json], predicate: Json, *keys: Ed25519PrivateKey
    ) -> tuple[int, str]:
        number = head.number + 1
        place = {"number": number, "previous": head.digest, "sealed": iso_time(time.time())}
        statement = {"_type": STATEMENT, "subject": subject, "predicateType": kind}
        envelope, digest = sign({**statement, "predicate": {**place, **predicate}}, *keys)
        write_whole(self.path(number), envelope)
        write_record(self.head_path, Head(number, digest, key_id(keys[0].public_key()))._asdict())
        return number, digest

    def _key(self, head: Head) -> Ed25519PrivateKey:
        if (key := self.keys.read()) is None:
            if head.number or self.keys.path.exists():
                raise DamagedError(self.keys.path, f"is missing or damaged, {_MEND}")
            self.keys.write(key := Ed25519PrivateKey.generate())
        if head.key not in (None, key_id(key.public_key())):
            raise DamagedError(self.keys.path, f"is not the key that signed the last receipt, {_MEND}")
        self.keys.keep_public(key.public_key())
        if not self.keys.stock_digest():
            self.keys.take_stock(key, self.keys.all_public())
        return key

    def _head(self) -> Head:
        head = self.stored_head()
        if head and head.key and not self.path(head.number + 1).exists():
            return head
        last = max(self.numbers(), default=0)
        if head and head.number > last:
            return head  # The gap stays in the chain, where `verify --all` finds it.
        with suppress(NotValid, FileNotFoundError):
            payload, signatures = unpacked(self.path(last).read_bytes())
            return Head(last, digest_of(payload), next((name for name, _ in signatures), None) or None)
        return Head(last)
