"""Reads many of git's objects with few calls, and with a bound on memory."""

from collections.abc import Iterable, Iterator, Mapping

from runner.checkout.core.git import Git
from runner.checkout.core.limits import MIB

_BATCH_BYTES = 16 * MIB


def blob_sizes(git: Git, ids: Iterable[str]) -> dict[str, int]:
    """Without those that git does not have, such as a submodule's commit or the id of an absent file."""
    asked = "".join(f"{id}\n" for id in ids)
    listing = git.text("cat-file", "--batch-check", stdin=asked.encode()) if asked else ""
    rows = (row.split() for row in listing.splitlines())
    return {row[0]: int(row[2]) for row in rows if row[1] == "blob"}


def read_blobs(git: Git, sizes: Mapping[str, int]) -> Iterator[tuple[str, bytes]]:
    """`sizes` is what `blob_sizes` gave."""
    batch, total = [], 0
    for number, (id, size) in enumerate(sizes.items(), 1):
        batch.append(id)
        total += size
        if total >= _BATCH_BYTES or number == len(sizes):
            output, at = git.run("cat-file", "--batch", stdin="\n".join([*batch, ""]).encode()), 0
            for one in batch:
                at = output.index(b"\n", at) + 1
                yield one, output[at : at + sizes[one]]
                at += sizes[one] + 1
            batch, total = [], 0
