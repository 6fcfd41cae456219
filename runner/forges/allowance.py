"""What is left of a token's rate limit. It is on disk, so all projects and processes heed the same pause."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

from runner.base.errors import DamagedError
from runner.base.stored import read_record, write_record

LOW = 0.2
"""Above this share of the limit nothing is held back, so nothing is stored."""
_LONGEST = 3660
"""No forge counts over more than an hour, so a longer pause comes from a wrong clock."""
_EVERYTHING = "all"


class Allowance:
    def __init__(self, folder: Path, owner: str) -> None:
        """`owner` is a digest of whose limit it is."""
        self._folder, self._owner = folder, owner

    def wait(self, resource: str, reserve: float = 0) -> float:
        """The seconds until more than the share `reserve` is left. GitHub counts GraphQL apart."""
        known = (self._read(_EVERYTHING), self._read(resource))
        return max((seconds for left, seconds in known if left <= reserve), default=0)

    def learn(self, resource: str, headers: Mapping[str, str]) -> None:
        with suppress(ValueError, ArithmeticError):
            left = int(_limit_header(headers, "remaining")) / int(_limit_header(headers, "limit"))
            # Replies can overtake each other, so within one period the share only falls.
            if left <= LOW and left < self._read(resource)[0]:
                self._write(resource, left, int(_limit_header(headers, "reset")) - clock_of(headers))

    def pause(self, seconds: float) -> None:
        if seconds > self._read(_EVERYTHING)[1]:
            self._write(_EVERYTHING, 0.0, seconds)

    def _read(self, resource: str) -> tuple[float, float]:
        """The share that is left, and the seconds until it is renewed."""
        with suppress(DamagedError, OSError):
            record = read_record(self._folder / f"{self._owner}-{resource}.json", left=float, until=float)
            if record and 0 < (seconds := record["until"] - time.time()) <= _LONGEST:
                return record["left"], seconds
        return 1, 0

    def _write(self, resource: str, left: float, seconds: float) -> None:
        with suppress(OSError):  # A full disk must not turn a write that has worked into an error.
            record = {"left": left, "until": time.time() + min(seconds, _LONGEST)}
            write_record(self._folder / f"{self._owner}-{resource}.json", record, synced=False)


def rate_limit_wait(status: int, headers: Mapping[str, str], said: str, now: float) -> float | None:
    """The seconds that the forge asks for, or None where this is no rate limit."""
    used_up = is_used_up(headers)
    after = headers.get("retry-after", "")
    if status != 429 and not (status == 403 and (used_up or after or "rate limit" in said.lower())):
        return None
    if after.isdecimal():
        return float(after)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(after).timestamp() - now)
    reset = _limit_header(headers, "reset")
    return max(0.0, float(reset) - now) if used_up and reset.isdecimal() else 60.0


def is_used_up(headers: Mapping[str, str]) -> bool:
    return _limit_header(headers, "remaining") == "0"


def clock_of(headers: Mapping[str, str]) -> float:
    """The time on the server that sent these, or else the host's."""
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("date", "")).timestamp()
    return time.time()


def _limit_header(headers: Mapping[str, str], name: str) -> str:
    """As GitHub spells it, or as GitLab does."""
    return headers.get(f"x-ratelimit-{name}") or headers.get(f"ratelimit-{name}") or ""
