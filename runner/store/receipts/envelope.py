"""An in-toto Statement in a DSSE envelope, signed with Ed25519."""

import hashlib
import json
from base64 import b64decode, b64encode
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from runner.base.errors import CoveyError
from runner.base.text import decode

STATEMENT = "https://in-toto.io/Statement/v1"
RECEIPT = "urn:covey-runner:receipt:v1"
REMOVAL = "urn:covey-runner:removal:v1"
MAX_BYTES = 32 << 20

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_MAX_SIGNATURES = 16

Json = dict[str, Any]


class NotValid(CoveyError):
    """Says why."""


def sign(statement: Json, key: Ed25519PrivateKey) -> tuple[bytes, str]:
    """The envelope and its digest."""
    payload = json.dumps(statement, separators=(",", ":")).encode()
    signature = {"keyid": key_id(key.public_key()), "sig": b64encode(key.sign(_signed(payload))).decode()}
    envelope = {
        "payloadType": _PAYLOAD_TYPE,
        "payload": b64encode(payload).decode(),
        "signatures": [signature],
    }
    return json.dumps(envelope).encode() + b"\n", digest_of(payload)


def verified(envelope: bytes, key: Ed25519PublicKey) -> tuple[Json, str]:
    """The statement and its digest. Nothing in the payload is read before its signature holds."""
    payload, signatures = unpacked(envelope)
    if not any(_holds(key, signature, payload) for signature in signatures):
        raise NotValid("The signature does not hold: the receipt was edited, or another key signed it.")
    try:
        statement = json.loads(payload)
    except (ValueError, RecursionError):
        statement = None
    match statement:
        case {"_type": kind, "predicateType": str(what), "subject": list(), "predicate": dict()} if (
            kind == STATEMENT and what in (RECEIPT, REMOVAL)
        ):
            return statement, digest_of(payload)
    raise NotValid("It is signed, but is no receipt that this covey-runner knows.")


def unpacked(envelope: bytes) -> tuple[bytes, list[bytes]]:
    """The payload and the signatures, which are not checked."""
    if len(envelope) > MAX_BYTES:
        raise NotValid(f"It is larger than {MAX_BYTES >> 20} MiB, which no receipt is.")
    try:
        match json.loads(decode(envelope)):
            case {"payloadType": kind, "payload": str(payload), "signatures": list(signed)} if (
                kind == _PAYLOAD_TYPE
            ):
                return _from_base64(payload), [_from_base64(one["sig"]) for one in signed[:_MAX_SIGNATURES]]
    except (ValueError, RecursionError, LookupError, TypeError):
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


def _holds(key: Ed25519PublicKey, signature: bytes, payload: bytes) -> bool:
    try:
        key.verify(signature, _signed(payload))
    except InvalidSignature:
        return False
    return True


def _from_base64(text: str) -> bytes:
    """DSSE allows the URL-safe alphabet too."""
    return b64decode(str.translate(text, str.maketrans("-_", "+/")), validate=True)
