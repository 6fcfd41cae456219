"""Seals a task as it stands, finds its receipts again, and leaves a mark for one that is removed."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from runner.base.errors import DamagedError, NotFoundError, RefusedError
from runner.base.state import StateDir
from runner.base.syncing import sync
from runner.base.text import one_line
from runner.store.events.install import RecordRemoved, install_log
from runner.store.events.log import EventLog
from runner.store.events.task import ReceiptSealed
from runner.store.fold import TaskFold
from runner.store.receipts import Occasion
from runner.store.receipts.chain import Chain
from runner.store.receipts.envelope import (
    RECEIPT,
    REMOVAL,
    Json,
    NotValid,
    digest_of,
    payload_of,
    sign,
    unpacked,
    verified,
)
from runner.store.receipts.extract import extract_of
from runner.store.receipts.statement import account_of, subjects
from runner.store.receipts.vouched import vouched

_BLOCK = 1 << 20


def seal(state: StateDir, log: EventLog, recording: Path, occasion: Occasion) -> None:
    """The caller has claimed the log."""
    known, folder = vouched(state, log), log.path.parent
    if (task := TaskFold(folder.name, known).state()) is None:
        raise DamagedError(log.path, "does not say what the task is. Restore the file.")
    # What a receipt rests on is on the disk before the receipt is.
    sync(log.path, recording, *folder.glob("diffs/*"), folder / "diffs")
    rests_on = {
        "events": known.measured,
        "recording": _measured(recording),
        "diffs": diff_digests(folder),
        "unvouched": known.unvouched,
    }
    own = {"name": f"{task.id}/events.jsonl", "digest": {"sha256": known.measured["sha256"]}}
    predicate = {"occasion": occasion, **account_of(task, known), "rests_on": rests_on}
    number, digest = Chain(state).append(RECEIPT, [*subjects(task, known), own], predicate)
    log.append(ReceiptSealed(number=number, digest=digest))


def diff_digests(task_dir: Path) -> dict[str, str]:
    return {path.name: _measured(path)["sha256"] for path in sorted(task_dir.glob("diffs/*.diff"))}


def _measured(path: Path) -> Json:
    length = path.stat().st_size if path.exists() else 0
    return {"length": length, "sha256": next(prefix_digests(path, [length]))}


def prefix_digests(path: Path, lengths: Iterable[int]) -> Iterator[str | None]:
    """The SHA-256 of the file's beginning, for each of the rising lengths. None where it is shorter."""
    digest = hashlib.sha256()
    with path.open("rb") if path.exists() else Path("/dev/null").open("rb") as file:
        position = 0
        for length in lengths:
            while position < length and (block := file.read(min(_BLOCK, length - position))):
                digest.update(block)
                position += len(block)
            yield digest.hexdigest() if position == length else None


class Receipt(NamedTuple):
    envelope: bytes
    says: Json
    digest: str


def stored_receipt(state: StateDir, log: EventLog) -> Receipt:
    """A task's latest."""
    with log.claim():  # An ending and its receipt are written under one claim.
        sealed = next(reversed(log.read(ReceiptSealed)), None)
    if sealed is None:
        raise RefusedError(
            f"Task {log.path.parent.name} is unsealed: it has not pushed or ended since receipts are made."
        )
    path = Chain(state).path(sealed.number)
    with suppress(FileNotFoundError, NotValid):
        payload, _ = unpacked(envelope := path.read_bytes())
        if digest_of(payload) == sealed.digest:
            return Receipt(envelope, json.loads(payload)["predicate"], sealed.digest)
    raise RefusedError(f"The receipt {path} is missing or was changed. Run `covey verify --all`.")


def signed_extract(state: StateDir, receipt: Receipt, url: str) -> bytes:
    """What of the receipt may be pushed to that repository."""
    chain = Chain(state)
    key = chain.key()
    try:
        verified(receipt.envelope, [key.public_key(), *chain.keys.stock()[1]])
    except NotValid:
        raise RefusedError("The stored receipt is not this host's. Run `covey verify --all`.") from None
    return sign(extract_of(receipt.says, receipt.digest, url), key)[0]


def find_receipt(state: StateDir, digest: str) -> bytes:
    """The link of the chain whose digest begins so, or the full receipt of an extract whose digest does."""
    chain, removed = Chain(state), None
    for number in reversed(chain.numbers()):
        with suppress(FileNotFoundError, NotValid, ValueError, LookupError, TypeError):
            payload, _ = unpacked(envelope := chain.path(number).read_bytes())
            if (own := digest_of(payload)).startswith(digest):
                return envelope
            said = json.loads(payload)["predicate"]
            if any(link["digest"].startswith(digest) for link in said.get("receipts", ())):
                removed = said["task"]["id"]
            for url in {push["url"] for push in said["did"]["pushes"]}:
                if digest_of(payload_of(extract_of(said, own, url))).startswith(digest):
                    return envelope
    if removed:
        raise RefusedError(f"`covey gc` has removed that receipt, with the record of task {removed}.")
    raise NotFoundError(
        f"This install has no receipt {one_line(digest, 80)}. `covey verify --all` tells if one is missing."
    )


def mark_removal(state: StateDir, task: str, log: EventLog) -> None:
    """Put a signed mark in the place of the task's receipts, which keeps their links of the chain."""
    chain, links = Chain(state), []
    for sealed in log.read(ReceiptSealed):
        with suppress(FileNotFoundError, NotValid, ValueError):
            payload, _ = unpacked(chain.path(sealed.number).read_bytes())
            match json.loads(payload):
                case {"predicate": {"task": {"id": own}, "previous": previous}} if own == task:
                    links.append(
                        {"number": sealed.number, "digest": digest_of(payload), "previous": previous}
                    )
    subject = {"name": f"{task}/events.jsonl", "digest": {"sha256": _measured(log.path)["sha256"]}}
    _, digest = chain.append(REMOVAL, [subject], {"task": {"id": task}, "receipts": links})
    install_log(state).append(RecordRemoved(removed=task, digest=digest))
    for link in links:
        chain.path(link["number"]).unlink()
