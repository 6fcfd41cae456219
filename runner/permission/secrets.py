"""Searches what a run wants to publish for secrets. It connects to nothing."""

import re
import time
from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from runner.base.credentials import SHORTEST_REAL_SECRET, looks_secret, secrets_in_url, spellings
from runner.base.stop import give_up_if_stopped
from runner.base.text import decode, one_line
from runner.checkout.core.blobs import blob_sizes, read_blobs
from runner.checkout.core.git import Git
from runner.checkout.core.trees import differences

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

SECONDS = 60.0
MAX_HITS = 200
_MOST_TOLD = 5
_PLAIN_WORDS = re.compile(r"[A-Z]?[a-z_. -]*|[A-Z_]*|[\d.]*")
# What could make a command stays in sight, so that no code hides from an approver as a secret.
_HIDDEN = re.compile(r"[^\s$`();|&<>]+")


@dataclass(frozen=True)
class Hit:
    where: str
    what: str
    parts: tuple[str, ...] = field(repr=False)
    """The secret as it is written there, or each line of one that has several."""


@dataclass
class Search:
    known: Mapping[str, str] = field(repr=False)
    """Exact values, each with what it is."""
    hits: list[Hit] = field(default_factory=list)
    gave_up: str | None = None
    _deadline: float = field(default_factory=lambda: time.monotonic() + SECONDS)

    @property
    def concern(self) -> str | None:
        told = [f"{hit.what} in {one_line(self.masked(hit.where))}" for hit in self.hits]
        told = list(dict.fromkeys(told))
        more = [f"{len(told) - _MOST_TOLD} more"] if told[_MOST_TOLD:] else []
        found = [f"it seems to publish a secret: {'; '.join(told[:_MOST_TOLD] + more)}"] if told else []
        return ", and ".join(filter(None, [*found, self.gave_up])) or None

    def masked(self, value: Any) -> Any:
        """A text or a JSON value, without the secrets that were found."""
        if isinstance(value, str):
            for part in sorted({part for hit in self.hits for part in hit.parts}, key=len, reverse=True):
                value = value.replace(part, _HIDDEN.sub("[secret]", part))
        elif self.hits and isinstance(value, Mapping):
            return {key: self.masked(item) for key, item in value.items()}
        elif self.hits and isinstance(value, list | tuple):
            return [self.masked(item) for item in value]
        return value

    def in_text(self, where: str, text: str) -> None:
        try:
            self.hits += (Hit(where, *found[1:]) for found in self._find(text.encode(errors="replace")))
        except TimeoutError:
            self._give_up()

    def in_commit(self, git: Git, commit: str) -> None:
        """What it adds to its parents. A secret that one of them holds is published already."""
        published = git.text("rev-parse", f"{commit}^@").split()
        changes = [differences(git, old, commit) for old in published or [git.text("mktree")]]
        new = {
            path: one.new.id for path, one in changes[0].items() if all(path in other for other in changes)
        }
        moved = {one.old.id for change in changes for one in change.values()}
        paths = {id: path for path, id in new.items() if id not in moved}
        added = (path for path in new if not changes[0][path].old.id.strip("0"))
        self.in_text("a file's name", "\n".join(added))
        hits: list[Hit] = []
        try:
            for id, data in read_blobs(git, blob_sizes(git, paths)):
                found = list(self._find(data))
                earlier = blob_sizes(git, (change[paths[id]].old.id for change in changes)) if found else {}
                old = "\n".join(_as_text(text) for _, text in read_blobs(git, earlier))
                fresh = (
                    Hit(f"{paths[id]}:{line}", what, parts)
                    for line, what, parts in found
                    if not all(part in old for part in parts)
                )
                hits += islice(fresh, MAX_HITS + 1)
                if len(hits) > MAX_HITS:
                    self.gave_up = f"the search for secrets ended after {MAX_HITS} of them"
                    break
        except TimeoutError:
            self._give_up()
        self.hits += hits if self.gave_up else _unpublished(git, hits, published)

    def _give_up(self) -> None:
        self.gave_up = f"it could not be searched for secrets within {SECONDS:.0f} seconds"

    def _find(self, data: bytes) -> Iterator[tuple[int, str, tuple[str, ...]]]:
        """The line, the kind and the parts of each secret. Raises TimeoutError."""
        give_up_if_stopped()
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        scanner = _scanner()
        # On a slow host, the first compiling of the rules would use up all the time.
        self._deadline = time.monotonic() + left
        text = _as_text(data)
        exact = {value: at for value in self.known if (at := text.find(value)) >= 0}
        for value, at in exact.items():
            yield text.count("\n", 0, at) + 1, self.known[value], _parts(value)
        data = text.encode()
        for finding in scanner.scan(data, timeout=left):
            place = finding.location
            written = data[place["start_offset"] : place["end_offset"]].decode(errors="replace")
            secret = written if finding.is_base64_encoded else finding.secret
            if finding.visible and secret not in exact and not _PLAIN_WORDS.fullmatch(finding.secret):
                yield place["line"], finding.rule_id.rpartition(".")[2], _parts(secret)


def known_values(of_host: Iterable[str], variables: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Without plain words such as `postgres`, which a local server takes and any text may hold."""
    named = [(value, "a secret of the host") for value in of_host]
    for name, value in variables:
        values = secrets_in_url(value) if "://" in value else [value] if looks_secret(name, value) else []
        named += [(form, f"the value of {name}") for one in values for form in spellings(one)]
    return {
        form: what
        for value, what in named
        if len(value) >= SHORTEST_REAL_SECRET or (len(value) >= 6 and not _PLAIN_WORDS.fullmatch(value))
        for form in (value, *_in_base64(value))
    }


def _in_base64(value: str) -> Iterator[str]:
    """The characters that it gives at each of the three offsets, whatever stands around it."""
    for offset in range(3):
        data = bytes(offset) + value.encode(errors="replace")
        if len(inner := b64encode(data[: len(data) // 3 * 3]).decode()[4 if offset else 0 :]) >= 12:
            yield inner


@cache
def _scanner() -> "Scanner":
    """It obeys no `ignore` comment, which a run could write. The library keeps the compiled rules on disk."""
    from kingfisher_sdk import Scanner

    return Scanner()


def _as_text(data: bytes) -> str:
    return (
        decode(data, "replace") if data[:2] in (b"\xff\xfe", b"\xfe\xff") else data.decode(errors="replace")
    )


def _parts(secret: str) -> tuple[str, ...]:
    if not re.search(r"\s", secret):
        return (secret,)
    return tuple(re.findall(r"[\w+/=]{16,}", secret.replace("\\n", " "))) or tuple(secret.splitlines()[:1])


def _unpublished(git: Git, hits: Collection[Hit], commits: Sequence[str]) -> list[Hit]:
    """Without those that another file holds already, as when a test's sample key is used once more."""
    if not (hits and commits):
        return list(hits)
    patterns = "\n".join({part for hit in hits for part in hit.parts if part}).encode()
    there = set(git.text("grep", "-Iho", "-F", "-f", "-", *commits, stdin=patterns, ok=(0, 1)).split("\n"))
    return [hit for hit in hits if not there.issuperset(hit.parts)]
