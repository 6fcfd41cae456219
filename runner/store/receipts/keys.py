"""The install's signing key, and the public halves of all that it has had."""

import fcntl
import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record, write_whole
from runner.store.receipts.envelope import Json, digest_of, key_id


class KeyFiles:
    def __init__(self, state: StateDir) -> None:
        self.path = state.receipts / "key.json"
        self._public = state.receipts / "public"
        self._stock, self._tasks = state.receipts / "stock.json", state.tasks

    def read(self) -> Ed25519PrivateKey | None:
        """None where it is missing or damaged."""
        with suppress(DamagedError, ValueError):
            if stored := read_record(self.path, ed25519=str):
                return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(stored["ed25519"]))
        return None

    def write(self, key: Ed25519PrivateKey, **more: str) -> None:
        self.keep_public(key.public_key())
        write_record(self.path, {"ed25519": key.private_bytes_raw().hex(), **more})

    def take_stock(self, key: Ed25519PrivateKey, earlier: Iterable[Ed25519PublicKey]) -> None:
        """Record the logs as this key finds them. Whatever is added to them later must be signed by it."""
        logs = {}
        for path in self._tasks.glob("*/events.jsonl"):
            with suppress(FileNotFoundError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)  # A line may be under way that the old key has signed.
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                logs[path.parent.name] = {"sha256": digest, "length": file.tell()}
        stock = json.dumps({"logs": logs, "keys": sorted(set(map(pem_of, earlier)))}).encode()
        write_whole(self._stock, stock)
        self.write(key, stock=digest_of(stock))

    def stock_digest(self) -> str | None:
        """It is kept with the key, so that nobody without the key can put another stock in its place."""
        return (read_record(self.path) or {}).get("stock")

    def stock(self) -> tuple[dict[str, Json], list[Ed25519PublicKey]]:
        """The logs from before the present key, by task, and the keys that came before it."""
        with suppress(FileNotFoundError):
            if digest_of(stored := self._stock.read_bytes()) == self.stock_digest():
                stock = json.loads(stored)
                return stock["logs"], [key for pem in stock["keys"] if (key := public_key_in(pem.encode()))]
        return {}, []

    def keep_public(self, key: Ed25519PublicKey) -> None:
        """So that its receipts can be verified after it is replaced or lost."""
        if not (path := self._public / f"{key_id(key)}.pem").exists():
            write_whole(path, pem_of(key).encode())

    def all_public(self) -> list[Ed25519PublicKey]:
        kept = (public_key_in(path.read_bytes()) for path in sorted(self._public.glob("*.pem")))
        own = self.read()
        return [key for key in (own and own.public_key(), *kept) if key]


def pem_of(key: Ed25519PublicKey) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def public_key_in(pem: bytes) -> Ed25519PublicKey | None:
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    try:
        key = load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, Ed25519PublicKey) else None
