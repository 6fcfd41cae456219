"""Sizes, durations and money, as people write them."""

import re
import time
from contextlib import suppress
from datetime import datetime

from runner.base.errors import UsageError
from runner.base.text import one_line

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", re.ASCII)
_USD = re.compile(r"\$? ?(\d{1,9}(?:\.\d*|,\d\d?)?|\.\d+) ?(?:\$|usd|dollars?)?", re.ASCII | re.I)
_SPAN = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*", re.ASCII)
_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_AGE = rf"\d+(\.\d+)?|(\d+(\.\d+)? ?({'|'.join(_SECONDS)}) ?)+"
_DATE = r"[12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|[12]\d)|(0[13-9]|1[0-2])-30|(0[13578]|1[02])-31)"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_DATE}([T ]{_CLOCK}(:[0-5]\d(\.\d+)?)?(Z|[+-]{_CLOCK})?)?"
SINCE_PATTERN = rf"^({_AGE}|{_TIME})?$"
"""The usual ways to write what `read_since` takes."""


def parse_size(text: str) -> int:
    """Bytes. As with Docker, `4g`, `4GB` and `4 GiB` are all powers of 1024."""
    match = _SIZE.fullmatch(" ".join(text.lower().split()))
    if not match or len(match[1]) > 20:
        raise ValueError(f'{text!r} is not a size. Write it like "512m", "1.5g" or "4 GiB".')
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `1h30m` or `2 hours`."""
    plain = " ".join(text.lower().split())
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", plain):
        return float(plain)
    spans = _SPAN.findall(plain)
    if not spans or _SPAN.sub("", plain) or any(unit not in _SECONDS for _, unit in spans):
        raise ValueError(f'{text!r} is not a duration. Write it like "90s", "30m", "1h30m" or "7d".')
    return sum(float(number) * _SECONDS[unit] for number, unit in spans)


def format_size(size: int) -> str:
    for unit, shift in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} bytes"


def format_duration(seconds: float) -> str:
    for unit in "dhm":
        if seconds and seconds % _SECONDS[unit] == 0:
            return f"{int(seconds // _SECONDS[unit])}{unit}"
    return f"{seconds:.15g}s"


def read_since(text: str) -> float:
    """An age, or a date and time, which is local unless it names its zone."""
    with suppress(ValueError, OverflowError):
        return max(0, datetime.fromisoformat(text.strip()).timestamp())
    try:
        return max(0, time.time() - parse_duration(text))
    except ValueError:
        raise UsageError(
            f"{one_line(text, 60)!r} is no age or time. Write 12h, 7d, 2026-12-24 or 2026-12-24T18:00."
        ) from None


def parse_usd(text: str) -> float:
    """Dollars, from `2.5`, `$2`, `2,50` or `2 USD`. `1,000` is refused, since it is 1 to half the world."""
    found = _USD.fullmatch(text.strip())
    if not (found and (usd := float(found[1].replace(",", ".")))):
        raise UsageError(f"{one_line(text, 40)!r} is no budget. Give dollars above 0, such as 2.50 or 1000.")
    return usd
