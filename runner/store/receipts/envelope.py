"""An in-toto Statement in a DSSE envelope, signed with Ed25519."""

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from runner.base.errors import CoveyError
from runner.base.text import decode, one_line

STATEMENT = "https://in-toto.io/Statement/v1"
RECEIPT = "urn:covey-runner:receipt:v1"
REMOVAL = "urn:covey-runner:removal:v1"
ROTATION = "urn:covey-runner:rotation:v1"
MAX_BYTES = 32 << 20

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_MAX_SIGNATURES = 16

Json = dict[str, Any]


class NotValid(CoveyError):
    """Says why."""


class Verified(NamedTuple):
    statement: Json
    digest: str
    signers: frozenset[str]
    """The ids of the given keys whose signatures hold."""


def sign(statement: Json, *keys: Ed25519PrivateKey) -> tuple[bytes, str]:
    """The envelope and its digest."""
    payload = payload_of(statement)
    envelope = {
        "payloadType": _PAYLOAD_TYPE,
        "payload": b64encode(payload).decode(),
        "signatures": [
            {"keyid": key_id(key.public_key()), "sig": b64encode(key.sign(_signed(payload))).decode()}
            for key in keys
        ],
    }
    return json.dumps(envelope).encode() + b"\n", digest_of(payload)


def payload_of(statement: Json) -> bytes:
    return json.dumps(statement, separators=(",", ":")).encode()


def verified(envelope: bytes, keys: Sequence[Ed25519PublicKey]) -> Verified:
    """Nothing in the payload is read before a signature holds."""
    payload, signatures = unpacked(envelope)
    message, by_id = _signed(payload), {key_id(key): key for key in keys}
    signers = frozenset(
        name for name, key in by_id.items() if any(holds(key, one, message) for _, one in signatures)
    )
    if not signers:
        other = next((name for name, _ in signatures if name and name not in by_id), None)
        hint = f" It names the key {one_line(other[:16])}, which is not among those given." if other else ""
        raise NotValid(
            f"The signature does not hold: the receipt was edited, or another key signed it.{hint}"
        )
    try:
        statement = json.loads(payload)
    except (ValueError, RecursionError):
        statement = None
    match statement:
        case {"_type": kind, "predicateType": str(what), "subject": list(), "predicate": dict()} if (
            kind == STATEMENT and what in (RECEIPT, REMOVAL, ROTATION)
        ):
            return Verified(statement, digest_of(payload), signers)
    raise NotValid("It is signed, but is no receipt that this covey-runner knows.")


def unpacked(envelope: bytes) -> tuple[bytes, list[tuple[str, bytes]]]:
    """The payload, and each signature after the id of its key. None of it is checked."""
    if len(envelope) > MAX_BYTES:
        raise NotValid(f"It is larger than {MAX_BYTES >> 20} MiB, which no receipt is.")
    try:
        match json.loads(decode(envelope)):
            case {"payloadType": kind, "payload": str(payload), "signatures": list(signed)} if (
                kind == _PAYLOAD_TYPE
            ):
                return _from_base64(payload), [
                    (str(one.get("keyid") or ""), _from_base64(one["sig"]))
                    for one in signed[:_MAX_SIGNATURES]
                ]
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        raise NotValid("It cannot be read: it is cut short, edited, or not JSON.") from None
    raise NotValid("It is no DSSE envelope around an in-toto Statement.")


def digest_of(payload: bytes) -> str:
    """Of the statement, so that it stays the same however the envelope is saved."""
    return f"sha256:{hashlib.sha256(payload).hexdigest()}"


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()


def _signed(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(_PAYLOAD_TYPE), _PAYLOAD_TYPE.encode(), len(payload), payload)


def holds(key: Ed25519PublicKey, signature: bytes, message: bytes) -> bool:
    try:
        key.verify(signature, message)
    except InvalidSignature:
        return False
    return True


def _from_base64(text: str) -> bytes:
    """DSSE allows the URL-safe alphabet too."""
    return b64decode(str.translate(text, str.maketrans("-_", "+/")), validate=True)
