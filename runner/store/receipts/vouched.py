"""What the host knows to be its own in a task's log. A receipt is made of that alone."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from runner.base.errors import DamagedError
from runner.base.state import StateDir
from runner.store import jsonl
from runner.store.events.log import EventLog
from runner.store.events.task import CheckEnded, CommitPushed, PushBegun, ReceiptSealed
from runner.store.receipts.chain import Chain
from runner.store.receipts.envelope import RECEIPT, Json, NotValid, verified
from runner.store.receipts.signed_lines import lines_of

_DECISIVE = (CheckEnded.TYPE, PushBegun.TYPE, CommitPushed.TYPE)
"""What `verify --repo` and `--checked` go by."""


@dataclass(frozen=True)
class VouchedLog(EventLog):
    """A log as it was when it was checked, without the checks and pushes that are not vouched for."""

    kept: bytes = b""
    measured: Json = field(default_factory=dict)
    """Of the whole file."""
    unvouched: Sequence[list[int]] = ()
    """Ranges of bytes: torn lines, and unsigned ones that were there before the key."""

    def lines(self, offset: int) -> Iterator[tuple[bytes, int]]:
        for line in BytesIO(self.kept[offset:]):
            yield line, (offset := offset + len(line))


def vouched(state: StateDir, log: EventLog) -> VouchedLog:
    """Raises where the log has a line that someone else wrote."""
    chain, task = Chain(state), log.path.parent.name
    own, data = [chain.key().public_key()], log.path.read_bytes()
    old, earlier = _before_the_key(chain, task, data)
    covered, unvouched, digest = (
        _last_cover(chain, task, data, own) or _last_cover(chain, task, data[:old], earlier) or (0, [], "")
    )
    for line in lines_of(data, covered):
        if line.is_signed(task, own):
            continue
        named = receipt_in(line.text)
        if line.end <= old and (line.is_signed(task, earlier) or (named and named[1] == digest)):
            continue
        if line.end > old and jsonl.parse(line.text) is not None:
            number = data.count(b"\n", 0, line.start) + 1
            raise DamagedError(
                log.path,
                f"has a line that the host did not sign (line {number}). Restore the file, or cut it off "
                "before that line. If it was written while the key was missing, run `covey key --rotate`.",
            )
        if unvouched and unvouched[-1][1] >= line.start:
            unvouched[-1][1] = line.end
        else:
            unvouched.append([line.start, line.end])
    measured = {"length": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    kept = b"".join(_kept(data, unvouched))
    return VouchedLog(log.path, log.relocate, kept=kept, measured=measured, unvouched=unvouched)


def receipt_in(line: bytes) -> tuple[int, str] | None:
    """The number and the digest, if this line names a receipt."""
    match jsonl.parse(line) if ReceiptSealed.TYPE.encode() in line else None:
        case {"type": ReceiptSealed.TYPE, "data": {"number": int(number), "digest": str(digest)}}:
            return number, digest
    return None


def _begins_with(data: bytes, measured: Json) -> bool:
    return bool(hashlib.sha256(memoryview(data)[: measured["length"]]).hexdigest() == measured["sha256"])


def _before_the_key(chain: Chain, task: str, data: bytes) -> tuple[int, list[Ed25519PublicKey]]:
    """How much of the log was there before the present key, and the keys of that time."""
    logs, keys = chain.keys.stock()
    return logs[task]["length"] if task in logs and _begins_with(data, logs[task]) else 0, keys


def _last_cover(
    chain: Chain, task: str, data: bytes, keys: Sequence[Ed25519PublicKey]
) -> tuple[int, list[list[int]], str] | None:
    """How far the last receipt that still holds reaches, what it did not vouch for, and its digest."""
    for number, _ in reversed(list(filter(None, map(receipt_in, BytesIO(data))))):
        with suppress(OSError, NotValid):
            statement, digest, _ = verified(chain.path(number).read_bytes(), keys)
            said = statement["predicate"]
            is_own = statement["predicateType"] == RECEIPT and said["task"]["id"] == task
            if is_own and _begins_with(data, (rests := said["rests_on"])["events"]):
                return rests["events"]["length"], rests.get("unvouched", []), digest
    return None


def _kept(data: bytes, unvouched: Sequence[list[int]]) -> Iterator[bytes]:
    position = 0
    for start, end in unvouched:
        yield data[position:start]
        for line in BytesIO(data[start:end]):
            if line.endswith(b"\n") and (jsonl.parse(line) or {}).get("type") not in _DECISIVE:
                yield line
        position = end
    yield data[position:]
