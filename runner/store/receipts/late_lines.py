"""No receipt covers a line that is logged after a task's last one, such as an approval. So it is signed."""

import os
import re
from collections.abc import Iterable

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from runner.base.state import StateDir
from runner.store.receipts.envelope import holds
from runner.store.receipts.keys import KeyFiles

_SIGNED = re.compile(rb'(.*),"sig":"([0-9a-f]{128})"\}\n', re.DOTALL)


def signed_line(state: StateDir, task: str, line: bytes) -> bytes:
    """Without a key it stays as it is: a task can always be stopped, and its next receipt covers the line."""
    if (key := KeyFiles(state).read()) is None:
        return line
    # The nonce tells two like events from one line that was copied.
    start = b'%b,"nonce":"%b"' % (line.removesuffix(b"}\n"), os.urandom(6).hex().encode())
    return b'%b,"sig":"%b"}\n' % (start, key.sign(_message(task, start)).hex().encode())


def is_signed(task: str, line: bytes, keys: Iterable[Ed25519PublicKey]) -> bool:
    if not (parts := _SIGNED.fullmatch(line)):
        return False
    return any(holds(key, bytes.fromhex(parts[2].decode()), _message(task, parts[1])) for key in keys)


def _message(task: str, start: bytes) -> bytes:
    return b"covey-runner event of %b %b" % (task.encode(), start)
