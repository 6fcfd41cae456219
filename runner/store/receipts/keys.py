"""The install's signing key, and the public halves of all that it has had."""

from contextlib import suppress

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record, write_whole
from runner.store.receipts.envelope import key_id


class KeyFiles:
    def __init__(self, state: StateDir) -> None:
        self.path = state.receipts / "key.json"
        self._public = state.receipts / "public"

    def read(self) -> Ed25519PrivateKey | None:
        """None where it is missing or damaged."""
        with suppress(DamagedError, ValueError):
            if stored := read_record(self.path, ed25519=str):
                return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(stored["ed25519"]))
        return None

    def write(self, key: Ed25519PrivateKey) -> None:
        self.keep_public(key.public_key())
        write_record(self.path, {"ed25519": key.private_bytes_raw().hex()}, synced=True)

    def keep_public(self, key: Ed25519PublicKey) -> None:
        """So that its receipts can be verified after it is replaced or lost."""
        if not (path := self._public / f"{key_id(key)}.pem").exists():
            write_whole(path, pem_of(key).encode(), synced=True)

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
